//! A request, checked and resolved: what will run, where, and in which order.
//!
//! Making a plan starts nothing. Texts with `${VAR}` stay as written, because a one-shot may add
//! variables; `bind` turns them into a command when its turn comes.

mod bind;
mod build;
mod capture;
mod checks;
mod child;
mod command;
mod compose;
mod container;
mod data;
mod durations;
mod env_files;
mod expand;
mod exports;
mod graph;
mod hazards;
#[cfg(any(test, fuzzing))]
mod invariants;
mod names;
mod network;
mod outside;
mod patterns;
mod ports;
mod probes;
mod programs;
mod request;
mod scope;
mod service;
mod shell;
mod stack;
mod suites;
mod update;
mod users;
mod variables;

#[cfg(test)]
mod tests;

pub use bind::PreparedChild;
pub use checks::Checks;
pub use expand::{bare_references, references};
#[cfg(fuzzing)]
pub use invariants::{check_expansion, check_plain_command, check_probe};
pub use patterns::{matcher, source_patterns};
pub use programs::Words;
pub use request::{ExecRequest, Overrides, StackRequest, TestChoice};
pub use scope::COMMAND;
pub use service::{ReuseRule, ServicePlan, ServiceRules, commands_of};
pub use shell::find_program;
pub use stack::OldAddress;
pub use stack::{Plan, Rules, RunRules, TestRules};
pub use variables::{Variables, port_variable};
