//! Output, logs and reports.

mod excerpts;
mod html;
mod json_failures;
mod log_places;
mod log_times;
mod long_logs;
mod output;
mod overwriting;
mod reports;
mod warnings;
