//! Requests that meet each other, or lose their sender.

use neo_harness_specs::*;

use crate::common::*;

/// It never becomes ready while the file `hang` exists.
const HANGING_API: &str =
    "--start '[ -e hang ] && exec fixture hung; exec fixture api listen' --name api --port 3000";

fn hanging_start() -> Job {
    detach(HANGING_API);
    write("hang", "");
    let starting = harness("restart api");
    up("hung");
    assert_state("api", "starting", 2);
    starting
}

#[test]
fn restarts_at_once_all_succeed_and_leave_one_tree() {
    world!();
    detach(API);
    let requests: Vec<_> = (0..8).map(|_| harness("restart api")).collect();
    requests.into_iter().for_each(|request| drop(request.exits(0)));
    assert_state("api", "ready", 9);
    assert_eq!(living().iter().filter(|process| process.name == "fixture").count(), 1);
    harness("down").exits(0);
    assert_nothing_left();
}

#[test]
fn starts_at_once_start_the_service_once() {
    world!();
    api_config("", "autostart = false");
    detach("");
    let requests: Vec<_> = (0..8).map(|_| harness("start api")).collect();
    requests.into_iter().for_each(|request| drop(request.exits(0)));
    assert_state("api", "ready", 1);
}

#[test]
fn stop_interrupts_a_start_that_hangs() {
    world!();
    let starting = hanging_start();
    harness("stop api").exits(0);
    starting.exits(125).says("stopped by another request");
    assert_interrupted_once("hung");
    harness("down").exits(0);
}

#[test]
fn restart_takes_over_a_start_that_hangs() {
    world!();
    let starting = hanging_start();
    std::fs::remove_file("hang").unwrap();
    harness("restart api").exits(0);
    starting.exits(0);
    assert_state("api", "ready", 3);
}

#[test]
fn request_about_another_service_does_not_wait_its_turn() {
    world!();
    api_config(
        "",
        "[services.slow]\ncommand = 'exec fixture slow'\nport = 3001\nautostart = false",
    );
    detach("");
    let mut starting = harness("start slow");
    up("slow");
    harness("restart api").exits(0);
    assert!(starting.is_running());
}

#[test]
fn kill_hastens_a_stop_in_progress() {
    world!();
    detach(&format!("--grace 10m {STUBBORN_API}"));
    let stopping = harness("stop api");
    noted("api SIGINT");
    assert_state("api", "stopping", 1);
    harness("stop --kill api").exits(0);
    stopping.exits(0);
    assert!(!is_alive(up("api")));
}

#[test]
fn kill_ends_a_daemon_that_its_stop_command_waits_for_and_lets_that_finish() {
    world!();
    let api = "command = 'setsid -f fixture api listen'\ndaemon = true\nport = 3000";
    let stop = "stop_command = 'curl -s localhost:3000/hang; fixture stopper exit=0'";
    config(&format!("[services.api]\n{api}\n{stop}\nstop_timeout = '10m'"));
    detach("");
    let stopping = harness("stop api");
    noted("api GET /hang");
    harness("stop --kill api").exits(0);
    stopping.exits(0);
    assert_eq!(notes_of("stopper"), ["started", "exits"]);
    assert_eq!(signals("api"), [""; 0]);
}

#[test]
fn request_goes_on_when_its_sender_is_killed() {
    world!();
    detach("--grace 10m --start 'exec fixture api listen hold await=go' --name api --port 3000");
    let restarting = harness("restart api");
    noted("api SIGINT");
    restarting.end_with(SIGKILL);
    cue("go");
    wait_for_service("api", "ready");
    assert_state("api", "ready", 2);
}

#[test]
fn request_fails_and_nothing_leaks_when_the_launcher_is_killed_meanwhile() {
    world!();
    let starting = hanging_start();
    send(anchor_of(up("hung")).parent, SIGKILL);
    starting.exits(125).says("ended before the request was done");
    sweep("");
    wait_until_all_gone();
}

#[test]
fn down_ends_a_start_that_hangs() {
    world!();
    let starting = hanging_start();
    harness("down").status();
    starting.exits(125);
    assert_interrupted_once("hung");
    assert_nothing_left();
}
