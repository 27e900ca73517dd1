//! What a child runs, and where, as the user wrote it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use neo_harness_runstate::Entry;

use super::env_files::EnvFiles;
use super::users::User;
use crate::config::{At, CommandConfig, ConfigError, EnvTable, PathBase, Text};

#[derive(Debug)]
pub(super) enum Program {
    Command(CommandConfig),
    Entry {
        path: At<PathBuf>,
        interpreter: Vec<Text>,
        args: Vec<Text>,
        pass_owner: bool,
    },
    Image {
        name: Text,
        args: Option<Vec<Text>>,
    },
    Exact(Vec<OsString>),
    /// A command, and arguments that are appended as they are.
    WithArgs(CommandConfig, Vec<OsString>),
}

/// Where a child runs, and with which variables of its own.
#[derive(Debug, Default)]
pub(super) struct ChildContext {
    pub(super) base: PathBase,
    /// Real already, unlike one that the user names.
    pub(super) default_cwd: PathBuf,
    pub(super) cwd: Option<At<PathBuf>>,
    pub(super) env: EnvTable,
    pub(super) env_files: EnvFiles,
    pub(super) path: Vec<Text>,
    /// `None` for the launcher's own.
    pub(super) user: Option<User>,
    /// A one-shot runs before it, and may yet provide a missing file or variable.
    pub(super) follows_oneshot: bool,
    /// A service that captures variables runs before it.
    pub(super) follows_capture: bool,
    pub(super) is_test: bool,
}

pub(super) fn entry_at(path: &Path) -> Result<Entry, ConfigError> {
    Entry::new(path)
        .map_err(|_| ConfigError::new(format!("the path {} is not UTF-8", path.display())))
}
