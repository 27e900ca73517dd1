//! The copies that outlast a run. An entry has no name until it is whole.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, linkat};

use super::archive::Archive;

/// Seeds hold dates.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);
const LARGEST: u64 = 4 << 30;

pub struct Cache(PathBuf);

impl Cache {
    /// Whoever can write an entry decides what a server starts with, so it must be private.
    pub fn open() -> io::Result<Self> {
        let variable =
            |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
        let home = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        let dir = home.ok_or_else(|| io::Error::other("HOME is not set"))?.join("neo-harness");
        let named =
            |cause: &dyn std::fmt::Display| io::Error::other(format!("{}: {cause}", dir.display()));
        DirBuilder::new().recursive(true).mode(0o700).create(&dir).map_err(|it| named(&it))?;
        let found = dir.metadata()?;
        match found.uid() == nix::unistd::geteuid().as_raw() && found.mode() & 0o077 == 0 {
            true => Ok(Self(dir)),
            false => Err(named(&"it is not private to this user")),
        }
    }

    fn path(&self, key: u64) -> PathBuf {
        self.0.join(format!("{key:016x}.data"))
    }

    pub fn find(&self, key: u64) -> Option<Archive> {
        let file = File::open(self.path(key))
            .ok()
            .filter(|it| it.metadata().is_ok_and(|it| is_young(&it)))?;
        Archive::open(file)
            .ok()
            .filter(|it| it.notes.server.as_ref().is_none_or(|it| it.is_current()))
    }

    /// It is gone with its last descriptor, so a kill leaves nothing.
    pub fn draft(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.0)
    }

    /// It replaces what has that key, and then makes room.
    pub fn publish(&self, key: u64, archive: &Archive) -> io::Result<()> {
        let (draft, path) = (format!("/proc/self/fd/{}", archive.file.as_raw_fd()), self.path(key));
        let _ = fs::remove_file(&path);
        match linkat(CWD, draft, CWD, &path, AtFlags::SYMLINK_FOLLOW) {
            // Another worktree was as quick.
            Ok(()) | Err(rustix::io::Errno::EXIST) => self.trim(),
            Err(cause) => Err(cause.into()),
        }
    }

    fn trim(&self) -> io::Result<()> {
        let entries = fs::read_dir(&self.0)?
            .flatten()
            .filter(|it| it.path().extension().is_some_and(|it| it == "data"));
        let mut entries =
            Vec::from_iter(entries.filter_map(|it| Some((it.metadata().ok()?, it.path()))));
        entries.sort_by_key(|(found, _)| std::cmp::Reverse(found.modified().ok()));
        let mut total = 0;
        for (found, path) in entries {
            total += found.len();
            if total > LARGEST || !is_young(&found) {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn is_young(entry: &fs::Metadata) -> bool {
    entry.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age < LIFETIME))
}
