//! `exec`: a test against a run that is up.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn exec_runs_its_command_with_the_runs_variables_and_keeps_its_status() {
    world!();
    api_config("env = { URL = 'localhost:${API_PORT}' }", "");
    detach("");
    let script = "cat; curl -fs $URL; exit 3";
    let executed = shell(format!("echo typed | neo-harness exec -- sh -c '{script}'"));
    executed.exits(3).prints_lines(&["typed", "hello from api"]);
    harness("exec -- no-such-command").exits(127);
    assert_untouched("api");
}

#[test]
fn exec_stops_what_its_command_leaked() {
    world!();
    detach(API);
    let leaky = "setsid -f fixture leak; fixture test await=leak exit=0";
    harness(format!("exec -- sh -c '{leaky}'")).exits(0).says("fixture leak");
    assert_interrupted_once("leak");
    assert_untouched("api");
}

#[test]
fn exec_that_is_killed_takes_its_command_and_not_the_stack() {
    world!();
    detach(API);
    let executing = harness("exec -- fixture test");
    let test = up("test");
    executing.end_with(SIGKILL);
    wait_until("the command to end", || !is_alive(test));
    assert_untouched("api");
    harness("down").exits(0);
}

#[test]
fn exec_fails_when_a_service_dies_meanwhile() {
    world!();
    detach("--start 'exec fixture api listen await=test exit=0' --name backend --port 3000");
    harness("exec -- fixture test").exits(125).says("backend");
    assert_interrupted_once("test");
}

#[test]
fn exec_reports_name_a_service_that_died_meanwhile_or_before() {
    world!();
    detach("--start 'exec fixture api listen await=test exit=0' --name backend --port 3000");
    for when in ["during", "before"] {
        let (junit, events) = (format!("{when}.xml"), format!("{when}.jsonl"));
        harness(format!("exec --junit {junit} --events {events} -- fixture test")).exits(125);
        assert!(read(&junit).contains(&format!("backend died {when}")), "{}", read(&junit));
        let events = read_json_lines(&events);
        let failure = events.iter().find(|event| event["event"] == "failure").unwrap();
        assert_eq!((text(&failure["kind"]), text(&failure["service"])), ("died", "backend"));
        wait_until("the run knows", || runs("")[0]["services"][0]["alive"] == false);
    }
}

#[test]
fn exec_is_no_pass_when_the_server_died_under_its_watcher() {
    world!();
    detach("--start 'fixture api listen await=test exit=1; fixture watcher' --port 3000");
    harness("exec -- fixture test up await=watcher exit=0").exits(125);
}

#[test]
fn exec_is_no_pass_when_the_stack_goes_down_meanwhile() {
    world!();
    let id = detach(API);
    let executing = harness("exec -- fixture test");
    up("test");
    harness(format!("down --run {id}")).exits(0);
    executing.exits(125);
    assert_nothing_left();
}

#[test]
fn exec_whose_last_act_crashes_a_service_is_no_pass() {
    world!();
    detach(API);
    harness("exec -- curl -fs localhost:3000/crash").exits(125).says("api");
}

#[test]
fn exec_against_a_run_that_is_being_torn_down_is_no_pass() {
    world!();
    let slow = "--start 'fixture slow stubborn' --ready text:up";
    harness(format!("up --grace 1m --parallel {API} {slow}")).exits(0);
    let _down = harness("down");
    wait_until("the teardown to show, with api gone", || {
        !is_alive(up("api")) && harness("status").exits(0).stdout.contains("stopping")
    });
    harness(format!("exec {PASSING_TEST}")).exits(125).says("was stopped before");
    assert!(!started("test"));
}

#[test]
fn exec_stops_its_test_when_a_part_of_a_daemon_crashes() {
    world!();
    let parts = "fixture worker await=test die=SIGABRT & fixture api listen &";
    detach(&format!("--start '{parts}' --name api --port 3000 --daemon"));
    harness("exec -- fixture test").exits(125).says("api died during the test");
    assert!(is_alive(up("api")));
}

#[test]
fn exec_stops_its_test_when_a_daemon_with_a_stop_command_dies() {
    world!();
    let daemon = "--start 'fixture api listen await=test exit=0 &' --name api --port 3000 --daemon";
    detach(&format!("{daemon} --stop-command true"));
    harness("exec -- fixture test").exits(125).says("api died during the test");
}

/// An `exec` whose test exits 0 after SIGTERM has begun a stop that `api` outlasts.
fn exec_beside_a_slow_stop(target: fn(Process) -> i32, status: &str) -> Outcome {
    detach(&format!("{API} --stop-command 'fixture stopper' --grace 1m"));
    let executing = harness("exec -- fixture test up await=done exit=0");
    up("test");
    send(target(anchor_of(up("api"))), SIGTERM);
    wait_until("the run to note it", || harness("status").exits(0).stdout.contains(status));
    cue("done");
    let outcome = executing.exits(125);
    assert_untouched("api");
    outcome
}

#[test]
fn exec_is_no_pass_when_a_service_is_being_stopped_from_outside() {
    world!();
    exec_beside_a_slow_stop(|anchor| anchor.pid, "dead").says("api died during the test");
}

#[test]
fn exec_is_no_pass_when_the_teardown_has_begun() {
    world!();
    exec_beside_a_slow_stop(|anchor| anchor.parent, "stopping").says("was stopped during the test");
}

#[test]
fn exec_does_not_inherit_the_port_of_a_service_that_only_left_out() {
    world!();
    api_config("", "[services.db]\ncommand = 'fixture db listen'\nport = 'auto'");
    detach("--only api");
    shell("DB_PORT=5432 neo-harness exec -- sh -c 'echo $API_PORT ${DB_PORT-unset}'")
        .exits(0)
        .prints("3000 unset");
}

#[test]
fn test_variable_that_cannot_be_had_is_named_by_up_and_unset_in_exec() {
    world!();
    api_config("", "[test]\nenv = { URL = 'http://localhost:${NOPE}', OK = '1' }");
    harness("up -q").exits(0).says("`URL` is left unset").says("`NOPE`").says("smoke.toml");
    shell("URL=elsewhere neo-harness exec -- sh -c 'echo $OK ${URL-unset}'")
        .exits(0)
        .prints("1 unset");
}

#[test]
fn exec_keeps_its_pass_when_the_run_ends_after_its_test() {
    world!();
    detach(&format!("--grace 10m {API}"));
    let leak = "setsid -f fixture leak hold await=go exit=0; fixture test await=leak exit=0";
    let executing = harness(format!("exec -- sh -c '{leak}'"));
    executing.shows("leaked");
    let down = harness("down");
    wait_until("api to end", || !is_alive(up("api")));
    cue("go");
    executing.exits(0);
    down.exits(0);
}

#[test]
fn down_names_a_suspended_exec_as_such() {
    world!();
    let id = detach(API);
    let executing = harness("exec -- fixture test");
    up("test");
    executing.signal(SIGSTOP);
    harness("down").exits(125).says(format!("`exec` against run {id}")).says(executing.pid());
    executing.signal(SIGCONT);
    executing.exits(125);
    assert_nothing_left();
}
