//! What the services printed while one test ran.

use std::path::PathBuf;
use std::sync::OnceLock;

use neo_harness_runstate::internal::store::LOG_LIMIT;

use super::excerpt::{Excerpt, Room, STOP_LINES, TAIL_LINES};
use crate::logs::{LogFile, log_length};
use crate::model::LogPart;

/// All services together get about two screens.
const ROWS: usize = 80;
const MOST_SERVICES: usize = 10;
const SHORT_TAIL: usize = 2;
/// Shorter logs are not cut down when the run ends.
const LONG_LOG: u64 = 1 << 20;

/// It stays open after the test's exit, since a server logs an error after it has answered.
#[derive(Debug, Default)]
pub struct LogWindow(Vec<ServiceWindow>);

#[derive(Debug)]
struct ServiceWindow {
    name: String,
    log: PathBuf,
    start: u64,
    end: Option<u64>,
    held: Option<LogFile>,
    /// Every report asks for it, and a long log is searched once.
    excerpt: OnceLock<Excerpt>,
}

impl LogWindow {
    pub fn open(logs: &[(String, LogPart)]) -> Self {
        let window = |(name, part): &(String, LogPart)| ServiceWindow {
            name: name.clone(),
            log: part.path.clone(),
            start: part.start,
            end: None,
            held: None,
            excerpt: OnceLock::new(),
        };
        Self(logs.iter().map(window).collect())
    }

    /// What is printed from here on belongs to a later test.
    pub fn close(&mut self) {
        for service in &mut self.0 {
            service.end.get_or_insert_with(|| log_length(&service.log));
        }
    }

    /// The run's end replaces a long log with its newest part, in which our offsets mean nothing.
    pub fn hold_long_logs(&mut self) {
        for service in &mut self.0 {
            service.held = LogFile::open(&service.log).filter(|log| log.length > LONG_LOG);
        }
    }

    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.0.iter_mut().map(|service| &mut service.log)
    }

    /// A block for each service that printed something, those with errors last. `stop_output`
    /// gives the bytes that a service printed as it was stopped, or `None` to leave it out.
    pub fn excerpts(&self, stop_output: impl Fn(&str) -> Option<u64>) -> Vec<String> {
        let found = self.0.iter().filter_map(|service| {
            let bytes = stop_output(&service.name)?;
            Some((service, service.excerpt.get_or_init(|| service.read(bytes))))
        });
        let (mut shown, plain): (Vec<_>, Vec<_>) =
            found.filter(|(_, it)| !it.is_silent()).partition(|(_, it)| it.has_errors());
        let with_errors = shown.len().min(MOST_SERVICES);
        shown.extend(plain);
        let others = shown.split_off(shown.len().min(MOST_SERVICES));
        shown.rotate_left(with_errors);
        let blocks = shown.iter().map(|(service, excerpt)| {
            let room = room_for(excerpt, with_errors, shown.len());
            let quote = excerpt.quote(&service.name, room);
            format!("{}: {}", service.name, quote.introduce(&service.log))
        });
        let rest = others.first().map(|(first, _)| match others.len() - 1 {
            0 => format!("{}: left out", first.name),
            more => format!("{} and {more} more: left out", first.name),
        });
        rest.into_iter().chain(blocks).collect()
    }
}

impl ServiceWindow {
    fn read(&self, stop_output: u64) -> Excerpt {
        let held = self.held.as_ref().and_then(LogFile::reopen);
        let Some(log) = held.or_else(|| LogFile::open(&self.log)) else {
            return Excerpt::default();
        };
        let end = self.end.unwrap_or(log.length);
        let start = self.start.max(log.length.saturating_sub(LOG_LIMIT));
        Excerpt::read(&log, start, end.min(log.length.saturating_sub(stop_output)), end)
    }
}

/// Errors get all that short tails leave. Each block has a heading, and a label above its tail.
fn room_for(excerpt: &Excerpt, with_errors: usize, services: usize) -> Room {
    let rows = match with_errors {
        0 => ROWS / 2 / services,
        _ if excerpt.has_errors() => {
            (ROWS - (services - with_errors) * (1 + SHORT_TAIL)) / with_errors
        }
        _ => 1 + SHORT_TAIL,
    };
    Room {
        errors: rows.saturating_sub(2 + SHORT_TAIL).min(ROWS / 3),
        tail_after_errors: SHORT_TAIL,
        tail: (rows - 1).min(TAIL_LINES),
        stop: if with_errors == 0 && rows > TAIL_LINES { STOP_LINES } else { 0 },
    }
}
