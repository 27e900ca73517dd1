//! Where a command works, and which run it means.

use std::error::Error;
use std::io;
use std::path::Path;

use neo_harness_runstate::internal::model::RunInfo;
use neo_harness_runstate::internal::runs::{ResolveError, Resolved, ResolvedBy, RunQuery, resolve};
use neo_harness_runstate::internal::store::{JournalReader, RunDir};
use neo_harness_runstate::{StateDir, StateError};

use crate::config::{Checkout, Lookup};
use crate::report::{Terminal, Tone, Verbosity};

/// Where a command that starts nothing works.
pub struct Workspace {
    pub state: StateDir,
    pub checkout: Checkout,
}

/// What the flags say of the run that is meant.
#[derive(Clone, Debug, Default)]
pub struct RunChoice {
    pub run: Option<String>,
    pub lane: Option<String>,
}

impl Workspace {
    pub fn find(state_dir: Option<&Path>) -> Result<Self, StateError> {
        // A run must be within reach from its worktree even after that was removed.
        let checkout = Checkout::find(Lookup::Nearest).unwrap_or_default();
        Ok(Self { state: open_state(state_dir)?, checkout })
    }

    /// Tells of a run that may not be what the caller has in mind.
    pub fn run_meant(&self, choice: &RunChoice) -> Result<Resolved, ResolveError> {
        let env_lane = variable("NEO_HARNESS_LANE");
        let query = RunQuery {
            flag: choice.run.as_deref(),
            lane: choice.lane.as_deref(),
            env_lane: env_lane.as_deref(),
            config: self.checkout.config.as_deref(),
            ..RunQuery::within(&self.checkout.root)
        };
        let resolved = resolve_here(&self.state, query)?;
        if resolved.spawn.is_none() {
            self.name_if_of_another_config(&resolved.info);
        }
        Ok(resolved)
    }

    pub fn journal_meant(&self, choice: &RunChoice) -> Result<JournalReader, Box<dyn Error>> {
        let info = self.run_meant(choice)?.info;
        Ok(read_journal(&self.state.run(info.id), &info)?)
    }

    /// Neither a lane nor a config chooses among several runs, since a wrong choice cannot be undone.
    pub fn run_to_end(
        &self,
        RunChoice { run, lane }: &RunChoice,
    ) -> Result<RunInfo, Box<dyn Error>> {
        let query = RunQuery { flag: run.as_deref(), ..RunQuery::within(&self.checkout.root) };
        let Resolved { info, source, .. } = resolve_here(&self.state, query)?;
        if source != ResolvedBy::ActiveSingleton {
            return Ok(info);
        }
        if !(info.detached && info.lane == *lane) {
            let why = if info.detached { "is not in your lane" } else { "was not started by `up`" };
            let (title, id) = (info.title(), info.id);
            let cure = format!("to stop it all the same, pass --run {id}");
            return Err(format!("the only live run here, {title}, {why}\n{cure}").into());
        }
        self.name_if_of_another_config(&info);
        Ok(info)
    }

    fn name_if_of_another_config(&self, run: &RunInfo) {
        let other = run.config_path().filter(|&path| Some(path) != self.checkout.config.as_deref());
        if let Some(path) = other {
            let mut terminal = Terminal::new(Verbosity::default());
            terminal.inform(Tone::Quiet, "using", format!("{} of {}", run.title(), path.display()));
            terminal.flush();
        }
    }
}

pub fn open_state(flag: Option<&Path>) -> Result<StateDir, StateError> {
    flag.map_or_else(StateDir::from_env, StateDir::at)
}

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Adds what the environment says to the query.
pub(super) fn resolve_here(
    state: &StateDir,
    query: RunQuery<'_>,
) -> Result<Resolved, ResolveError> {
    let (run, spawn) = (variable("NEO_HARNESS_RUN"), variable("NEO_HARNESS_SPAWN"));
    resolve(state, RunQuery { env_run: run.as_deref(), env_spawn: spawn.as_deref(), ..query })
}

/// It stays readable after the run's end has removed the file.
pub(super) fn read_journal(dir: &RunDir, run: &RunInfo) -> Result<JournalReader, String> {
    let just_ended = || format!("{} has just ended", run.title());
    let file = dir.open_journal().map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => just_ended(),
        _ => format!("cannot read the journal of {}: {cause}", run.title()),
    })?;
    JournalReader::open(file).ok_or_else(just_ended)
}
