//! The status with which a service exits when it is asked to stop.

use neo_harness_specs::*;

use crate::common::*;

const WORDS: &str = "api exited with status 66 when it was asked to stop";

fn service(command: &str, keys: &str) {
    config(&format!("[services.api]\ncommand = '{command}'\nready = 'text:is up'\n{keys}"));
}

#[test]
fn odd_status_is_a_warning_in_run_and_down() {
    world!();
    service("fixture api hold exit=66", "");
    passes("--strict").says(WORDS);
    detach("");
    harness("down").exits(0).says(WORDS);
    service("fixture api hold exit=1", "");
    passes("").omits("warning");
}

#[test]
fn status_that_is_not_listed_fails_the_run_but_a_kill_does_not() {
    world!();
    service("fixture api hold exit=66", "stop_status = [0]");
    harness("run -- true").exits(125).says(WORDS);
    run_script("", "neo-harness restart api || true").exits(125).says(WORDS);
    run_script("", "neo-harness stop --kill api").exits(0);
    service("setsid -f fixture api hold exit=66", "daemon = true\nstop_status = 0");
    harness("run -- true").exits(125).says(WORDS);
    service("fixture api hold exit=66", "stop_status = [0, 66]");
    passes("").omits("warning");
}

#[test]
fn what_is_no_status_is_refused() {
    world!();
    for (list, words) in [("[256]", "not an exit status"), ("[]", "would fail every run")] {
        service("fixture api", &format!("stop_status = {list}"));
        refused("").says(words).says("smoke.toml:4");
    }
}
