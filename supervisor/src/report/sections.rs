//! The excerpts after a failed test, for a test runner's plugin to show.

use serde::Serialize;

use super::blocks::{Block, Topic};
use super::window::LogWindow;
use crate::model::{LogMark, plain};

/// It names no path, since the logs will have moved by the time that it is read.
#[derive(Debug, Serialize)]
pub struct Section {
    title: String,
    /// `None` if several share it.
    service: Option<String>,
    /// The one line that best names its errors, if it has any.
    cause: Option<String>,
    text: String,
}

/// In a terminal's order, with the errors last.
pub fn sections(marks: &[LogMark]) -> Vec<Section> {
    LogWindow::open(marks).excerpts(|_| Some(0)).into_iter().map(section).collect()
}

fn section(Block { topic, service, cause, rows, .. }: Block) -> Section {
    let subject = match (&service, topic) {
        (Some(service), _) => service,
        (None, Topic::EarlierErrors) => "errors before the test",
        (None, _) => "services without errors",
    };
    // The title has the name already.
    let unnamed = |row: &str| {
        let row = row.strip_prefix("  ").unwrap_or(row);
        let rest = service.as_deref().and_then(|name| row.strip_prefix(name));
        let text = |rest: &str| match rest.starts_with(" … ") {
            true => Some(rest.trim_start().to_owned()),
            false => rest.strip_prefix(" | ").map(str::to_owned),
        };
        rest.and_then(text).unwrap_or_else(|| row.to_owned())
    };
    let rows: Vec<_> = rows.lines().skip(1).map(unnamed).collect();
    Section {
        title: format!("neo-harness {subject}"),
        cause: cause.as_deref().map(plain),
        text: plain(&rows.join("\n")),
        service,
    }
}
