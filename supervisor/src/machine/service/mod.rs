//! One service's lifecycle: a state, and total tables of what each command and input does to it.

mod commands;
mod ends;
mod inputs;
mod state;

pub use commands::Command;
#[cfg(test)]
pub use commands::{EXIT_PATIENCE, STATUS_PATIENCE};
pub use state::{Data, Service, State};
