//! Noticing that a watcher's program has crashed, which only the watcher's output tells.

use std::time::{Duration, Instant};

use memchr::{memmem, memrchr2};
use neo_harness_runstate::internal::sys::{argv, descendants};

use crate::model::names::{WATCHERS, Watcher};
use crate::model::single_line;

/// A watcher's own lines are shorter.
const LONGEST_LINE: usize = 4096;
/// For so much output at once, it is cheaper to look whether there is a watcher at all.
const FLOOD: usize = 16 << 10;
const NEXT_LOOK: Duration = Duration::from_millis(20);
const MOST_CRASHES: usize = 16;

#[derive(Default)]
pub struct WatcherLines {
    unfinished: Vec<u8>,
    /// Those that no restart has followed yet, oldest first.
    crashes: Vec<(&'static Watcher, String)>,
    /// When the tree was last seen to have no watcher.
    unwatched_at: Option<Instant>,
}

impl WatcherLines {
    /// Each change of the crash that stands.
    pub fn feed(&mut self, output: &[u8]) -> Vec<Option<String>> {
        let mut changes = Vec::new();
        if output.len() > FLOOD && self.is_unwatched() {
            self.unfinished.clear();
            return changes;
        }
        let (lines, rest) = output.split_at(memrchr2(b'\n', b'\r', output).map_or(0, |at| at + 1));
        if !lines.is_empty() {
            let lines = [&std::mem::take(&mut self.unfinished), lines].concat();
            let has_crash = |it: &Watcher| memmem::find(&lines, it.crash.as_bytes()).is_some();
            if !self.crashes.is_empty() || WATCHERS.iter().any(has_crash) {
                for line in lines.split(|byte| matches!(byte, b'\n' | b'\r')) {
                    let before = self.standing();
                    self.read(single_line(&line[..line.len().min(LONGEST_LINE)]));
                    changes.extend(Some(self.standing()).filter(|now| *now != before));
                }
            }
        }
        self.unfinished
            .extend(rest.iter().take(LONGEST_LINE.saturating_sub(self.unfinished.len())));
        changes
    }

    fn standing(&self) -> Option<String> {
        self.crashes.first().map(|(_, line)| line.clone())
    }

    fn read(&mut self, line: String) {
        let has_succeeded = line.trim_end_matches([']', ' ']).ends_with(" 0");
        let teller = WATCHERS.iter().find(|it| line.contains(it.crash) && is_in_tree(it));
        match teller.filter(|_| !has_succeeded && self.crashes.len() < MOST_CRASHES) {
            Some(watcher) => self.crashes.push((watcher, line)),
            None => self.crashes.retain(|(watcher, crash)| {
                !(line.contains(watcher.restart) && prefix(&line) == prefix(crash))
            }),
        }
    }

    fn is_unwatched(&mut self) -> bool {
        if self.unwatched_at.is_none_or(|at| at.elapsed() > NEXT_LOOK) {
            self.unwatched_at = (!WATCHERS.iter().any(is_in_tree)).then(Instant::now);
        }
        self.unwatched_at.is_some()
    }
}

/// Any other program may print the same words.
fn is_in_tree(watcher: &Watcher) -> bool {
    let processes = descendants(std::process::id().cast_signed()).into_iter();
    let mut words = processes.flat_map(argv).flatten();
    words.any(|word| memmem::find(&word, watcher.command.as_bytes()).is_some())
}

/// With several programs in one log, a word in brackets says whose line it is.
fn prefix(line: &str) -> Option<&str> {
    Some(line.strip_prefix('[')?.split_once("] ")?.0)
}
