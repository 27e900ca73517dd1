//! Finding the errors in a part of a log, in bounded time and memory.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::line::{CLUE, reports_error};
use super::list::ErrorList;
use super::trace::Trace;
use crate::model::single_line;

const CHUNK: usize = 256 << 10;
/// No more of a line is looked at.
const LONGEST_LINE: usize = 16 << 10;
/// Reading a line closely is slow. After this many bytes of it, the search skips to the end.
const EFFORT: usize = 12 << 20;
/// What a line costs besides its bytes.
const EFFORT_OF_A_LINE: usize = 64;
/// The end that is searched in any case.
const LAST_BYTES: u64 = 256 << 10;

/// From `stop` on the service was being stopped, when many complain, so there only traces count.
pub fn search(file: &File, range: Range<u64>, stop: u64) -> ErrorList {
    let mut lines = Lines { file, end: range.end, chunk: Vec::new(), start: range.start, at: 0 };
    let (mut errors, mut effort) = (ErrorList::default(), 0);
    let mut open: Option<(Trace, Range<u64>)> = None;
    let close = |open: Option<(Trace, Range<u64>)>, errors: &mut ErrorList| {
        let counts = |(trace, place): &(Trace, Range<u64>)| match trace.is_interruption() {
            // The trace of a restart joins an error that was logged just before it.
            true => place.start < stop && !trace.begins_with_traceback(),
            false => place.start < stop || trace.has_frames(),
        };
        open.filter(counts).into_iter().for_each(|(trace, place)| errors.add(trace, place));
    };
    loop {
        let last_bytes = range.end.saturating_sub(LAST_BYTES);
        if effort > EFFORT && lines.offset() < last_bytes {
            close(open.take(), &mut errors);
            errors.unsearched = last_bytes - lines.offset();
            lines.skip_to(last_bytes);
        }
        if open.is_none() {
            lines.skip_to_clue();
        }
        let start = lines.offset();
        let Some(bytes) = lines.next_line() else { break };
        let bytes = &bytes[..bytes.len().min(LONGEST_LINE)];
        effort += bytes.len() + EFFORT_OF_A_LINE;
        let (line, has_clue) = (single_line(bytes), CLUE.is_match(bytes));
        if let Some((trace, place)) = &mut open
            && trace.take(&line)
        {
            place.end = lines.offset();
            continue;
        }
        close(open.take(), &mut errors);
        if has_clue && reports_error(&line) {
            open = Some((Trace::begin(&line), start..lines.offset()));
        }
    }
    close(open, &mut errors);
    errors
}

/// A part of a file, read in chunks of whole lines. A line longer than a chunk counts as several.
struct Lines<'a> {
    file: &'a File,
    end: u64,
    chunk: Vec<u8>,
    /// The chunk's offset in the file.
    start: u64,
    at: usize,
}

impl Lines<'_> {
    fn offset(&self) -> u64 {
        self.start + self.at as u64
    }

    /// False at the end.
    fn fill(&mut self) -> bool {
        if self.at == self.chunk.len() {
            (self.start, self.at) = (self.offset(), 0);
            self.chunk.resize(self.end.saturating_sub(self.start).min(CHUNK as u64) as usize, 0);
            let length = self.file.read_at(&mut self.chunk, self.start).unwrap_or(0);
            let near_end = length.saturating_sub(LONGEST_LINE);
            let last_break = self.chunk[near_end..length].iter().rposition(is_break);
            let last_break = last_break.filter(|_| length == CHUNK);
            self.chunk.truncate(last_break.map_or(length, |at| near_end + at + 1));
        }
        !self.chunk.is_empty()
    }

    fn next_line(&mut self) -> Option<&[u8]> {
        self.fill().then_some(())?;
        let rest = &self.chunk[self.at..];
        let length = rest.iter().position(is_break).unwrap_or(rest.len());
        self.at += rest.len().min(length + 1);
        Some(&rest[..length])
    }

    /// To the first line that begins after `offset`.
    fn skip_to(&mut self, offset: u64) {
        self.chunk.clear();
        (self.start, self.at) = (offset, 0);
        self.next_line();
    }

    /// To the next line that may report an error.
    fn skip_to_clue(&mut self) {
        while self.fill() {
            let rest = &self.chunk[self.at..];
            match CLUE.find(rest) {
                Some(clue) => {
                    self.at +=
                        rest[..clue.start()].iter().rposition(is_break).map_or(0, |at| at + 1);
                    return;
                }
                None => self.at = self.chunk.len(),
            }
        }
    }
}

/// A lone CR ends a line too, as it does in a tail.
fn is_break(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
