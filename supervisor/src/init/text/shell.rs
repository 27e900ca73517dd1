//! Splitting shell text into simple commands and words.

use std::ops::Range;

use super::{is_identifier, pattern};

/// One simple command, past the programs that only wrap it.
#[derive(Clone, Default)]
pub struct Command {
    /// As written.
    pub text: String,
    pub assignments: Vec<Assignment>,
    /// What `dotenv` loads for it.
    pub env_files: Vec<String>,
    /// Without their quotes. Variables are not expanded.
    pub words: Vec<String>,
    /// What follows it: `&&`, `||`, `;`, `&`, `|` or nothing.
    pub operator: &'static str,
}

#[derive(Clone)]
pub struct Assignment {
    pub name: String,
    pub value: String,
    /// The shell would expand nothing in it.
    pub is_literal: bool,
}

struct Word {
    text: String,
    span: Range<usize>,
}

pub fn commands(text: &str) -> Vec<Command> {
    let (mut commands, mut words, mut at) = (Vec::new(), Vec::new(), 0);
    while let Some(next) = text[at..].chars().next() {
        let rest = &text[at..];
        if let Some(operator) =
            ["&&", "||", ";", "&", "|", "\n"].iter().find(|it| rest.starts_with(**it))
        {
            let meaning = if *operator == "\n" { ";" } else { operator };
            commands.extend(Command::of(text, &std::mem::take(&mut words), meaning));
            at += operator.len();
        } else if next == '#' {
            at += rest.find('\n').unwrap_or(rest.len());
        } else if next.is_whitespace() {
            at += next.len_utf8();
        } else {
            let (word, length) = first_word(rest);
            words.push(Word { text: word, span: at..at + length });
            at += length;
        }
    }
    commands.extend(Command::of(text, &words, ""));
    commands
}

/// The word without its quotes, and its length as written.
fn first_word(text: &str) -> (String, usize) {
    let (mut word, mut quote, mut depth) = (String::new(), None, 0_usize);
    let mut characters = text.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some('\''), _) => word.push(character),
            (_, '\\') => {
                let is_escaped = |&(_, c): &(usize, char)| quote.is_none() || "\"\\$`".contains(c);
                word.push(characters.next_if(is_escaped).map_or('\\', |(_, c)| c));
            }
            (None, '\'' | '"') => quote = Some(character),
            (None, '(' | ')') => {
                depth = if character == '(' { depth + 1 } else { depth.saturating_sub(1) };
                word.push(character);
            }
            (None, '&') if word.ends_with('>') => word.push(character),
            (None, _) if depth == 0 && (character.is_whitespace() || ";&|".contains(character)) => {
                return (word, at);
            }
            _ => word.push(character),
        }
    }
    (word, text.len())
}

impl Command {
    fn of(source: &str, words: &[Word], operator: &'static str) -> Option<Self> {
        let text = source[words.first()?.span.start..words.last()?.span.end].to_owned();
        let mut command = Self { text, operator, ..Self::default() };
        let mut rest = words;
        while let [word, after @ ..] = rest {
            let next = after.first().map(|word| word.text.as_str());
            rest = match (word.text.as_str(), word.text.split_once('=')) {
                (_, Some((name, value))) if is_identifier(name) => {
                    let written = &source[word.span.clone()];
                    command.assignments.push(Assignment {
                        name: name.to_owned(),
                        value: value.to_owned(),
                        is_literal: written.contains("='") || written.contains("\\$"),
                    });
                    after
                }
                (
                    "env" | "cross-env" | "export" | "exec" | "npx" | "bunx" | "--" | "-y"
                    | "--yes",
                    _,
                ) => after,
                ("npm" | "pnpm" | "yarn" | "bundle", _) if next == Some("exec") => after,
                ("dotenv", _) => command.take_env_files(after),
                _ => break,
            };
        }
        // The first file wins there, and the last one here.
        command.env_files.reverse();
        command.words = rest.iter().map(|word| word.text.clone()).collect();
        Some(command)
    }

    fn take_env_files<'a>(&mut self, mut words: &'a [Word]) -> &'a [Word] {
        while let [flag, file, after @ ..] = words
            && flag.text == "-e"
        {
            self.env_files.push(file.text.clone());
            words = after;
        }
        if self.env_files.is_empty() {
            self.env_files.push(".env".to_owned());
        }
        words
    }

    /// The program's name, without its directory or an `@version`.
    pub fn program(&self) -> &str {
        let name = self.words.first().and_then(|path| path.rsplit('/').next()).unwrap_or("");
        name.split('@').next().unwrap_or(name)
    }

    pub fn arguments(&self) -> &[String] {
        self.words.get(1..).unwrap_or_default()
    }

    /// The command past a package manager that only finds the program, as in `yarn vite`, and
    /// past whatever wraps a browser's test runner.
    pub fn tool(&self) -> Self {
        let is_manager = ["yarn", "pnpm", "bun"].contains(&self.program());
        let skipped = match self.arguments().first().map(String::as_str) {
            Some(word) if is_manager && word != "run" && !word.starts_with('-') => 1,
            _ => 0,
        };
        let is_runner =
            |pair: &[String]| pair == ["playwright", "test"] || pair == ["cypress", "run"];
        let skipped = self.words.windows(2).position(is_runner).unwrap_or(skipped);
        Self { words: self.words[skipped..].to_vec(), ..self.clone() }
    }

    /// The program and its arguments, for matching.
    pub fn line(&self) -> String {
        let words = [self.program()].into_iter().chain(self.arguments().iter().map(String::as_str));
        words.collect::<Vec<_>>().join(" ")
    }

    /// The arguments that are neither options nor the values of the options in `with_value`.
    pub fn operands(&self, with_value: &str) -> Vec<&str> {
        let (mut operands, mut words) = (Vec::new(), self.arguments().iter());
        while let Some(word) = words.next() {
            if with_value.split(' ').any(|option| option == word) {
                words.next();
            } else if !word.starts_with('-') {
                operands.push(word.as_str());
            }
        }
        operands
    }

    /// The value of one of these options, given as `--name value` or `--name=value`.
    pub fn option(&self, names: &str) -> Option<&str> {
        self.words.iter().enumerate().find_map(|(at, word)| {
            let (name, value) = word.split_once('=').map_or((&**word, None), |(a, b)| (a, Some(b)));
            let value = value.or_else(|| self.words.get(at + 1).map(String::as_str));
            value.filter(|_| names.split(' ').any(|known| known == name))
        })
    }
}

/// The commands as one text again.
pub fn join(commands: &[Command]) -> String {
    let mut parts: Vec<_> = commands.iter().flat_map(|it| [&it.text, it.operator]).collect();
    parts.pop();
    parts.join(" ")
}

/// The text as one word.
pub fn quote(text: &str) -> String {
    match pattern!(r"^[A-Za-z0-9_@%+=:,./-]+$").is_match(text) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// Replaces each `$NAME`, `${NAME}` and `${NAME:-default}` by what `value(name, default)` gives.
pub fn substitute(text: &str, mut value: impl FnMut(&str, Option<&str>) -> String) -> String {
    // Were an unclosed one not to match, each would be searched to the end of the text.
    let variable = pattern!(
        r"\$(?:([A-Za-z_][A-Za-z0-9_]*)|\{([A-Za-z_][A-Za-z0-9_]*)(?::?[-=]([^}]*))?(?:\}|$))"
    );
    let replace = |found: &regex::Captures<'_>| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        value(name, found.get(3).map(|default| default.as_str()))
    };
    variable.replace_all(text, replace).into_owned()
}
