//! Lanes and claims: which runs may be live together. Nothing waits, and nothing goes stale,
//! because a claim is part of its run's journal and counts only while that run is live.

use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::journal::RunInfo;
use crate::run_dir::LockedRun;
use crate::store::{StateDir, StateError, lock_within};

/// A file or directory that a run declares its own, with everything below it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// As the user wrote it.
    pub text: String,
    /// Where the user wrote it, as `file:line`.
    pub origin: String,
    path: PathBuf,
    /// Set for a relative claim inside the checkout, which concerns no other checkout.
    checkout: Option<PathBuf>,
}

/// Why a run may not begin.
#[derive(Debug, thiserror::Error)]
pub enum ClaimError {
    /// The text is no claim.
    #[error(
        "a claim is a file, a directory, or a prefix ending in /**; the overlap of other patterns cannot be computed"
    )]
    Pattern,
    /// A live run owns the same place.
    #[error(
        "{} cannot own `{}` ({}): {} owns `{}` ({})\n\
         wait for that run, end it with `neo-harness down --run {}`, or narrow one of the claims",
        ours.0.title(), ours.1.text, ours.1.origin,
        theirs.0.title(), theirs.1.text, theirs.1.origin, theirs.0.id
    )]
    Overlap {
        /// The new run and its claim.
        ours: Box<(RunInfo, Claim)>,
        /// The live run and its claim.
        theirs: Box<(RunInfo, Claim)>,
    },
    /// A live run in this checkout has the lane.
    #[error(
        "the lane is taken by {} in this checkout\n\
         choose another with --lane, or end that run with `neo-harness down --run {}`",
        .0.title(), .0.id
    )]
    LaneTaken(Box<RunInfo>),
    /// A required lane is not live.
    #[error(
        "this run requires the lane {0}, and no live run in this checkout has it\n\
         start it first, for example with `neo-harness up --lane {0}`"
    )]
    LaneMissing(String),
    /// Another launcher stalled while it was being admitted.
    #[error("another run has held the lock on {} for 10s; it may be stopped", .0.display())]
    Busy(PathBuf),
    /// State cannot be used.
    #[error(transparent)]
    State(#[from] StateError),
}

impl Claim {
    /// Reads `text` relative to the directory `base`, in the checkout `root`.
    pub fn new(text: &str, base: &Path, root: &Path, origin: String) -> Result<Self, ClaimError> {
        let prefix = text.strip_suffix("**").filter(|rest| rest.ends_with('/')).unwrap_or(text);
        if prefix.is_empty() || prefix.contains(['*', '?', '[', '{']) {
            return Err(ClaimError::Pattern);
        }
        let path = resolve(&base.join(prefix));
        let is_local = Path::new(prefix).is_relative() && path.starts_with(root);
        Ok(Self {
            text: text.to_owned(),
            origin,
            path,
            checkout: is_local.then(|| root.to_owned()),
        })
    }

    /// Whether some path lies within both claims.
    pub fn overlaps(&self, other: &Self) -> bool {
        let apart = matches!((&self.checkout, &other.checkout), (Some(a), Some(b)) if a != b);
        !apart && (self.path.starts_with(&other.path) || other.path.starts_with(&self.path))
    }
}

/// Resolves symlinks as far as the path exists, and `..` throughout.
fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

/// Makes a run live if its lane and claims are free, and the lanes that it requires are live.
pub fn admit(
    state: &StateDir,
    run: &RunInfo,
    requires: &[String],
) -> Result<LockedRun, ClaimError> {
    if run.lane.is_none() && run.claims.is_empty() && requires.is_empty() {
        return Ok(LockedRun::create(state, run)?);
    }
    // Held from the look until the run is visible, so that of racing runs exactly one wins.
    state.create()?;
    let turnstile = File::open(state.path()).map_err(StateError::at(state.path()))?;
    if !lock_within(&turnstile, Duration::from_secs(10)) {
        return Err(ClaimError::Busy(state.path().to_owned()));
    }
    let live = state.live_runs()?;
    let in_lane = |lane: &String| {
        live.iter().find(|other| other.root == run.root && other.lane.as_ref() == Some(lane))
    };
    if let Some(holder) = run.lane.as_ref().and_then(in_lane) {
        return Err(ClaimError::LaneTaken(Box::new(holder.clone())));
    }
    if let Some(lane) = requires.iter().find(|lane| in_lane(lane).is_none()) {
        return Err(ClaimError::LaneMissing(lane.clone()));
    }
    for (other, theirs) in live.iter().flat_map(|run| run.claims.iter().map(move |c| (run, c))) {
        if let Some(ours) = run.claims.iter().find(|ours| ours.overlaps(theirs)) {
            return Err(ClaimError::Overlap {
                ours: Box::new((run.clone(), ours.clone())),
                theirs: Box::new((other.clone(), theirs.clone())),
            });
        }
    }
    Ok(LockedRun::create(state, run)?)
}
