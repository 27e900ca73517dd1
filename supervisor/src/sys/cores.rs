//! Sharing work between cores, where each item of it costs several system calls.

use std::sync::{Mutex, PoisonError};
use std::thread;

use nix::sched::{sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

/// Fewer items than this for each thread do not pay for its start.
const SHARE: usize = 64;
const MOST_THREADS: usize = 4;

/// Applies `work` to every item. Where no thread can be started, the caller does all of it.
pub fn for_each_in_parallel<T: Send>(items: &mut [T], work: impl Fn(&mut T) + Sync) {
    let helpers = match items.len() / SHARE {
        0 | 1 => 0,
        shares => {
            thread::available_parallelism().map_or(1, usize::from).min(shares).min(MOST_THREADS) - 1
        }
    };
    let shares = Mutex::new(items.chunks_mut(SHARE));
    let next_share = || shares.lock().unwrap_or_else(PoisonError::into_inner).next();
    let take_part = || std::iter::from_fn(next_share).flatten().for_each(&work);
    thread::scope(|scope| {
        for _ in 0..helpers {
            // A new thread often queues on its parent's core, for longer than the work takes.
            let busy = current_core();
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                busy.into_iter().for_each(leave_core);
                take_part();
            });
            thread::yield_now();
        }
        take_part();
    });
}

/// The calling thread's, at this moment.
fn current_core() -> Option<usize> {
    sched_getcpu().ok()
}

/// Moves the calling thread off a core, if it may use another. It is free to come back.
fn leave_core(core: usize) {
    let this = Pid::from_raw(0);
    let Ok(allowed) = sched_getaffinity(this) else { return };
    let mut others = allowed;
    if others.unset(core).and_then(|()| sched_setaffinity(this, &others)).is_ok() {
        let _ = sched_setaffinity(this, &allowed);
    }
}
