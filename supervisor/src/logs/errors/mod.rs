//! The errors in a service's log: traces, and lines with a level of error or worse.

mod grouping;
mod line;
mod list;
mod search;
#[cfg(test)]
mod tests;
mod trace;

pub use grouping::Grouping;
pub use line::is_error_line;
pub use list::ErrorList;
pub use search::search;
pub use trace::Row;
