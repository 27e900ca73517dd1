//! Which programs a child's command runs, as far as that can be read from it.

use std::path::Path;

use nix::sys::signal::Signal;

use super::child::Program;
use crate::config::{Loose, Text};
use crate::model::names::{PREFIXES, SERVERS};

/// The words of one simple command, from its program's on, without the files that its output is
/// redirected to. Variables stay as they are written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Words(pub Vec<String>);

impl Words {
    /// `None` if nothing is left but assignments.
    fn new(words: impl IntoIterator<Item = String>) -> Option<Self> {
        let is_prefix = |word: &String| {
            PREFIXES.contains(word) || word.split_once('=').is_some_and(|it| !it.0.contains('/'))
        };
        Some(Self(words.into_iter().skip_while(is_prefix).collect())).filter(|it| !it.0.is_empty())
    }

    pub fn program(&self) -> &str {
        Path::new(&self.0[0]).file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// If its program is an installed server.
    pub fn stop_signal(&self) -> Option<Signal> {
        SERVERS.iter().find(|(name, _)| *name == self.program()).map(|(_, signal)| *signal)
    }
}

impl Program {
    /// In the order in which they end, so that the last is what a long-running service is.
    pub(super) fn commands(&self) -> Vec<Words> {
        let written = |word: &Text| word.as_str().to_owned();
        let words: Vec<_> = match self {
            Self::Command(command) | Self::WithArgs(command, _) => match &command.value {
                Loose::Text(text) => return read_shell_text(text),
                _ => command.items().iter().map(written).collect(),
            },
            Self::Entry { path, interpreter, args, .. } => {
                let entry = [path.to_string_lossy().into_owned()];
                interpreter
                    .iter()
                    .map(written)
                    .chain(entry)
                    .chain(args.iter().map(written))
                    .collect()
            }
            // An image is mostly named after its server.
            Self::Image { name, args } => {
                let program =
                    name.as_str().rsplit('/').next().and_then(|it| it.split([':', '@']).next());
                program
                    .map(str::to_owned)
                    .into_iter()
                    .chain(args.iter().flatten().map(written))
                    .collect()
            }
            Self::Exact(argv) => argv.iter().map(|it| it.to_string_lossy().into_owned()).collect(),
        };
        Words::new(words).into_iter().collect()
    }

    /// If it is an installed server.
    pub(super) fn stop_signal(&self) -> Option<Signal> {
        self.commands().last()?.stop_signal()
    }
}

/// One level of `$(…)`, or the text itself.
#[derive(Default)]
struct Level {
    words: Vec<String>,
    word: String,
    quote: Option<char>,
    is_output: bool,
}

impl Level {
    fn end_word(&mut self) {
        let word = std::mem::take(&mut self.word);
        if !word.is_empty() && !std::mem::take(&mut self.is_output) {
            self.words.push(word);
        }
    }

    fn end_command(&mut self, commands: &mut Vec<Words>) {
        self.end_word();
        commands.extend(Words::new(std::mem::take(&mut self.words)));
    }
}

/// What it does not understand, such as `if` or a backquote, shows as a program that nobody knows.
fn read_shell_text(text: &str) -> Vec<Words> {
    let (mut commands, mut outer, mut level) = (Vec::new(), Vec::new(), Level::default());
    let (mut characters, mut previous) = (text.chars().peekable(), ' ');
    while let Some(character) = characters.next() {
        match (level.quote, character) {
            (Some(open), _) if character == open => level.quote = None,
            (Some('\''), _) => level.word.push(character),
            (_, '\\') => level.word.extend(characters.next().filter(|&next| next != '\n')),
            (_, '$') if characters.next_if_eq(&'(').is_some() => {
                level.word.push('$');
                outer.push(std::mem::take(&mut level));
            }
            (_, '`') => commands.push(Words(vec!["`".to_owned()])),
            (Some(_), _) => level.word.push(character),
            (None, '\'' | '"') => level.quote = Some(character),
            (None, '#') if previous.is_whitespace() => {
                while characters.next_if(|&next| next != '\n').is_some() {}
            }
            (None, '&') if previous == '>' => {}
            (None, ')') => {
                level.end_command(&mut commands);
                level = outer.pop().unwrap_or_default();
            }
            (None, ';' | '&' | '|' | '(' | '\n') => level.end_command(&mut commands),
            (None, ' ' | '\t' | '<') => level.end_word(),
            (None, '>') => {
                level.end_word();
                level.is_output = true;
            }
            (None, _) => level.word.push(character),
        }
        previous = character;
    }
    level.end_command(&mut commands);
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_read_through_lists_exec_and_substitutions() {
        for (text, programs) in [
            ("A=1 exec /usr/sbin/nginx -c 'a; b' >log 2>&1 # x; y", "nginx"),
            (
                "mkdir -p d && cd d; redis-server \\\n --port $PORT | cat",
                "mkdir cd redis-server cat",
            ),
            (r#"exec "$(pg_config --bindir)/postgres" -D "$(pwd)""#, "pg_config pwd postgres"),
            ("echo `make`", "` ` echo"),
            ("if a; then b; fi", "if then fi"),
        ] {
            let commands = read_shell_text(text);
            assert_eq!(commands.iter().map(Words::program).collect::<Vec<_>>().join(" "), programs);
        }
    }
}
