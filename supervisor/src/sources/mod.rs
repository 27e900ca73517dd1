//! What each service of a live run was started from, and whether that has changed since.
//!
//! The launcher writes a baseline before each spawn. Any other command compares that with the
//! checkout and the config as they are now, and `choose` says what to do about the differences.

mod baseline;
mod choice;
mod container;
mod data_key;
mod named;
mod profile;
mod setup;
mod snapshot;
mod staleness;
mod walk;

pub use baseline::Recorder;
pub use choice::{Choice, choose};
pub use data_key::data_key;
pub use setup::{Caller, Setup, is_read_only_once};
pub use staleness::Comparison;
