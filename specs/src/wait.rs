//! Waiting on conditions.

use std::thread;
use std::time::{Duration, Instant};

/// Generous, because no spec asserts speed. To show that a wait is cut short, a spec sets that
/// wait to ten minutes.
const PATIENCE: Duration = Duration::from_secs(30);

/// Waits until `look` finds something, and returns it.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        let waited = started.elapsed();
        assert!(waited < PATIENCE, "gave up waiting for {what}");
        thread::sleep((waited / 10).clamp(Duration::from_millis(1), Duration::from_millis(20)));
    }
}

/// Waits until a condition holds.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Lets time pass: only where the passing of time is the input, or to give a wrong action its chance.
pub fn let_pass(milliseconds: u64) {
    thread::sleep(Duration::from_millis(milliseconds));
}
