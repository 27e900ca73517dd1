//! Starts a test's services, waits until they really serve, and leaves nothing behind.
//!
//! ```
//! use neo_harness::{Service, Stack};
//!
//! let stack = Stack::builder()
//!     .service(Service::shell("seed", "echo ANSWER=42 >> $NEO_HARNESS_ENV").oneshot())
//!     .service(
//!         Service::shell("worker", "echo working on $ANSWER; sleep 600")
//!             .after("seed")
//!             .ready("log:^working")
//!             .stop_signal("SIGTERM"),
//!     )
//!     .start()?;
//!
//! assert_eq!(stack.log("worker")?, "working on 42\n");
//! assert!(stack.stop().passed());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Theory of operation
//!
//! Each service runs below an *anchor*: the host's own executable, started again and diverted
//! before `main`, so nothing has to be installed. The anchor carries the ownership marker, writes
//! the service's log, adopts its orphans, and stops the whole tree when the [`Stack`] says so or
//! the host dies, even of SIGKILL.
//!
//! A running stack has no thread. It installs no signal handler, does not make the host a
//! subreaper, and waits only for its own children. It raises the soft limit on descriptors if they
//! are about to run out.

mod anchor;
mod cli;
mod config;
mod control;
mod data;
mod init;
mod library;
mod logs;
mod machine;
mod model;
mod plan;
mod probe;
mod relay;
mod report;
mod runtime;
mod session;
mod sources;
mod sys;

#[doc(hidden)]
pub use cli::main as cli_main;
pub use library::{Builder, EnvFile, Error, Service, Stack};
pub use model::Outcome;
pub use neo_harness_runstate::{Process, Token, TokenSource};
pub use report::{Report, ServiceReport, TestReport};

// For the targets in `fuzz/`.
#[cfg(fuzzing)]
pub use {
    anchor::check_anchor_protocol,
    control::check_control_protocol,
    plan::{check_expansion, check_plain_command, check_probe},
};

/// Property tests give the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
