//! Reading the files that an `env_file` names.

use std::collections::BTreeMap;

use crate::config::env_file::{self, Assignment};
use crate::config::{ConfigError, EnvFileList, PathBase, SourceFile, Wait};
use crate::model::note_secret;

const MOST_NOTES: usize = 100;
const MOST_BYTES: usize = 16 << 20;

/// The variables of one `env_file` key.
#[derive(Clone, Debug, Default)]
pub(super) struct EnvFiles {
    pub(super) literal: BTreeMap<String, String>,
    /// The lines from the first file with `expand` on. They are read anew for each child, since
    /// they may name a port, or what a one-shot exports.
    pub(super) ordered: Vec<Assignment>,
}

impl EnvFiles {
    /// In order.
    pub(super) fn lines(&self) -> impl Iterator<Item = (&str, &str)> {
        let literal = self.literal.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        literal.chain(self.ordered.iter().map(|line| (line.name.as_str(), line.value.as_str())))
    }

    pub(super) fn remove(&mut self, names: &[String]) {
        self.literal.retain(|name, _| !names.contains(name));
        self.ordered.retain(|line| !names.contains(&line.name));
    }
}

pub(super) struct EnvFileReader<'a> {
    /// A file counts each time that it is named.
    bytes: usize,
    wait: Wait<'a>,
    /// Warnings about the files.
    pub(super) notes: Vec<String>,
}

impl<'a> EnvFileReader<'a> {
    pub(super) fn new(wait: Wait<'a>) -> Self {
        Self { bytes: 0, wait, notes: Vec::new() }
    }

    pub(super) fn read(
        &mut self,
        list: Option<&EnvFileList>,
        base: &PathBase,
    ) -> Result<EnvFiles, ConfigError> {
        let mut files = EnvFiles::default();
        for options in list.into_iter().flat_map(EnvFileList::files) {
            let path = base.resolve(&options.path);
            let is_missing = matches!(path.try_exists(), Ok(false));
            if is_missing && options.optional == Some(true) {
                continue;
            }
            let source = SourceFile::read_with(&path, self.wait).map_err(|error| {
                let help = "if it may be missing, write { path = \"...\", optional = true }";
                if is_missing { error.help(help) } else { error }.at(&path)
            })?;
            self.bytes += source.text.len();
            if self.bytes > MOST_BYTES {
                return Err(ConfigError::new(
                    "the env files together are over the limit of 16 MiB",
                )
                .help("name a file that all services need once, at the top level")
                .at(&path));
            }
            if options.expand == Some(true) {
                let lines = env_file::parse_to_expand(&source)?;
                lines.iter().for_each(|line| note_secret(&line.name, &line.value));
                files.ordered.extend(lines);
                continue;
            }
            let read = env_file::parse(&source)?;
            read.iter().for_each(|(name, value)| note_secret(name, value));
            if options.expand.is_none() {
                self.note_references(&read, &options.path);
            }
            if files.ordered.is_empty() {
                files.literal.extend(read);
            } else {
                let line = |(name, value): (_, String)| Assignment {
                    name,
                    value: value.into(),
                    expand_in: None,
                };
                files.ordered.extend(read.into_iter().map(line));
            }
        }
        Ok(files)
    }

    fn note_references(&mut self, variables: &BTreeMap<String, String>, path: &str) {
        let unexpanded = variables.iter().filter(|(_, value)| value.contains("${"));
        for (name, _) in unexpanded.take(MOST_NOTES.saturating_sub(self.notes.len())) {
            let note = format!(
                "{name} in {path} holds `${{`, which stays literal; \
                 to have it expanded, write {{ path = {path:?}, expand = true }} in `env_file`"
            );
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }
}
