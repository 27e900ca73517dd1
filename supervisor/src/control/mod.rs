//! Asking a live run, from another process, to act on its services or to end.

mod client;
#[cfg(any(test, fuzzing))]
mod invariants;
mod protocol;
mod server;

pub use client::{ask, ask_to_end, check_release, taken_by_library};
#[cfg(fuzzing)]
pub use invariants::check_control_protocol;
pub use protocol::VERSION;
pub use server::{Asked, Server};
