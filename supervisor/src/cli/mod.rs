//! The `neo-harness` command: a file for each subcommand, and the parts that they share.

mod args;
mod brief;
mod check;
mod client;
mod client_watch;
mod describe;
mod dispatch;
mod down;
mod env;
mod exec;
mod hooks;
mod kept_logs;
mod launcher;
mod lifeline;
mod log_source;
mod logs;
mod options;
mod output;
mod request;
mod run;
mod run_end;
mod service_address;
mod service_flags;
mod session;
mod set_task;
mod shared_run;
mod snapshot;
mod stack_request;
mod status;
mod sweep;
mod test;
mod up;
mod usage;
mod whoami;
mod workspace;

pub use dispatch::main;
