//! Using a run from another process.

mod attach;
mod client;
mod detached;
mod exec;
mod hold;
mod suites;
