//! The ways in which GitHub's runner ends a job's processes.

use neo_harness_specs::*;

use crate::common::*;

const IN_A_JOB: &str = "GITHUB_ACTIONS=true RUNNER_TRACKING_ID=github_1 exec neo-harness";
const SLOW_STOP: &str = "--stop-command 'fixture stop up await=go exit=0 && touch stopped'";

fn tracked() -> Vec<i32> {
    let is_tracked = |pid: &i32| {
        let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        variables.split(|&byte| byte == 0).any(|it| it == b"RUNNER_TRACKING_ID=github_1")
    };
    living().iter().map(|process| process.pid).filter(is_tracked).collect()
}

#[test]
fn stop_command_runs_after_the_runner_has_killed_all_that_it_tracks() {
    world!();
    shell(format!("{IN_A_JOB} up {API} {SLOW_STOP}")).exits(0);
    let api = up("api");
    assert_eq!(tracked(), [anchor_of(api).parent, api]);
    kill_together(&tracked());
    assert!(!tracked().contains(&up("stop")));
    cue("go");
    wait_until_all_gone();
    assert!(exists("stopped"));
}

#[test]
fn sigterm_of_a_cancelled_job_does_not_cut_a_stop_command_short() {
    world!();
    let run = shell(format!("{IN_A_JOB} run {API} {SLOW_STOP} -- fixture test"));
    up("test");
    run.signal(SIGINT);
    up("stop");
    let_pass(300);
    run.signal(SIGTERM);
    let_pass(1500);
    cue("go");
    run.dies_of(SIGINT);
    assert!(exists("stopped"));
    assert_nothing_left();
}
