//! Bringing a live run's services up to date, and starting those that are stopped, before tests begin.

use std::error::Error;
use std::fs::{File, TryLockError};
use std::time::Instant;

use neo_harness_runstate::StateDir;
use neo_harness_runstate::internal::model::{RunInfo, ServiceState, ServiceView};
use neo_harness_runstate::internal::runs::is_inside;
use neo_harness_runstate::internal::store::{JournalReader, RunView};

use super::request::{NEXT_LOOK, Progress, ask, is_changing};
use super::settings::Settings;
use crate::control;
use crate::model::{Action, Answer, Failure, Request, brief_duration};
use crate::report::{ReportPaths, Terminal, Tone, explain_problem};
use crate::runtime::Triggers;
use crate::sources::{Choice, Comparison, choose};

const MOST_NAMED: usize = 20;

/// Each of its waits ends at a signal and at the deadline.
pub(super) struct Refresh<'a> {
    pub state: &'a StateDir,
    pub journal: &'a mut JournalReader,
    /// The services that the tests name. `None` for all that are not stopped.
    pub needed: Option<&'a [String]>,
    pub settings: &'a Settings,
    pub triggers: &'a mut Triggers,
    pub terminal: &'a mut Terminal,
}

impl Refresh<'_> {
    /// Returns a line for each service that it has refreshed. A dead one that is not stale is left
    /// for its user to see.
    pub fn run(mut self) -> Result<Vec<String>, Box<dyn Error>> {
        let info = self.journal.view().info.clone();
        control::check_release(&info)?;
        // A test has the stack as it was given it, whatever is edited meanwhile.
        let turn = match is_inside(self.state, info.id) || !info.born.is_here() {
            true => None,
            false => self.take_turn(&info)?,
        };
        if turn.is_some() || self.needed.is_some() {
            self.await_rest(&info)?;
        }
        let mut told = Vec::new();
        if turn.is_some() {
            let mut done = Vec::new();
            // What a step has built may be another service's source.
            while self.refresh(&info, &mut done, &mut told)? {}
        }
        self.start_stopped(&info)?;
        Ok(told)
    }

    /// Of racing callers, one refreshes and the others find nothing stale. `None` if the run notes
    /// no sources.
    fn take_turn(&mut self, run: &RunInfo) -> Result<Option<File>, Failure> {
        let dir = self.state.run(run.id);
        let (Ok(lock), mut progress) = (File::open(dir.sources_path()), Progress::new()) else {
            return Ok(None);
        };
        while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) && dir.is_live() {
            progress.tell(&dir, self.terminal);
            self.triggers.wait_for(None, Some(Instant::now() + NEXT_LOOK))?;
        }
        Ok(Some(lock))
    }

    fn await_rest(&mut self, run: &RunInfo) -> Result<(), Failure> {
        let (dir, mut progress, needed) = (self.state.run(run.id), Progress::new(), self.needed);
        let is_awaited =
            |it: &ServiceView| is_changing(it) && needed.is_some_and(|all| all.contains(&it.name));
        while self.journal.refresh().services.iter().any(is_awaited)
            && dir.is_live()
            && !self.journal.view().is_stopping
        {
            progress.tell(&dir, self.terminal);
            self.triggers.wait_for(None, Some(Instant::now() + NEXT_LOOK))?;
        }
        Ok(())
    }

    /// Repeats no service that is `done`. Returns whether a one-shot has run again.
    fn refresh(
        &mut self,
        run: &RunInfo,
        done: &mut Vec<String>,
        told: &mut Vec<String>,
    ) -> Result<bool, Box<dyn Error>> {
        let dir = self.state.run(run.id);
        let mut comparison = match Comparison::new(&dir, self.journal.view()) {
            Ok(Some(comparison)) => comparison,
            Err(error) if !self.settings.accepts_stale => return Err(error.into()),
            Ok(None) | Err(_) => return Ok(false),
        };
        let ReportPaths { report, junit, events, html, .. } = &self.settings.reports;
        let reports = [report, junit, events, html].into_iter().flatten();
        comparison.reports = reports.flat_map(std::fs::canonicalize).collect();
        let mut candidates = comparison.candidates(self.needed);
        candidates.iter_mut().filter(|it| done.contains(&it.name)).for_each(|it| it.reason = None);
        let Choice { repeat, refuse } = choose(&candidates);
        let misfit = comparison.misfit.as_ref().or(comparison.obstacle());
        if self.settings.accepts_stale {
            let stale =
                repeat.iter().chain(&refuse).map(|(name, why)| format!("{name} is stale: {why}"));
            stale
                .chain(misfit.cloned())
                .take(MOST_NAMED)
                .for_each(|text| self.terminal.warn(&text));
            return Ok(false);
        }
        match (misfit, refuse.as_slice()) {
            (Some(change), _) => return Err(cannot_take(run, change).into()),
            (None, [_, ..]) => return Err(cannot_repeat(&refuse).into()),
            (None, []) if repeat.is_empty() && !comparison.is_plan_old => return Ok(false),
            (None, []) => {}
        }
        let services = repeat.iter().map(|(name, _)| name.clone()).collect();
        let action = Action::Restart { kill: false };
        let began = Instant::now();
        self.ask(run, Request { action, services, variables: Some(comparison.variables) })?;
        let is_oneshot =
            |name: &String| candidates.iter().any(|it| it.name == *name && it.is_oneshot);
        for (name, why) in &repeat {
            let verb = if is_oneshot(name) { "reran" } else { "restarted" };
            let text = format!("{name} in {}: {why}", brief_duration(began.elapsed()));
            told.push(format!("{verb} {text}"));
            self.terminal.inform(Tone::Good, verb, text);
            done.push(name.clone());
        }
        Ok(repeat.iter().any(|(name, _)| is_oneshot(name)))
    }

    fn start_stopped(&mut self, run: &RunInfo) -> Result<(), Box<dyn Error>> {
        let mut stopped = Vec::new();
        for name in self.needed.into_iter().flatten() {
            let Some(service) = self.journal.view().services.iter().find(|it| it.name == *name)
            else {
                let missing = Failure::setup(format!("{} has no service `{name}`", run.title()));
                let down = format!("`neo-harness down --run {}`", run.id);
                return Err(missing
                    .next(format!("end it with {down}, and start one that has"))
                    .into());
            };
            match service.state {
                ServiceState::Stopped if !stopped.contains(name) => stopped.push(name.clone()),
                ServiceState::Paused => self
                    .terminal
                    .warn(&format!("{name} is paused; `neo-harness resume {name}` lets it go on")),
                _ => {}
            }
        }
        if !stopped.is_empty() {
            self.ask(run, Request::new(Action::Start, stopped.clone()))?;
        }
        for name in stopped {
            self.terminal.inform(Tone::Quiet, "started", format!("{name}, which was stopped"));
        }
        Ok(())
    }

    fn ask(&mut self, run: &RunInfo, request: Request) -> Result<(), Box<dyn Error>> {
        let answer = ask(self.state, run, request, self.triggers, self.terminal)?;
        self.journal.refresh();
        accept(answer, self.terminal)
    }
}

/// Makes anew the data of these services, or of all, whose steps have changed. A reset would
/// otherwise put old data under restarted services, which run today's code.
pub fn refresh_data(
    state: &StateDir,
    run: &RunView,
    owners: &[String],
    terminal: &mut Terminal,
) -> Result<(), Box<dyn Error>> {
    if is_inside(state, run.info.id) || !run.info.born.is_here() {
        return Ok(());
    }
    let dir = state.run(run.info.id);
    let Some(comparison) = Comparison::new(&dir, run)? else { return Ok(()) };
    let stale = comparison.stale_data(owners);
    let Some((_, why)) = stale.first() else { return Ok(()) };
    let services = stale.iter().map(|(name, _)| name.clone()).collect();
    let (action, began) = (Action::Restart { kill: false }, Instant::now());
    let request = Request { action, services, variables: Some(comparison.variables) };
    accept(ask(state, &run.info, request, &mut Triggers::default(), terminal)?, terminal)?;
    let text = format!("the data in {}: {why}", brief_duration(began.elapsed()));
    terminal.inform(Tone::Good, "rebuilt", text);
    Ok(())
}

fn accept(answer: Answer, terminal: &mut Terminal) -> Result<(), Box<dyn Error>> {
    answer.warnings.iter().for_each(|warning| terminal.warn(warning));
    let problems: Vec<_> = answer.problems.iter().map(explain_problem).collect();
    if problems.is_empty() { Ok(()) } else { Err(problems.join("\n").into()) }
}

fn cannot_take(run: &RunInfo, change: &str) -> Failure {
    Failure::refused(format!("{} cannot be brought up to date: {change}", run.title()))
        .next("--fresh starts a new run in its place, and --stale-ok uses it as it is")
}

fn cannot_repeat(steps: &[(String, String)]) -> Failure {
    let names = Vec::from_iter(steps.iter().map(|(name, _)| name.as_str()));
    let headline =
        format!("running {} again could do harm, so nothing was refreshed", names.join(" and "));
    let stale = steps.iter().take(MOST_NAMED).map(|(name, why)| format!("{name}: {why}"));
    stale
        .fold(Failure::refused(headline), |failure, text| failure.detail("stale", text))
        .next("--fresh starts the whole stack anew, with new data")
        .detail("or", format!("`neo-harness restart {}` runs it again on the data that is there", names.join(" ")))
        .detail("or", "set `rerun = true` on a step that may always run again, or `sources` to the files that it reads")
}
