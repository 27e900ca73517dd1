//! The sweep: judge each record, stop what is proven, and clear what is done with.

mod file;
mod finding;
mod options;
mod resources;
mod state;

pub use finding::{Finding, SweepReport, Verdict};
pub use options::{Sweep, SweepError};
