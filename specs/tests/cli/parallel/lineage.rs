//! Runs inside runs.

use neo_harness_specs::*;

use crate::common::*;

/// Starts a run whose test is another run, of `api` and a test that holds.
fn nested(outer_flags: &str, inner_flags: &str) -> Job {
    run_in_progress(&format!("{outer_flags} -- neo-harness run {inner_flags} {API}"))
}

/// The outer and the inner run, as `status` lists them.
#[track_caller]
fn outer_and_inner() -> [Value; 2] {
    let mut listed = runs("");
    listed.sort_by_key(|run| !run["parent"].is_null());
    listed.try_into().expect("two runs")
}

#[test]
fn inner_run_records_the_spawn_that_its_parent_minted() {
    world!();
    let _outer = nested("", "");
    let [outer, inner] = outer_and_inner();
    let delegation = records().into_iter().find(|record| record["run"] == outer["id"]);
    let parent = json!({"run": outer["id"], "spawn": delegation.unwrap()["spawn"]});
    assert_eq!(inner["parent"], parent);
    assert_eq!(outer["parent"], Value::Null);
}

#[test]
fn run_started_by_a_service_with_a_scrubbed_environment_knows_its_parent() {
    world!();
    let scrubbed = "env -u NEO_HARNESS_RUN -u NEO_HARNESS_SPAWN neo-harness run -- fixture inner";
    let _outer = harness(format!("run --start '{scrubbed}'"));
    up("inner");
    let [outer, inner] = outer_and_inner();
    assert_eq!(
        inner["parent"],
        json!({"run": outer["id"], "spawn": outer["services"][0]["spawn"]})
    );
}

#[test]
fn commands_inside_act_on_the_inner_run_even_if_the_variable_names_the_outer() {
    world!();
    let inside =
        "export NEO_HARNESS_RUN=$OUTER; neo-harness set-task mine; neo-harness whoami --json";
    write("inner.sh", format!("{inside} > whoami.json; exec fixture test"));
    let _outer = harness("run --test 'OUTER=$NEO_HARNESS_RUN neo-harness run -- sh inner.sh'");
    up("test");
    let [outer, inner] = outer_and_inner();
    assert_eq!(read_json("whoami.json")["run"], inner["id"]);
    assert_eq!(json!([outer["task"], inner["task"]]), json!([null, "mine"]));
}

#[test]
fn status_draws_the_inner_run_below_and_inside_the_outer() {
    world!();
    let _outer = nested("", "");
    let drawn = harness("status").exits(0).stdout;
    let place = |run: Value| {
        let mut lines = drawn.lines().enumerate();
        lines.find_map(|(row, line)| Some((row, line.find(text(&run["id"]))?))).unwrap()
    };
    let [outer, inner] = outer_and_inner().map(place);
    assert!(outer.0 < inner.0 && outer.1 < inner.1, "{drawn}");
}

#[test]
fn start_and_stop_are_the_parents_events_and_the_rest_the_childs() {
    world!();
    passes(&format!("--events outer.jsonl -- neo-harness run --events inner.jsonl {API}"));
    let (outer, inner) = (read_json_lines("outer.jsonl"), read_json_lines("inner.jsonl"));
    let spawned: Vec<_> = outer.iter().filter(|event| event["event"] == "spawned").collect();
    assert_eq!(spawned.len(), 1);
    let delegation = json!({"run": spawned[0]["run"], "spawn": spawned[0]["spawn"]});
    assert!(inner.iter().all(|event| event["parent"] == delegation));
    assert!(inner.iter().all(|event| event["run"] != delegation["run"]));
    assert!(outer.iter().all(|event| event["parent"].is_null()));
    let ends_it =
        |event: &Value| event["event"] == "exited" && event["spawn"] == delegation["spawn"];
    assert!(outer.iter().any(ends_it));
}

#[test]
fn inner_run_that_ends_leaves_the_roster() {
    world!();
    let _outer = harness(format!("run --test \"neo-harness run {API} -- true; fixture test\""));
    up("test");
    assert_eq!(runs("").len(), 1);
    assert_untouched("test");
}

#[test]
fn ending_the_outer_run_ends_the_inner() {
    world!();
    nested("", "").end_with(SIGTERM);
    assert_interrupted_once("api");
    assert_interrupted_once("test");
    assert_nothing_left();
}

#[test]
fn killing_the_outer_launcher_ends_the_inner_run() {
    world!();
    nested("", "").end_with(SIGKILL);
    wait_until_all_gone();
    assert_interrupted_once("api");
}

#[test]
fn outer_grace_period_bounds_the_inner_runs() {
    world!();
    let inner = format!("neo-harness run --grace 10m {STUBBORN_API}");
    run_in_progress(&format!("--grace 200ms -- {inner}")).end_with(SIGTERM);
    assert!(living().is_empty());
}

#[test]
fn stack_brought_up_inside_a_run_ends_with_it() {
    world!();
    harness(format!("run -- neo-harness up {API}")).exits(0);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn inner_run_has_its_own_id_and_temporary_directory() {
    world!();
    let inner = "neo-harness run --test \"echo \\$NEO_HARNESS_RUN \\$NEO_HARNESS_TMP\"";
    let run = harness(format!("run --test 'echo $NEO_HARNESS_RUN $NEO_HARNESS_TMP; {inner}'"));
    let printed = run.exits(0).stdout;
    let values: std::collections::HashSet<_> = printed.split_whitespace().collect();
    assert_eq!(values.len(), 4);
}
