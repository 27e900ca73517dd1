//! What a sweep covers, and why it can fail as a whole.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::model::{LONGEST_WAIT, Record, StopPolicy};
use crate::store::StateError;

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
    pub(super) checkout: Option<PathBuf>,
    pub(super) dry_run: bool,
    pub(super) grace: Option<Duration>,
    pub(super) skip_live: bool,
}

impl Sweep {
    /// Whether the records of this checkout are its business.
    pub(super) fn covers(&self, root: &std::path::Path) -> bool {
        self.checkout
            .as_ref()
            .is_none_or(|own| root == own || matches!(root.try_exists(), Ok(false)))
    }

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

    pub(super) fn policy(&self, record: &Record) -> StopPolicy {
        let stored = record.stop_policy();
        StopPolicy { grace: self.grace.unwrap_or(stored.grace), ..stored }
    }
}

/// How long a record stays that no sweep here can judge.
pub(super) const FOREIGN_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
