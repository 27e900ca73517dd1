//! The live runs together: which may begin, and which one a command means.

mod admission;
mod resolve;

pub use admission::{AdmissionError, admit};
pub use resolve::{
    ResolveError, Resolved, ResolvedBy, RunQuery, enclosing_spawn, is_inside, resolve, run_around,
};
