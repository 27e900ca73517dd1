//! What the user asked for, as written: in smoke.toml, in flags or through the library.

pub mod env_file;
mod error;
mod locate;
mod model;
mod shape;
pub mod values;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use error::{ConfigError, suggest};
pub use locate::{Checkout, FILE_NAME, Lookup};
pub use model::{
    Command, Config, EnvTable, HttpOptions, OnCrash, OneOrMore, Probe, ServiceConfig, Stdin,
};
pub use shape::{At, Loose, Text};

const SIZE_LIMIT: u64 = 1 << 20;

/// A file's text, kept so that an error can quote it.
#[derive(Clone, Debug)]
pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    /// Drops a BOM and CRLF line ends, which would otherwise end up in commands and values.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let failed = |cause| ConfigError::new(format!("cannot read {}: {cause}", path.display()));
        let mut bytes = Vec::with_capacity(4096);
        File::open(path)
            .and_then(|file| file.take(SIZE_LIMIT + 1).read_to_end(&mut bytes))
            .map_err(|cause| failed(cause.to_string()))?;
        if bytes.len() as u64 > SIZE_LIMIT {
            return Err(failed("it is larger than the limit of 1 MiB".to_owned()));
        }
        let text = str::from_utf8(&bytes).map_err(|cause| {
            let line = bytes[..cause.valid_up_to()].split(|&byte| byte == b'\n').count();
            failed(format!("line {line} is not UTF-8")).help("save the file as UTF-8")
        })?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Ok(Self { path: path.to_owned(), text })
    }

    /// `file:line` of a byte offset.
    pub fn place(&self, offset: usize) -> String {
        let line = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        format!("{}:{line}", self.path.display())
    }

    /// Reads the text as a smoke.toml.
    pub fn parse(&self) -> Result<Config, ConfigError> {
        toml::from_str(&self.text)
            .map_err(|error| ConfigError::from_toml(&error, &self.text).within(Some(self)))
    }
}

/// A checkout's config file, if it has one, read.
#[derive(Clone, Debug, Default)]
pub struct Loaded {
    pub config: Config,
    pub source: Option<Source>,
}

impl Loaded {
    pub fn of(checkout: &Checkout) -> Result<Self, ConfigError> {
        let Some(path) = &checkout.config else { return Ok(Self::default()) };
        let source = Source::read(path)?;
        Ok(Self { config: source.parse()?, source: Some(source) })
    }
}
