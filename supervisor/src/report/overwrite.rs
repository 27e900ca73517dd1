//! Which files a report may take the place of.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::model::REPORT_MARKS;
use crate::sys::is_stream;

/// Whether a run has written this file.
pub fn is_report(path: &Path) -> bool {
    path.is_file() && has_mark(&head(path))
}

/// Before the run, another program's JUnit file gives way too: it may be an old pass.
pub(super) fn check_at_start(path: &Path, is_junit: bool) -> io::Result<()> {
    match text_at(path) {
        Some(head) if !(has_mark(&head) || is_junit && head.contains("<testsuite")) => {
            Err(io::Error::other(
                "it exists and is no report, so it is left as it is; remove it, or name another file",
            ))
        }
        _ => Ok(()),
    }
}

/// `written` is what this run has last put there, if that was the whole file.
pub(super) fn check_since_start(path: &Path, written: &str) -> io::Result<()> {
    let is_added_to = || {
        !written.is_empty()
            && path.metadata().is_ok_and(|found| found.len() > written.len() as u64)
            && start_of(path, written.len()) == written.as_bytes()
    };
    match text_at(path) {
        Some(head) if !has_mark(&head) || is_added_to() => Err(io::Error::other(
            "the test or another program has written it too, so it is left as it is; give each a file of its own",
        )),
        _ => Ok(()),
    }
}

/// The start of a regular file that has something to lose.
fn text_at(path: &Path) -> Option<String> {
    let has_content = path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    (has_content && !is_stream(path)).then(|| head(path))
}

fn head(path: &Path) -> String {
    String::from_utf8_lossy(&start_of(path, 256)).into_owned()
}

fn start_of(path: &Path, length: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(length);
    let _ = File::open(path).and_then(|file| file.take(length as u64).read_to_end(&mut bytes));
    bytes
}

fn has_mark(head: &str) -> bool {
    REPORT_MARKS.iter().any(|mark| head.contains(mark))
}
