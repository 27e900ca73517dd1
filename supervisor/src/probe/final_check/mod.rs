//! The final check: what can be seen of services that have been ready. The machine judges it.

mod acceptance;
mod alive;
mod busy;
mod plan;
mod service;
mod serving;
mod sharing;

pub use alive::{crash_under_watcher, examine, examine_all, is_running, taken_ports};
pub use plan::{CheckPlan, CommandContext};
pub use serving::{CommandTry, Serving, ServingCheck, should_serve};
