//! Files of variables. Nothing is expanded here.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use dotenv::{EnvLoader, EnvSequence, Error};
use regex::{Captures, Regex};

use super::error::ConfigError;
use super::read::Wait;
use super::shape::At;
use super::source_file::SourceFile;

/// Reads a dotenv file.
pub fn parse(source: &SourceFile) -> Result<BTreeMap<String, String>, ConfigError> {
    let text = guard_leading_hashes(&source.text);
    let loader = EnvLoader::with_reader(text.as_bytes()).sequence(EnvSequence::InputOnly);
    let unguard = |(name, value): (_, String)| (name, value.trim_start_matches(GUARD).to_owned());
    match loader.load() {
        Ok(variables) => Ok(variables.into_iter().map(unguard).collect()),
        Err(Error::Parse(error, _)) => Err(bad_line(source, error.line(), error.kind())),
        Err(other) => {
            Err(ConfigError::new(format!("cannot read {}: {other}", source.path.display())))
        }
    }
}

/// A character for private use, which keeps the parser from taking `A=#fff` for a comment.
const GUARD: char = '\u{e000}';

fn guard_leading_hashes(text: &str) -> String {
    let guard = |found: &Captures<'_>| match found[0].split_once('=') {
        Some((name, value)) if value.starts_with('#') => format!("{name}={GUARD}{value}"),
        _ => found[0].to_owned(),
    };
    match text.contains("=#") {
        true => ASSIGNMENT.replace_all(&text.replace('\r', "\n"), guard).into_owned(),
        false => text.to_owned(),
    }
}

/// One `KEY=VALUE` of a dotenv file.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    pub value: At<String>,
    /// The file that holds it, if the value is to be expanded.
    pub expand_in: Option<SourceFile>,
}

/// One assignment of a valid file. Only a quoted value can go on in the next line.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#"'(?s:\\.|[^'\\])*'|"(?s:\\.|[^"\\])*""#;
    Regex::new(&format!(r"(?m)^[\s&&[^\n]]*[^#\s][^=\n]*=[\s&&[^\n]]*({quoted})?.*"))
        .expect("the pattern is valid")
});

/// Reads a dotenv file in order. As in a shell, single quotes and `\$` keep a `${` literal.
///
/// The parser tells neither the order nor the quotes, so it gets one assignment at a time. Its own
/// expansion has no limit on size, and would take `pa$word` for a variable.
pub fn parse_to_expand(source: &SourceFile) -> Result<Vec<Assignment>, ConfigError> {
    parse(source)?;
    let mut assignments = Vec::new();
    for found in ASSIGNMENT.find_iter(&source.text.replace('\r', "\n")) {
        let is_literal = found
            .as_str()
            .split_once('=')
            .is_some_and(|(_, value)| value.trim_start().starts_with('\''));
        let escape = |part: &str| part.replace(r"\${", if is_literal { r"\${" } else { "$${" });
        let text = found.as_str().split(r"\\").map(escape).collect::<Vec<_>>().join(r"\\");
        for (name, value) in parse(&SourceFile { path: source.path.clone(), text: text.into() })? {
            let expand_in = (!is_literal && value.contains("${")).then(|| source.clone());
            let span = Some(found.range());
            assignments.push(Assignment { name, value: At { value, span }, expand_in });
        }
    }
    Ok(assignments)
}

/// Reads what a one-shot appended to `$NEO_HARNESS_ENV`. A script writes these lines with `echo`,
/// so all that follows the first `=` is the value.
pub fn read_exports(path: &Path, wait: Wait<'_>) -> Result<Vec<(String, String)>, ConfigError> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let source = SourceFile::read_with(path, wait)?;
    let lines = source.text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    lines
        .map(|(line, number)| match line.split_once('=') {
            Some((key, value)) if is_name(key) && !value.contains('\0') => {
                Ok((key.to_owned(), value.to_owned()))
            }
            _ => Err(bad_line(&source, number, "this line of $NEO_HARNESS_ENV is no assignment")),
        })
        .collect()
}

/// Whether a shell accepts this as a variable's name.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn bad_line(source: &SourceFile, number: usize, problem: impl ToString) -> ConfigError {
    let mut lines = source.text.split_inclusive('\n').map(str::len);
    let start: usize = lines.by_ref().take(number.saturating_sub(1)).sum();
    ConfigError::new(problem.to_string())
        .span(Some(start..start + lines.next().unwrap_or(0)))
        .in_env_file(source)
        .help("write one KEY=VALUE on each line")
}
