//! A program that hangs in its exec, as on a stalled network disk. Its anchor waits with it.

use std::fs::File;
use std::os::fd::AsRawFd;

use neo_harness_specs::*;

/// Starts a run, and waits until its test hangs in exec. It does so until the file is dropped.
#[track_caller]
#[allow(unsafe_code)]
fn stalled_run() -> (Job, File) {
    script("stalled", "exec fixture test");
    let lease = File::open("stalled").unwrap();
    // SAFETY: these commands take an integer, and the descriptor is open.
    let control = |command, value: i32| unsafe { libc::fcntl(lease.as_raw_fd(), command, value) };
    assert_eq!(control(libc::F_SETLEASE, libc::F_WRLCK), 0, "no lease can be taken");
    // An owner would get SIGIO when the file is wanted.
    assert_eq!(control(libc::F_SETOWN, 0), 0);
    let run = harness("run --grace 100ms -- ./stalled");
    wait_until("the exec to hang", || control(libc::F_GETLEASE, 0) != libc::F_WRLCK);
    (run, lease)
}

#[test]
fn launcher_ends_it_when_cancelled() {
    world!();
    let (run, _lease) = stalled_run();
    run.end_with(SIGTERM);
    assert_nothing_left();
    assert!(!started("test"));
}

#[test]
fn sweep_ends_it_after_a_crash() {
    world!();
    let (run, _lease) = stalled_run();
    run.end_with(SIGKILL);
    assert_eq!(sweep_verdicts("--grace 100ms"), ["stopped"]);
    assert_nothing_left();
    assert!(!started("test"));
}

#[test]
fn anchor_ends_it_once_the_exec_is_done() {
    world!();
    let (run, lease) = stalled_run();
    run.end_with(SIGKILL);
    assert_eq!(living().len(), 2, "the anchor and its child");
    drop(lease);
    wait_until_all_gone();
}
