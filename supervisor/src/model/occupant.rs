//! Whose listener was there before a service could start.

use std::fmt;
use std::path::PathBuf;

use neo_harness_runstate::Process;
use neo_harness_runstate::internal::model::RunInfo;

use super::secrets::hide_secrets;

/// All that is known of it, which for another user's may be nothing.
#[derive(Clone, Debug, Default)]
pub struct Occupant {
    pub process: Option<Process>,
    /// The process's working directory.
    pub directory: Option<PathBuf>,
    pub run: Option<Box<RunInfo>>,
    /// Set if it works in, or its run is of, another worktree of this repository.
    pub worktrees: Option<Worktrees>,
}

#[derive(Clone, Debug)]
pub struct Worktrees {
    pub ours: PathBuf,
    pub theirs: PathBuf,
}

impl fmt::Display for Occupant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.process {
            Some(Process { pid, command, .. }) => {
                write!(f, "pid {pid} ({})", hide_secrets(command).replace('\n', " "))?
            }
            None => f.write_str(
                "a process that has just ended, or one of another user or PID namespace",
            )?,
        }
        self.directory.iter().try_for_each(|directory| write!(f, " in {}", directory.display()))?;
        self.run.iter().try_for_each(|run| {
            write!(f, ", for {} of the checkout {}", run.title(), run.root.display())
        })
    }
}
