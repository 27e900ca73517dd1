//! Shared memory that outlives its processes, unless they get the time to remove it.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::DirEntryExt;

use super::process::{all_pids, read_proc};

const DIRECTORY: &str = "/dev/shm/";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Segment {
    SystemV {
        key: i32,
        id: u64,
    },
    /// By inode, since a named semaphore is mapped before it has its name.
    File(u64),
}

/// What a process has mapped.
pub(crate) fn segments_of(pid: i32) -> Vec<Segment> {
    let segment = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let (inode, path) = (fields.nth(4)?.parse().ok()?, fields.next()?);
        match path.strip_prefix("/SYSV").and_then(|key| u32::from_str_radix(key, 16).ok()) {
            Some(key) => Some(Segment::SystemV { key: key.cast_signed(), id: inode }),
            None => path.starts_with(DIRECTORY).then_some(Segment::File(inode)),
        }
    };
    let maps = read_proc(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().filter_map(segment).collect()
}

/// The shell command that removes those which still exist, and which no process has mapped.
pub(crate) fn command_to_remove(segments: &BTreeSet<Segment>) -> Option<String> {
    if segments.is_empty() {
        return None;
    }
    let unused_id = |line: &str| {
        let [key, id, _, _, _, _, "0", ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let segment = Segment::SystemV { key: key.parse().ok()?, id: id.parse().ok()? };
        segments.contains(&segment).then(|| format!(" -m {id}"))
    };
    let table = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
    let ids: String = table.lines().filter_map(unused_id).collect();
    let mut files: Vec<_> = fs::read_dir(DIRECTORY).into_iter().flatten().flatten().collect();
    files.retain(|file| segments.contains(&Segment::File(file.ino())));
    if !files.is_empty() {
        let in_use: BTreeSet<_> = all_pids().into_iter().flat_map(segments_of).collect();
        files.retain(|file| !in_use.contains(&Segment::File(file.ino())));
    }
    let quoted =
        |file: &fs::DirEntry| Some(format!(" '{}'", file.path().to_str()?.replace('\'', r"'\''")));
    let paths: String = files.iter().filter_map(quoted).collect();
    let commands = [("ipcrm", ids), ("rm -f", paths)].into_iter().filter(|(_, it)| !it.is_empty());
    commands.map(|(program, words)| program.to_owned() + &words).reduce(|a, b| a + "; " + &b)
}
