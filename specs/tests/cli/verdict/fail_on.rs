//! `fail_on`: lines that a service must never write.

use neo_harness_specs::*;

use crate::common::*;

fn service(body: &str) {
    script("api", body);
    config(
        "[services.api]\ncommand = './api'\nready = 'text:is up'\nfail_on = ['^panic:', 'DATA RACE']",
    );
}

#[test]
fn matching_line_ends_the_run_at_once_and_is_quoted() {
    world!();
    service(
        "fixture api up await=test exit=0; printf 'no panic: here\\n\\033[31mpanic:\\033[0m at 7\\n' >&2; exec fixture rest",
    );
    harness("run -- fixture test")
        .exits(125)
        .says("api wrote a line that fail_on forbids")
        .says("line   panic: at 7");
    assert_interrupted_once("test");
    assert_nothing_left();
}

#[test]
fn it_holds_from_the_spawn_to_the_last_unfinished_line() {
    world!();
    service("echo 'panic: early'; exec fixture api");
    fails_before_the_test("").says("panic: early");
    service("trap : INT; fixture api; printf 'WARNING: DATA RACE'");
    harness("run -- true").exits(125).says("line   WARNING: DATA RACE");
    service("echo 'no panic: here'; exec fixture api");
    passes("");
}

#[test]
fn it_fails_an_exec_and_down_with_the_line() {
    world!();
    service("fixture api up await=test exit=0; echo 'panic: late'; exec fixture rest");
    detach("");
    harness("exec -- fixture test up await=rest exit=0").exits(125).says("panic: late");
    harness("down").exits(125).says("panic: late");
}

#[test]
fn pattern_that_is_invalid_or_matches_everything_is_refused() {
    world!();
    for (pattern, words) in
        [("(", "not a regular expression"), ("panic|", "matches even an empty line")]
    {
        api_config("", &format!("fail_on = '{pattern}'"));
        refused("").says(words).says("smoke.toml:5");
    }
}
