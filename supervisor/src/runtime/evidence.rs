//! What lets a failed test be explained: where the logs stood, and that they stay.

use std::io::Read;
use std::path::Path;

use neo_harness_runstate::internal::model::{Role, ServiceView};
use neo_harness_runstate::internal::store::{RunDir, RunView, is_cut};

use crate::logs::log_length;
use crate::model::{Event, LogMark};

/// It comes before the spawn, so an anchor that is behind adds lines and never loses one.
pub(super) fn test_prepared<'a>(services: impl Iterator<Item = &'a ServiceView>) -> Event {
    let log = |ServiceView { name, log, log_start, .. }: &ServiceView| LogMark {
        service: name.clone(),
        log: log.clone(),
        service_began: *log_start,
        test_began: log_length(log),
    };
    Event::TestPrepared { logs: services.filter(|it| it.role != Role::Oneshot).map(log).collect() }
}

/// `kept` is where the run's directory has gone.
pub(super) fn warn_of_cut(
    service: &ServiceView,
    run: &RunDir,
    kept: Option<&Path>,
) -> Option<Event> {
    let log = match service.log.strip_prefix(run.path()) {
        Ok(name) => kept?.join(name),
        Err(_) => service.log.clone(),
    };
    let (name, path) = (&service.name, log.display());
    is_cut(&log).then(|| {
        Event::Warning(format!("the log of {name} was too long, so {path} has only its end"))
    })
}

pub(super) fn is_asked_to_keep_logs(run: &RunDir) -> bool {
    // Parsing all of the journal would cost a large run milliseconds.
    let mut journal = Vec::new();
    let _ = run.open_journal().and_then(|mut file| file.read_to_end(&mut journal));
    memchr::memmem::find(&journal, b"keepLogs").is_some()
        && RunView::read(&journal[..]).is_some_and(|view| view.keeps_logs)
}
