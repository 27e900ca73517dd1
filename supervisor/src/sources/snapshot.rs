//! The contents of many files at one moment, and what differs between two such moments.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, FileType, Stat, statat};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::walk::{Kind, Scope, list};
use crate::sys::for_each_in_parallel;

/// A larger file, and all files past the total, count as changed whenever they were written.
const LARGEST_HASHED: u64 = 16 << 20;
const MOST_HASHED: u64 = 2 << 30;
/// File times move in steps, so a file that is so new could change again and keep its stamp.
const CLOCK_STEP: Duration = Duration::from_millis(20);
const COARSE_CLOCK_STEP: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    #[serde(with = "serde_bytes")]
    path: Vec<u8>,
    kind: Kind,
    /// Of its inode, size and ctime. While it stays, so does the content. `None` proves nothing.
    stamp: Option<u64>,
    /// `None` if there is no such file.
    content: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// Of the scope that it was listed for.
    scope: u64,
    /// The guides come first.
    entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: PathBuf,
    pub kind: Kind,
    /// What follows the path in a message.
    pub how: &'static str,
}

pub fn digest(value: impl std::fmt::Debug) -> u64 {
    xxh3_64(format!("{value:?}").as_bytes())
}

impl Snapshot {
    /// Of these files alone.
    pub fn of_files(paths: impl Iterator<Item = PathBuf>) -> Self {
        let mut snapshot =
            Self { scope: 0, entries: paths.map(|it| Entry::new(it, Kind::Source)).collect() };
        snapshot.read_again(Path::new("/"));
        snapshot
    }

    /// Of these files, by their contents and their paths from `root`, so any worktree gets the same.
    pub fn digest_of(root: &Path, paths: impl Iterator<Item = PathBuf>) -> u64 {
        let relative = |path: PathBuf| path.strip_prefix(root).map_or(path.clone(), Path::to_owned);
        let paths = std::collections::BTreeSet::from_iter(paths.map(relative)).into_iter();
        let mut snapshot =
            Self { scope: 0, entries: paths.map(|it| Entry::new(it, Kind::Source)).collect() };
        snapshot.read_again(root);
        snapshot.id()
    }

    /// Reads only the files whose stamp has changed, and lists the checkout only if a guide's has.
    /// Returns whether any stamp has changed.
    pub fn update(&mut self, scope: &Scope) -> Result<bool, String> {
        let is_guide = |entry: &&Entry| entry.kind == Kind::Guide;
        let mut guides: Vec<_> = self.entries.iter().take_while(is_guide).cloned().collect();
        if self.scope == digest(scope) && !look(&mut guides, &scope.root, SystemTime::now()) {
            return Ok(self.read_again(&scope.root));
        }
        // A directory that changes while it is being listed must not get its new stamp.
        let began = SystemTime::now();
        let mut known: HashMap<_, _> =
            self.entries.iter().filter(|it| !is_guide(it)).map(|it| (it.path(), it)).collect();
        let entry = |(path, kind): (PathBuf, Kind)| match known.remove(path.as_path()) {
            Some(&Entry { stamp, content, .. }) => {
                Entry { stamp, content, ..Entry::new(path, kind) }
            }
            None => Entry::new(path, kind),
        };
        let mut entries: Vec<_> = list(scope)?.into_iter().map(entry).collect();
        entries.sort_by_key(|entry| entry.kind != Kind::Guide);
        *self = Self { scope: digest(scope), entries };
        look(&mut self.entries, &scope.root, began);
        Ok(true)
    }

    /// The same files. Returns whether any stamp has changed.
    pub fn read_again(&mut self, root: &Path) -> bool {
        let first_file = self.entries.partition_point(|entry| entry.kind == Kind::Guide);
        look(&mut self.entries[first_file..], root, SystemTime::now())
    }

    fn files(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.kind != Kind::Guide && entry.content.is_some())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files().map(Entry::path)
    }

    /// The same for the same contents.
    pub fn id(&self) -> u64 {
        let mut hasher = Xxh3::new();
        for Entry { path, content, kind, .. } in self.files() {
            hasher.update(path);
            hasher.update(&(content.unwrap_or(0) ^ *kind as u64).to_ne_bytes());
        }
        hasher.digest()
    }

    pub fn changes_since(&self, earlier: &Self) -> Vec<Change> {
        let mut before: HashMap<_, _> = earlier.files().map(|it| (it.path(), it)).collect();
        let change =
            |entry: &Entry, how| Change { path: entry.path().into(), kind: entry.kind, how };
        let compare = |entry: &Entry| match before.remove(entry.path()) {
            Some(old) => (old.content != entry.content).then(|| change(entry, "has changed")),
            None => Some(change(entry, "was added")),
        };
        let mut changes: Vec<_> = self.files().filter_map(compare).collect();
        let removed = earlier.files().filter(|old| before.contains_key(old.path()));
        changes.extend(removed.map(|old| change(old, "was removed")));
        changes
    }
}

/// Returns whether any stamp has changed.
fn look(entries: &mut [Entry], root: &Path, began: SystemTime) -> bool {
    let (has_changed, hashed) = (AtomicBool::new(false), AtomicU64::new(0));
    let dir = File::open(root).ok();
    for_each_in_parallel(entries, |entry| {
        let stat = dir.as_ref().and_then(|dir| statat(dir, entry.path(), AtFlags::empty()).ok());
        let stamp = stat.as_ref().map_or(0, stamp_of);
        if entry.stamp != Some(stamp) {
            has_changed.store(true, Relaxed);
            entry.stamp =
                Some(stamp).filter(|_| stat.as_ref().is_none_or(|it| is_settled(it, began)));
            if entry.kind != Kind::Guide {
                entry.content = content_of(&root.join(entry.path()), stat.as_ref(), &hashed);
            }
        }
    });
    has_changed.into_inner()
}

fn stamp_of(stat: &Stat) -> u64 {
    let facts = [stat.st_ino, stat.st_size as u64, stat.st_ctime as u64, stat.st_ctime_nsec];
    xxh3_64(facts.map(u64::to_ne_bytes).as_flattened())
}

fn is_settled(stat: &Stat, began: SystemTime) -> bool {
    let step = if stat.st_ctime_nsec == 0 { COARSE_CLOCK_STEP } else { CLOCK_STEP };
    let changed = Duration::new(stat.st_ctime as u64, stat.st_ctime_nsec as u32);
    began.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|now| now.saturating_sub(step) > changed)
}

/// A link that leads to no regular file counts by its text, and a FIFO or a device not at all.
fn content_of(path: &Path, stat: Option<&Stat>, hashed: &AtomicU64) -> Option<u64> {
    let Some(stat) = stat.filter(|it| FileType::from_raw_mode(it.st_mode).is_file()) else {
        return fs::read_link(path).ok().map(digest);
    };
    let (size, mut bytes) = (stat.st_size as u64, Vec::new());
    let read =
        (size <= LARGEST_HASHED && hashed.fetch_add(size, Relaxed) < MOST_HASHED).then(|| {
            bytes.reserve(size as usize + 1);
            let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
            file.take(LARGEST_HASHED + 1).read_to_end(&mut bytes).ok()
        });
    let is_executable = u64::from(stat.st_mode & 0o100);
    Some(read.flatten().map_or(stamp_of(stat), |_| xxh3_64(&bytes) ^ is_executable))
}

impl Entry {
    fn new(path: PathBuf, kind: Kind) -> Self {
        Self { path: path.into_os_string().into_vec(), kind, stamp: None, content: None }
    }

    fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }
}
