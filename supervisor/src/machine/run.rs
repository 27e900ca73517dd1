//! The run as a whole: its start, its test, its final check and its teardown.

use std::time::{Duration, Instant};

use neo_harness_runstate::internal::model::ServiceView;
use neo_harness_runstate::internal::store::JournalEntry;
use nix::sys::signal::Signal;

use super::attached::Attached;
use super::io::{Effect, Input, Outbox, Stage};
use super::requests::Requests;
use super::service::{Command, Service, State};
use super::services::Services;
use super::suites::Suites;
use super::verdict::Evidence;
use crate::model::{
    Cancellation, Ending, Event, Failure, Mode, Outcome, RunStage, StartId, StopMode, When,
};
use crate::plan::{Rules, RunRules};
use crate::probe::final_check::Serving;

/// npm passes a terminal's SIGINT on to a child that has had it already.
pub const SAME_SIGNAL: Duration = Duration::from_millis(100);
/// How long requests that are under way may hold the final check up.
pub const REQUEST_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    New,
    Starting,
    /// Every service is ready, and there is no test.
    Holding,
    Testing,
    /// The run is to end, once the requests that are under way have.
    Finishing {
        until: Instant,
    },
    /// The final check.
    Checking {
        stage: Stage,
        is_answered: bool,
    },
    /// A test has failed, and the services stay for someone to look at. The verdict is settled.
    Held,
    Stopping,
    Ended(Ending),
}

#[derive(Debug)]
pub struct Machine {
    rules: RunRules,
    phase: Phase,
    services: Services,
    requests: Requests,
    attached: Option<Attached>,
    suites: Suites,
    /// Whether its holder is done with it.
    is_released: bool,
    /// When the whole run's time is up.
    deadline: Option<Instant>,
    evidence: Evidence,
    first_signal: Option<Instant>,
    is_terminal_closed: bool,
    test_stop: StopMode,
    is_grace_skipped: bool,
}

impl Machine {
    pub fn new(rules: Rules, views: Vec<ServiceView>, attached: Option<Attached>) -> Self {
        Self {
            suites: Suites::new(rules.run.tests.clone()),
            rules: rules.run,
            phase: Phase::New,
            services: Services::new(rules.services, views, rules.order),
            requests: Requests::default(),
            attached,
            is_released: false,
            deadline: None,
            evidence: Evidence::default(),
            first_signal: None,
            is_terminal_closed: false,
            test_stop: StopMode::Plain,
            is_grace_skipped: false,
        }
    }

    pub fn is_holding(&self) -> bool {
        self.phase == Phase::Holding
    }

    pub fn ending(&self) -> Option<Ending> {
        match self.phase {
            Phase::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    pub fn view(&self, service: usize) -> &ServiceView {
        &self.services.all[service].view
    }

    pub fn latest_start(&self, service: usize) -> StartId {
        self.services.all[service].id
    }

    /// The index of the test that `Who::Test` means.
    pub fn latest_test(&self) -> usize {
        self.suites.latest()
    }

    pub fn views(&self) -> impl Iterator<Item = &ServiceView> {
        self.services.all.iter().map(|service| &service.view)
    }

    /// When the next `Tick` is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.services.all.iter().filter_map(Service::reminder).chain(self.time_limit()).min()
    }

    /// The same without reminders, for which nothing is given up.
    pub fn time_limit(&self) -> Option<Instant> {
        let own = match self.phase {
            Phase::Finishing { until } => Some(until),
            Phase::Stopping | Phase::Ended(_) => return None,
            _ => None,
        };
        let attached = self.attached.as_ref().and_then(Attached::deadline);
        let others =
            [own, self.deadline, self.suites.deadline(), self.requests.deadline(), attached];
        self.services.all.iter().map(Service::deadline).chain(others).flatten().min()
    }

    pub fn handle(&mut self, input: Input, now: Instant) -> Vec<Effect> {
        let when = if self.suites.has_tree() { When::DuringTest } else { When::AfterReady };
        let mut out = Outbox::new(now, when);
        self.apply(input, &mut out);
        // Each move can allow the next: a stop that has ended lets a restart go on.
        loop {
            self.take_failures(&mut out);
            let has_moved = !self.is_ending() && self.advance_services(&mut out);
            if !has_moved && out.failures.is_empty() && !self.advance_phase(&mut out) {
                return out.effects;
            }
        }
    }

    fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Stopping | Phase::Ended(_))
    }

    fn apply(&mut self, input: Input, out: &mut Outbox) {
        match input {
            Input::Tick => self.check_deadlines(out),
            Input::Service(start, input) => {
                self.services.all[start.service].hear(start, input, out)
            }
            Input::Test(input) => self.suites.hear(input, &mut self.evidence, out),
            Input::Data(..) if self.is_ending() => {}
            Input::Data(owner, outcome) => self.services.hear_of_data(owner, outcome, out),
            Input::Examined(findings) => self.take_findings(Stage::Alive, findings, out),
            // A service of its own changes meanwhile only by an end, which is judged as such.
            Input::Served(results) => {
                let failures = results.into_iter().filter_map(|(_, result)| match result {
                    Serving::Failed(failure) => Some(failure),
                    Serving::Passed | Serving::Interrupted(_) => None,
                });
                self.take_findings(Stage::Serving, failures.collect(), out)
            }
            // What happens to that run after the final check says nothing about the test.
            Input::Observed(_) if self.is_ending() => {}
            Input::Observed(seen) => self.attached.iter_mut().for_each(|run| run.judge(&seen, out)),
            Input::Request(id, request) => match self.phase {
                Phase::Starting | Phase::Holding | Phase::Testing | Phase::Held => {
                    self.requests.submit(id, &request, &self.services, out)
                }
                Phase::New => {
                    out.ask(Effect::Answer(id, Failure::refused("the run has not begun").into()))
                }
                Phase::Finishing { .. }
                | Phase::Checking { .. }
                | Phase::Stopping
                | Phase::Ended(_) => out.ask(Effect::Answer(
                    id,
                    Failure::refused("the run is stopping, and takes no more requests").into(),
                )),
            },
            // Once the services are being stopped, nothing depends on the journal.
            Input::JournalFailed(_) if self.is_ending() => {}
            Input::Failed(failure) | Input::JournalFailed(failure) => {
                self.fail(failure, out);
                self.begin_teardown(out);
            }
            Input::Signal { signal, from_terminal } => {
                self.cancel(Cancellation::Signal(signal), from_terminal, out)
            }
            Input::Replanned(rules, order) => {
                self.services.replan(rules, order);
                let is_ready = matches!(self.phase, Phase::Holding | Phase::Testing | Phase::Held);
                out.effects.extend(is_ready.then_some(Effect::NoteVariables));
            }
            Input::Release => self.release(out),
            Input::Down => {
                // The client's tests are cut short, but `down` still gets its final check.
                if self.rules.mode == Mode::Client && self.is_holding() {
                    self.note_cancellation(Cancellation::Request, out);
                }
                self.release(out)
            }
        }
    }

    fn take_findings(&mut self, stage: Stage, findings: Vec<Failure>, out: &mut Outbox) {
        if self.phase == (Phase::Checking { stage, is_answered: false }) {
            self.phase = Phase::Checking { stage, is_answered: true };
        }
        for failure in findings {
            match failure.service.as_deref().and_then(|name| self.services.find(name)) {
                Some(service) => self.services.all[service].command(Command::Doubt(failure), out),
                None => out.failures.push(failure),
            }
        }
    }

    fn release(&mut self, out: &mut Outbox) {
        self.is_released = true;
        match self.phase {
            Phase::Held => self.begin_teardown(out),
            Phase::New | Phase::Starting | Phase::Testing => {
                self.cancel(Cancellation::Request, false, out)
            }
            Phase::Holding
            | Phase::Finishing { .. }
            | Phase::Checking { .. }
            | Phase::Stopping
            | Phase::Ended(_) => {}
        }
    }

    fn check_deadlines(&mut self, out: &mut Outbox) {
        if self.is_ending() {
            return;
        }
        if self.deadline.is_some_and(|at| at <= out.now) {
            return self.end_at_deadline(out);
        }
        self.suites.tick(&mut self.evidence, out);
        let now = out.now;
        let due = self.services.all.iter_mut().filter(|service| {
            service.deadline().into_iter().chain(service.reminder()).any(|at| at <= now)
        });
        due.for_each(|service| service.command(Command::Tick, out));
        self.attached.iter_mut().for_each(|run| run.tick(out));
    }

    fn end_at_deadline(&mut self, out: &mut Outbox) {
        let stage = match self.phase {
            Phase::Held => return self.begin_teardown(out),
            Phase::New | Phase::Starting => RunStage::Starting,
            Phase::Holding => RunStage::Holding,
            Phase::Testing => RunStage::Testing,
            _ => RunStage::Checking,
        };
        self.evidence.is_past_deadline = true;
        out.emit(Event::Failure(Failure::deadline(self.rules.deadline.unwrap_or_default(), stage)));
        self.begin_teardown(out);
    }

    fn take_failures(&mut self, out: &mut Outbox) {
        self.requests.hear(&self.services, out);
        self.evidence.forced |= out.forced;
        let goes_on =
            self.rules.mode.outlives_deaths() && self.is_holding() || self.phase == Phase::Held;
        let failures = std::mem::take(&mut out.failures);
        let is_fatal = failures.iter().any(|failure| !goes_on || failure.service.is_none());
        failures.into_iter().for_each(|failure| self.fail(failure, out));
        if is_fatal {
            self.begin_teardown(out);
        }
    }

    fn fail(&mut self, failure: Failure, out: &mut Outbox) {
        self.evidence.harness_failed |= self.phase != Phase::Held;
        out.emit(Event::Failure(failure));
    }

    /// False if nothing could move.
    fn advance_services(&mut self, out: &mut Outbox) -> bool {
        self.requests.advance(&mut self.services, out)
            || self.services.advance_data(|service| self.requests.will_start(service), out)
            || self.services.start_what_is_due(|service| self.requests.will_start(service), out)
    }

    /// False if the phase is not over.
    fn advance_phase(&mut self, out: &mut Outbox) -> bool {
        let is_checking = self.attached.as_ref().is_some_and(Attached::is_checking);
        let is_own_start = |service: &Service| service.is_coming() && !service.is_requested;
        let is_exiting = |service: &Service| matches!(service.state, State::Exiting { .. });
        match self.phase {
            Phase::New => self.begin(out),
            Phase::Starting if !is_checking && !self.services.all.iter().any(is_own_start) => {
                self.begin_test(out)
            }
            Phase::Holding if self.is_released => {
                out.emit(Event::Released);
                self.phase = Phase::Finishing { until: out.now + REQUEST_PATIENCE }
            }
            Phase::Testing if self.suites.are_all_judged() => {
                self.phase = Phase::Finishing { until: out.now + REQUEST_PATIENCE }
            }
            Phase::Testing => {
                self.suites.go_on(out);
                return false;
            }
            Phase::Finishing { until } if self.requests.is_empty() || out.now >= until => {
                for service in self.requests.unfinished_starts(&self.services) {
                    let failure = Failure::start_unfinished(&self.view(service).name);
                    self.fail(failure, out);
                }
                self.requests.abandon(out);
                self.check(Stage::Alive, out);
            }
            Phase::Checking { stage, is_answered: true }
                if !is_checking && !self.services.all.iter().any(is_exiting) =>
            {
                self.evidence.is_checked = stage == Stage::Serving;
                match self.evidence.failure() {
                    None if !self.evidence.is_checked => self.check(Stage::Serving, out),
                    Some(ending @ Ending { outcome: Outcome::Failed | Outcome::Timeout, .. })
                        if self.rules.holds_on_failure && !self.is_released =>
                    {
                        self.phase = Phase::Held;
                        self.suites.stop(StopMode::Plain, out);
                        out.emit(Event::HeldAfterFailure(ending));
                    }
                    _ => self.begin_teardown(out),
                }
            }
            Phase::Stopping | Phase::Ended(_) => {
                self.stop_what_is_due(out);
                return false;
            }
            _ => return false,
        }
        true
    }

    fn begin(&mut self, out: &mut Outbox) {
        self.phase = Phase::Starting;
        self.deadline =
            self.rules.deadline.map(|limit| out.now + limit.saturating_sub(self.rules.time_spent));
        let all = 0..self.services.all.len();
        let mut wanted: Vec<_> =
            all.filter(|&service| self.services.all[service].rules.autostart).collect();
        self.services.complete(&mut wanted);
        for service in wanted {
            self.services.all[service].command(Command::Start { is_requested: false }, out);
        }
        self.attached.iter_mut().for_each(|run| run.begin_check(Stage::BeforeTest, out));
    }

    fn begin_test(&mut self, out: &mut Outbox) {
        out.ask(Effect::NoteVariables);
        out.ask(Effect::WriteJournal);
        out.effects.extend(self.suites.is_empty().then_some(Effect::WarnOfUnsetVariables));
        out.emit(Event::AllReady);
        self.phase = if self.suites.is_empty() { Phase::Holding } else { Phase::Testing };
        // A stack that has been handed over has a lifetime of its own.
        self.deadline.take_if(|_| self.rules.mode.outlives_deaths());
    }

    fn check(&mut self, stage: Stage, out: &mut Outbox) {
        self.phase = Phase::Checking { stage, is_answered: self.attached.is_some() };
        match &mut self.attached {
            Some(run) => run.begin_check(stage, out),
            None => out.ask(Effect::Check(stage)),
        }
    }

    fn note_cancellation(&mut self, cause: Cancellation, out: &mut Outbox) {
        self.evidence.cancelled = Some(cause);
        out.emit(Event::Cancelled(cause));
    }

    fn cancel(&mut self, cause: Cancellation, from_terminal: bool, out: &mut Outbox) {
        let signal = cause.signal();
        self.is_terminal_closed |= from_terminal && signal == Signal::SIGHUP;
        match self.first_signal {
            None => {
                self.first_signal = Some(out.now);
                if self.phase != Phase::Held {
                    self.note_cancellation(cause, out);
                }
                if from_terminal && signal == Signal::SIGINT {
                    self.test_stop = StopMode::AlreadySignalled;
                }
                self.begin_teardown(out);
            }
            // A terminal that closes is announced by the kernel and by its shell, in any order.
            Some(_) if self.is_terminal_closed && signal == Signal::SIGHUP => {}
            Some(_)
                if self.rules.expects_both_signals
                    && self.evidence.is_cancelled_by(Signal::SIGINT)
                    && signal == Signal::SIGTERM => {}
            Some(first) if out.now > first + SAME_SIGNAL && !self.is_grace_skipped => {
                self.is_grace_skipped = true;
                out.emit(Event::GraceSkipped);
                out.ask(Effect::SkipGrace);
            }
            Some(_) => {}
        }
    }

    fn begin_teardown(&mut self, out: &mut Outbox) {
        if self.is_ending() {
            return;
        }
        out.ask(Effect::AbandonCheck);
        out.ask(Effect::Note(JournalEntry::Stopping {}));
        let unmet: Vec<_> =
            self.services.all.iter().filter_map(|service| service.unmet.clone()).collect();
        unmet.into_iter().for_each(|failure| self.fail(failure, out));
        self.phase = Phase::Stopping;
        self.services.all.iter_mut().for_each(|service| service.command(Command::Leave, out));
        // An `exec` that sees a service end must find out that the run was meant to.
        out.ask(Effect::WriteJournal);
        self.requests.abandon(out);
    }

    /// The test goes first.
    fn stop_what_is_due(&mut self, out: &mut Outbox) {
        self.suites.stop(self.test_stop, out);
        if self.suites.has_tree() {
            return;
        }
        self.services.tear_down_what_is_due(out);
        if self.services.all.iter().all(|service| !service.has_tree) {
            if let Some(failure) = self.evidence.strict_failure().filter(|_| self.rules.strict) {
                self.fail(failure, out);
            }
            self.phase = Phase::Ended(self.evidence.ending());
        }
    }
}
