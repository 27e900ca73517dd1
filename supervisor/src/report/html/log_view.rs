//! The merged logs on the page.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::markup::{counted, escape};
use super::selection::{Content, Selection};
use super::timeline::Milestone;
use crate::logs::{TimedLog, log_length};

/// For all logs together. A phone still filters this much at once.
const ROOM: usize = 3 << 20;
/// Likewise, and it bounds how long the page delays the run's end.
const BYTES_TO_READ: u64 = 32 << 20;
const MOST_LOGS: usize = 500;
/// The style sheet has so many.
const COLOURS: usize = 8;

#[derive(Default)]
pub struct LogView {
    /// The services' come first, and then the tests'.
    logs: Vec<ServiceLog>,
    services: usize,
    logs_left_out: usize,
}

struct ServiceLog {
    name: String,
    path: PathBuf,
    dir: PathBuf,
    /// Where the output of this run begins.
    start: u64,
    reader: Option<TimedLog>,
    selection: Selection,
}

impl LogView {
    /// What is in the log by now is left out. `dir` is the directory of its run.
    pub fn add(&mut self, name: &str, path: &Path, dir: &Path) {
        if self.logs.len() == MOST_LOGS {
            self.logs_left_out += 1;
            return;
        }
        self.logs.push(ServiceLog::new(name, path, dir, log_length(path)));
        self.services += 1;
    }

    /// The output of a test that has ended, if there is a copy of it.
    pub fn add_test(&mut self, name: &str, path: &Path, dir: &Path) {
        if log_length(path) > 0 {
            let log = ServiceLog::new(name, path, dir, 0);
            self.logs.push(ServiceLog { reader: Some(log.open()), ..log });
        }
    }

    /// Opens a log while it is still there: a run that passes removes it before the page is made.
    pub fn hold(&mut self, service: usize) {
        if let Some(log) = self.logs[..self.services].get_mut(service) {
            log.reader = Some(log.open());
        }
    }

    /// Reads the logs. What a short one does not need of its share goes to the longer ones.
    pub fn select(&mut self) {
        let mut logs: Vec<_> = (self.logs.iter_mut())
            .map(|log| (log.reader.take().unwrap_or_else(|| log.open()), log))
            .collect();
        logs.sort_by_key(|(reader, _)| reader.unread_bytes());
        let (mut room, mut bytes) = (ROOM, BYTES_TO_READ);
        for (left, (mut reader, log)) in (1..=logs.len()).rev().zip(logs) {
            let share = reader.unread_bytes().min(bytes / left as u64);
            log.selection = Selection::of(&mut reader, &log.name, share, room / left);
            (room, bytes) = (room.saturating_sub(log.selection.cost), bytes - share);
        }
    }

    /// `began` is the time from which the milestones count.
    pub fn render(&self, milestones: &[Milestone], began: SystemTime) -> String {
        if self.logs.is_empty() {
            return String::new();
        }
        let mut rows = Vec::new();
        for (index, log) in self.logs.iter().enumerate() {
            // A log keeps its own order, even if the clock was set back.
            let mut place = None;
            for entry in &log.selection.entries {
                place = place.max(entry.time);
                let (class, html) = describe(&entry.content);
                rows.push((place, self.row(class, entry.time, began, Some(index), &html)));
            }
        }
        for Milestone { at, service, text } in milestones {
            if service.is_none_or(|index| index < self.services) {
                let time = Some(began + *at);
                rows.push((time, self.row("event", time, began, *service, &escape(text))));
            }
        }
        rows.sort_by_key(|(place, _)| *place);
        let options: String =
            self.logs.iter().map(|log| format!("<option>{}</option>", log.name)).collect();
        let longest = self.logs.iter().map(|log| log.name.len()).max().unwrap_or(0);
        let mut html = format!(
            "<section id=logs><h2>Logs</h2>{}<div class=card><form id=filter hidden>\
             <input id=search type=search placeholder=\"Filter lines\" aria-label=\"Filter lines\">\
             <select id=service aria-label=Service><option value=\"\">All services</option>{options}</select>\
             <label><input id=errors type=checkbox> Errors only</label>\
             <button id=next type=button>Next error</button><output id=count></output></form>\
             <div id=lines style=\"--name:{}ch\">\n",
            self.left_out(),
            longest.min(20),
        );
        // The browser lays out only the groups that are in view.
        for group in rows.chunks(200) {
            let group: String = group.iter().map(|(_, row)| row.as_str()).collect();
            let _ = write!(html, "<div>{group}</div>");
        }
        html + "</div></div></section>\n"
    }

    fn row(
        &self,
        class: &str,
        time: Option<SystemTime>,
        began: SystemTime,
        service: Option<usize>,
        html: &str,
    ) -> String {
        let time = time.map_or_else(String::new, |time| {
            format!("{:.3}", time.duration_since(began).unwrap_or_default().as_secs_f64())
        });
        let (name, colour) = service.map_or(("", 0), |at| (&self.logs[at].name, at % COLOURS));
        format!(
            "<p class={class}><time>{time}</time><b class=c{colour}>{name}</b><span>{html}</span></p>\n"
        )
    }

    fn left_out(&self) -> String {
        let sum =
            |of: fn(&Selection) -> usize| self.logs.iter().map(|log| of(&log.selection)).sum();
        let (lines, errors) = (sum(|it| it.lines_left_out), sum(|it| it.errors_left_out));
        let bytes = self.logs.iter().map(|log| log.selection.bytes_not_read).sum();
        let parts = [
            (lines > 0).then(|| format!("{} ({errors} marked as errors)", counted(lines, "line"))),
            (bytes > 0).then(|| format!("{} of older output, which was not searched", size(bytes))),
            (self.logs_left_out > 0)
                .then(|| format!("the last {}", counted(self.logs_left_out, "log"))),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        if parts.is_empty() {
            return String::new();
        }
        format!(
            "<p class=note>Left out to keep this page small: {}. Each gap is marked. \
             <code>--log-dir</code> keeps the logs themselves.</p>",
            parts.join(", and ")
        )
    }
}

impl ServiceLog {
    fn new(name: &str, path: &Path, dir: &Path, start: u64) -> Self {
        let (name, path, dir) = (escape(name), path.into(), dir.into());
        Self { name, path, dir, start, reader: None, selection: Selection::default() }
    }

    fn open(&self) -> TimedLog {
        let mut reader = TimedLog::new(self.path.clone(), &self.dir);
        reader.skip_to(self.start);
        reader.refresh(true);
        reader
    }
}

/// A row's class, in which `more` joins it to the error above it, and its text.
fn describe(content: &Content) -> (&'static str, String) {
    match *content {
        Content::Line { ref html, is_error, is_in_trace } => {
            let class = match (is_error, is_in_trace) {
                (true, true) => "\"error more\"",
                (true, false) => "error",
                (false, true) => "\"line more\"",
                (false, false) => "line",
            };
            (class, html.clone())
        }
        Content::LinesLeftOut(count) => ("gap", format!("{} left out", counted(count, "line"))),
        Content::BytesNotRead(bytes) => {
            ("gap", format!("{} of older output left out", size(bytes)))
        }
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
        _ => format!("{} MB", bytes / 1_000_000),
    }
}
