//! Whether one line of a log reports an error.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::model::single_line;

/// Every error line holds one of these, colours or not. A search for literals alone runs at the
/// speed of memory, so they are chosen to be rare in healthy lines.
const CLUES: [&str; 24] = [
    "ERR",
    "FATA",
    "CRITICAL",
    "SEVERE",
    "PANIC",
    "Error",
    "Exception",
    "Traceback",
    "Fatal",
    "fatal",
    "panic",
    "critical",
    "crit]",
    "emerg]",
    "error:",
    "error[",
    "error]",
    "error\x1b",
    "=error",
    "=\"error",
    ":\"error\"",
    ": \"error\"",
    "level\":5",
    "level\":6",
];

pub(super) static CLUE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&CLUES.map(regex::escape).join("|")));

/// What begins a trace, at whatever level it was logged.
static TRACE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"Traceback \(most recent call last\):\s*$|\bException in thread |\bpanicked at |\bhttp: panic serving ",
    )
});

/// A level as a field of JSON or logfmt, as a word in capitals, or in brackets.
static LEVEL: LazyLock<Regex> = LazyLock::new(|| {
    let capitals =
        "TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERR|ERRO|ERROR|FATA|FATAL|CRITICAL|SEVERE|PANIC";
    let key = "(?i:level|levelname|lvl|severity)";
    let field = format!(r#"(?:["@.]{key}": ?|(?:^|\s){key}=)"?\w+"#);
    let word = format!(r"(?:^|[\s\[(<|.])(?:{capitals})(?:[\])>|:!/\[]|\s+\S)");
    let bracketed = r"\[(?:\w+:)?(?:debug|info|notice|warn|warning|error|crit|emerg|fatal)\]";
    pattern(&format!("{field}|{word}|{bracketed}"))
});

static GRAVE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\b(?:err|erro|error|fata|fatal|crit|critical|emerg|severe|panic)\b|:[56]0$")
});

/// `TypeError: …`, `java.io.IOException`, `error[E0308]: …`, `panic: …`.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    let class = r"(?:[\w$]+\.)*(?:[A-Z][\w$]*)?(?:Error|Exception)";
    let word = "error|[fF]atal|panic";
    pattern(&format!(r"(?:^|\s)(?:{class}|{word})(?: ?\[\w+\])?:(?:\s|$)|^{class}$"))
});

/// What a healthy PostgreSQL says to a probe as it starts, and to its clients as it is stopped.
static ROUTINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^\s?FATAL:  (?:the database system is (?:starting up|shutting down)",
        r"|terminating connection due to administrator command)",
    ))
});

/// What follows `error:` in a dump of a healthy object.
static NO_VALUE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^\s*(?:0|none|null|nil|<nil>|false|undefined)(?:[,;}]|\s*$)"));

/// ASCII classes keep the search on its fast path, whatever the text.
pub(super) fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("it is valid")
}

/// Whether the line has a level of error or worse, begins a trace, or names an exception. A
/// trace's frames do not count. The line may have colours.
pub fn is_error_line(line: &str) -> bool {
    CLUE.is_match(line.as_bytes()) && reports_error(&single_line(line.as_bytes()))
}

/// The same for plain text.
pub(super) fn reports_error(line: &str) -> bool {
    let line = line.as_bytes();
    if TRACE.is_match(line) {
        return true;
    }
    // Whatever comes first decides: `INFO retrying after TimeoutError: …` is no error.
    let level = LEVEL.find(line);
    let before = level.map_or(line.len(), |level| level.start());
    let is_named = |name: regex::bytes::Match<'_>| {
        name.start() < before && !NO_VALUE.is_match(&line[name.end()..])
    };
    level.is_some_and(|it| GRAVE.is_match(it.as_bytes()) && !ROUTINE.is_match(&line[it.start()..]))
        || NAMED.find(line).is_some_and(is_named)
}

/// Whether a trace may follow it. A JSON record holds its own.
pub(super) fn is_logged_message(line: &str) -> bool {
    !line.starts_with('{') && LEVEL.is_match(line.as_bytes())
}
