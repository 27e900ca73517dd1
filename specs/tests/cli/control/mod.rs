//! Requests to stop, start, pause and signal services.

mod concurrency;
mod logs;
mod pause;
mod refusals;
mod reports;
mod signal;
mod start;
mod stop;
mod verdict;
