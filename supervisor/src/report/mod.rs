//! Reports. Each is a fold over the one event stream, most of them by way of the summary.

mod blocks;
mod console;
mod document;
mod errors;
mod events;
mod excerpt;
mod files;
mod github;
mod html;
mod junit;
mod overwrite;
mod sections;
mod summary;
mod terminal;
mod window;

pub use console::Tone;
pub use document::{Report, ServiceReport, TestReport};
pub use excerpt::explain_problem;
pub use files::{ReportFiles, ReportPaths};
pub use overwrite::is_report;
pub use sections::sections;
pub use summary::Summary;
pub use terminal::{Terminal, Verbosity, warn};
