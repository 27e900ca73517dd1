//! Finding things in shell text, JavaScript and addresses, without running any of it.

pub mod address;
pub mod javascript;
pub mod shell;

/// A regular expression that is compiled once.
macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("a valid pattern"));
        &*PATTERN
    }};
}
pub(super) use pattern;

/// Whether this can be the name of a variable.
pub fn is_identifier(text: &str) -> bool {
    pattern!("^[A-Za-z_][A-Za-z0-9_]*$").is_match(text)
}
