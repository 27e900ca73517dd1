//! A service's states, and the changes that several commands and inputs share.

use std::time::Instant;

use neo_harness_runstate::internal::model::{Role, ServiceState, ServiceView};
use neo_harness_runstate::internal::store::JournalEntry;

use crate::machine::io::{Effect, Outbox};
use crate::machine::readiness::{Attempt, Step};
use crate::model::{DataTask, Event, Failure, Intervention, Kind, StartId, StopMode, Who};
use crate::plan::ServiceRules;

#[derive(Clone, Debug)]
pub enum State {
    Stopped,
    Starting(Step),
    /// `pending` is what its anchor has yet to confirm.
    Running {
        is_paused: bool,
        pending: Option<Intervention>,
    },
    /// The final check has found this failure, which its exit would explain, or with `may_exit` excuse.
    Exiting {
        failure: Failure,
        until: Instant,
    },
    Stopping(Stop),
    /// A one-shot that has succeeded.
    Done,
    Died,
    Reused,
}

#[derive(Clone, Copy, Debug)]
pub struct Stop {
    pub(super) stage: StopStage,
    pub(super) then: Afterwards,
    pub(super) is_kill: bool,
    /// The program may be gone already, so a `stop_command` that fails is only a warning.
    pub(super) is_lenient: bool,
}

impl Stop {
    pub(super) const PLAIN: Self =
        Self { stage: StopStage::Begun, then: Afterwards::Rest, is_kill: false, is_lenient: false };
    /// Of what is left of a service whose program has ended or failed.
    pub(super) const CLEANUP: Self = Self { is_lenient: true, ..Self::PLAIN };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StopStage {
    /// The run is ending, and those that need it go first.
    Queued,
    /// Its anchor has been asked. Until that begins, an end is still a death.
    Asked,
    Begun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Afterwards {
    Rest,
    StayDead,
    Start,
}

/// How far a service's `data` has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    /// It is to be made before the service next serves.
    Absent {
        is_first: bool,
    },
    Filling,
    /// The service is stopping, so that it can be saved.
    Stopping,
    Copying(DataTask),
    Saved,
    /// It is whole, but there is no copy.
    Unsaved,
    /// The copy is to be put back before the next start.
    Outdated,
}

impl Data {
    /// What is there will be replaced, by the copy if there is one and it `restores`.
    pub fn discard(&mut self, restores: bool) {
        *self = match *self {
            Self::Saved | Self::Outdated | Self::Copying(DataTask::Restore) if restores => {
                Self::Outdated
            }
            absent @ Self::Absent { .. } => absent,
            _ => Self::Absent { is_first: false },
        };
    }
}

#[derive(Debug)]
pub struct Service {
    /// Only of a service that has that key.
    pub data: Data,
    /// Whether the runtime has yet to answer a `CopyData`.
    pub is_copying: bool,
    /// Whether its latest tree went with no failure, and without SIGKILL.
    pub has_stopped_cleanly: bool,
    pub rules: ServiceRules,
    /// For its next start, if the config has changed.
    pub next_rules: Option<ServiceRules>,
    pub state: State,
    /// What the journal says of it.
    pub view: ServiceView,
    /// Whether an anchor of its latest start is still there.
    pub has_tree: bool,
    /// Whether a request made its latest start, and not the run itself.
    pub is_requested: bool,
    /// Why that requested start failed.
    pub start_failure: Option<Failure>,
    /// It fails the run, unless a later start or stop succeeds.
    pub unmet: Option<Failure>,
    /// Its latest start.
    pub id: StartId,
    /// One death shows in several ways, and is told once.
    pub(super) has_failed: bool,
    /// Whether its latest start has been ready, and has not said yet how it took a stop.
    pub(super) owes_stop_status: bool,
}

impl Service {
    pub fn new(service: usize, rules: ServiceRules, view: ServiceView) -> Self {
        Self {
            rules,
            state: State::Stopped,
            view,
            has_tree: false,
            data: Data::Absent { is_first: true },
            is_copying: false,
            has_stopped_cleanly: false,
            next_rules: None,
            is_requested: false,
            start_failure: None,
            unmet: None,
            id: StartId { service, generation: 0 },
            has_failed: false,
            owes_stop_status: false,
        }
    }

    /// Whether those that need it may start.
    pub fn is_up(&self) -> bool {
        matches!(self.state, State::Running { .. } | State::Done | State::Reused)
    }

    /// Whether it is starting, or will once its tree is gone.
    pub fn is_coming(&self) -> bool {
        matches!(
            self.state,
            State::Starting(_) | State::Stopping(Stop { then: Afterwards::Start, .. })
        )
    }

    pub fn deadline(&self) -> Option<Instant> {
        match &self.state {
            State::Starting(step) => step.deadline(&self.rules),
            State::Exiting { until, .. } => Some(*until),
            _ => None,
        }
    }

    /// When to say that it is still not ready.
    pub fn reminder(&self) -> Option<Instant> {
        let State::Starting(step) = &self.state else { return None };
        step.reminder()
    }

    /// The journal hears of a change before any of its effects happens.
    pub(super) fn change(
        &mut self,
        out: &mut Outbox,
        next: impl FnOnce(&mut Self, State, &mut Outbox) -> State,
    ) {
        let noted = |view: &ServiceView| {
            let troubles = (view.start_error.is_some(), view.watcher_crash.is_some());
            (view.state, view.role, view.spawn, view.deaths, troubles)
        };
        let (before, first_effect) = (noted(&self.view), out.effects.len());
        let state = std::mem::replace(&mut self.state, State::Stopped);
        self.state = next(self, state, out);
        self.view.state = self.public_state();
        self.view.start_error = self.unmet.as_ref().map(|failure| failure.headline.clone());
        if self.view.state == ServiceState::Stopped {
            (self.view.pid, self.view.pgid) = (None, None);
        }
        if noted(&self.view) != before {
            out.effects
                .insert(first_effect, Effect::Note(JournalEntry::Service(self.view.clone())));
        }
    }

    pub(super) fn attempt(&self) -> Attempt<'_> {
        Attempt {
            id: self.id,
            rules: &self.rules,
            is_requested: self.is_requested,
            is_again: self.view.starts > 0,
        }
    }

    /// The run's own start fails the run. A requested one is only cleared away.
    pub(super) fn fail_start(&mut self, failure: Failure, out: &mut Outbox) -> State {
        out.ask(Effect::EndProbing(self.id));
        if !self.is_requested || is_beyond_recovery(&failure) {
            return self.die(failure, out);
        }
        (self.start_failure, self.has_failed) = (Some(failure), true);
        self.stop(Stop::CLEANUP, out)
    }

    pub(super) fn fail_stop(&mut self, stop: Stop, failure: Failure, out: &mut Outbox) -> State {
        let is_told = self.tell(failure, out);
        let is_dead = is_told && stop.then == Afterwards::Rest && stop.stage != StopStage::Asked;
        State::Stopping(Stop {
            then: if is_dead { Afterwards::StayDead } else { stop.then },
            ..stop
        })
    }

    pub(super) fn die(&mut self, failure: Failure, out: &mut Outbox) -> State {
        self.tell(failure, out);
        State::Died
    }

    /// False for another sign of a failure that has been told.
    fn tell(&mut self, failure: Failure, out: &mut Outbox) -> bool {
        let is_new = !std::mem::replace(&mut self.has_failed, true) || is_beyond_recovery(&failure);
        if is_new {
            self.view.deaths += 1;
            self.view.last_failure = serde_json::json!(failure);
            out.failures.push(failure);
        }
        is_new
    }

    pub(super) fn stop(&mut self, stop: Stop, out: &mut Outbox) -> State {
        if !self.has_tree {
            return self.after(stop);
        }
        let mode = match stop {
            Stop { is_kill: true, .. } => StopMode::Kill,
            Stop { stage: StopStage::Asked, .. } => StopMode::Requested,
            Stop { .. } => StopMode::Plain,
        };
        // An `exec` that sees the program end must find out that it was meant to.
        out.effects.extend((stop.stage == StopStage::Asked).then_some(Effect::WriteJournal));
        out.ask(Effect::Stop(Who::Service(self.id), mode));
        out.emit(Event::Stopping { who: Who::Service(self.id) });
        State::Stopping(stop)
    }

    /// Only here, with no tree left, does a new generation begin.
    pub(super) fn after(&mut self, stop: Stop) -> State {
        match stop.then {
            Afterwards::Rest if self.unmet.is_none() => State::Stopped,
            Afterwards::Rest | Afterwards::StayDead => State::Died,
            Afterwards::Start => {
                self.id.generation += 1;
                (self.has_failed, self.owes_stop_status) = (false, false);
                let view = &mut self.view;
                if let Some(rules) = self.next_rules.take() {
                    (view.may_exit, view.live_timeout) = (rules.may_exit, Some(rules.live_timeout));
                    self.rules = rules;
                }
                if self.rules.may_finish {
                    (self.rules.role, view.role) = (Role::Server, Role::Server);
                }
                (view.spawn, view.pgid, view.pid, view.has_exited) = (None, None, None, false);
                (view.serves, view.binds, view.sockets, view.watcher_crash) = Default::default();
                State::Starting(Step::Waiting)
            }
        }
    }

    fn public_state(&self) -> ServiceState {
        match self.state {
            State::Stopped => ServiceState::Stopped,
            State::Starting(_) if self.view.spawn.is_none() => ServiceState::Waiting,
            State::Starting(_) => ServiceState::Starting,
            // It is never frozen while the journal says otherwise.
            State::Running { is_paused: true, .. }
            | State::Running { pending: Some(Intervention::Pause), .. } => ServiceState::Paused,
            State::Running { .. } | State::Exiting { .. } | State::Done => ServiceState::Ready,
            State::Died | State::Stopping(Stop { then: Afterwards::StayDead, .. }) => {
                ServiceState::Died
            }
            State::Stopping(_) => ServiceState::Stopping,
            State::Reused => ServiceState::Reused,
        }
    }
}

/// No later start makes up for these, and none is another sign of an earlier failure.
fn is_beyond_recovery(failure: &Failure) -> bool {
    matches!(failure.kind, Kind::StopCommand | Kind::Survivor | Kind::FailOn)
}
