//! Whatever a run started is gone when it ends, however it ends.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use neo_harness_specs::*;

use crate::common::*;

/// A service that is still forking detached sleepers when its grace period ends.
fn fork_storm() -> String {
    let forker = |name| format!("setsid -f fixture {name} up await-stop=api storm=600 stubborn;");
    let forkers = ["a", "b", "c"].map(forker).concat();
    let api = "exec fixture api await=a await=b await=c listen stubborn";
    format!("--grace 60ms --start '{forkers} {api}' --port 3000")
}

#[test]
fn teardown_ends_the_moment_the_tree_is_empty() {
    world!();
    passes(&format!("--grace 10m {API}"));
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn server_whose_shell_dies_first_is_gone_and_its_port_is_free() {
    world!();
    let server = "sleep 0.1; fixture api listen hold sleep=200; true";
    passes(&format!("--start '{server}' --port 3000 --stop-signal TERM"));
    assert_nothing_left();
    TcpListener::bind("127.0.0.1:3000").unwrap();
    assert_eq!(signals("api"), ["SIGTERM"]);
    assert_order(&["api exits"]);
}

#[test]
fn detached_descendants_that_hold_stdout_are_stopped() {
    world!();
    let detach = "setsid fixture session stubborn & (setsid fixture forked stubborn &);";
    let api = "exec fixture api await=session await=forked listen";
    passes(&format!("--grace 200ms --start '{detach} {api}' --port 3000"));
    assert_nothing_left();
}

#[test]
fn polite_child_that_called_setsid_is_asked_too_and_nothing_is_forced() {
    world!();
    let service = "setsid fixture child & (setsid fixture orphan &); exec fixture api await=child await=orphan listen";
    passes(&format!("--grace 10m --report report.json --start '{service}' --port 3000"));
    ["api", "child", "orphan"].into_iter().for_each(assert_interrupted_once);
    assert_eq!(reported("s1")["forced"], false);
}

#[test]
fn detached_child_is_asked_even_while_its_parent_waits_for_it() {
    world!();
    let service =
        "setsid fixture child & exec fixture api await=child listen hold await-stop=child";
    passes(&format!("--grace 10m --start '{service}' --port 3000"));
    assert_interrupted_once("child");
    assert_nothing_left();
}

#[test]
fn sleepers_forked_all_through_teardown_are_all_killed() {
    world!();
    passes(&fork_storm());
    assert_nothing_left();
}

#[test]
fn anchor_ends_a_fork_storm_with_no_launcher_behind_it() {
    world!();
    run_in_progress(&fork_storm()).end_with(SIGKILL);
    wait_until_all_gone();
}

#[test]
fn service_that_ignores_its_signal_is_killed_after_the_grace_period() {
    world!();
    let started = Instant::now();
    let run = passes(&format!("--grace 700ms --report report.json {STUBBORN_API}"));
    assert!(started.elapsed() >= Duration::from_millis(700));
    run.says("api").says("SIGKILL").says("stop_signal");
    assert_eq!(reported("api")["forced"], true);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn slow_noisy_handler_finishes_and_all_of_it_is_logged() {
    world!();
    let service = "--start 'exec fixture api listen hold sleep=1000 spew=1000000' --port 3000";
    passes(&format!("--grace 10m --log-dir logs --report report.json {service}"));
    assert!(read("logs/s1.log") == format!("api is up\n{}", "x".repeat(1_000_000)));
    assert_eq!(reported("s1")["forced"], false);
}

#[test]
fn suspended_service_is_woken_and_stops_cleanly() {
    world!();
    let run = run_in_progress(&format!("--grace 10m {API}"));
    freeze(up("api"));
    run.end_with(SIGTERM);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn service_that_kills_its_own_group_does_not_hit_its_anchor() {
    world!();
    let service =
        "setsid -f fixture orphan; fixture api await=orphan listen await=test exit=0; kill -9 0";
    harness(format!("run --start '{service}' --port 3000 -- fixture test")).exits(125);
    assert_interrupted_once("orphan");
    assert_nothing_left();
}

#[test]
fn zombie_leader_with_living_threads_is_killed() {
    world!();
    let run =
        run_in_progress("--grace 100ms --start 'setsid -f fixture api headless; exec sleep 600'");
    wait_for_state(up("api"), 'Z');
    run.end_with(SIGTERM);
    assert_nothing_left();
}

#[test]
fn killed_launcher_leaves_nothing_with_no_sweep() {
    world!();
    let stubborn = "--start 'setsid -f fixture orphan stubborn; exec fixture other await=orphan'";
    let run = run_in_progress(&format!("--grace 500ms {API} {stubborn} --ready text:other"));
    run.end_with(SIGKILL);
    wait_until_all_gone();
    assert_interrupted_once("api");
}

#[test]
fn launcher_killed_with_its_whole_group_leaves_nothing() {
    world!();
    let run = run_in_progress(&format!("--grace 10m {API}"));
    send(-run.pid(), SIGKILL);
    wait_until_all_gone();
    assert_interrupted_once("api");
    assert_interrupted_once("test");
}

#[test]
fn on_crash_leave_keeps_the_service_and_its_writes_do_not_fail() {
    world!();
    config(
        "on_crash = 'leave'\n[services.api]\ncommand = 'fixture api up await=go spew=2000000 exit=0 && fixture after'",
    );
    let run = harness("run");
    up("api");
    run.end_with(SIGKILL);
    cue("go");
    assert_untouched("after");
    assert_eq!(sweep_verdicts(""), ["stopped"]);
    assert_nothing_left();
}

#[test]
fn launcher_started_in_the_background_of_sh_still_stops_children_gracefully() {
    world!();
    let service = "--start 'echo up; exec sleep 600' --ready text:up";
    shell(format!("neo-harness run --grace 10m --strict {service} -- true & wait $!")).exits(0);
    assert_nothing_left();
}

#[test]
fn launcher_started_with_sigchld_ignored_still_learns_the_tests_status() {
    world!();
    shell(format!("env --ignore-signal=CHLD neo-harness run {API} --test 'exit 7'")).exits(7);
    assert_nothing_left();
}

#[test]
fn killed_anchor_fails_the_run_and_its_whole_tree_is_stopped() {
    world!();
    let service =
        "setsid -f fixture orphan stubborn; exec fixture api await=orphan listen stubborn";
    let run = run_in_progress(&format!("--grace 200ms --start '{service}' --name api --port 3000"));
    send(anchor_of(up("api")).pid, SIGKILL);
    run.exits(125).says("api");
    assert_nothing_left();
}

#[test]
fn killed_anchor_of_the_test_is_no_pass() {
    world!();
    let run = run_in_progress(API);
    send(anchor_of(up("test")).pid, SIGKILL);
    run.exits(125);
    assert_nothing_left();
}

#[test]
fn suspended_anchor_does_not_hang_teardown() {
    world!();
    let run = run_in_progress(&format!("--grace 200ms {API}"));
    send(anchor_of(up("api")).pid, SIGSTOP);
    run.end_with(SIGTERM);
    assert_nothing_left();
}

#[test]
fn anchor_that_gets_sigterm_stops_its_service_once_and_the_run_fails() {
    world!();
    let run = run_in_progress("--start 'exec fixture api listen hold sleep=200' --port 3000");
    let anchor = anchor_of(up("api")).pid;
    send(anchor, SIGTERM);
    run.exits(125);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn leak_of_the_test_is_stopped_and_named_and_its_status_is_kept() {
    world!();
    let test =
        "sleep 600 & echo $! > leak; until grep -q ^sleep /proc/$!/cmdline; do :; done; exit 3";
    let run = harness(format!("run --grace 10m --report report.json --test '{test}'"));
    run.exits(3).says("sleep 600");
    let leaked = &read_json("report.json")["test"]["leaked"];
    assert_eq!(*leaked, json!([{"pid": read_json("leak"), "command": "sleep 600"}]));
    assert_nothing_left();
}

#[test]
fn spared_descendant_is_left_running_and_named() {
    world!();
    config("spare = ['GradleDaemon']");
    let daemons = "setsid -f fixture GradleDaemon; setsid -f fixture other";
    let test = format!("{daemons}; fixture test await=GradleDaemon await=other exit=0");
    let run = harness(format!("run --grace 10m --test '{test}'")).exits(0);
    run.says("GradleDaemon");
    assert_untouched("GradleDaemon");
    assert_interrupted_once("other");
    assert_only_left(&[up("GradleDaemon")]);
}

#[test]
fn spare_does_not_cover_a_service_itself() {
    world!();
    api_config("spare = ['fixture api']", "");
    passes("");
    assert_interrupted_once("api");
}

#[test]
fn clean_up_that_a_handler_starts_is_left_to_finish() {
    world!();
    script("server", "trap 'fixture cleanup sleep=300 exit=0' INT\nfixture api listen");
    passes("--grace 10m --entry server --port 3000");
    assert_eq!(notes_of("cleanup"), ["started", "exits"]);
}

#[test]
fn grace_period_is_5_s_unless_the_service_is_external() {
    world!();
    let _run = run_in_progress(&format!("{API} --start 'sleep 600' --name compose --external"));
    let records = Value::from(records());
    assert_eq!(named(&records, "api")["graceMs"], 5000);
    assert_eq!(named(&records, "compose")["graceMs"], 30_000);
}
