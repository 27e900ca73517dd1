//! The anchor: a tiny process above each child, which carries the ownership marker that real
//! servers cannot.
//!
//! It is a subreaper, so whatever the program forks stays below it, and ECHILD proves that all of
//! that is gone. It starts with every signal blocked and keeps it so; only SIGKILL can end it early.

mod container;
mod entry;
mod fail_on;
mod interrupt;
#[cfg(any(test, fuzzing))]
mod invariants;
mod launcher;
mod log;
mod matcher;
mod notes;
mod protocol;
mod state;
mod stop;
mod streams;
mod supervise;
mod tee;
mod times;
mod watcher;

pub use entry::{can_reenter, enter_if_asked};
#[cfg(fuzzing)]
pub use invariants::check_anchor_protocol;
pub use protocol::{Channel, HAS_SIBLINGS, Message, Order};
