//! What is quoted of a log: its errors, and then its last lines.

use std::path::Path;

use neo_harness_runstate::internal::store::is_cut;

use crate::logs::LogFile;
use crate::logs::errors::{ErrorList, Row, search};
use crate::model::{Failure, LogPart, Problem};

pub const TAIL_LINES: usize = 10;
/// What a service printed as it was stopped seldom explains anything.
pub const STOP_LINES: usize = 3;
/// A service's own failure has its cause near the end, and is explained while the run goes on.
const SEARCHED_OF_A_START: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub struct Explanation {
    pub failure: Failure,
    /// `None` if no program ran.
    pub lines: Option<Quote>,
}

impl Explanation {
    pub fn explain(&self, log: &Path) -> String {
        match &self.lines {
            None => self.failure.to_string(),
            Some(quote) => format!("{}\n  log    {}", self.failure, quote.introduce(log)),
        }
    }
}

/// Why a request failed.
pub fn explain_problem(Problem { failure, output }: &Problem) -> String {
    let (Some(name), Some(LogPart { path, start })) = (&failure.service, output) else {
        return failure.to_string();
    };
    Explanation { failure: failure.clone(), lines: Some(quote_start(name, path, *start, 0, 0)) }
        .explain(path)
}

/// One start's output, which begins at the offset `start`.
pub fn quote_start(
    name: &str,
    log: &Path,
    start: u64,
    stop_output: u64,
    stop_lines: usize,
) -> Quote {
    let Some(log) = LogFile::open(log) else { return Quote::default() };
    // A log that was cut down is shorter than its offsets say.
    let start = if start > log.length { 0 } else { start };
    let stop = log.length.saturating_sub(stop_output);
    let start = start.max(stop.saturating_sub(SEARCHED_OF_A_START));
    let room = Room { errors: 20, tail_after_errors: 5, tail: TAIL_LINES, stop: stop_lines };
    Excerpt::read(&log, start, stop, log.length).quote(name, room)
}

/// The most lines of each kind.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub errors: usize,
    pub tail_after_errors: usize,
    /// Where the last lines are all that is quoted.
    pub tail: usize,
    pub stop: usize,
}

/// All that could be quoted of a part of a log.
#[derive(Clone, Debug, Default)]
pub struct Excerpt {
    errors: ErrorList,
    tail: Vec<String>,
    /// How many lines it takes to reach back to the first error, if the tail has that many.
    lines_from_errors: Option<usize>,
    lines_after_errors: usize,
    while_stopping: Vec<String>,
    is_error_while_stopping: bool,
}

/// Lines of a log, each after a line break.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quote {
    pub text: String,
    has_errors: bool,
}

impl Excerpt {
    /// What came from `stop` on was printed as the service was stopped, and must not push out
    /// what explains the failure.
    pub fn read(log: &LogFile, start: u64, stop: u64, end: u64) -> Self {
        let errors = search(&log.file, start..end, stop);
        let span = errors.span.clone().unwrap_or(start..start);
        let count_from = |offset| log.tail(offset..stop, TAIL_LINES + 1).len();
        let is_error_while_stopping = span.end > stop;
        Self {
            tail: log.tail(start..stop, TAIL_LINES),
            lines_from_errors: (LogFile::is_within_tail(span.start..stop)
                && !is_error_while_stopping)
                .then(|| count_from(span.start)),
            lines_after_errors: count_from(span.end),
            while_stopping: log.tail(stop.max(span.end)..end, TAIL_LINES),
            is_error_while_stopping,
            errors,
        }
    }

    pub fn has_errors(&self) -> bool {
        self.errors.span.is_some()
    }

    pub fn cause(&self) -> Option<String> {
        self.errors.cause()
    }

    /// Whether it said nothing before it was stopped.
    pub fn is_silent(&self) -> bool {
        self.tail.is_empty() && !self.is_error_while_stopping
    }

    pub fn quote(&self, name: &str, room: Room) -> Quote {
        let last = |lines: &[String], count: usize| {
            let lines = lines.iter().skip(lines.len().saturating_sub(count));
            quote_rows(name, &lines.cloned().map(Row::Quoted).collect::<Vec<_>>())
        };
        let is_tail_enough = !self.has_errors()
            || (self.lines_from_errors.is_some_and(|lines| lines <= room.tail)
                && !self.errors.has_repeats());
        let mut text = match is_tail_enough {
            true => last(&self.tail, room.tail),
            false => quote_rows(name, &self.errors.rows(room.errors)),
        };
        let after_errors = if is_tail_enough { 0 } else { self.lines_after_errors };
        for (label, lines) in [
            ("its last lines", last(&self.tail, after_errors.min(room.tail_after_errors))),
            ("as it was stopped", last(&self.while_stopping, room.stop)),
        ] {
            if !lines.is_empty() {
                let and = if text.is_empty() { "" } else { "and " };
                text += &format!("\n  {and}{label}:{lines}");
            }
        }
        Quote { text, has_errors: !is_tail_enough }
    }
}

impl Quote {
    pub fn introduce(&self, log: &Path) -> String {
        self.heading(log) + &self.text
    }

    pub fn heading(&self, log: &Path) -> String {
        let what = if self.has_errors { "errors" } else { "last lines" };
        match self.text.as_str() {
            "" => "it printed nothing".to_owned(),
            _ if is_cut(log) => format!("{what} below; more in {}", log.display()),
            _ => format!("{what} below; all of it in {}", log.display()),
        }
    }
}

/// Each after a line break, and behind the service's name.
pub fn quote_rows(name: &str, rows: &[Row]) -> String {
    let row = |row: &Row| match row {
        // JUnit's writer drops tabs, with which Java and Go indent their frames.
        Row::Quoted(line) => format!("\n  {name} | {}", line.replace('\t', "    ")),
        Row::Note(note) => format!("\n  {name} … {note}"),
    };
    rows.iter().map(row).collect()
}
