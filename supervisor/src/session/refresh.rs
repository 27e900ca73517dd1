//! Bringing a live run's services up to date, and starting those that are stopped, before tests begin.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::{File, TryLockError};
use std::time::Instant;

use neo_harness_runstate::StateDir;
use neo_harness_runstate::internal::model::{Role, RunInfo, ServiceState, ServiceView};
use neo_harness_runstate::internal::runs::is_inside;
use neo_harness_runstate::internal::store::JournalReader;

use super::request::{NEXT_LOOK, Progress, ask, is_changing};
use crate::control;
use crate::model::{Action, Failure, Request, brief_duration};
use crate::report::{ReportPaths, Terminal, Tone, explain_problem};
use crate::runtime::Triggers;
use crate::sources::{Choice, Comparison, choose};

const MOST_NAMED: usize = 20;

/// Each of its waits ends at a signal and at the deadline.
pub struct Refresh<'a> {
    pub state: &'a StateDir,
    pub journal: &'a mut JournalReader,
    /// The services that the tests name. `None` for all that are not stopped.
    pub needed: Option<&'a [String]>,
    /// Whether what is stale is only named.
    pub accepts_stale: bool,
    /// The caller's own, which are no sources.
    pub reports: &'a ReportPaths,
    pub triggers: &'a mut Triggers,
    pub terminal: &'a mut Terminal,
}

impl Refresh<'_> {
    /// Returns a line for each service that it has refreshed. A dead one that is not stale is left
    /// for its user to see.
    pub fn run(mut self) -> Result<Vec<String>, Box<dyn Error>> {
        let info = self.journal.view().info.clone();
        control::check_release(&info)?;
        let turn = self.take_turn(&info)?;
        if turn.is_some() || self.needed.is_some() {
            self.await_rest(&info)?;
        }
        let mut told = Vec::new();
        let mut refresh_all = |this: &mut Self| {
            let mut done = Vec::new();
            // What a step has built may be another service's source.
            while turn.is_some() && this.refresh(&info, &mut done, &mut told)? {}
            Ok::<_, Box<dyn Error>>(())
        };
        refresh_all(&mut self)?;
        if self.start_stopped(&info)? && !self.accepts_stale {
            refresh_all(&mut self)?;
        }
        Ok(told)
    }

    /// Only makes anew the data whose steps are stale, for a reset of the `needed` services. That
    /// would otherwise put old data under restarted services, which run today's code.
    pub fn run_for_data(mut self) -> Result<(), Box<dyn Error>> {
        let info = self.journal.view().info.clone();
        let Some(_turn) = self.take_turn(&info)? else { return Ok(()) };
        let dir = self.state.run(info.id);
        let Some(comparison) = Comparison::new(&dir, self.journal.refresh())? else {
            return Ok(());
        };
        let Choice { repeat, refuse } = comparison.choose_for_data(self.needed);
        if !refuse.is_empty() {
            return Err(cannot_repeat(&refuse).into());
        }
        let variables = comparison.variables;
        if !repeat.is_empty() {
            self.restart(&info, &repeat, variables)?;
        }
        Ok(())
    }

    /// Of racing callers, one refreshes and the others find nothing stale. `None` if nothing
    /// is to be refreshed.
    fn take_turn(&mut self, run: &RunInfo) -> Result<Option<File>, Failure> {
        // A test has the stack as it was given it, whatever is edited meanwhile.
        if is_inside(self.state, run.id) || !run.born.is_here() {
            return Ok(None);
        }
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
            Err(error) if !self.accepts_stale => return Err(error.into()),
            Ok(None) | Err(_) => return Ok(false),
        };
        let ReportPaths { report, junit, events, html, .. } = self.reports;
        let reports = [report, junit, events, html].into_iter().flatten();
        comparison.reports = reports.flat_map(std::fs::canonicalize).collect();
        let mut candidates = comparison.candidates(self.needed);
        candidates.iter_mut().filter(|it| done.contains(&it.name)).for_each(|it| it.reason = None);
        let Choice { repeat, refuse } = choose(&candidates);
        let misfit = comparison.misfit.as_ref().or(comparison.obstacle());
        if self.accepts_stale {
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
        told.extend(self.restart(run, &repeat, comparison.variables)?);
        done.extend(repeat.iter().map(|(name, _)| name.clone()));
        Ok(repeat.iter().any(|(name, _)| self.is_oneshot(name)))
    }

    /// Tells a line for each service, and returns those.
    fn restart(
        &mut self,
        run: &RunInfo,
        stale: &[(String, String)],
        variables: BTreeMap<String, String>,
    ) -> Result<Vec<String>, Box<dyn Error>> {
        let services = stale.iter().map(|(name, _)| name.clone()).collect();
        let (action, began) = (Action::Restart { kill: false }, Instant::now());
        self.ask(run, Request { action, services, variables: Some(variables) })?;
        let tell = |(name, why): &(String, String)| {
            let verb = if self.is_oneshot(name) { "reran" } else { "restarted" };
            let text = format!("{name} in {}: {why}", brief_duration(began.elapsed()));
            self.terminal.inform(Tone::Good, verb, text.clone());
            format!("{verb} {text}")
        };
        Ok(stale.iter().map(tell).collect())
    }

    fn is_oneshot(&self, name: &str) -> bool {
        self.journal.view().services.iter().any(|it| it.name == name && it.role == Role::Oneshot)
    }

    /// Returns whether it has started any. One may have been a step, or have needed one.
    fn start_stopped(&mut self, run: &RunInfo) -> Result<bool, Box<dyn Error>> {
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
        for name in &stopped {
            self.terminal.inform(Tone::Quiet, "started", format!("{name}, which was stopped"));
        }
        Ok(!stopped.is_empty())
    }

    fn ask(&mut self, run: &RunInfo, request: Request) -> Result<(), Box<dyn Error>> {
        let answer = ask(self.state, run, request, self.triggers, self.terminal)?;
        answer.warnings.iter().for_each(|warning| self.terminal.warn(warning));
        self.journal.refresh();
        let problems: Vec<_> = answer.problems.iter().map(explain_problem).collect();
        if problems.is_empty() { Ok(()) } else { Err(problems.join("\n").into()) }
    }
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
