//! Waiting out a death that may be under way, so that it is not missed or mistaken.

use std::time::{Duration, Instant};

use neo_harness_runstate::internal::sys::{Activity, ProcessStatus, descendants};

/// How long a busy service is watched, in case the test's last act has sent it on its way out.
const BUSY_PATIENCE: Duration = Duration::from_millis(50);
const DYING_PATIENCE: Duration = Duration::from_secs(2);
const STARVED_PATIENCE: Duration = Duration::from_secs(2);
/// Of 10 ms of processor time each.
const AMPLE_TICKS: u64 = 3;
const GLANCE: Duration = Duration::from_micros(200);

/// Waits until nothing below this anchor may be in the middle of dying.
pub fn await_settled(anchor: i32) {
    await_all_settled(vec![anchor]);
}

pub(super) fn await_all_settled(mut anchors: Vec<i32>) {
    let began = Instant::now();
    loop {
        anchors.retain(|&anchor| may_be_dying(anchor, began.elapsed()));
        if anchors.is_empty() {
            return;
        }
        std::thread::sleep(GLANCE);
    }
}

/// Lets each of our own processes in turn pass on what it has just heard. On a loaded machine it
/// may wait long for its turn, and one that is flooded with output never comes to rest.
/// Returns how each was last seen. One that is ending or frozen has passed nothing on.
pub fn await_rest(pids: impl Iterator<Item = i32>) -> Vec<ProcessStatus> {
    let deadline = Instant::now() + STARVED_PATIENCE;
    let at_rest = |pid| {
        let mut first_ticks = None;
        while let Some(status) = ProcessStatus::of(pid) {
            let has_work_left = matches!(status.activity, Activity::Busy | Activity::Traced)
                && status.ticks < *first_ticks.get_or_insert(status.ticks) + AMPLE_TICKS;
            if !has_work_left || Instant::now() >= deadline {
                return Some(status);
            }
            std::thread::sleep(GLANCE);
        }
        None
    };
    pids.filter_map(at_rest).collect()
}

/// Whether nothing below this anchor has work to do.
pub(super) fn is_at_rest(anchor: i32) -> bool {
    !may_be_dying(anchor, Duration::ZERO)
}

/// A fatal signal makes its target runnable at once, and a child's death wakes its parent. So
/// a tree that is asleep, read from the leaves up, has no death under way.
fn may_be_dying(anchor: i32, waited: Duration) -> bool {
    let mut statuses =
        descendants(anchor).into_iter().rev().filter_map(ProcessStatus::with_threads);
    statuses.any(|status| match status.activity {
        Activity::Busy => waited < BUSY_PATIENCE,
        Activity::Dying => waited < DYING_PATIENCE,
        Activity::Asleep | Activity::Frozen | Activity::Traced | Activity::Dead => false,
    })
}
