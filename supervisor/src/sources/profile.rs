//! What kind of service a command makes, which decides its default sources and what a refresh does.

use serde::{Deserialize, Serialize};

use crate::model::names::{
    BUILD_WORDS, DATA_WORDS, DATABASE_TOOLS, MIGRATION_TOOLS, Names, UTILITIES,
};
use crate::plan::Words;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Class {
    /// Every program is installed, and one is a server, which may keep data in its memory.
    InstalledServer,
    Utility,
    App,
    DataStep,
    Build,
    OtherStep,
    /// It is `external`.
    Outside,
}

/// One service, as far as its staleness goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub name: String,
    pub class: Class,
    pub is_oneshot: bool,
    pub is_container: bool,
    /// The service whose `data` it fills, or its own name if it has that key.
    pub data_of: Option<String>,
    /// Whether it may be started again unasked.
    pub may_repeat: bool,
    /// Those that it comes directly after.
    pub after: Vec<String>,
    /// Its `sources`, each as it is written and as it counts from the root.
    pub patterns: Option<Vec<(String, String)>>,
    /// A digest of each thing that its start depends on, with that thing's name for people.
    pub settings: Vec<(String, u64)>,
}

impl Class {
    /// `follows_server` is whether a long-running service comes before it.
    pub(super) fn of(
        name: &str,
        commands: &[Words],
        is_oneshot: bool,
        follows_server: bool,
    ) -> Self {
        let is_server = |command: &Words| command.stop_signal().is_some();
        let is_installed =
            |command: &Words| is_server(command) || UTILITIES.contains(command.program());
        let says = |names: &Names| {
            // Of a path, only the last part speaks of the command.
            let words = commands
                .iter()
                .flat_map(|command| &command.0)
                .filter_map(|it| it.rsplit('/').next());
            let mut parts =
                words.chain([name]).flat_map(|word| word.split(|c: char| !c.is_ascii_alphabetic()));
            parts.any(|part| names.contains(&part.to_ascii_lowercase()))
        };
        // A one-shot that runs a server, as `mysqld --initialize` does, prepares its data.
        let is_for_data = |command: &Words| {
            is_server(command)
                || [DATABASE_TOOLS, MIGRATION_TOOLS].iter().any(|it| it.contains(command.program()))
        };
        match (is_oneshot, commands.iter().all(is_installed)) {
            (true, _) if commands.iter().any(is_for_data) => Self::DataStep,
            (false, true) if commands.iter().any(is_server) => Self::InstalledServer,
            (_, true) => Self::Utility,
            (false, false) => Self::App,
            (true, false) if says(&DATA_WORDS) => Self::DataStep,
            (true, false) if says(&BUILD_WORDS) || !follows_server => Self::Build,
            (true, false) => Self::OtherStep,
        }
    }

    pub(super) fn may_repeat(self) -> bool {
        !matches!(self, Self::DataStep | Self::OtherStep)
    }
}

impl Profile {
    /// Which sources it has, and why.
    pub fn describe_sources(&self) -> &'static str {
        match self.class {
            Class::Outside => "none, since it is external",
            _ if self.patterns.is_some() => "its `sources`",
            _ if self.is_container => {
                "its image, its build context and what it mounts, since it is a container"
            }
            Class::InstalledServer | Class::Utility => {
                "the files that its command names, since it runs no code of the checkout"
            }
            Class::App => "the checkout",
            Class::DataStep => {
                "the files that its command names, migrations and seeds, since it fills a database"
            }
            Class::Build => "the checkout, since it is a build",
            Class::OtherStep => "the checkout, since it may read any of it",
        }
    }
}
