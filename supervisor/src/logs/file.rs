//! Reading a service's log: its tail, or each new piece as it grows.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use neo_harness_runstate::internal::store::LOG_LIMIT;
use neo_harness_runstate::internal::sys::make_room_for;

use crate::model::single_line;

const CHUNK: u64 = 32 << 10;
const TAIL_LINE: usize = 400;

/// `--log-dir` may hold anything, and a FIFO must not block us.
pub(super) fn open(path: &Path) -> Option<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}

pub(super) fn length(file: &File) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

pub(super) fn read(file: &File, from: u64, to: u64) -> Vec<u8> {
    let mut bytes = vec![0; to.saturating_sub(from).min(CHUNK) as usize];
    let length = file.read_at(&mut bytes, from).unwrap_or(0);
    bytes.truncate(length);
    bytes
}

/// A lone CR ends a line too: a progress bar means it so, and a CI runner reads it so.
fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let whole = bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|&byte| byte == b'\n');
    whole.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'))
}

pub fn log_length(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

/// The last lines that are not blank, as plain text.
pub fn tail(path: &Path, count: usize) -> Vec<String> {
    LogFile::open(path).map(|log| log.tail(0..log.length, count)).unwrap_or_default()
}

/// Of the output from the offset `start` on.
pub fn latest_line(path: &Path, start: u64) -> Option<String> {
    LogFile::open(path).and_then(|log| log.tail(start..log.length, 1).pop())
}

/// Leaves out the middle of a line that would fill the screen.
pub fn shortened_log_line(line: &str) -> String {
    let (start, rest) =
        line.split_at(line.char_indices().nth(TAIL_LINE / 2).map_or(line.len(), |(at, _)| at));
    match rest.char_indices().nth_back(TAIL_LINE / 2) {
        Some((end, _)) => format!("{start} … {}", &rest[end..]),
        None => line.to_owned(),
    }
}

/// An open log, and how long it was when it was opened.
#[derive(Debug)]
pub struct LogFile {
    pub file: File,
    pub length: u64,
}

impl LogFile {
    pub fn open(path: &Path) -> Option<Self> {
        open(path).map(|file| Self { length: length(&file), file })
    }

    /// The same file, whatever has its name by now.
    pub fn reopen(&self) -> Option<Self> {
        self.file.try_clone().ok().map(|file| Self { length: length(&file), file })
    }

    /// The last lines of a part that are not blank, as plain text.
    pub fn tail(&self, part: Range<u64>, count: usize) -> Vec<String> {
        let bytes = read(&self.file, part.start.max(part.end.saturating_sub(CHUNK)), part.end);
        let text = lines(&bytes).rev().map(single_line).filter(|line| !line.trim().is_empty());
        let mut last: Vec<_> = text.take(count).map(|line| shortened_log_line(&line)).collect();
        last.reverse();
        last
    }

    /// Whether `tail` looks at all of this part.
    pub fn is_within_tail(part: Range<u64>) -> bool {
        part.end.saturating_sub(part.start) <= CHUNK
    }
}

/// A place in a growing log. The file is the buffer, so a slow reader costs no memory.
pub struct Follower {
    path: PathBuf,
    /// Kept once it is open, because the run's end removes the log while we may be behind.
    file: Option<File>,
    offset: u64,
}

impl Follower {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, offset: 0 }
    }

    pub fn starting_at(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Opens the log if it exists by now, and says whether there is more to read.
    pub fn has_more(&mut self) -> bool {
        if self.file.is_none() {
            self.file = open(&self.path).inspect(|file| make_room_for(file));
        }
        self.file.as_ref().is_some_and(|file| length(file) > self.offset)
    }

    pub fn skip_to_end(&mut self) {
        self.offset = self.file.as_ref().map_or(0, length);
    }

    /// The exact bytes up to where the log ends now, however fast it goes on growing.
    pub fn chunks(&mut self) -> impl Iterator<Item = Vec<u8>> {
        self.up_to_now(Self::next_bytes)
    }

    /// The same as lines of plain text.
    pub fn lines(&mut self, is_last: bool) -> impl Iterator<Item = String> {
        self.up_to_now(move |log| log.next_lines(is_last)).flatten()
    }

    fn up_to_now<T>(&mut self, next: impl Fn(&mut Self) -> Vec<T>) -> impl Iterator<Item = Vec<T>> {
        self.has_more();
        let end = self.file.as_ref().map_or(0, length);
        std::iter::from_fn(move || {
            (self.offset < end).then(|| next(self)).filter(|part| !part.is_empty())
        })
    }

    fn next_bytes(&mut self) -> Vec<u8> {
        let Some(file) = self.has_more().then_some(self.file.as_ref()).flatten() else {
            return Vec::new();
        };
        let end = length(file);
        self.offset = self.offset.max(end.saturating_sub(LOG_LIMIT));
        let bytes = read(file, self.offset, end);
        self.offset += bytes.len() as u64;
        bytes
    }

    /// The next lines, as plain text. An unfinished one waits, unless it is huge or `is_last`.
    pub fn next_lines(&mut self, is_last: bool) -> Vec<String> {
        let mut bytes = self.next_bytes();
        let is_full = bytes.len() as u64 == CHUNK;
        let finished = match bytes.iter().rposition(|&byte| byte == b'\n') {
            Some(at) => at + 1,
            None if is_last || is_full => bytes.len(),
            None => 0,
        };
        self.offset -= bytes.split_off(finished).len() as u64;
        if bytes.is_empty() { Vec::new() } else { lines(&bytes).map(single_line).collect() }
    }
}
