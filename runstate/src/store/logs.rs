//! How much output stays on disk.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::NamedTempFile;

use super::times::{TIMES_LIMIT, Times, times_path};

/// The most bytes that one log keeps, and that a checkout's kept logs do together.
pub const LOG_LIMIT: u64 = 256 << 20;
const KEPT_RUNS: usize = 20;
/// The first line of a log that has lost its start.
const CUT_NOTICE: &[u8] = b"[neo-harness: the start of this log was cut]\n";
/// How far a cut may move to fall at the end of a line.
const LONGEST_LINE: u64 = 64 << 10;

/// Cuts a log down to `bytes`, of which the first line says so, and its times to match. A reader
/// that has both open keeps its place.
pub fn keep_newest(log: &Path, times: &Path, bytes: u64) -> io::Result<()> {
    let mut old = File::open(log)?;
    let metadata = old.metadata()?;
    let Some(excess @ 1..) = metadata.len().checked_sub(bytes) else { return Ok(()) };
    let removed = next_boundary(&mut old, excess + CUT_NOTICE.len() as u64)?;
    old.seek(SeekFrom::Start(removed))?;
    let mut new = draft_of(log)?;
    new.as_file().set_permissions(metadata.permissions())?;
    new.write_all(CUT_NOTICE)?;
    io::copy(&mut old, new.as_file_mut())?;
    // Whatever fails from here on, no line gets another's time.
    let old_times = Times::open(times);
    let _ = fs::remove_file(times);
    new.persist(log)?;
    if let Some(old_times) = old_times {
        let new = draft_of(times)?;
        let shift = removed - CUT_NOTICE.len() as u64;
        old_times.copy_shifted(shift, bytes / (LOG_LIMIT / TIMES_LIMIT), new.as_file())?;
        new.persist(times)?;
    }
    Ok(())
}

/// The first offset from `offset` on at which a line begins, or failing that a character.
fn next_boundary(log: &mut File, offset: u64) -> io::Result<u64> {
    let mut bytes = Vec::new();
    log.seek(SeekFrom::Start(offset - 1))?;
    log.take(LONGEST_LINE).read_to_end(&mut bytes)?;
    let character = || bytes.iter().skip(1).position(|byte| byte & 0xc0 != 0x80);
    let line = bytes.iter().position(|&byte| byte == b'\n');
    Ok(offset + line.or_else(character).unwrap_or(0) as u64)
}

/// Whether a log has lost its start.
pub fn is_cut(log: &Path) -> bool {
    let mut head = [0; CUT_NOTICE.len()];
    log.is_file()
        && File::open(log).and_then(|mut file| file.read_exact(&mut head)).is_ok()
        && head == CUT_NOTICE
}

fn draft_of(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))
}

/// The regular files with this extension in a directory, with their sizes.
pub(crate) fn files_in(dir: &Path, extension: &str) -> Vec<(PathBuf, u64)> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.path().extension().is_some_and(|found| found == extension))
        .filter_map(|entry| {
            Some((entry.path(), entry.metadata().ok().filter(|m| m.is_file())?.len()))
        })
        .collect()
}

/// The key by which directories of kept logs are sorted.
pub(super) fn newest_first(dir: &Path) -> Reverse<Option<SystemTime>> {
    Reverse(dir.metadata().and_then(|m| m.modified()).ok())
}

/// Cuts the logs of a run that has just ended down to the limit. The short ones stay whole.
pub(super) fn cut_to_limit(dir: &Path) {
    let mut logs = files_in(dir, "log");
    logs.sort_by_key(|&(_, size)| size);
    let mut room = LOG_LIMIT;
    for (done, (log, size)) in logs.iter().enumerate() {
        let share = room / (logs.len() - done) as u64;
        if *size > share {
            let _ = keep_newest(log, &times_path(dir, log), share);
        }
        room -= share.min(*size);
    }
}

/// The same for a log in the user's directory, whose launcher may have died before it could.
pub(super) fn cut_abandoned(dir: &Path, log: &Path) {
    // A later run that writes it holds its lock.
    if log.metadata().is_ok_and(|found| found.is_file() && found.len() > LOG_LIMIT)
        && let Ok(file) = File::open(log)
        && file.try_lock().is_ok()
    {
        let _ = keep_newest(log, &times_path(dir, log), LOG_LIMIT);
    }
}

/// Removes kept logs beyond the limits. They come newest first, each with its checkout, whose latest
/// always stays. Checkouts that are gone or unknown count as one.
pub(super) fn prune(runs: impl Iterator<Item = (PathBuf, Option<PathBuf>)>) {
    let mut totals = HashMap::new();
    for (age, (dir, root)) in runs.enumerate() {
        let root = root.filter(|root| root.exists());
        let is_latest = !totals.contains_key(&root);
        let logs = files_in(&dir, "log").into_iter().map(|(_, size)| size);
        let times = files_in(&dir, "times").into_iter().map(|(_, size)| size.min(TIMES_LIMIT));
        let total: &mut u64 = totals.entry(root).or_default();
        *total += logs.chain(times).sum::<u64>();
        if !is_latest && (age >= KEPT_RUNS || *total > LOG_LIMIT) {
            let _ = fs::remove_dir_all(dir);
        }
    }
}
