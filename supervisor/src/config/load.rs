//! A checkout's config, read.

use std::path::{Path, PathBuf};

use neo_harness_runstate::internal::model::ConfigFile;

use super::error::ConfigError;
use super::extends::read_all;
use super::keys::Config;
use super::locate::Checkout;
use super::read::Wait;
use super::shape::At;
use super::source_file::Sources;

/// A checkout's config file, if it has one, with all that it extends.
#[derive(Clone, Debug, Default)]
pub struct Loaded {
    pub config: Config,
    pub source: Option<Sources>,
}

impl Loaded {
    /// `wait` is for a file that is a pipe.
    pub fn of(checkout: &Checkout, wait: Wait<'_>) -> Result<Self, ConfigError> {
        let Some(path) = &checkout.config else { return Ok(Self::default()) };
        Self::parse(read_all(path, wait)?)
    }

    pub fn parse(source: Sources) -> Result<Self, ConfigError> {
        Ok(Self { config: source.parse()?, source: Some(source) })
    }

    /// What a run notes of its config, so that others can find the run and see an edit.
    pub fn stamp(&self) -> Option<ConfigFile> {
        let source = self.source.as_ref()?;
        let path = source.main().path.to_string_lossy().into_owned();
        Some(ConfigFile { path, digest: digest(source) })
    }

    /// Whether the files would give another stamp now.
    pub fn has_changed(stamp: &ConfigFile) -> bool {
        let now = || digest(&read_all(Path::new(&stamp.path), &mut |_| false).ok()?);
        stamp.digest.is_some() && now() != stamp.digest
    }

    pub fn path_base(&self, checkout: &Checkout) -> PathBase {
        PathBase { source: self.source.clone(), cwd: checkout.cwd.clone() }
    }
}

/// A pipe cannot be read again, so it has none.
fn digest(source: &Sources) -> Option<String> {
    let mut hasher = crc32fast::Hasher::new();
    for (_, file) in source.files() {
        file.path.is_file().then(|| hasher.update(file.text.as_bytes()))?;
    }
    Some(format!("{:x}", hasher.finalize()))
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
