//! What lets a failed test be explained: where the logs stood, and that they stay.

use std::io::Read;

use neo_harness_runstate::internal::model::{Role, ServiceView};
use neo_harness_runstate::internal::store::{RunDir, RunView};

use crate::logs::log_length;
use crate::model::{Event, LogPart};

/// It comes before the spawn, so an anchor that is behind adds lines and never loses one.
pub(super) fn test_prepared<'a>(services: impl Iterator<Item = &'a ServiceView>) -> Event {
    let log = |ServiceView { name, log, .. }: &ServiceView| {
        (name.clone(), LogPart { path: log.clone(), start: log_length(log) })
    };
    Event::TestPrepared { logs: services.filter(|it| it.role != Role::Oneshot).map(log).collect() }
}

pub(super) fn is_asked_to_keep_logs(run: &RunDir) -> bool {
    // Parsing all of the journal would cost a large run milliseconds.
    let mut journal = Vec::new();
    let _ = run.open_journal().and_then(|mut file| file.read_to_end(&mut journal));
    memchr::memmem::find(&journal, b"keepLogs").is_some()
        && RunView::read(&journal[..]).is_some_and(|view| view.keeps_logs)
}
