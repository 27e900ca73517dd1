//! The state directory: private to one user, with a directory for each run.

use std::fs::{self, DirBuilder, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use crate::model::RunId;
use crate::sys::forbids_writing;

pub(crate) const RUN_PREFIX: &str = "run-";
pub(crate) const UNNAMED_PREFIX: &str = "new-";
pub(crate) const LOGS_PREFIX: &str = "logs-";

/// Why state cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StateError {
    /// Someone else could plant a record there, and so aim a sweep.
    #[error("the state directory {} {problem}; mend that, or choose another with --state-dir", path.display())]
    Unsafe {
        /// The directory.
        path: PathBuf,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// It cannot be read or written.
    #[error("cannot use the state in {}: {cause}", path.display())]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
}

impl StateError {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}

/// A state directory that only this user can write to, or that does not exist yet.
#[derive(Clone, Debug)]
pub struct StateDir {
    path: PathBuf,
}

impl StateDir {
    /// `NEO_HARNESS_STATE_DIR`, else `/tmp/neo-harness-<uid>`. Where a sandbox keeps that from
    /// being written, it is in `TMPDIR`.
    pub fn from_env() -> Result<Self, StateError> {
        match std::env::var_os("NEO_HARNESS_STATE_DIR").filter(|path| !path.is_empty()) {
            Some(path) => Self::at(path),
            None => Self::usual(),
        }
    }

    /// `TMPDIR` is the last resort, since shells that differ in it would not see each other's runs.
    fn usual() -> Result<Self, StateError> {
        let (tmp, name) = (Path::new("/tmp"), format!("neo-harness-{}", geteuid()));
        let (usual, other) = (Self::at(tmp.join(&name))?, std::env::temp_dir());
        let is_closed = || forbids_writing(if usual.path.exists() { &usual.path } else { tmp });
        if other != tmp && other.is_absolute() && is_closed() {
            Self::at(other.join(name))
        } else {
            Ok(usual)
        }
    }

    /// Checks the directory at `path`, without creating it.
    pub fn at(path: impl AsRef<Path>) -> Result<Self, StateError> {
        let path = std::path::absolute(&path).map_err(StateError::at(path.as_ref()))?;
        // With a trailing slash, the check would follow a symlink.
        let state = Self { path: path.components().collect() };
        state.is_there()?;
        Ok(state)
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn is_there(&self) -> Result<bool, StateError> {
        let metadata = match fs::symlink_metadata(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(false),
            other => other.map_err(StateError::at(&self.path))?,
        };
        match privacy_problem(&metadata) {
            Some(problem) => Err(StateError::Unsafe { path: self.path.clone(), problem }),
            None => Ok(true),
        }
    }

    pub(crate) fn create(&self) -> Result<(), StateError> {
        if !self.is_there()? {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.path);
            made.map_err(StateError::at(&self.path))?;
            // Someone else may have been quicker.
            self.is_there()?;
        }
        Ok(())
    }

    pub(crate) fn child(&self, prefix: &str, id: RunId) -> PathBuf {
        self.path.join(format!("{prefix}{id}"))
    }

    /// The ids of the directories called `<prefix><id>`. No other name is ever touched.
    pub(crate) fn ids(&self, prefix: &str) -> Result<Vec<RunId>, StateError> {
        let entries = match fs::read_dir(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.map_err(StateError::at(&self.path))?,
        };
        let mut ids: Vec<RunId> = entries
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .filter_map(|entry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok())
            .collect();
        ids.sort_unstable();
        Ok(ids)
    }
}

pub(crate) fn privacy_problem(metadata: &Metadata) -> Option<&'static str> {
    if metadata.is_symlink() {
        Some("is a symlink")
    } else if !metadata.is_dir() {
        Some("is not a directory")
    } else if metadata.uid() != geteuid().as_raw() {
        Some("belongs to another user")
    } else if metadata.mode() & 0o022 != 0 {
        Some("is writable by others (chmod 700 makes it private)")
    } else {
        None
    }
}
