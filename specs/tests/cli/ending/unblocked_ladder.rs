//! A tree that is slow to stop holds up no other.

use neo_harness_specs::*;
use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

#[test]
fn anchor_that_is_slow_to_die_does_not_delay_the_kill_of_the_next() {
    world!();
    abandon(
        "last",
        "--grace 0 --start 'exec fixture one' --ready text:up --start 'exec fixture last'",
    );
    let anchors = ["one", "last"].map(|name| Pid::from_raw(anchor_of(up(name)).pid));
    // A tracer holds each at its exit, as a stalled disk could.
    anchors.iter().for_each(|&anchor| ptrace::seize(anchor, Options::PTRACE_O_TRACEEXIT).unwrap());
    let sweep = harness("sweep --json");
    for anchor in anchors {
        wait_until("an anchor to be killed", || {
            let status = waitpid(anchor, Some(WaitPidFlag::WNOHANG)).unwrap();
            matches!(status, WaitStatus::PtraceEvent(_, _, libc::PTRACE_EVENT_EXIT))
        });
    }
    // Had the sweep waited for the first, it would have given up on that one by now.
    anchors.iter().for_each(|&anchor| ptrace::detach(anchor, None).unwrap());
    assert_eq!(verdicts_in(items(&sweep.exits(0).json()["records"])), ["stopped"; 2]);
    assert_nothing_left();
}
