//! Which lines of a log go on the page: its start, its errors with what follows them, and its end.

use std::collections::VecDeque;
use std::time::SystemTime;

use super::markup::escape;
use crate::logs::errors::{Grouping, is_error_line};
use crate::logs::{Line, TimedLog};
use crate::model::shortened;

/// The markup around a line's text, apart from its service's name.
const OVERHEAD: usize = 88;
/// As much is set aside for the note about a gap.
const GAP_COST: usize = 200;
/// A trace's frames follow the line that is marked.
const AFTER_ERROR: usize = 30;

pub struct Entry {
    pub time: Option<SystemTime>,
    pub content: Content,
}

pub enum Content {
    Line { html: String, is_error: bool, is_in_trace: bool },
    LinesLeftOut(usize),
    BytesNotRead(u64),
}

#[derive(Default)]
pub struct Selection {
    pub entries: Vec<Entry>,
    pub lines_left_out: usize,
    pub errors_left_out: usize,
    pub bytes_not_read: u64,
    /// What it takes on the page, at most.
    pub cost: usize,
}

struct Candidate {
    line: Line,
    cost: usize,
    is_error: bool,
    is_in_trace: bool,
    is_near_error: bool,
}

impl Selection {
    /// Reads at most `bytes_to_read`, from the log's end, and fills about `room` bytes of the page.
    pub fn of(log: &mut TimedLog, name: &str, bytes_to_read: u64, room: usize) -> Self {
        let bytes_not_read = log.keep_last(bytes_to_read);
        let mut selection = Self { bytes_not_read, ..Self::default() };
        let (mut end, mut end_cost) = (VecDeque::new(), 0);
        let mut since_error = usize::MAX;
        let mut grouping = Grouping::default();
        for mut line in log {
            if bytes_not_read > 0 && selection.entries.is_empty() {
                selection.push(
                    line.time,
                    Content::BytesNotRead(bytes_not_read),
                    GAP_COST + name.len(),
                );
            }
            let is_error = is_error_line(&line.text);
            since_error = if is_error { 0 } else { since_error.saturating_add(1) };
            let text = shortened(&line.text);
            let is_in_trace = grouping.continues(&text);
            line.text = escape(&text);
            let cost = line.text.len() + name.len() + OVERHEAD;
            end_cost += cost;
            end.push_back(Candidate {
                line,
                cost,
                is_error,
                is_in_trace,
                is_near_error: is_in_trace || since_error <= AFTER_ERROR,
            });
            while selection.cost + end_cost > room
                && let Some(oldest) = end.pop_front()
            {
                end_cost -= oldest.cost;
                selection.judge(oldest, GAP_COST + name.len(), room);
            }
        }
        end.into_iter().for_each(|candidate| selection.keep(candidate));
        selection
    }

    /// A line that is too old for the log's end. Half of the room is for those.
    fn judge(&mut self, candidate: Candidate, gap_cost: usize, room: usize) {
        let is_start = self.lines_left_out == 0 && self.bytes_not_read == 0;
        let limit = match candidate.is_near_error {
            true => room / 2,
            false if is_start => room / 8,
            false => 0,
        };
        if self.cost + candidate.cost <= limit {
            return self.keep(candidate);
        }
        self.lines_left_out += 1;
        self.errors_left_out += usize::from(candidate.is_error);
        match self.entries.last_mut() {
            Some(Entry { content: Content::LinesLeftOut(count), .. }) => *count += 1,
            _ => self.push(candidate.line.time, Content::LinesLeftOut(1), gap_cost),
        }
    }

    fn keep(&mut self, Candidate { line, cost, is_error, is_in_trace, .. }: Candidate) {
        self.push(line.time, Content::Line { html: line.text, is_error, is_in_trace }, cost);
    }

    fn push(&mut self, time: Option<SystemTime>, content: Content, cost: usize) {
        self.entries.push(Entry { time, content });
        self.cost += cost;
    }
}
