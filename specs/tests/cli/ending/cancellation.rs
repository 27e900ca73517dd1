//! A run that is signalled tears down, and then dies of that signal.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn signal_during_the_test_cancels_the_run() {
    world!();
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        let run = harness(format!("run --report report.json {API} -- fixture {signal}"));
        up(signal.as_str());
        run.end_with(signal);
        assert_outcome("cancelled", 128 + signal as i32);
        assert_eq!(signals(signal.as_str()).len(), 1);
        assert_nothing_left();
    }
}

#[test]
fn signal_while_a_service_boots_cancels_the_run() {
    world!();
    let run = harness(format!("run --start 'exec fixture api' --port 3000 {PASSING_TEST}"));
    up("api");
    run.end_with(SIGINT);
    assert_interrupted_once("api");
    assert!(!started("test"));
    assert_nothing_left();
}

#[test]
fn signal_during_teardown_cancels_the_run_but_keeps_the_grace_period() {
    world!();
    let service = "--start 'exec fixture api listen hold await=go' --port 3000";
    let run = harness(format!("run --grace 10m {service} -- true"));
    noted("api SIGINT");
    run.signal(SIGTERM);
    let_pass(200);
    cue("go");
    run.dies_of(SIGTERM);
    assert_order(&["api SIGINT", "api exits"]);
}

#[test]
fn signal_during_the_opening_sweep_cancels_the_run() {
    world!();
    abandon("old", "--grace 10m --start 'exec fixture old stubborn'");
    let run = harness(format!("run {API} {PASSING_TEST}"));
    noted("old SIGINT");
    run.end_with(SIGINT);
    assert!(!started("api"));
}

#[test]
fn run_with_no_test_holds_until_it_is_signalled() {
    world!();
    let mut run = harness(format!("run {API}"));
    run.shows("api | api is up");
    let_pass(100);
    assert!(run.is_running());
    run.end_with(SIGINT);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn second_signal_skips_the_grace_period() {
    world!();
    let run = run_in_progress(&format!("--grace 10m {STUBBORN_API}"));
    run.signal(SIGINT);
    noted("api SIGINT");
    let_pass(500);
    run.end_with(SIGINT);
    assert_nothing_left();
}

#[test]
fn two_signals_within_100_ms_are_one() {
    world!();
    let mut run =
        run_in_progress("--grace 10m --start 'exec fixture api hold await=go' --ready text:up");
    // Two of a kind could merge in the kernel. Two kinds sent to a suspended process arrive together.
    for signal in [SIGSTOP, SIGINT, SIGTERM, SIGCONT] {
        run.signal(signal);
    }
    noted("api SIGINT");
    let_pass(200);
    cue("go");
    assert!(!run.status().success());
    assert_order(&["api SIGINT", "api exits"]);
}

#[test]
fn hangup_is_ignored_under_nohup() {
    world!();
    let run = shell(format!("exec nohup neo-harness run {API} -- fixture test up await=go exit=0"));
    up("test");
    run.signal(SIGHUP);
    let_pass(100);
    cue("go");
    run.exits(0);
}

#[test]
fn cancelled_ci_step_is_gone_and_reported_before_the_runners_sigkill() {
    world!();
    let run = format!("neo-harness run --grace 10m --report report.json {STUBBORN_API}");
    write("step.sh", format!("echo step\nexec {run} -- fixture test stubborn"));
    let mut step = shell("exec bash -e step.sh");
    up("test");
    step.signal(SIGINT);
    noted("test SIGINT");
    let_pass(300);
    step.signal(SIGTERM);
    assert!(!step.status().success());
    assert_eq!(read_json("report.json")["outcome"], "cancelled");
    assert_nothing_left();
}
