//! `down`, `client`, `exec` and the run's report agree, whatever happens during the final check.

use neo_harness_specs::*;

use crate::common::*;

/// The check lasts until the cue `checked`. Each of its tries notes that it has begun.
fn service_with_a_long_check() {
    let live = "live = 'command:fixture check up await=checked exit=0'\nlive_timeout = '10m'";
    api_config("", live);
}

fn await_check(count: usize) {
    let begun = || notes_of("check").iter().filter(|note| note.starts_with("up")).count();
    wait_until("the final check", || begun() >= count);
}

fn launcher() -> i32 {
    pid_in(&runs("")[0]["launcherPid"])
}

#[test]
fn signal_during_the_final_check_fails_down() {
    world!();
    service_with_a_long_check();
    detach("--report report.json");
    freeze(up("api"));
    let down = harness("down --json");
    await_check(1);
    send(launcher(), SIGTERM);
    let verdict = down.exits(125).json();
    assert_eq!((&verdict["ok"], text(&verdict["errors"][0]["kind"])), (&json!(false), "cancelled"));
    assert_outcome("cancelled", 143);
    assert_nothing_left();
}

#[test]
fn signal_during_the_final_check_fails_a_client() {
    world!();
    service_with_a_long_check();
    let client = Client::spawn("one", "", "--report report.json");
    client.event("ready");
    write(&client.stdin, "passed\n");
    await_check(1);
    send(launcher(), SIGTERM);
    assert_eq!(client.ended(125)["errors"][0]["kind"], "cancelled");
    assert_outcome("cancelled", 143);
    assert_nothing_left();
}

#[test]
fn request_does_not_excuse_what_the_final_check_has_seen() {
    world!();
    service_with_a_long_check();
    for (round, request) in ["restart --kill", "stop --kill", "pause"].into_iter().enumerate() {
        for user in ["exec", "client"] {
            let before = notes_of("check").iter().filter(|note| note.starts_with("up")).count();
            detach("--grace 100ms");
            freeze(pid_in(&status_of("api")["pid"]));
            let job = match user {
                "exec" => harness("exec -- true"),
                _ => {
                    let client = Client::spawn(&format!("client{round}"), "", "");
                    client.event("ready");
                    write(&client.stdin, "passed\n");
                    client.job
                }
            };
            await_check(before + 1);
            harness(format!("{request} api")).exits(0);
            let outcome = job.exits(125);
            assert!(format!("{}{}", outcome.stdout, outcome.stderr).contains("api is suspended"));
            send(launcher(), SIGTERM);
            wait_until_all_gone();
        }
    }
}

#[test]
fn check_that_had_seen_nothing_wrong_is_repeated_after_a_restart() {
    world!();
    service_with_a_long_check();
    detach("");
    let exec = harness("exec -- true");
    await_check(1);
    harness("restart api").exits(0);
    await_check(2);
    cue("checked");
    exec.exits(0);
    harness("down").exits(0);
}
