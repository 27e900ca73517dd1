//! How a failed test's own output ended, which is where a runner says what failed.

use std::path::Path;

use super::markup::{escape, line};
use crate::logs::LogFile;
use crate::model::{shortened, test_title};
use crate::report::summary::TestSummary;

/// Enough for a runner's last failure and its summary.
const LINES: usize = 60;

/// Empty if its output was not copied.
pub fn read(output: &Path) -> Vec<String> {
    let lines = LogFile::open(output).map(|log| log.tail(0..log.length, LINES)).unwrap_or_default();
    // A runner's rules are drawn for a terminal, and would each fill three lines of a phone.
    let unruled = lines.iter().map(|line| line.trim_end_matches(['─', '⎯', ' ']));
    unruled.filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

pub fn render(test: &TestSummary, lines: &[String]) -> String {
    let Some(command) = &test.command else { return String::new() };
    let command = escape(&shortened(&command.replace('\n', "; ")));
    let heading = format!("<h3><code>$ {command}</code></h3>");
    let body: String = lines.iter().map(|text| line(text, text)).collect();
    let body = match lines {
        [] => String::new(),
        _ => {
            let label = escape(&format!("The last lines of {}", test_title(&test.name)));
            format!("<div class=end tabindex=0 aria-label=\"{label}\"><pre>{body}</pre></div>")
        }
    };
    format!("<article class=\"card bad\">{heading}{body}</article>\n")
}
