//! Keeping other people's text as text in HTML.

use crate::logs::errors::is_error_line;
use crate::model::{shortened, single_line};

/// One line, safe both between tags and in a quoted attribute.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in single_line(text.as_bytes()).chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            // A page that is sent to stdout must hold no `##[` for a CI runner.
            '[' if escaped.ends_with("##") => escaped.push_str("&#91;"),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A line of a card. It is marked if the part of it that a program printed reports an error.
pub fn line(text: &str, printed: &str) -> String {
    let class = if is_error_line(printed) { " class=error" } else { "" };
    format!("<span{class}>{}</span>", escape(&shortened(text)))
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
