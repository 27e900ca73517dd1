//! One error: its first line, the lines that belong to it, and which of them matter most.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::is_error_line;
use super::line::{is_logged_message, pattern};
use crate::logs::shortened_log_line;

/// How many parts are held while a trace is read.
const MOST_PARTS: usize = 128;
const MOST_LINES_OF_A_FRAME: usize = 2;
/// So many of the program's own frames go before the first of a library's.
const LIBRARY_HANDICAP: usize = 4;

/// What Compose or concurrently puts before each line of a program.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[\w.-]+ +\| |\[[\w.-]+\] )"));
static LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"-packages/|/lib/python|<frozen |node_modules/|node:|/rustc/|/\.cargo/|: (?:std|core)::",
        r"|at (?:java|javax|jakarta|jdk|sun|org\.apache|org\.springframework)\.",
        r"|/pkg/mod/|(?:/src/|\t)(?:runtime|net)/|^\s*\.\.\. \d+ ",
    ))
});
/// Go prints a frame's function without indentation.
static GO_CALL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\S+\(.*\)$|created by )"));

/// A line of an excerpt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Row {
    Quoted(String),
    /// Our own words on what is left out.
    Note(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// It says what went wrong.
    Name,
    /// It joins the others, as `stack backtrace:` does.
    Link,
    Frame,
    /// A frame's second line: its source, or its file.
    RestOfFrame,
}

/// What the lines so far lead one to expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Expect {
    Anything,
    /// Indented frames, and then the exception.
    PythonFrames,
    ChainedTraceback,
    PanicMessage,
    GoFrames,
}

/// Lines that are shown together or not at all.
#[derive(Clone, Debug)]
struct Part {
    role: Role,
    lines: Vec<String>,
    is_library: bool,
    /// Python prints the innermost frame last, and the others print it first.
    is_innermost_last: bool,
    /// How many lines were left out after it.
    omitted: usize,
}

#[derive(Clone, Debug)]
pub struct Trace {
    parts: Vec<Part>,
    prefix: String,
    indent: usize,
    expect: Expect,
}

impl Trace {
    pub fn begin(line: &str) -> Self {
        let (prefix, text) = line.split_at(PREFIX.find(line.as_bytes()).map_or(0, |it| it.end()));
        let mut trace = Self {
            parts: Vec::new(),
            prefix: prefix.to_owned(),
            indent: indent_of(text),
            expect: expectation(text),
        };
        trace.push(Role::Name, line);
        trace
    }

    /// False if the line does not belong to this error.
    pub fn take(&mut self, line: &str) -> bool {
        let text = line.strip_prefix(&self.prefix).unwrap_or(line);
        // Python underlines a part of the line above.
        let is_empty = line.trim_end() == self.prefix.trim_end()
            || text.chars().all(|c| matches!(c, ' ' | '\t' | '^' | '~' | '|'));
        if is_empty {
            return true;
        }
        let Some((role, expect)) = self.place(text) else { return false };
        self.push(role, line);
        self.expect = expect;
        true
    }

    fn place(&self, text: &str) -> Option<(Role, Expect)> {
        use Expect::{Anything, ChainedTraceback, GoFrames, PanicMessage, PythonFrames};
        let starts = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
        // The members of a Python exception group are drawn in a box.
        let is_boxed = text.starts_with(' ') && text.trim_start().starts_with(['|', '+']);
        let (is_indented, inner) = match text.trim_start().strip_prefix("| ").filter(|_| is_boxed) {
            Some(inner) => (indent_of(inner) > 0, inner),
            None => (indent_of(text) > self.indent, text),
        };
        let is_after_message = matches!(&self.parts[..], [only] if is_logged_message(&only.lines[0]))
            || (self.parts.len() == 1 && self.expect == Anything && is_traceback(text));
        let word = inner.trim_start();
        Some(match self.expect {
            PanicMessage => (Role::Name, Anything),
            _ if is_traceback(inner) => {
                let belongs = is_boxed || is_after_message || self.expect == ChainedTraceback;
                belongs.then_some((Role::Link, PythonFrames))?
            }
            _ if is_boxed && word.starts_with("+-") => (Role::Link, Anything),
            PythonFrames if !is_indented => (Role::Name, Anything),
            PythonFrames if word.starts_with("File \"") => (Role::Frame, PythonFrames),
            PythonFrames => (Role::RestOfFrame, PythonFrames),
            GoFrames if text.starts_with('\t') => (Role::RestOfFrame, GoFrames),
            GoFrames if GO_CALL.is_match(text.as_bytes()) => (Role::Frame, GoFrames),
            _ if starts(&["goroutine "]) && text.ends_with("]:") => (Role::Link, GoFrames),
            _ if starts(&["The above exception was", "During handling of the above"]) => {
                (Role::Link, ChainedTraceback)
            }
            _ if starts(&["Caused by:"]) => {
                (Role::Name, if text.trim_end().ends_with(':') { PanicMessage } else { Anything })
            }
            _ if starts(&["stack backtrace:", "Stack backtrace:", "[signal ", "note: "]) => {
                (Role::Link, Anything)
            }
            _ if is_indented && word.starts_with("at ") && self.follows_numbered_frame() => {
                (Role::RestOfFrame, Anything)
            }
            _ if is_indented && is_error_line(word) => (Role::Name, Anything),
            _ if is_indented || is_boxed || text == "}" => (Role::Frame, Anything),
            // A logger prints its message, and then the exception.
            _ if is_after_message
                && is_error_line(text)
                && !is_logged_message(text)
                && !text.starts_with('{') =>
            {
                (Role::Name, expectation(text))
            }
            _ => return None,
        })
    }

    /// Rust prints `4: shop::stock`, and the file below it.
    fn follows_numbered_frame(&self) -> bool {
        self.parts.last().is_some_and(|part| {
            let text = part.lines[0].strip_prefix(&self.prefix).unwrap_or(&part.lines[0]);
            part.role == Role::Frame && text.trim_start().starts_with(|c: char| c.is_ascii_digit())
        })
    }

    fn push(&mut self, role: Role, line: &str) {
        let is_library = role != Role::Name && LIBRARY.is_match(line.as_bytes());
        match self.parts.last_mut() {
            Some(last) if role == Role::RestOfFrame && last.role == Role::Frame => {
                last.is_library |= is_library;
                match last.lines.len() < MOST_LINES_OF_A_FRAME {
                    true => last.lines.push(shortened_log_line(line)),
                    false => last.omitted += 1,
                }
            }
            _ => {
                if self.parts.len() == MOST_PARTS {
                    self.parts = self.best_parts(MOST_PARTS / 2);
                }
                self.parts.push(Part {
                    role: if role == Role::RestOfFrame { Role::Frame } else { role },
                    lines: vec![shortened_log_line(line)],
                    is_library,
                    is_innermost_last: self.expect == Expect::PythonFrames,
                    omitted: 0,
                });
            }
        }
    }

    /// Python's answer to the stop signal, which says only where the program was waiting.
    pub fn is_interruption(&self) -> bool {
        self.last_name().is_some_and(|name| name.trim_end().ends_with("KeyboardInterrupt"))
    }

    pub fn begins_with_traceback(&self) -> bool {
        is_traceback(&self.parts[0].lines[0])
    }

    pub fn last_name(&self) -> Option<&str> {
        self.parts.iter().rfind(|part| part.role == Role::Name).map(|part| part.lines[0].as_str())
    }

    pub fn has_frames(&self) -> bool {
        self.parts.iter().any(|part| part.role == Role::Frame)
    }

    /// The same for errors that differ only in words with digits, such as times and ids.
    pub fn likeness(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let names = self.parts.iter().filter(|part| part.role == Role::Name);
        let words =
            names.flat_map(|part| part.lines[0].split(|c: char| !c.is_alphanumeric() && c != '-'));
        words
            .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
            .for_each(|word| word.hash(&mut hasher));
        hasher.finish()
    }

    /// The room that the lines which name the error need, with the notes between them.
    pub fn least_room(&self) -> usize {
        let names = self.parts.iter().filter(|part| part.role == Role::Name).count();
        rows_of(&self.best_parts(names)).len()
    }

    /// As much as fits in `room` rows, and at least the first line.
    pub fn rows(&self, room: usize) -> Vec<Row> {
        let counts = (2..=self.parts.len().min(room)).rev();
        let fitting =
            counts.map(|count| rows_of(&self.best_parts(count))).find(|rows| rows.len() <= room);
        fitting.unwrap_or_else(|| rows_of(&self.best_parts(1)))
    }

    fn best_parts(&self, count: usize) -> Vec<Part> {
        let ranks = self.ranks();
        let mut order: Vec<_> = (0..self.parts.len()).collect();
        order.sort_by_key(|&index| ranks[index]);
        order.truncate(count);
        let mut best: Vec<Part> = Vec::new();
        for (index, part) in self.parts.iter().enumerate() {
            match best.last_mut() {
                Some(last) if !order.contains(&index) => {
                    last.omitted += part.lines.len() + part.omitted
                }
                _ => best.push(part.clone()),
            }
        }
        best
    }

    /// The lowest matter most: the names, from both ends of a chain, and then the program's own
    /// frames, from the innermost outwards.
    fn ranks(&self) -> Vec<(bool, usize)> {
        let names = self.parts.iter().filter(|part| part.role == Role::Name).count();
        let (mut ranks, mut names_seen) = (Vec::new(), 0);
        for run in self.parts.chunk_by(|a, b| a.role == Role::Frame && b.role == Role::Frame) {
            match run[0].role {
                Role::Name => {
                    ranks.push((false, names_seen.min(names - 1 - names_seen)));
                    names_seen += 1;
                }
                Role::Link => ranks.push((true, 1)),
                Role::Frame | Role::RestOfFrame => {
                    let mut next = [0, LIBRARY_HANDICAP];
                    let mut rank = |part: &Part| {
                        let next = &mut next[usize::from(part.is_library)];
                        (true, std::mem::replace(next, *next + 1))
                    };
                    if run[0].is_innermost_last {
                        let backwards: Vec<_> = run.iter().rev().map(&mut rank).collect();
                        ranks.extend(backwards.into_iter().rev());
                    } else {
                        ranks.extend(run.iter().map(&mut rank));
                    }
                }
            }
        }
        ranks
    }
}

fn rows_of(parts: &[Part]) -> Vec<Row> {
    let rows = |part: &Part| {
        let note = (part.omitted > 0).then(|| Row::Note(counted(part.omitted, "more line")));
        part.lines.clone().into_iter().map(Row::Quoted).chain(note)
    };
    parts.iter().flat_map(rows).collect()
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn indent_of(text: &str) -> usize {
    text.len() - text.trim_start().len()
}

fn is_traceback(text: &str) -> bool {
    text.trim_end().ends_with("Traceback (most recent call last):")
}

fn expectation(first_line: &str) -> Expect {
    if is_traceback(first_line) {
        Expect::PythonFrames
    } else if first_line.contains("panicked at ") && first_line.ends_with(':') {
        Expect::PanicMessage
    } else {
        Expect::Anything
    }
}
