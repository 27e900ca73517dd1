//! The `neo-harness` command: its arguments, and what it prints.

mod args;
mod brief;
mod check;
mod client;
mod describe;
mod dispatch;
mod down;
mod env;
mod help;
mod hooks;
mod logs;
mod options;
mod output;
mod request;
mod run;
mod service_flags;
mod status;
mod sweep;
mod up;
mod usage;
mod which_run;

pub use dispatch::main;
