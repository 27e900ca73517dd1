//! The verdict: at the end, each service must be in the state that was last asked for.

use neo_harness_specs::*;

use crate::common::*;

/// It fails to start while the file `broken` exists.
const FRAGILE_API: &str =
    "--start '[ ! -e broken ] && exec fixture api listen' --name api --port 3000";
const FAILED_RESTART: &str = "touch broken; neo-harness restart api || echo got $?; rm broken";

#[test]
fn requested_stop_is_no_death() {
    world!();
    run_script(&format!("--strict {API}"), "neo-harness stop api").exits(0);
    detach(API);
    harness("exec -- neo-harness stop --kill api").exits(0);
    harness("exec -- true").exits(0);
    harness("down").exits(0);
}

#[test]
fn failed_start_lets_the_test_go_on_and_fails_the_run() {
    world!();
    run_script(FRAGILE_API, FAILED_RESTART).exits(125).prints("got 125").says("api");
    assert_nothing_left();
}

#[test]
fn later_start_or_stop_makes_up_for_a_failed_start() {
    world!();
    for request in ["start", "stop"] {
        let test = format!("{FAILED_RESTART}; neo-harness {request} api");
        run_script(FRAGILE_API, &test).exits(0).prints("got 125");
    }
}

#[test]
fn failed_start_fails_an_exec_until_it_is_made_up_for() {
    world!();
    detach(FRAGILE_API);
    write("test.sh", FAILED_RESTART);
    harness("exec -- sh test.sh").exits(125).prints("got 125");
    harness("exec --stale-ok -- true").exits(125).says("api");
    harness("exec -- true").exits(0).says("restarted api");
    harness("down").exits(0);
}

#[test]
fn death_after_a_restart_fails_the_run() {
    world!();
    let run = run_in_progress(API);
    harness("restart api").exits(0);
    send(pid_in(&status_of("api")["pid"]), SIGKILL);
    run.exits(125).says("during the test");
    assert_nothing_left();
}

#[test]
fn stop_or_restart_does_not_hide_a_death_just_before_it() {
    world!();
    let api = "--start 'echo $$ >pid; exec fixture api listen' --name api --port 3000";
    for request in ["stop", "stop --kill", "restart", "restart --kill"] {
        run_script(api, &format!("kill -KILL $(cat pid); neo-harness {request} api")).exits(125);
    }
}

#[test]
fn request_does_not_hide_a_server_that_has_died_below_a_watcher() {
    world!();
    let watched = "--start 'fixture api listen; exec fixture watcher' --name api --port 3000";
    let crash = "curl -s localhost:3000/crash; neo-harness logs api --until 'watcher is up'";
    for request in ["pause", "stop", "restart", "restart --kill"] {
        let run = run_script(watched, &format!("{crash}; neo-harness {request} api"));
        run.exits(125).says("api no longer serves port 3000");
    }
}

#[test]
fn new_exec_may_run_once_a_dead_service_is_started_again() {
    world!();
    detach(API);
    send(up("api"), SIGKILL);
    wait_for_service("api", "died");
    harness("exec -- true").exits(125).says("api");
    harness("start api").exits(0);
    harness("exec -- curl -fs localhost:3000").exits(0).prints("hello from api");
}

#[test]
fn exec_fails_for_a_death_even_if_the_service_is_revived_before_it_looks() {
    world!();
    detach(API);
    let executing = harness("exec -- fixture test up await=revived exit=0");
    up("test");
    freeze(executing.pid());
    send(up("api"), SIGKILL);
    wait_for_service("api", "died");
    harness("start api").exits(0);
    cue("revived");
    executing.signal(SIGCONT);
    executing.exits(125).says("api died");
}

#[test]
fn start_that_is_unfinished_when_the_test_ends_fails_the_run() {
    world!();
    api_config(
        "",
        "[services.slow]\ncommand = 'exec fixture slow'\nport = 3001\nautostart = false",
    );
    run_script("", "neo-harness start slow & fixture test await=slow exit=0")
        .exits(125)
        .says("slow was asked to start");
    assert_nothing_left();
}

fn config_that_may_exit(steps: &str) {
    let api = format!("command = 'exec fixture api {steps}'\nport = 3000\nmay_exit = true");
    config(&format!("[services.api]\n{api}"));
}

#[test]
fn service_that_may_exit_is_stopped_after_status_0_and_can_start_again() {
    world!();
    config_that_may_exit("listen");
    let run = harness("run --strict -- fixture test up await=end exit=0");
    up("test");
    harness("signal api term").exits(0);
    wait_for_service("api", "stopped");
    harness("start api").exits(0);
    assert_state("api", "ready", 2);
    cue("end");
    run.exits(0);
}

#[test]
fn service_that_may_exit_can_do_so_as_the_test_ends() {
    world!();
    config_that_may_exit("listen");
    for _ in 0..5 {
        harness("run -- neo-harness signal api term").exits(0);
        detach("");
        harness("exec -- neo-harness signal api term").exits(0);
        harness("down").exits(0);
    }
}

#[test]
fn may_exit_covers_neither_another_status_nor_an_exit_before_readiness() {
    world!();
    config_that_may_exit("exit=0");
    fails_before_the_test("").says("before it was ready");
    config_that_may_exit("listen await=test exit=3");
    harness("run -- fixture test").exits(125).says("during the test");
}
