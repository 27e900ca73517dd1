//! Reading logs line by line, with the time at which each line came.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use neo_harness_runstate::internal::store::{LOG_LIMIT, Times, times_path};
use neo_harness_runstate::internal::sys::make_room_for;

use super::file::{length, open, read};
use crate::model::single_line;

/// A longer line comes in pieces.
const LONGEST_LINE: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    /// When its last byte came, if that was noted.
    pub time: Option<SystemTime>,
    /// Plain text.
    pub text: String,
}

/// A place in a growing log. As an iterator it gives the lines up to the last `refresh`.
pub struct TimedLog {
    path: PathBuf,
    times_path: PathBuf,
    /// Both are kept once they are open, because the run's end removes them.
    file: Option<File>,
    times: Option<Times>,
    /// Where the next line begins.
    offset: u64,
    /// The log's bytes from `offset` on are in `buffer[taken..]`, as far as they have been read.
    buffer: Vec<u8>,
    taken: usize,
    end: u64,
    is_complete: bool,
    since: Option<SystemTime>,
}

impl TimedLog {
    /// `dir` is the directory of the log's run.
    pub fn new(path: PathBuf, dir: &Path) -> Self {
        Self {
            times_path: times_path(dir, &path),
            path,
            file: None,
            times: None,
            offset: 0,
            buffer: Vec::new(),
            taken: 0,
            end: 0,
            is_complete: false,
            since: None,
        }
    }

    /// Leaves out the lines that are known to be older.
    pub fn since(self, since: Option<SystemTime>) -> Self {
        Self { since, ..self }
    }

    /// Takes in what has been written by now. An unfinished line waits, unless `is_complete`.
    pub fn refresh(&mut self, is_complete: bool) {
        let is_new = self.file.is_none();
        if is_new {
            self.file = open(&self.path).inspect(|file| make_room_for(file));
        }
        (self.end, self.is_complete) = (self.file.as_ref().map_or(0, length), is_complete);
        if self.times.is_none() && self.end > 0 {
            self.times = Times::open(&self.times_path);
        }
        if let Some((times, since)) = self.times.as_ref().zip(self.since).filter(|_| is_new) {
            self.skip_to(self.line_start(times.offset_before(since)));
        }
        self.skip_to(self.end.saturating_sub(LOG_LIMIT));
    }

    pub fn lacks_times(&self) -> bool {
        self.end > 0 && self.times.is_none()
    }

    pub fn unread_bytes(&self) -> u64 {
        self.end.saturating_sub(self.offset)
    }

    /// Never goes back.
    pub fn skip_to(&mut self, offset: u64) {
        if offset > self.offset {
            (self.offset, self.taken) = (offset, self.buffer.len());
        }
    }

    /// Skips all but the lines in the last `bytes`, and says how many bytes that was.
    pub fn keep_last(&mut self, bytes: u64) -> u64 {
        let before = self.offset;
        self.skip_to(self.line_start(self.end.saturating_sub(bytes)));
        self.offset - before
    }

    /// Where the line that holds `offset` begins, if that is near.
    fn line_start(&self, offset: u64) -> u64 {
        let from = offset.saturating_sub(16 << 10);
        let bytes = self.file.as_ref().map(|file| read(file, from, offset)).unwrap_or_default();
        bytes.iter().rposition(|&byte| byte == b'\n').map_or(from, |at| from + at as u64 + 1)
    }

    /// The length of the next line's text, and of that with its ending.
    fn measure_line(&mut self) -> Option<(usize, usize)> {
        let mut searched = 0;
        loop {
            let rest = &self.buffer[self.taken..];
            // A lone CR ends a line too, but only the next byte tells whether it is lone.
            let found = rest[searched..].iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            searched = found.map_or(rest.len(), |at| searched + at);
            match rest[searched..] {
                [b'\r', b'\n', ..] => return Some((searched, searched + 2)),
                [b'\n', ..] | [b'\r', _, ..] => return Some((searched, searched + 1)),
                [] if searched >= LONGEST_LINE => return Some((searched, searched)),
                _ => {}
            }
            let more = read(self.file.as_ref()?, self.offset + rest.len() as u64, self.end);
            if more.is_empty() {
                return (self.is_complete && !rest.is_empty()).then_some((searched, rest.len()));
            }
            self.buffer.drain(..std::mem::take(&mut self.taken));
            self.buffer.extend(more);
        }
    }
}

impl Iterator for TimedLog {
    type Item = Line;

    fn next(&mut self) -> Option<Line> {
        loop {
            let (text, whole) = self.measure_line()?;
            let text = &self.buffer[self.taken..][..text];
            (self.taken, self.offset) = (self.taken + whole, self.offset + whole as u64);
            let time = self.times.as_mut().and_then(|times| times.of(self.offset - 1, self.end));
            if time.is_none() || time >= self.since {
                return Some(Line { time, text: single_line(text) });
            }
        }
    }
}

/// Several logs as one, in the order of time. It holds one line of each.
pub struct MergedLogs {
    pub logs: Vec<TimedLog>,
    heads: BinaryHeap<Reverse<(Option<SystemTime>, usize, String)>>,
    has_head: Vec<bool>,
}

impl MergedLogs {
    pub fn new(logs: Vec<TimedLog>) -> Self {
        Self { has_head: vec![false; logs.len()], heads: BinaryHeap::new(), logs }
    }

    pub fn refresh(&mut self, is_complete: bool) {
        // All are opened before any is read, which leaves the run's end little time to remove one.
        self.logs.iter_mut().for_each(|log| log.refresh(is_complete));
        (0..self.logs.len()).for_each(|index| self.fetch(index));
    }

    /// The oldest line and the index of its log, unless its time is one that `must_wait`.
    pub fn next_unless(&mut self, must_wait: impl Fn(SystemTime) -> bool) -> Option<(usize, Line)> {
        self.heads.peek().filter(|Reverse((time, ..))| !time.is_some_and(&must_wait))?;
        let Reverse((time, index, text)) = self.heads.pop()?;
        self.has_head[index] = false;
        self.fetch(index);
        Some((index, Line { time, text }))
    }

    fn fetch(&mut self, index: usize) {
        if !self.has_head[index]
            && let Some(Line { time, text }) = self.logs[index].next()
        {
            self.has_head[index] = true;
            self.heads.push(Reverse((time, index, text)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use neo_harness_runstate::internal::store::{Stamp, keep_newest};

    use super::*;

    /// A log of these pieces, of which the nth came n seconds after 1970.
    fn written(pieces: &[String]) -> (tempfile::TempDir, PathBuf) {
        let dir = tempfile::tempdir().unwrap();
        let (log, mut offset, mut times) = (dir.path().join("a.log"), 0, Vec::new());
        for (piece, second) in pieces.iter().zip(1..) {
            times.extend(Stamp { offset, micros: second * 1_000_000 }.to_bytes());
            offset += piece.len() as u64;
        }
        std::fs::write(&log, pieces.concat()).unwrap();
        std::fs::write(dir.path().join("a.times"), times).unwrap();
        (dir, log)
    }

    fn at(second: u64) -> Option<SystemTime> {
        Some(SystemTime::UNIX_EPOCH + Duration::from_secs(second))
    }

    fn lines(log: &Path, since: u64) -> Vec<Line> {
        let mut log = TimedLog::new(log.into(), log.parent().unwrap()).since(at(since));
        log.refresh(true);
        log.collect()
    }

    fn line(second: u64, text: impl ToString) -> Line {
        Line { time: at(second), text: text.to_string() }
    }

    #[test]
    fn line_has_the_time_of_its_last_byte() {
        let (_dir, log) = written(&["a\nb", "c", "d\r", "\ne\rf", "g"].map(String::from));
        let all = [line(1, "a"), line(4, "bcd"), line(4, "e"), line(5, "fg")];
        assert_eq!(lines(&log, 0), all);
        assert_eq!(lines(&log, 4), all[1..]);
        assert_eq!(lines(&log, 6), []);
    }

    #[test]
    fn lines_keep_their_times_when_the_log_is_cut_down() {
        let (dir, log) = written(&(1..=2000).map(|n| format!("{n:0199}\n")).collect::<Vec<_>>());
        let from = |first| (first..=2000).map(|n| line(n, format!("{n:0199}"))).collect::<Vec<_>>();
        assert_eq!(lines(&log, 0), from(1));
        keep_newest(&log, &dir.path().join("a.times"), 700 * 200).unwrap();
        assert_eq!(lines(&log, 0)[1..], from(1302));
        assert_eq!(lines(&log, 1900), from(1900));
    }

    #[test]
    fn lines_whose_stamps_were_discarded_have_no_time() {
        let (dir, log) = written(&["a\n", "b\n", "c\n"].map(String::from));
        let times = File::options().write(true).open(dir.path().join("a.times")).unwrap();
        std::io::Write::write_all(&mut &times, &[0; 32]).unwrap();
        let times: Vec<_> = lines(&log, 0).into_iter().map(|line| line.time).collect();
        assert_eq!(times, [None, None, at(3)]);
    }
}
