//! The only place where specs send signals.

use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;

use crate::processes::{is_alive, wait_for_state};
use crate::wait::wait_until;

/// Signals a process, or with a negative id a group.
#[track_caller]
#[allow(clippy::disallowed_methods)]
pub fn send(id: i32, signal: Signal) {
    assert!(id.abs() > 1, "{id} is not one process or group");
    signal::kill(Pid::from_raw(id), signal).expect("it is there to be signalled");
}

/// Suspends a process, and waits until it can no longer react to anything.
/// A launcher wakes its anchors, so it must be frozen before them.
#[track_caller]
pub fn freeze(pid: i32) {
    send(pid, Signal::SIGSTOP);
    wait_for_state(pid, 'T');
}

/// Kills a line of processes, given parents first, so that none can react to another's death.
/// The kernel finishes them in any order.
#[track_caller]
pub fn kill_together(pids: &[i32]) {
    let (_youngest, parents) = pids.split_last().expect("there is something to kill");
    parents.iter().for_each(|&pid| freeze(pid));
    // A parent's death can take its child with it, so children go first.
    pids.iter().rev().for_each(|&pid| send(pid, Signal::SIGKILL));
    wait_until("their deaths", || !pids.iter().any(|&pid| is_alive(pid)));
}
