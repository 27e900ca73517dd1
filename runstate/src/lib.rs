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

mod engine;
mod model;
mod runs;
mod store;
mod sweep;
mod sys;
mod tree;

pub use model::{
    Entry, InvalidIdentity, Pgid, Process, Random, Record, Refusal, StopOutcome as Outcome, Token,
    TokenSource,
};
pub use store::{StateDir, StateError};
pub use sweep::{Finding, Sweep, SweepError, SweepReport, Verdict};
pub use tree::{Owned, prove};

/// The layers that the `neo-harness` crate builds on. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub mod sys {
        pub use crate::sys::*;
    }
    pub mod model {
        pub use crate::model::*;
    }
    pub mod tree {
        pub use crate::tree::*;
    }
    pub mod store {
        pub use crate::store::*;
    }
    pub mod engine {
        pub use crate::engine::*;
    }
    pub mod runs {
        pub use crate::runs::*;
    }
}

#[cfg(test)]
mod properties;
