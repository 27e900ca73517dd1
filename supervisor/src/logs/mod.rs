//! Reading what services have written: tails, lines with their times, and the errors among them.

pub mod errors;
mod file;
mod line_search;
mod timed;

pub use file::{Follower, LogFile, latest_line, log_length, shortened_log_line, tail};
pub use line_search::{LineSearch, NoLine};
pub use timed::{Line, MergedLogs, TimedLog};
