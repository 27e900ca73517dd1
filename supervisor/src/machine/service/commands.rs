//! What each command does in each state.

use std::time::Duration;

use super::state::{Afterwards, Service, State, Stop, StopStage};
use crate::machine::io::{Effect, Outbox};
use crate::machine::readiness::Step;
use crate::model::{Event, Failure, Intervention, Kind, StopMode, Who};

/// How long a service that may exit, and has stopped serving, has to do so.
pub const EXIT_PATIENCE: Duration = Duration::from_secs(5);
/// For any other, the wait is only for its exit status, which explains more.
pub const STATUS_PATIENCE: Duration = Duration::from_millis(500);

/// What the run, or a request, wants of a service.
#[derive(Clone, Debug)]
pub enum Command {
    Start {
        is_requested: bool,
    },
    /// All that it needs is there.
    Proceed,
    /// This service, which it needs, will not come.
    GiveUp(String),
    /// The data that this step would make has come from the cache.
    Skip,
    /// The request that started it is over, and this is why it is not running.
    Unmet(Failure),
    /// A request's stop.
    Stop {
        kill: bool,
    },
    Intervene(Intervention),
    /// The final check has found this.
    Doubt(Failure),
    /// The teardown has begun.
    Leave,
    /// Its turn in the teardown has come.
    TearDown,
    /// Its deadline or its reminder is due.
    Tick,
}

impl Service {
    pub fn command(&mut self, command: Command, out: &mut Outbox) {
        self.change(out, |service, state, out| service.on_command(state, command, out));
    }

    /// The teardown asks after every input, so a service that is on its way costs only this look.
    pub fn tear_down(&mut self, out: &mut Outbox) {
        if matches!(
            self.state,
            State::Died | State::Stopping(Stop { stage: StopStage::Queued, .. })
        ) {
            self.command(Command::TearDown, out);
        }
    }

    fn on_command(&mut self, state: State, command: Command, out: &mut Outbox) -> State {
        use State::{Died, Done, Exiting, Reused, Running, Starting, Stopped, Stopping};
        match (command, state) {
            (Command::Start { is_requested }, state @ (Stopped | Done | Died | Stopping(_))) => {
                (self.is_requested, self.start_failure) = (is_requested, None);
                let then = Afterwards::Start;
                match state {
                    Stopping(stop) => Stopping(Stop { then, ..stop }),
                    _ => self
                        .stop(Stop { then, is_lenient: matches!(state, Died), ..Stop::PLAIN }, out),
                }
            }
            (
                Command::Start { .. },
                state @ (Starting(_) | Running { .. } | Exiting { .. } | Reused),
            ) => state,

            (Command::Proceed, Starting(Step::Waiting)) => {
                out.ask(Effect::Prepare(self.id));
                Starting(Step::Preparing)
            }
            (Command::GiveUp(needed), Starting(Step::Waiting)) => {
                self.fail_start(Failure::need_missing(&self.rules.name, &needed), out)
            }
            (Command::Skip, Starting(Step::Waiting)) => {
                self.unmet = None;
                out.effects.extend(self.is_requested.then_some(Effect::NoteVariables));
                Done
            }
            (Command::Proceed | Command::GiveUp(_) | Command::Skip, state) => state,
            (Command::Unmet(failure), _) => {
                self.unmet = Some(failure);
                Died
            }

            (Command::Stop { kill }, state) => {
                (self.unmet, self.start_failure) = (None, None);
                let stop = Stop { is_kill: kill, is_lenient: kill, ..Stop::PLAIN };
                match state {
                    Running { .. } | Exiting { .. } => {
                        // The stop would hide a server that has died below a watcher.
                        if !self.rules.may_exit {
                            out.ask(Effect::CheckListeners(self.id, self.view.clone()));
                        }
                        self.stop(Stop { stage: StopStage::Asked, ..stop }, out)
                    }
                    Starting(_) | Died => {
                        out.ask(Effect::EndProbing(self.id));
                        self.stop(Stop { is_lenient: true, ..stop }, out)
                    }
                    Stopped | Done => self.stop(stop, out),
                    Stopping(earlier) if kill && !earlier.is_kill => {
                        out.ask(Effect::Stop(Who::Service(self.id), StopMode::Kill));
                        Stopping(Stop { stage: earlier.stage, ..stop })
                    }
                    Stopping(earlier) => Stopping(Stop { then: Afterwards::Rest, ..earlier }),
                    Reused => Reused,
                }
            }

            (Command::Intervene(intervention), Running { is_paused, .. }) => {
                out.ask(Effect::WriteJournal);
                out.ask(Effect::Intervene(self.id, intervention));
                Running { is_paused, pending: Some(intervention) }
            }
            (Command::Intervene(_), state) => state,

            (Command::Doubt(failure), Running { .. }) if failure.kind == Kind::Died => {
                let patience = if self.rules.may_exit { EXIT_PATIENCE } else { STATUS_PATIENCE };
                Exiting { failure, until: out.now + patience }
            }
            (Command::Doubt(failure), Stopped) if failure.kind == Kind::PortTaken => {
                self.die(failure, out)
            }
            (Command::Doubt(failure), Running { .. } | Done | Reused) => self.die(failure, out),
            (
                Command::Doubt(_),
                state @ (Stopped | Starting(_) | Exiting { .. } | Stopping(_) | Died),
            ) => state,

            (Command::Leave, state) => {
                let queued = Stop { stage: StopStage::Queued, ..Stop::PLAIN };
                match state {
                    Starting(Step::Late(_)) | Stopped | Died | Reused => return state,
                    Stopping(Stop { then: Afterwards::StayDead, .. }) => return state,
                    Stopping(stop) => return Stopping(Stop { then: Afterwards::Rest, ..stop }),
                    Done if !self.has_tree => return state,
                    Starting(ref step) => {
                        out.ask(Effect::EndProbing(self.id));
                        if let Some(wait) = step.wait(out.now, Vec::new()) {
                            out.emit(Event::WaitAbandoned { service: self.id.service, wait });
                        }
                    }
                    // Those that need it could not stop politely.
                    Running { is_paused: true, .. }
                    | Running { pending: Some(Intervention::Pause), .. } => {
                        out.ask(Effect::Intervene(self.id, Intervention::Resume))
                    }
                    Running { .. } | Exiting { .. } | Done => {}
                }
                if self.has_tree { Stopping(queued) } else { Stopped }
            }
            (Command::TearDown, Stopping(stop @ Stop { stage: StopStage::Queued, .. })) => {
                self.stop(Stop { stage: StopStage::Begun, ..stop }, out)
            }
            (Command::TearDown, Died) => {
                self.stop(Stop { then: Afterwards::StayDead, ..Stop::PLAIN }, out)
            }
            (Command::TearDown, state) => state,

            (Command::Tick, Starting(step)) => Starting(self.attempt().check_deadline(step, out)),
            (Command::Tick, Exiting { failure, .. }) => self.die(failure, out),
            (Command::Tick, state) => state,
        }
    }
}
