//! The sweep: judge each record, stop what is proven, and clear what is done with.

mod file;
mod finding;
mod parallel;
mod state;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use finding::{Finding, SweepReport, Verdict};

use crate::ladder::{LONGEST_WAIT, Policy};
use crate::record::Record;
use crate::store::{StateDir, StateError};

/// Why a sweep did nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SweepError {
    /// The state directory cannot be used.
    #[error(transparent)]
    State(#[from] StateError),
    /// The file is something else, and was left untouched.
    #[error("{} is not a run-state file: {problem}; it was left untouched", path.display())]
    NotRunState {
        /// The file.
        path: PathBuf,
        /// What gave it away.
        problem: &'static str,
    },
    /// The file cannot be read, moved or removed.
    #[error("cannot sweep {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
}

/// Stops what crashed runs left behind.
///
/// ```
/// use neo_harness_runstate::{StateDir, Sweep};
///
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("state");
/// let report = Sweep::new().dry_run(true).state_dir(&StateDir::at(path)?)?;
/// for finding in &report.records {
///     println!("{}: {}", finding.verdict, finding.reason);
/// }
/// assert!(!report.has_survivors());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Sweep {
    checkout: Option<PathBuf>,
    dry_run: bool,
    grace: Option<Duration>,
    skip_live: bool,
}

impl Sweep {
    /// A sweep of every checkout, with each record's own grace period.
    pub fn new() -> Self {
        Self::default()
    }

    /// Covers only the checkout with this canonical root, checkouts that no longer exist, and
    /// malformed records.
    #[must_use]
    pub fn checkout(self, root: impl Into<PathBuf>) -> Self {
        Self { checkout: Some(root.into()), ..self }
    }

    /// Signals nothing and changes nothing.
    #[must_use]
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Replaces each record's grace period. An anchor with a shorter one still keeps to that.
    #[must_use]
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace.min(LONGEST_WAIT)), ..self }
    }

    /// Leaves live runs out of the report, which saves reading their records.
    #[doc(hidden)]
    #[must_use]
    pub fn skip_live(self) -> Self {
        Self { skip_live: true, ..self }
    }

    /// Sweeps the runs in a state directory. Live runs are left alone.
    pub fn state_dir(&self, state: &StateDir) -> Result<SweepReport, SweepError> {
        state::sweep(self, state)
    }

    /// Sweeps `{"children": [{"pgid", "entry", "ownershipToken"}]}`, as other launchers write it,
    /// and removes the file unless a record must be kept.
    pub fn run_state_file(&self, path: impl AsRef<Path>) -> Result<SweepReport, SweepError> {
        file::sweep(self, path.as_ref())
    }

    fn policy(&self, record: &Record) -> Policy {
        let grace = self.grace.unwrap_or_else(|| record.grace());
        Policy {
            stop_command_time: record.stop_command_time(),
            ..Policy::new(record.stop_signal(), grace)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_grace_period_does_not_overflow() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, r#"{"children": []}"#).unwrap();
        Sweep::new().grace(Duration::MAX).run_state_file(&file).unwrap();
        assert!(!file.path().exists());
    }
}
