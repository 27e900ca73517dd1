//! Judging the run that a launcher is attached to. That run's own launcher supervises its services.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use neo_harness_runstate::internal::model::{ServiceState, ServiceView, SpawnId};
use neo_harness_runstate::internal::store::RunView;

use super::condition::Condition;
use super::io::{Effect, Observation, Outbox, Stage};
use crate::model::{Failure, Kind, When};
use crate::probe::final_check::{Serving, should_serve};

/// How long a service that is starting, stopping or exiting has to come to rest.
pub const SETTLING_PATIENCE: Duration = Duration::from_secs(5);
pub const NEXT_LOOK: Duration = Duration::from_millis(10);

/// What a launcher uses another's run for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To run tests of its own.
    Tests,
    /// To check it before and after a runner's tests, and to tell of each death meanwhile.
    Client,
    /// Only to tell of deaths. The runner's other workers may be restarting services.
    Worker,
}

#[derive(Debug)]
pub struct Attached {
    purpose: Purpose,
    /// By service, the deaths that have been told, or that are not this launcher's concern.
    known_deaths: Vec<u32>,
    /// One death shows in several ways, and is told once.
    failed: HashSet<String>,
    check: Option<Check>,
}

/// It is repeated until every service is at rest.
#[derive(Debug)]
struct Check {
    stage: Stage,
    /// When it first had to be repeated.
    unsettled_since: Option<Instant>,
    /// `None` while an answer is awaited.
    next_look: Option<Instant>,
}

/// What an observation comes to.
#[derive(Default)]
struct Problems {
    /// These come first: the launcher knows of a crash below a daemon, and that an end was meant.
    in_journal: Vec<Failure>,
    found: Vec<Failure>,
    /// Each would be a failure if it lasted so long.
    unsettled: Vec<(Duration, Failure)>,
}

impl Attached {
    pub fn new(view: &RunView, purpose: Purpose) -> Self {
        let known = |service: &ServiceView| {
            let is_dead = service.state == ServiceState::Died && service.start_error.is_none();
            service.deaths.saturating_sub((is_dead && purpose == Purpose::Worker).into())
        };
        let known_deaths = view.services.iter().map(known).collect();
        Self { purpose, known_deaths, failed: HashSet::new(), check: None }
    }

    pub(super) fn is_checking(&self) -> bool {
        self.check.is_some()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.check.as_ref()?.next_look
    }

    pub(super) fn begin_check(&mut self, stage: Stage, out: &mut Outbox) {
        let stage = match (self.purpose, stage) {
            (Purpose::Worker, Stage::BeforeTest | Stage::Serving) => return,
            (Purpose::Worker, _) => Stage::Journal,
            (Purpose::Tests | Purpose::Client, _) => stage,
        };
        self.check = Some(Check { stage, unsettled_since: None, next_look: None });
        out.ask(Effect::Check(stage));
    }

    pub(super) fn tick(&mut self, out: &mut Outbox) {
        if let Some(check) = &mut self.check
            && check.next_look.take_if(|at| *at <= out.now).is_some()
        {
            out.ask(Effect::Check(check.stage));
        }
    }

    pub(super) fn judge(&mut self, seen: &Observation, out: &mut Outbox) {
        let Problems { in_journal, found, unsettled } = self.problems(seen);
        let mut failures = if in_journal.is_empty() { found } else { in_journal };
        let answered = self.check.take_if(|check| check.stage == seen.stage);
        if let Some(check) = answered.filter(|_| failures.is_empty() && !unsettled.is_empty()) {
            let since = check.unsettled_since.unwrap_or(out.now);
            let overdue =
                unsettled.into_iter().filter(|(patience, _)| out.now >= since + *patience);
            failures.extend(overdue.map(|(_, failure)| failure));
            let next_look = Some(out.now + NEXT_LOOK);
            self.check = (failures.is_empty()).then_some(Check {
                unsettled_since: Some(since),
                next_look,
                ..check
            });
        }
        self.failed.extend(failures.iter().filter_map(|failure| failure.service.clone()));
        out.failures.extend(failures.into_iter().map(|failure| with_log(failure, &seen.view)));
    }

    fn problems(&mut self, seen: &Observation) -> Problems {
        let is_before = self.check.as_ref().is_some_and(|check| check.stage == Stage::BeforeTest);
        let when = if is_before { When::BeforeCommand } else { When::DuringTest };
        let has_own_tests = self.purpose == Purpose::Tests;
        let mut problems = Problems::default();
        for ((index, service), known) in
            seen.view.services.iter().enumerate().zip(&mut self.known_deaths)
        {
            if std::mem::replace(known, service.deaths) < service.deaths {
                let as_told = Failure::latest_of(service).filter(|_| !has_own_tests);
                problems
                    .in_journal
                    .push(as_told.unwrap_or_else(|| Failure::noted_death(service, when)));
            } else if !self.failed.contains(&service.name)
                // A client goes on after a death, so it can wait for the journal to say how.
                && (has_own_tests || seen.stage != Stage::Journal)
            {
                problems.examine(index, seen, when);
            }
        }
        let title = seen.view.info.title();
        let suspended = seen.suspended.map(|pid| Failure::run_suspended(&title, pid));
        problems.unsettled.extend(suspended.map(|failure| (SETTLING_PATIENCE, failure)));
        match (seen.view.is_stopping, seen.has_launcher_ended) {
            (false, false) => {}
            _ if !has_own_tests && !is_before => {
                problems.in_journal.push(Failure::cut_short(&title))
            }
            _ if !problems.in_journal.is_empty() => {}
            (true, _) => problems.in_journal.push(Failure::run_stopped(&title, when)),
            (false, true) => problems.found.push(Failure::setup(format!("{title} ended {when}"))),
        }
        problems
    }
}

impl Problems {
    fn examine(&mut self, index: usize, seen: &Observation, when: When) {
        let service = &seen.view.services[index];
        let (name, is_before) = (&service.name, when == When::BeforeCommand);
        let is_about_it = |(spawn, failure): &&(Option<SpawnId>, Failure)| {
            *spawn == service.spawn && failure.service.as_ref() == Some(name)
        };
        let finding = seen.findings.iter().find(is_about_it).map(|(_, failure)| failure.clone());
        let unsettled = |state| (SETTLING_PATIENCE, Failure::unsettled(name, state, when));
        match Condition::of(service, finding, when) {
            Condition::Running | Condition::Idle => {}
            Condition::Changing => self.unsettled.push(unsettled(service.state_name())),
            Condition::Exiting(failure) => self.unsettled.push((SETTLING_PATIENCE, failure)),
            // A watcher may be restarting its server.
            Condition::Failing(failure)
                if is_before && failure.kind == Kind::Died && should_serve(service) =>
            {
                self.unsettled.push((service.live_timeout.unwrap_or(SETTLING_PATIENCE), failure))
            }
            Condition::Failing(failure) => self.found.push(failure),
            Condition::Dead(_) if seen.stage == Stage::Journal => {}
            Condition::Dead(failure) if is_before => self
                .in_journal
                .push(failure.next(format!("`neo-harness start {name}` brings it back"))),
            Condition::Dead(failure) => self.in_journal.push(failure),
        }
        // What the check has seen stands, whatever has been done to the service since.
        let mut has_passed = false;
        for (_, result) in seen.serving.iter().filter(|(about, _)| *about == index) {
            match result {
                Serving::Passed => has_passed = true,
                Serving::Interrupted(Some(_)) if service.has_exited => {}
                Serving::Failed(failure) | Serving::Interrupted(Some(failure)) => {
                    self.found.push(failure.clone())
                }
                Serving::Interrupted(None) => {}
            }
        }
        if seen.stage == Stage::Serving && should_serve(service) && !has_passed {
            self.unsettled.push(unsettled("being restarted"));
        }
    }
}

fn with_log(failure: Failure, view: &RunView) -> Failure {
    let is_logged = |service: &&ServiceView| {
        failure.service.as_ref() == Some(&service.name) && service.state != ServiceState::Reused
    };
    match view.services.iter().find(is_logged) {
        Some(ServiceView { name, .. }) => failure.detail(
            "log",
            format!("`neo-harness logs {name} --run {}` shows its output", view.info.id),
        ),
        None => failure,
    }
}
