//! A checkout's config, read.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use neo_harness_runstate::internal::model::ConfigFile;

use super::compose::{self, Composed};
use super::error::ConfigError;
use super::extends::read_all;
use super::keys::Config;
use super::locate::Checkout;
use super::read::Wait;
use super::shape::At;
use super::source_file::{SourceFile, Sources};

/// A checkout's config file, if it has one, with all that it extends.
#[derive(Clone, Debug, Default)]
pub struct Loaded {
    pub config: Config,
    pub source: Option<Sources>,
    pub composed: Composed,
}

impl Loaded {
    /// `wait` is for a file that is a pipe.
    pub fn of(checkout: &Checkout, wait: Wait<'_>) -> Result<Self, ConfigError> {
        Self::with_variables(checkout, wait, || std::env::vars_os().collect())
    }

    /// The variables are those that Compose puts into its files.
    pub fn with_variables(
        checkout: &Checkout,
        wait: Wait<'_>,
        variables: impl FnOnce() -> Vec<(OsString, OsString)>,
    ) -> Result<Self, ConfigError> {
        let Some(path) = &checkout.config else { return Ok(Self::default()) };
        let mut loaded = Self::parse(read_all(path, wait)?)?;
        if let Some(key) = loaded.config.compose.clone() {
            let dir = loaded.path_base(checkout).dir_of(&key).to_owned();
            let added = compose::add_services(&mut loaded.config, &dir, variables());
            loaded.composed =
                added.map_err(|error| error.at(&key).within(loaded.source.as_ref()))?;
        }
        Ok(loaded)
    }

    pub fn parse(source: Sources) -> Result<Self, ConfigError> {
        Ok(Self { config: source.parse()?, source: Some(source), composed: Composed::default() })
    }

    /// What a run notes of its config, so that others can find the run.
    pub fn stamp(&self) -> Option<ConfigFile> {
        Some(ConfigFile { path: self.source.as_ref()?.main().path.to_string_lossy().into_owned() })
    }

    /// The config file, and all that it extends.
    pub fn files(&self) -> impl Iterator<Item = &SourceFile> {
        self.source.iter().flat_map(Sources::files).map(|(_, file)| file)
    }

    pub fn path_base(&self, checkout: &Checkout) -> PathBase {
        PathBase { source: self.source.clone(), cwd: checkout.cwd.clone() }
    }
}

/// Where relative paths start: at the file that holds them, or else at the working directory.
#[derive(Clone, Debug, Default)]
pub struct PathBase {
    source: Option<Sources>,
    cwd: PathBuf,
}

impl PathBase {
    pub fn dir_of<T>(&self, place: &At<T>) -> &Path {
        match (&self.source, &place.span) {
            (Some(source), Some(span)) => source.file_at(span.start).1.dir(),
            _ => &self.cwd,
        }
    }

    pub fn resolve(&self, path: &At<String>) -> At<PathBuf> {
        path.with(self.dir_of(path).join(&path.value))
    }
}
