//! Performs the machine's effects, and turns what happens into its inputs.

mod adoption;
mod anchors;
mod attached_run;
mod children;
mod data;
mod database_sockets;
mod effects;
mod engine;
mod event_loop;
mod evidence;
mod inbox;
mod isolation;
mod launch;
mod log_dir;
mod messages;
mod network;
mod occupants;
mod options;
mod package_manager;
mod probe_commands;
mod readiness;
mod relay;
mod reload;
mod signals;
mod spawner;
mod state_watch;
mod triggers;

pub use adoption::Adoption;
pub use attached_run::AttachedRun;
pub use event_loop::Runtime;
pub use isolation::refuse_strangers;
pub use launch::{OpeningSweep, launch, left_to_do, sweep_checkout};
pub use options::{RunOptions, Work};
pub use signals::{CANCELLING, Signals};
pub use triggers::{HANDED_OVER, TESTS_FAILED, TESTS_PASSED, Triggers};
