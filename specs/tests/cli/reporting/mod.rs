//! Output, logs and reports.

mod excerpts;
mod html;
mod json_failures;
mod log_places;
mod log_times;
mod output;
mod reports;
mod warnings;
