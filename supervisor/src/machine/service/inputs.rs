//! What each piece of news about a start does in each state.

use std::time::Duration;

use neo_harness_runstate::internal::model::{Role, ServiceKind};

use super::state::{Service, State, Stop, StopStage};
use crate::machine::io::{Effect, Outbox, Probing, Progress, ServiceInput};
use crate::machine::readiness::{Next, Step};
use crate::model::{Action, Event, Failure, Intervention, Occupant, Place, StartId, Who};

impl Service {
    pub fn hear(&mut self, start: StartId, input: ServiceInput, out: &mut Outbox) {
        if start == self.id {
            self.change(out, |service, state, out| service.on_input(state, input, out));
        }
    }

    fn on_input(&mut self, state: State, input: ServiceInput, out: &mut Outbox) -> State {
        use State::{Died, Done, Exiting, Reused, Running, Starting, Stopped, Stopping};
        match (input, state) {
            (ServiceInput::Progress(progress), Starting(step)) => {
                self.progress(step, progress, out)
            }
            (ServiceInput::Progress(_), state) => state,

            (ServiceInput::Spawned(ids), state) => {
                let view = &mut self.view;
                (view.spawn, view.pgid, view.pid) =
                    (Some(ids.spawn), Some(ids.pgid), Some(ids.pid));
                view.starts += 1;
                out.emit(Event::Spawned { who: Who::Service(self.id), ids });
                if matches!(state, Starting(Step::Probing { .. }))
                    && self.rules.role != Role::Oneshot
                {
                    out.ask(Effect::Probe(self.id, Probing::ForReadiness));
                }
                state
            }
            (ServiceInput::Ended(end), state) => self.on_end(state, end, out),

            (ServiceInput::CheckPlan(plan), state) => {
                self.view.live = plan;
                state
            }

            (ServiceInput::WatcherCrash(line), state) => {
                if let Some(mended) = std::mem::replace(&mut self.view.watcher_crash, line) {
                    let text = format!(
                        "{} has crashed, and its watcher has restarted it",
                        self.rules.name
                    );
                    out.warn(self.id.service, format!("{text}\n  line   {mended}"));
                }
                state
            }

            (ServiceInput::StopBegan, Stopping(stop)) => {
                Stopping(Stop { stage: StopStage::Begun, ..stop })
            }
            (ServiceInput::StopBegan, state) => state,
            (ServiceInput::StopCommandFailed(what), state) => {
                let failure = Failure::stop_command(&self.rules.name, &what);
                if matches!(state, Stopping(Stop { is_lenient: true, .. })) {
                    out.warn(self.id.service, failure.to_string());
                    return state;
                }
                self.on_input(state, ServiceInput::Failed(failure), out)
            }

            (
                ServiceInput::Intervened(result),
                Running { is_paused, pending: Some(intervention) },
            ) => {
                let is_paused = match (result, intervention) {
                    (Ok(()), Intervention::Pause) => true,
                    (Ok(()), Intervention::Resume) => false,
                    (Ok(()), Intervention::Signal(_)) => is_paused,
                    (Err(why), _) => {
                        let verb = Action::Intervene(intervention).verb();
                        let refusal =
                            Failure::refused(format!("cannot {verb} {}: {why}", self.rules.name));
                        out.refusals.push((self.id.service, refusal));
                        is_paused
                    }
                };
                Running { is_paused, pending: None }
            }
            (ServiceInput::Intervened(_), state) => state,

            (ServiceInput::Failed(failure), Starting(_)) => self.fail_start(failure, out),
            (ServiceInput::Failed(failure), Stopping(stop)) => self.fail_stop(stop, failure, out),
            (
                ServiceInput::Failed(failure),
                Running { .. } | Exiting { .. } | Done | Died | Stopped | Reused,
            ) => self.die(failure, out),
        }
    }

    fn progress(&mut self, step: Step, progress: Progress, out: &mut Outbox) -> State {
        let service = self.id.service;
        if let (Step::Preparing, Progress::Prepared { ports, .. })
        | (Step::Probing { .. }, Progress::Captured(ports)) = (&step, &progress)
        {
            self.view.set_ports(ports.clone());
            out.emit(Event::Ports { service, ports: ports.clone() });
        }
        if let (Step::Preparing, &Progress::Prepared { log_start, .. }) = (&step, &progress) {
            self.view.log_start = log_start;
            out.emit(Event::Prepared { service, log_start });
        }
        match self.attempt().advance(step, progress, out) {
            Next::Step(step) => State::Starting(step),
            Next::Spawn { since } => {
                self.has_tree = true;
                out.ask(Effect::Spawn(Who::Service(self.id)));
                State::Starting(Step::probing(since))
            }
            Next::Ready { after, places } if self.rules.role == Role::Oneshot => {
                self.become_ready(State::Done, after, places, Vec::new(), out)
            }
            Next::Ready { after, places } => self.become_ready(
                State::Running { is_paused: false, pending: None },
                after,
                places,
                Vec::new(),
                out,
            ),
            Next::Reused(places, occupants) => {
                self.view.kind = ServiceKind::Reused;
                self.become_ready(State::Reused, Duration::ZERO, places, occupants, out)
            }
            Next::Failed(failure) => self.fail_start(failure, out),
        }
    }

    pub(super) fn become_ready(
        &mut self,
        state: State,
        after: Duration,
        places: Vec<Place>,
        occupants: Vec<Occupant>,
        out: &mut Outbox,
    ) -> State {
        for place in places {
            match place {
                Place::Tcp(endpoint) => self.view.serves.push(endpoint),
                Place::Udp(endpoint) => self.view.binds.push(endpoint),
                Place::Socket(path) => self.view.sockets.push(path),
            }
        }
        let has_given_variables = self.rules.captures || matches!(state, State::Done);
        out.effects
            .extend((self.is_requested && has_given_variables).then_some(Effect::NoteVariables));
        (self.unmet, self.owes_stop_status) = (None, matches!(state, State::Running { .. }));
        out.ask(Effect::EndProbing(self.id));
        out.emit(Event::ServiceReady {
            service: self.id.service,
            after,
            reused: matches!(state, State::Reused),
            occupants,
        });
        state
    }
}
