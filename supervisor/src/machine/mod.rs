//! A run as a pure state machine: `(state, input, now) -> effects`.
//!
//! It makes every decision: what starts and stops when, and the verdict. It touches no process and
//! no clock. `service` is one service's lifecycle, `services` is the order among them, `requests`
//! is what tests and people ask of them, `suites` is the tests, and `run` is the whole.

mod attached;
mod condition;
mod data;
mod io;
mod readiness;
mod requests;
mod run;
mod service;
mod services;
mod suites;
#[cfg(test)]
mod tests;
mod verdict;

pub use attached::{Attached, Purpose};
pub use condition::Condition;
pub use io::{
    DataOutcome, Effect, End, Input, Observation, Probing, Progress, ServiceInput, Stage, TestInput,
};
pub use run::Machine;
