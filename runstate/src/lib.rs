//! Who owns which process, and how to stop it without hitting anyone else.
//!
//! # Theory of operation
//!
//! A process id is not an identity: ids are recycled, and every checkout runs the same relative
//! scripts. A supervised child is therefore *marked*: its argv holds an absolute [`Entry`] and,
//! as the very next argument, `--neo-harness-owner=` with a per-spawn [`Token`]. A [`Record`]
//! stores that pair beside the child's [`Pgid`].
//!
//! [`prove`] turns a record into an [`Owned`] only if both parts match exactly, and only an
//! `Owned` can be stopped. [`Sweep`] does that for every record of a crashed run.
//!
//! ```
//! use neo_harness_runstate::{Entry, Pgid, Random, Record, TokenSource, prove};
//! use std::os::unix::process::CommandExt;
//! use std::process::{Command, Stdio};
//! use std::time::Duration;
//!
//! let entry = Entry::new("/checkout/server.sh")?;
//! let token = Random.next_token();
//! let mut child = Command::new("/bin/sh")
//!     .args(["-c", "read line", entry.as_str(), &token.to_argument()])
//!     .stdin(Stdio::piped())
//!     .process_group(0)
//!     .spawn()?;
//! let pgid = Pgid::new(child.id().into())?;
//!
//! let another_spawn = Record::new(pgid, entry.clone(), Random.next_token());
//! assert!(prove(&another_spawn).is_err());
//!
//! let owned = prove(&Record::new(pgid, entry, token))?;
//! assert!(owned.stop(Duration::from_secs(1)).survivors.is_empty());
//! assert!(child.try_wait()?.is_some());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod birthplace;
mod claim;
mod id;
mod identity;
mod journal;
mod ladder;
mod logs;
mod owned;
mod proof;
mod record;
mod resolve;
mod run_dir;
mod store;
mod sweep;
mod sys;

pub use identity::{Entry, InvalidIdentity, Pgid, Random, Token, TokenSource};
pub use ladder::{Outcome, Process};
pub use owned::Owned;
pub use proof::{Refusal, prove};
pub use record::Record;
pub use store::{StateDir, StateError};
pub use sweep::{Finding, Sweep, SweepError, SweepReport, Verdict};

/// What the `neo-harness` crate builds on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::birthplace::Birthplace;
    pub use crate::claim::{Claim, ClaimError, admit};
    pub use crate::id::{RunId, SpawnId};
    pub use crate::identity::{ANCHOR_NAME, AnchorArgs};
    pub use crate::journal::{
        Endpoint, Journal, JournalEntry, Parent, Role, RunInfo, RunView, ServiceState, ServiceView,
        TestTerms,
    };
    pub use crate::ladder::{DEFAULT_GRACE, LONGEST_WAIT, Ladder, Policy, Progress, SURVIVAL};
    pub use crate::logs::{LOG_LIMIT, keep_newest};
    pub use crate::record::{Details, FORMAT_VERSION};
    pub use crate::resolve::{Question, ResolveError, Resolved, Source, enclosing_spawn, resolve};
    pub use crate::run_dir::{Keep, LockedRun, RunDir};
    pub use crate::sys::{
        Activity, Child, Delivery, ExitWatch, Grouping, IgnoredSignals, Launch, SiblingOrders,
        SignalSetup, SpawnError, Status, Step, all_pids, argv, check_support, children,
        descendants, fork_siblings, make_room_for, readable_among,
    };
}

#[cfg(test)]
mod properties;
