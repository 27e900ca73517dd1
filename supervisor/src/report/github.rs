//! Annotations and the step summary, under GitHub Actions.

use std::fmt::Write;

use super::summary::Summary;
use crate::model::{brief_duration, plain};

/// A workflow command whose message stays one piece of text.
pub fn annotation(level: &str, message: &str) -> String {
    let message = plain(message).replace('%', "%25").replace('\n', "%0A");
    format!("::{level} title=neo-harness::{message}")
}

/// Markdown. Service names are safe as they are, and all other text is in indented code blocks,
/// which nothing inside them can close.
pub fn step_summary(summary: &Summary) -> String {
    let mut text = format!("### neo-harness: {}\n", summary.verdict());
    if !summary.services.is_empty() {
        text.push_str("\n| service | port | ready | stop |\n|---|---|---|---|\n");
    }
    for service in &summary.services {
        let port = service.port.map(|port| port.to_string()).unwrap_or_default();
        let ready = match service.ready_after {
            _ if service.reused => "reused".to_owned(),
            Some(after) => brief_duration(after),
            None => "no".to_owned(),
        };
        let stop = if service.stop.forced { "forced" } else { "" };
        let _ = writeln!(text, "| `{}` | {port} | {ready} | {stop} |", service.name);
    }
    let warnings = summary.warning_texts().map(|text| format!("warning: {text}"));
    for block in summary.explanations().into_iter().chain(summary.excerpts()).chain(warnings) {
        let _ = writeln!(text, "\n    {}", plain(&block).replace('\n', "\n    "));
    }
    text + "\n"
}
