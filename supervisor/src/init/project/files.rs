//! Reading the files that only give hints. One that cannot be read gives none.

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::config::SourceFile;

const MOST_ENTRIES: usize = 20_000;
const GENERATED: &str = "node_modules target dist build out coverage vendor venv __pycache__ \
                         playwright-report test-results";

/// The working directory.
pub fn here() -> &'static Path {
    Path::new("")
}

pub fn read(path: &Path) -> Option<Arc<str>> {
    // A FIFO would be waited for.
    path.is_file().then(|| SourceFile::read(path).ok())?.map(|source| source.text)
}

/// The config file `STEM.ts`, `STEM.js` or the like in `dir`.
pub fn script_named(dir: &Path, stem: &str) -> Option<PathBuf> {
    let paths =
        ["ts", "js", "mts", "mjs", "cts", "cjs"].map(|end| dir.join(format!("{stem}.{end}")));
    paths.into_iter().find(|path| path.is_file())
}

/// `dir/path`, without the `.` and `..` that can be left out.
pub fn join(dir: &Path, path: &str) -> PathBuf {
    let mut joined = dir.to_owned();
    for part in Path::new(path).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if joined.file_name().is_some() => drop(joined.pop()),
            _ => joined.push(part),
        }
    }
    joined
}

/// The project's own files below `dir`, the nearest first.
pub fn below(dir: &Path) -> Vec<PathBuf> {
    let (mut files, mut pending, mut seen) = (Vec::new(), VecDeque::from([dir.to_owned()]), 0);
    while let Some(dir) = pending.pop_front() {
        let entries = Path::new(".").join(&dir).read_dir().into_iter().flatten().flatten();
        let mut entries: Vec<_> = entries.take(MOST_ENTRIES - seen).collect();
        seen += entries.len();
        entries.sort_by_key(std::fs::DirEntry::file_name);
        for entry in entries {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.push(dir.join(name));
            } else if !name.starts_with('.') && !GENERATED.split(' ').any(|it| it == name) {
                pending.push_back(dir.join(name));
            }
        }
    }
    files
}
