//! What the services printed while one test ran.

use std::path::PathBuf;
use std::sync::OnceLock;

use neo_harness_runstate::internal::store::LOG_LIMIT;

use super::blocks::{Block, Evidence, blocks};
use super::excerpt::Excerpt;
use crate::logs::errors::{ErrorList, search};
use crate::logs::{LogFile, log_length};
use crate::model::LogMark;

/// Shorter logs are not cut down when the run ends.
const LONG_LOG: u64 = 1 << 20;
const SEARCHED_BEFORE_THE_TEST: u64 = 1 << 20;

/// It stays open after the test's exit, since a server logs an error after it has answered.
#[derive(Debug, Default)]
pub struct LogWindow(Vec<ServiceWindow>);

#[derive(Debug)]
struct ServiceWindow {
    mark: LogMark,
    end: Option<u64>,
    held: Option<LogFile>,
    /// During the test and before it. Every report asks, and a long log is searched once.
    found: OnceLock<(Excerpt, ErrorList)>,
}

impl LogWindow {
    pub fn open(marks: &[LogMark]) -> Self {
        let window = |mark: &LogMark| ServiceWindow {
            mark: mark.clone(),
            end: None,
            held: None,
            found: OnceLock::new(),
        };
        Self(marks.iter().map(window).collect())
    }

    /// What is printed from here on belongs to a later test.
    pub fn close(&mut self) {
        for service in &mut self.0 {
            service.end.get_or_insert_with(|| log_length(&service.mark.log));
        }
    }

    /// The run's end replaces a long log with its newest part, in which our offsets mean nothing.
    pub fn hold_long_logs(&mut self) {
        for service in &mut self.0 {
            service.held = LogFile::open(&service.mark.log).filter(|log| log.length > LONG_LOG);
        }
    }

    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.0.iter_mut().map(|service| &mut service.mark.log)
    }

    /// In a terminal's order, with the errors last. `stop_output` gives the bytes that a service
    /// printed as it was stopped, or `None` to leave it out.
    pub fn excerpts(&self, stop_output: impl Fn(&str) -> Option<u64>) -> Vec<Block> {
        let evidence = self.0.iter().filter_map(|window| {
            let LogMark { service, log, .. } = &window.mark;
            let bytes = stop_output(service)?;
            let (during, before) = window.found.get_or_init(|| window.read(bytes));
            Some(Evidence { service, log, during, before })
        });
        blocks(&evidence.collect::<Vec<_>>())
    }
}

impl ServiceWindow {
    fn read(&self, stop_output: u64) -> (Excerpt, ErrorList) {
        let held = self.held.as_ref().and_then(LogFile::reopen);
        let Some(log) = held.or_else(|| LogFile::open(&self.mark.log)) else {
            return Default::default();
        };
        let end = self.end.unwrap_or(log.length);
        let oldest = log.length.saturating_sub(LOG_LIMIT);
        let start = self.mark.test_began.max(oldest);
        let earlier = start.saturating_sub(SEARCHED_BEFORE_THE_TEST);
        let earlier = earlier.max(self.mark.service_began).max(oldest).min(start);
        (
            Excerpt::read(&log, start, end.min(log.length.saturating_sub(stop_output)), end),
            search(&log.file, earlier..start, start),
        )
    }
}
