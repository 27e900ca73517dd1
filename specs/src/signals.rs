//! The only place where specs send signals.

use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;

use crate::processes::is_alive;
use crate::wait::wait_until;

/// Signals a process, or with a negative id a group.
#[track_caller]
#[allow(clippy::disallowed_methods)]
pub fn send(id: i32, signal: Signal) {
    assert!(id.abs() > 1, "{id} is not one process or group");
    signal::kill(Pid::from_raw(id), signal).expect("it is there to be signalled");
}

/// Kills processes as if at one instant: all are frozen first, so none can react to another's death.
#[track_caller]
pub fn kill_together(pids: &[i32]) {
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        // A parent's death can take its child with it, so children go first.
        pids.iter().rev().for_each(|&pid| send(pid, signal));
    }
    wait_until("their deaths", || !pids.iter().any(|&pid| is_alive(pid)));
}
