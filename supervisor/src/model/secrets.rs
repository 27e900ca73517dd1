//! Keeping secrets out of the harness's own words.

use std::collections::HashMap;
use std::sync::{LazyLock, PoisonError, RwLock};

use regex::{Captures, Regex};

/// A shorter value is no secret, and would be found by chance.
const SHORTEST: usize = 6;
const SECRET_WORDS: [&str; 8] =
    ["token", "secret", "pass", "pwd", "key", "auth", "credential", "signature"];

/// Names and values, by the value's first bytes, so that a search costs the same however many there are.
type Known = HashMap<[u8; SHORTEST], HashMap<String, String>>;
static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(RwLock::default);

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name != "pwd" && name != "oldpwd" && SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// From now on, `hide_secrets` names this variable instead of giving its value.
pub fn note_secret(name: &str, value: &str) {
    if let Some(&start) = value.as_bytes().first_chunk() {
        let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
        known.entry(start).or_default().insert(value.to_owned(), name.to_owned());
    }
}

/// For users' text in a message: a probe, a command line, or a value that is wrong.
pub fn hide_secrets(text: &str) -> String {
    hide_passwords(&name_secrets(text))
}

/// Puts `${NAME}` in the place of each value that was noted, also one that the text's end cuts short.
fn name_secrets(text: &str) -> String {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let (mut named, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        let candidates = rest.as_bytes().first_chunk().and_then(|start| known.get(start));
        let is_there =
            |(value, _): &(&String, _)| rest.starts_with(*value) || value.starts_with(rest);
        match candidates.into_iter().flatten().filter(is_there).max_by_key(|(value, _)| value.len())
        {
            Some((value, name)) => {
                named += &format!("${{{name}}}");
                rest = rest.get(value.len()..).unwrap_or_default();
            }
            None => {
                named.push(first);
                rest = &rest[first.len_utf8()..];
            }
        }
    }
    named
}

/// Stars out what looks like a password. Every byte keeps its offset.
pub fn hide_passwords(text: &str) -> String {
    let lines = text.split_inclusive('\n');
    lines.map(|line| hide_after_secret_words(&hide_in_urls(line))).collect()
}

/// Valid or not, and with or without a scheme.
fn hide_in_urls(line: &str) -> String {
    // The first branch passes over a port, as in http://localhost:3000/@vite/client.
    static AFTER_USER: LazyLock<Regex> = LazyLock::new(|| {
        let port = r#"(?:[0-9]+|\$\{?[0-9A-Za-z_]+\}?)[/?"'`]"#;
        let password = r#"(?:[^\n @][^\n@]*)?(?:@[^\n @/"'`]*)*"#;
        Regex::new(&format!(r"([:/]/[^\n /:\[]*:)(?:{port}|({password})@)")).expect("it is valid")
    });
    static WITHOUT_SCHEME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"((?:^|[ ="'`])[0-9A-Za-z_.-]*:)([^\n /"'`][^\n "'`]*)@"#)
            .expect("it is valid")
    });
    let hide = |found: &Captures<'_>| match found.get(2).filter(|it| !it.as_str().contains("://")) {
        Some(password) => format!("{}{}@", &found[1], "*".repeat(password.len())),
        None => found[0].to_owned(),
    };
    // Past a line's last `@`, every URL would cost a vain search to the end.
    match line.rfind('@').map(|at| line.split_at(at + 1)) {
        Some((head, tail)) => {
            WITHOUT_SCHEME.replace_all(&AFTER_USER.replace_all(head, hide), hide).into_owned()
                + tail
        }
        None => line.to_owned(),
    }
}

/// As in `API_KEY = "…"`, `?token=…`, `--password …` and `Bearer …`.
fn hide_after_secret_words(line: &str) -> String {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        let name = format!("(?:{})[0-9a-z_-]{{0,32}}", SECRET_WORDS.join("|"));
        let before = format!(r#"{name}["']? *= *|--[a-z-]{{0,32}}{name} +|bearer +"#);
        let value = r#""[^"\n]*|'[^'\n]*|[^ \n"'`&,)}-][^ \n"'`&,)]*"#;
        Regex::new(&format!("((?i-u:{before}))({value})")).expect("it is valid")
    });
    let hide = |found: &Captures<'_>| {
        let value = found[2].trim_start_matches(['"', '\'']);
        match value.len() < SHORTEST || value.contains('$') && value.ends_with('}') {
            true => found[0].to_owned(),
            false => {
                format!("{}{}", &found[0][..found[0].len() - value.len()], "*".repeat(value.len()))
            }
        }
    };
    let lowered = line.to_ascii_lowercase();
    match SECRET_WORDS.iter().chain(&["bearer"]).any(|word| lowered.contains(word)) {
        true => NAMED.replace_all(line, hide).into_owned(),
        false => line.to_owned(),
    }
}

/// Stars out all of a file of variables but their names. Every byte keeps its offset.
pub fn hide_values(text: &str) -> String {
    let hide = |line: &str| {
        // A line of base64 can end in `=` too, but is not in upper case.
        let is_name = |it: &str| it.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_' | ' '));
        let name = line.split_once('=').filter(|(name, value)| {
            is_name(name.trim_start_matches("export ")) && !value.trim_matches('=').is_empty()
        });
        let kept = name.map_or(0, |(name, _)| name.len() + 1);
        line[..kept].to_owned() + &"*".repeat(line.len() - kept)
    };
    text.split('\n').map(hide).collect::<Vec<_>>().join("\n")
}
