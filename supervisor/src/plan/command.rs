//! From a command as the user wrote it to a program and its arguments.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::scope::{LONGEST_STRING, Scope, USE_A_FILE};
use super::shell;
use crate::config::{CommandConfig, ConfigError, Loose, Text};
use crate::model::Exec;

/// The variables and directory in which commands are read.
pub(super) struct CommandReader<'a> {
    pub(super) scope: &'a Scope<'a>,
    pub(super) cwd: &'a Path,
}

impl CommandReader<'_> {
    fn find(&self, name: &OsStr) -> Option<PathBuf> {
        shell::find_program(name, self.scope.path(), self.cwd)
    }

    pub(super) fn words(&self, words: &[Text]) -> Result<Vec<OsString>, ConfigError> {
        let read = |word: &Text| match self.scope.expand(word.as_str(), word)? {
            long if long.len() > LONGEST_STRING => {
                let error = ConfigError::new("this argument is over the limit of 128 KiB");
                Err(error.help(USE_A_FILE).at(word))
            }
            text => Ok(text.into()),
        };
        words.iter().map(read).collect()
    }

    /// `"node --inspect"` is two words, unless there is a program of that very name.
    pub(super) fn interpreter(&self, words: &[Text]) -> Result<Vec<OsString>, ConfigError> {
        let is_there =
            |name: &OsStr| self.find(name).is_some_and(|path| self.cwd.join(path).exists());
        Ok(match self.words(words)?.as_slice() {
            [only] if !is_there(only) => {
                only.to_string_lossy().split_whitespace().map(Into::into).collect()
            }
            words => words.to_vec(),
        })
    }

    pub(super) fn argv(&self, command: &CommandConfig) -> Result<Vec<OsString>, ConfigError> {
        let refuse =
            |why| Err(ConfigError::new(why).help("for example: \"npm start\"").at(command));
        match &command.value {
            Loose::Text(text) if text.contains('\0') => refuse("the command holds a NUL character"),
            Loose::Text(text) if text.len() > LONGEST_STRING => {
                let error = ConfigError::new("this command is over the limit of 128 KiB");
                Err(error.help("put it in a script").at(command))
            }
            Loose::Text(text) if !text.trim().is_empty() => {
                Ok(shell::command_line(text, |name| self.find(name.as_ref()).is_some()))
            }
            Loose::List(words) if !words.is_empty() => {
                // An argument with no blank in it is no script for a shell.
                let is_bare = |word: &&Text| !word.as_str().contains(char::is_whitespace);
                let takes_names = words.iter().any(|it| ["envsubst", "-c"].contains(&it.as_str()));
                let mut checked = words.iter().filter(is_bare).filter(|_| !takes_names);
                checked
                    .try_for_each(|word| self.scope.refuse_bare_variable(word.as_str(), word))?;
                self.words(words)
            }
            _ => refuse("the command is empty"),
        }
    }

    /// Shell text gets the arguments as `"$@"`, so that they stay text.
    pub(super) fn argv_with(
        &self,
        command: &CommandConfig,
        args: &[OsString],
    ) -> Result<Vec<OsString>, ConfigError> {
        let mut argv = self.argv(command)?;
        if let Loose::Text(text) = &command.value {
            let text = shell::taking_arguments(text).ok_or_else(|| {
                ConfigError::new("arguments cannot be appended to this command, since it ends in a comment or an operator")
                    .help("write \"$@\" where they belong")
                    .at(command)
            })?;
            argv = self.argv(&command.with(Loose::Text(text)))?;
            argv.push(shell::SHELL.into());
        }
        argv.extend_from_slice(args);
        Ok(argv)
    }

    pub(super) fn exec(&self, argv: Vec<OsString>) -> Result<Exec, ConfigError> {
        // No file has the empty name, so a program that is not on PATH fails as not found.
        let program = argv.first().and_then(|name| self.find(name)).unwrap_or_default();
        Ok(Exec {
            program: c_string(program.into())?,
            argv: argv.into_iter().map(c_string).collect::<Result<_, _>>()?,
        })
    }
}

pub(super) fn c_string(text: OsString) -> Result<CString, ConfigError> {
    CString::new(text.into_vec()).map_err(|_| ConfigError::new("an argument holds a NUL character"))
}
