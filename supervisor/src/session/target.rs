//! From the run that a command means to what its launcher is to do.

use std::error::Error;
use std::ffi::OsString;
use std::fs::File;

use neo_harness_runstate::StateDir;
use neo_harness_runstate::internal::model::{RunId, RunInfo, ServiceState};
use neo_harness_runstate::internal::runs::is_inside;
use neo_harness_runstate::internal::store::{JournalReader, RunView};

use super::announcement::ready_env;
use super::refresh::Refresh;
use super::run_end::end_run;
use super::settings::Settings;
use super::shared_run::Search;
use super::stack_request::StackChoice;
use super::workspace::{RunChoice, Workspace};
use crate::config::{Checkout, ConfigError, Loaded, Lookup};
use crate::machine::Purpose;
use crate::model::Mode;
use crate::plan::{ExecRequest, Overrides, Plan, StackRequest, TestChoice, Variables};
use crate::report::{Terminal, Tone};
use crate::runtime::{AttachedRun, RunOptions, Triggers, Work, refuse_strangers};

pub enum Target {
    /// A new run.
    Own(StackChoice),
    /// The live run of this config and lane, or else a new one.
    Shared(StackChoice),
    /// That live run, or else nothing.
    Live(StackChoice),
    /// A new run in the place of that live one. Where there is none, only if `is_wanted_anyway`.
    Fresh { choice: StackChoice, is_wanted_anyway: bool },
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
    /// There was no run to use or replace, and no other is wanted.
    Nothing,
}

pub(super) struct Finder<'a> {
    pub settings: &'a Settings,
    pub state: &'a StateDir,
    pub triggers: &'a mut Triggers,
    pub terminal: &'a mut Terminal,
    /// It gets a line for each service that was refreshed.
    pub refreshed: &'a mut Vec<String>,
}

impl Finder<'_> {
    pub fn find(mut self, target: Target) -> Result<Found, Box<dyn Error>> {
        match target {
            Target::Own(choice) => {
                let request = self.read(&choice)?;
                self.warn_of_twin(&choice, &request)?;
                Ok(self.own(&choice, request, None))
            }
            Target::Shared(choice) => self.find_shared(&choice, true),
            Target::Live(choice) => self.find_shared(&choice, false),
            Target::Fresh { choice, is_wanted_anyway } => self.replace(&choice, is_wanted_anyway),
            Target::Named(choice, command) => self.find_named(&choice, command),
        }
    }

    fn read(&mut self, choice: &StackChoice) -> Result<StackRequest, ConfigError> {
        let request = choice.read(&mut self.triggers.reading())?;
        self.triggers.time_limit = request.deadline(&Variables::new(self.state, RunId::mint()));
        Ok(request)
    }

    fn search<'a>(&'a mut self, choice: &'a StackChoice, request: &'a StackRequest) -> Search<'a> {
        Search {
            state: self.state,
            choice,
            request,
            triggers: self.triggers,
            terminal: self.terminal,
        }
    }

    fn warn_of_twin(
        &mut self,
        choice: &StackChoice,
        request: &StackRequest,
    ) -> Result<(), Box<dyn Error>> {
        // A lane that is taken is an error, and a run around this command is not what it repeats.
        let is_twin = |run: &RunInfo| run.is_shared && run.lane.is_none();
        if self.settings.mode == Mode::Detached
            && let Some(run) = self.search(choice, request).candidates()?.into_iter().find(is_twin)
        {
            self.terminal.warn(&format!(
                "{} of this config is up already, and this is a second; `up --attach` would use it",
                run.title()
            ));
        }
        Ok(())
    }

    fn find_shared(
        mut self,
        choice: &StackChoice,
        may_start: bool,
    ) -> Result<Found, Box<dyn Error>> {
        let (request, mode, mut turn) = (self.read(choice)?, self.settings.mode, None);
        let needed = match request.has_test() {
            true => Some(request.needed_services()?),
            false => Some(request.overrides.only.clone()).filter(|only| !only.is_empty()),
        };
        let found =
            self.search(choice, &request).find((mode == Mode::Detached).then_some(&mut turn))?;
        let Some(mut journal) = found else {
            return Ok(if may_start { self.own(choice, request, turn) } else { Found::Nothing });
        };
        if mode != Mode::Detached {
            let text = format!("{}, which is up already", journal.view().info.title());
            self.terminal.inform(Tone::Quiet, "using", text);
        }
        self.refresh(&mut journal, needed.as_deref())?;
        self.share(journal, request)
    }

    /// The old run's failures are told, and are not the new one's.
    fn replace(
        mut self,
        choice: &StackChoice,
        is_wanted_anyway: bool,
    ) -> Result<Found, Box<dyn Error>> {
        let (mut request, mut turn) = (self.read(choice)?, None);
        // A config that cannot start must not cost the run that is there.
        Plan::new(&request, Variables::new(self.state, RunId::mint()), &mut |_| false)?;
        request.overrides.is_fresh = true;
        let mut is_wanted = is_wanted_anyway;
        let mut any_kind = request.clone();
        any_kind.overrides.isolate = None;
        while let Some(journal) = self.search(choice, &any_kind).find(Some(&mut turn))? {
            let old = &journal.view().info;
            if is_inside(self.state, old.id) {
                return Err(
                    format!("--fresh would end {}, and this command with it", old.title()).into()
                );
            }
            self.terminal.inform(Tone::Quiet, "replacing", old.title());
            self.terminal.flush();
            end_run(self.state, old, false)?;
            let was_isolated_by_flag = old.is_isolated && request.loaded.config.isolate.is_none();
            request.overrides.isolate =
                request.overrides.isolate.or(was_isolated_by_flag.then_some(true));
            // What `eval` has brought into the caller's shell would beat today's env files.
            let exported =
                std::env::vars_os().filter(|(name, it)| journal.view().has_exported(name, it));
            request.overrides.withheld.extend(exported.map(|(name, _)| name));
            is_wanted = true;
        }
        Ok(if is_wanted { self.own(choice, request, turn) } else { Found::Nothing })
    }

    fn refresh(
        &mut self,
        journal: &mut JournalReader,
        needed: Option<&[String]>,
    ) -> Result<(), Box<dyn Error>> {
        let Self { settings, state, triggers, terminal, .. } = self;
        let (accepts_stale, reports) = (settings.accepts_stale, &settings.reports);
        let refresh =
            Refresh { state, journal, needed, accepts_stale, reports, triggers, terminal };
        *self.refreshed = refresh.run()?;
        Ok(())
    }

    fn own(self, choice: &StackChoice, request: StackRequest, turn: Option<File>) -> Found {
        let (settings, mode) = (self.settings, self.settings.mode);
        let is_output_the_point =
            mode == Mode::Foreground && !request.has_test() && !settings.quiet;
        let options = RunOptions {
            // Every worker of a runner inherits the same NEO_HARNESS_LANE.
            lane: if mode == Mode::Client { choice.lane.clone() } else { choice.lane_name() },
            is_lane_inherited: choice.lane.is_none(),
            is_watched: settings.is_watched,
            follow_output: settings.stream || is_output_the_point,
            ..RunOptions::new(Work::Stack(request.into()), mode)
        };
        Found::Work(options, turn)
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
                if request.overrides.isolate.is_none() {
                    refuse_strangers(&journal.view().info)?;
                }
                let checks = ExecRequest::Checks { deadline: self.triggers.time_limit };
                self.attach(journal, checks, Purpose::Client)
            }
            _ => self.attach(journal, ExecRequest::Suites(request.into()), Purpose::Tests),
        }
    }

    fn find_named(
        mut self,
        choice: &RunChoice,
        command: Option<Command>,
    ) -> Result<Found, Box<dyn Error>> {
        let here = Workspace::find(Some(self.state.path()))?;
        let mut journal = here.journal_meant(choice)?;
        ready_env(journal.view())?;
        let Some(Command { argv, overrides }) = command else {
            self.triggers.has_user_failed = false;
            return self.attach(journal, ExecRequest::Watch, Purpose::Worker);
        };
        self.refresh(&mut journal, None)?;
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
