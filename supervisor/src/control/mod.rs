//! Asking a live run, from another process, to do something to its services.

mod client;
#[cfg(any(test, fuzzing))]
mod invariants;
mod protocol;
mod server;

pub use client::{ask, taken_by_library};
#[cfg(fuzzing)]
pub use invariants::check_control_protocol;
pub use server::Server;
