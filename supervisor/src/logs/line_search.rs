//! Waiting for a line in the log of a service's current start.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use neo_harness_runstate::internal::model::{Role, ServiceState, ServiceView, SpawnId};
use regex::bytes::Regex;

use super::timed::{Line, TimedLog};

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
pub enum NoLine {
    #[error("{service} printed no line that matches `{pattern}` within {}", humantime::format_duration(*.limit))]
    TimedOut { service: String, pattern: String, limit: Duration },
    #[error("{service} {what}, and printed no line that matches `{pattern}`")]
    Ended { service: String, pattern: String, what: &'static str },
    #[error("{0} is reused, so this run does not have its output")]
    Reused(String),
}

pub struct LineSearch<'a> {
    pub pattern: &'a Regex,
    pub limit: Duration,
    /// Older lines do not count.
    pub since: Option<SystemTime>,
    /// Nor do those before this place in the log.
    pub offset: u64,
    pub run_dir: &'a Path,
}

impl LineSearch<'_> {
    /// `look` gives the service as it is now, and whether its run is live.
    pub fn wait(self, mut look: impl FnMut() -> (ServiceView, bool)) -> Result<Line, NoLine> {
        let Self { pattern, limit, since, offset, run_dir } = self;
        let began = Instant::now();
        let mut followed: Option<(Option<SpawnId>, TimedLog)> = None;
        loop {
            // The look comes first, since a service's last line is in its log before its end is known.
            let (view, is_live) = look();
            if view.state != ServiceState::Waiting && view.spawn.is_some() {
                followed.get_or_insert_with(|| {
                    let mut log = TimedLog::new(view.log.clone(), run_dir).since(since);
                    log.skip_to(view.log_start.max(offset));
                    (view.spawn, log)
                });
            }
            let end = match view.state {
                ServiceState::Reused => return Err(NoLine::Reused(view.name)),
                _ if followed.as_ref().is_some_and(|(spawn, _)| *spawn != view.spawn) => {
                    Some("was restarted")
                }
                ServiceState::Died => Some("has died"),
                ServiceState::Stopped => Some("is stopped"),
                ServiceState::Ready if view.role == Role::Oneshot => Some("is done"),
                _ => (!is_live).then_some("has ended with its run"),
            };
            if let Some((_, log)) = &mut followed {
                log.refresh(end.is_some());
                if let Some(line) = log.find(|line| pattern.is_match(line.text.as_bytes())) {
                    return Ok(line);
                }
            }
            let (service, pattern) = (view.name, pattern.to_string());
            match end {
                Some(what) => return Err(NoLine::Ended { service, pattern, what }),
                None if began.elapsed() >= limit => {
                    return Err(NoLine::TimedOut { service, pattern, limit });
                }
                None => {
                    std::thread::sleep((began.elapsed() / 16).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
                }
            }
        }
    }
}
