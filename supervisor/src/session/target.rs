//! From the run that a command means to what its launcher is to do.

use std::error::Error;
use std::ffi::OsString;
use std::fs::File;

use neo_harness_runstate::StateDir;
use neo_harness_runstate::internal::model::{RunId, RunInfo, ServiceState};
use neo_harness_runstate::internal::store::{JournalReader, RunView};

use super::announcement::ready_env;
use super::settings::Settings;
use super::shared_run::Search;
use super::stack_request::StackChoice;
use super::workspace::{RunChoice, Workspace};
use crate::config::{Checkout, ConfigError, Loaded, Lookup};
use crate::machine::Purpose;
use crate::model::Mode;
use crate::plan::{ExecRequest, Overrides, StackRequest, TestChoice, Variables};
use crate::report::{Terminal, Tone};
use crate::runtime::{AttachedRun, RunOptions, Triggers, Work};

pub enum Target {
    /// A new run.
    Own(StackChoice),
    /// The live run of this config and lane, or else a new one.
    Shared(StackChoice),
    /// A live run, for a command or else for a runner's worker.
    Named(RunChoice, Option<Command>),
}

pub struct Command {
    /// If it is empty, the command is that of `[test]`.
    pub argv: Vec<OsString>,
    pub overrides: Overrides,
}

pub(super) enum Found {
    /// With the turn to start a shared run, which is held until that is live.
    Work(RunOptions, Option<File>),
    /// `up --attach` has nothing to do.
    Live(Box<RunView>),
}

pub(super) struct Finder<'a> {
    pub settings: &'a Settings,
    pub state: &'a StateDir,
    pub triggers: &'a mut Triggers,
    pub terminal: &'a mut Terminal,
}

impl Finder<'_> {
    pub fn find(self, target: Target) -> Result<Found, Box<dyn Error>> {
        match target {
            Target::Own(choice) => self.find_stack(&choice, false),
            Target::Shared(choice) => self.find_stack(&choice, true),
            Target::Named(choice, command) => self.find_named(&choice, command),
        }
    }

    fn find_stack(self, choice: &StackChoice, may_share: bool) -> Result<Found, Box<dyn Error>> {
        let Self { settings, state, triggers, terminal } = self;
        let request = choice.read(&mut triggers.reading())?;
        triggers.time_limit = request.deadline(&Variables::new(state, RunId::mint()));
        let mut search = Search { state, choice, request: &request, triggers, terminal };
        let (mode, mut turn) = (settings.mode, None);
        if may_share {
            let needed = match request.has_test() {
                true => request.needed_services()?,
                false => request.overrides.only.clone(),
            };
            if let Some(mut journal) = search.find((mode == Mode::Detached).then_some(&mut turn))? {
                if mode == Mode::Foreground {
                    let text = format!("{}, which is up already", journal.view().info.title());
                    search.terminal.inform(Tone::Quiet, "using", text);
                }
                search.start_needed(&mut journal, &needed)?;
                return Self { settings, state, triggers, terminal }.share(journal, request);
            }
        } else if mode == Mode::Detached {
            // A lane that is taken is an error, and a run around this command is not what it repeats.
            let is_twin = |run: &RunInfo| run.is_shared && run.lane.is_none();
            if let Some(run) = search.candidates()?.into_iter().find(is_twin) {
                terminal.warn(&format!(
                    "{} of this config is up already, and this is a second; `up --attach` would use it",
                    run.title()
                ));
            }
        }
        let is_output_the_point =
            mode == Mode::Foreground && !request.has_test() && !settings.quiet;
        let options = RunOptions {
            // Every worker of a runner inherits the same NEO_HARNESS_LANE.
            lane: if mode == Mode::Client { choice.lane.clone() } else { choice.lane_name() },
            is_lane_inherited: choice.lane.is_none(),
            follow_output: settings.stream || is_output_the_point,
            ..RunOptions::new(Work::Stack(request.into()), mode)
        };
        Ok(Found::Work(options, turn))
    }

    fn share(self, journal: JournalReader, request: StackRequest) -> Result<Found, Box<dyn Error>> {
        match self.settings.mode {
            Mode::Detached => {
                for service in &journal.view().services {
                    if let (ServiceState::Died, name) = (service.state, &service.name) {
                        let cure = format!("`neo-harness restart {name}` starts it again");
                        self.terminal.warn(&format!("{name} is dead; {cure}"));
                    }
                }
                Ok(Found::Live(journal.view().clone().into()))
            }
            Mode::Client => {
                let checks = ExecRequest::Checks { deadline: self.triggers.time_limit };
                self.attach(journal, checks, Purpose::Client)
            }
            _ => self.attach(journal, ExecRequest::Suites(request.into()), Purpose::Tests),
        }
    }

    fn find_named(
        self,
        choice: &RunChoice,
        command: Option<Command>,
    ) -> Result<Found, Box<dyn Error>> {
        let here = Workspace::find(Some(self.state.path()))?;
        let journal = here.journal_meant(choice)?;
        ready_env(journal.view())?;
        let Some(Command { argv, overrides }) = command else {
            self.triggers.has_user_failed = false;
            return self.attach(journal, ExecRequest::Watch, Purpose::Worker);
        };
        let request = match argv.is_empty() {
            true => configured_test(&journal.view().info, overrides, self.triggers)?,
            false => {
                ExecRequest::Command { argv, cwd: here.checkout.cwd, overrides: overrides.into() }
            }
        };
        self.attach(journal, request, Purpose::Tests)
    }

    fn attach(
        self,
        journal: JournalReader,
        request: ExecRequest,
        purpose: Purpose,
    ) -> Result<Found, Box<dyn Error>> {
        let work = Work::Exec(request, AttachedRun::new(journal, purpose)?.into());
        let options = RunOptions::new(work, self.settings.mode);
        Ok(Found::Work(RunOptions { follow_output: self.settings.stream, ..options }, None))
    }
}

fn configured_test(
    run: &RunInfo,
    overrides: Overrides,
    triggers: &mut Triggers,
) -> Result<ExecRequest, ConfigError> {
    let checkout = Checkout::find(run.config_path().map_or(Lookup::Nearest, Lookup::File))?;
    let loaded = Loaded::of(&checkout, &mut triggers.reading())?;
    if loaded.config.test.iter().all(|test| test.command.is_none()) {
        return Err(ConfigError::new(
            "no command was given, and the run's config has no [test] command",
        )
        .help("write `neo-harness exec -- CMD`, or run a suite with `neo-harness test NAME`"));
    }
    let test = TestChoice::Suites { names: Vec::new(), args: Vec::new() };
    let overrides = Overrides { test, ..overrides };
    Ok(ExecRequest::Suites(StackRequest { checkout, loaded, overrides }.into()))
}
