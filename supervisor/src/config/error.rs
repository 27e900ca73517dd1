//! Errors in what the user wrote: the place, the text, and what to write instead.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::shape::At;
use super::source_file::{SourceFile, Sources};
use crate::model::names::FOREIGN_KEYS;
use crate::model::{hide_passwords, hide_secrets, hide_values, shortened, shortened_lines};

/// Something wrong with the config, a flag or a file that they name.
#[derive(Clone, Debug)]
pub struct ConfigError {
    message: String,
    help: Option<String>,
    span: Option<Range<usize>>,
    source: Option<Box<SourceFile>>,
}

impl ConfigError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, span: None, source: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Suggests the nearest known name, or else lists them.
    pub fn choices<'a>(self, wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        self.nearest(suggest(wrong, known.iter().copied()), &known)
    }

    fn nearest(self, nearest: Option<&str>, known: &[&str]) -> Self {
        match nearest {
            Some(nearest) => self.help(format!("did you mean `{nearest}`?")),
            None if known.is_empty() => self,
            None => self.help(format!("choose from {}", known[..known.len().min(30)].join(", "))),
        }
    }

    /// Points at a value. One from a flag has no place.
    pub fn at<T>(self, value: &At<T>) -> Self {
        self.span(value.span.clone())
    }

    pub fn span(self, span: Option<Range<usize>>) -> Self {
        Self { span: self.span.or(span), ..self }
    }

    /// Names the file to which the place refers.
    pub fn in_file(self, file: &SourceFile) -> Self {
        Self { source: self.source.or_else(|| Some(file.clone().into())), ..self }
    }

    /// The same for a file of variables, of which only the names may be quoted.
    pub fn in_env_file(self, file: &SourceFile) -> Self {
        self.in_file(&SourceFile { path: file.path.clone(), text: hide_values(&file.text).into() })
    }

    /// The same for a place in one of a config's files.
    pub fn within(self, sources: Option<&Sources>) -> Self {
        let (None, Some(span), Some(sources)) = (&self.source, &self.span, sources) else {
            return self;
        };
        let (start, file) = sources.file_at(span.start);
        Self { span: Some(span.start - start..span.end - start), ..self }.in_file(file)
    }

    pub(super) fn from_toml(error: &toml::de::Error, sources: &Sources) -> Self {
        let culprit = error.span().and_then(|span| {
            let (start, file) = sources.file_at(span.start);
            invisible_culprit(&file.text, span.start - start)
        });
        // serde reports a misspelling only as text: unknown field `a`, expected one of `b`, `c`
        let message = error.message();
        let mut quoted = message.split('`').skip(1).step_by(2);
        let what = [("unknown field", "key"), ("unknown variant", "value")]
            .into_iter()
            .find_map(|(prefix, what)| message.starts_with(prefix).then_some(what));
        let found = match (what, quoted.next()) {
            (Some(what), Some(wrong)) => {
                let known: Vec<_> = quoted.collect();
                let ours = FOREIGN_KEYS
                    .iter()
                    .find(|(theirs, ours)| *theirs == wrong && known.contains(ours));
                let nearest =
                    ours.map(|(_, ours)| *ours).or_else(|| suggest(wrong, known.iter().copied()));
                Self::new(format!("unknown {what} `{wrong}`")).nearest(nearest, &known)
            }
            _ => Self::new(message).help(match culprit {
                Some(culprit) => format!("retype the {culprit} in this line"),
                None => "`neo-harness schema` describes every key".to_owned(),
            }),
        };
        found.span(error.span()).within(Some(sources))
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", shortened(&hide_secrets(&self.message)))?;
        if let (Some(source), Some(span)) = (&self.source, &self.span) {
            let snippet = Snippet::source(hide_passwords(&source.text))
                .path(source.path.to_string_lossy())
                .annotation(AnnotationKind::Primary.span(first_line(&source.text, span)));
            let quote =
                Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
            write!(f, "\n{}", shortened_lines(quote.trim_end()))?;
        }
        self.help
            .iter()
            .try_for_each(|help| write!(f, "\nhelp: {}", shortened(&hide_secrets(help))))
    }
}

impl std::error::Error for ConfigError {}

/// What a web page or a word processor leaves in a line, and the eye does not see.
fn invisible_culprit(text: &str, offset: usize) -> Option<&'static str> {
    let line = text.split('\n').nth(text.get(..offset)?.matches('\n').count())?;
    line.chars().find_map(|character| match character {
        '\u{a0}' | '\u{202f}' => Some("no-break space"),
        '\u{200b}' | '\u{feff}' => Some("zero-width space"),
        '\u{2018}'..='\u{201f}' => Some("curly quotes"),
        '\r' => Some("lone carriage return as a line feed"),
        _ => None,
    })
}

/// The start of a span's first line, so that neither a whole table nor a huge value is quoted.
fn first_line(text: &str, span: &Range<usize>) -> Range<usize> {
    match text.get(span.clone()) {
        Some(part) => {
            let line = part.split('\n').next().unwrap_or_default();
            span.start..span.start + line.chars().take(100).map(char::len_utf8).sum::<usize>()
        }
        None => text.len()..text.len(),
    }
}

/// The known name that `wrong` was most likely meant to be.
pub fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong: String = wrong.chars().take(64).flat_map(char::to_lowercase).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong, &name.to_lowercase());
    let scored = known.into_iter().map(|name| (likeness(name), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}
