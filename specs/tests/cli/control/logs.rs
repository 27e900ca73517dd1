//! `logs --until`: waiting for a line of the current start.

use neo_harness_specs::*;

use crate::common::*;

const TALKER: &str = "--start 'echo first; fixture cue await=go exit=0; echo job 7 done; exec fixture api' --name api --ready log:first";

#[test]
fn until_waits_for_a_line_and_prints_only_that() {
    world!();
    detach(TALKER);
    harness("logs api --until ^fir").exits(0).prints_lines(&["first"]);
    let waiting = harness("logs api --until 'job [0-9]+' --timeout 10m");
    cue("go");
    waiting.exits(0).prints_lines(&["job 7 done"]);
}

#[test]
fn until_exits_124_after_its_timeout() {
    world!();
    detach(TALKER);
    harness("logs api --until done --timeout 100ms").exits(124).says("100ms").prints_lines(&[]);
}

#[test]
fn until_exits_125_when_the_service_ends_first() {
    world!();
    detach(API);
    let waiting = harness("logs api --until never --timeout 10m");
    harness("stop api").exits(0);
    waiting.exits(125).says("api is stopped");
    harness("start api").exits(0);
    let waiting = harness("logs api --until never --timeout 10m");
    harness("signal api kill").exits(0);
    waiting.exits(125).says("api has died");
}

#[test]
fn until_sees_only_the_current_start() {
    world!();
    let api = "echo >>starts; echo start $(wc -l <starts); exec fixture api listen";
    let test = "neo-harness restart api; neo-harness logs api --until '^start'";
    run_script(&format!("--start '{api}' --name api --port 3000"), test)
        .exits(0)
        .prints_lines(&["start 2"]);
}

#[test]
fn until_finds_the_unfinished_last_line_of_a_one_shot() {
    world!();
    api_config("", "[services.seed]\ncommand = 'printf seeded'\noneshot = true");
    detach("");
    harness("logs seed --until seeded").exits(0).prints_lines(&["seeded"]);
    harness("logs seed --until never --timeout 10m").exits(125).says("seed is done");
}
