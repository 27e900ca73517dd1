//! Keeping other people's text as text.

use std::sync::LazyLock;
use std::time::Duration;

/// One line without escape sequences or control characters, which no terminal acts on.
pub fn single_line(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    if bytes.iter().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into_owned();
    }
    let stripped = anstream::adapter::strip_str(&text).flat_map(str::chars);
    let is_hostile = |c: char| {
        c != '\t'
            && (c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}'))
    };
    stripped.map(|c| if is_hostile(c) { ' ' } else { c }).collect()
}

/// Text whose lines are safe to print: under GitHub Actions, none is a workflow command.
pub fn plain(text: &str) -> String {
    static IS_READ_BY_A_RUNNER: LazyLock<bool> = LazyLock::new(is_github_actions);
    let safe_line = |line: &str| {
        let line = single_line(line.as_bytes());
        if *IS_READ_BY_A_RUNNER { defuse(&line) } else { line }
    };
    text.split('\n').map(safe_line).collect::<Vec<_>>().join("\n")
}

/// The runner obeys `::` at the start of a line, and `##[` anywhere in it.
fn defuse(line: &str) -> String {
    let guard = if line.trim_start().starts_with("::") { "| " } else { "" };
    format!("{guard}{}", line.replace("##[", "## ["))
}

pub fn brief_duration(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{}ms", time.as_millis()),
        1..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds => format!("{}m {}s", seconds / 60, seconds % 60),
    }
}

/// Whether a file that begins like this is a report: one of ours, or any JUnit file.
pub fn is_report(head: &str) -> bool {
    REPORT_MARKS.iter().chain(&["<testsuite"]).any(|mark| head.contains(mark))
}

/// Each is near the start of one of our formats.
pub const REPORT_MARKS: [&str; 4] = [
    "\"version\": 1,\n  \"run\": ",
    "<testsuites name=\"neo-harness\"",
    "\"event\":\"run_started\"",
    "<meta name=generator content=neo-harness>",
];

pub fn is_github_actions() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Leaves out the middle of a text that is too long to read, as one is that quotes huge input.
pub fn shortened(text: &str) -> String {
    const START: usize = 600;
    const END: usize = 400;
    let length = text.chars().count();
    if length <= 2 * (START + END) {
        return text.to_owned();
    }
    let (start, end) = (text.chars().take(START), text.chars().skip(length - END));
    start.chain(format!("[… {} characters …]", length - START - END).chars()).chain(end).collect()
}

/// The same for each line by itself.
pub fn shortened_lines(text: &str) -> String {
    text.split('\n').map(shortened).collect::<Vec<_>>().join("\n")
}
