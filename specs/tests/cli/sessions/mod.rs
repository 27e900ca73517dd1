//! Using a run from another process.

mod attach;
mod client;
mod detached;
mod exec;
mod first_step;
mod hold;
mod suites;
