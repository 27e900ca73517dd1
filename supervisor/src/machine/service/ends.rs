//! What it means, in each state, that a part of the tree has ended.

use neo_harness_runstate::internal::model::{Role, StopOutcome};

use super::state::{Service, State, Stop, StopStage};
use crate::machine::io::{Effect, End, Outbox, Probing};
use crate::machine::readiness::Step;
use crate::model::{Event, Exit, Failure, When, Who, stop_warnings};
use crate::plan::ServiceRules;
use crate::probe::final_check::crash_under_watcher;

/// What an end says of a service that nobody has asked to stop.
enum Meaning {
    Nothing,
    /// A one-shot has exited 0.
    Finished,
    StepFailed(Exit),
    /// `may_exit` covers it.
    Allowed,
    Death(Option<Exit>),
}

impl Service {
    pub(super) fn on_end(&mut self, state: State, mut end: End, out: &mut Outbox) -> State {
        use State::{Died, Done, Exiting, Reused, Running, Starting, Stopped, Stopping};
        let (name, who) = (self.rules.name.clone(), Who::Service(self.id));
        match &mut end {
            End::Program(exit) => out.emit(Event::Exited { who, exit: *exit }),
            End::Gone(outcome) => {
                let is_kill = matches!(state, Stopping(Stop { is_kill: true, .. }));
                self.has_stopped_cleanly = !(outcome.forced || is_kill || self.has_failed);
                outcome.forced &= !is_kill;
                (self.has_tree, out.forced) = (false, out.forced || outcome.forced);
                out.warnings.extend(
                    stop_warnings(Some(&name), outcome).map(|text| (self.id.service, text)),
                );
                out.emit(Event::Stopped { who, outcome: outcome.clone() });
            }
            End::OrphanCrashed(_) | End::OrphanExited(_) | End::Emptied(_) => {}
        }
        let death = |exit| Failure::died(&name, exit, out.when);
        let mut state = match (state, self.meaning_of(&end)) {
            (state @ Starting(Step::Probing { .. }), Meaning::Finished) => {
                out.ask(Effect::TakeExports(self.id));
                out.ask(Effect::Probe(self.id, Probing::ForReadiness));
                state
            }
            (
                state @ (Starting(Step::Probing { .. }) | Running { .. } | Exiting { .. }),
                Meaning::Allowed,
            ) if self.rules.may_finish => {
                (self.rules.role, self.view.role, self.view.live) =
                    (Role::Oneshot, Role::Oneshot, None);
                match state {
                    Starting(Step::Probing { since, .. }) => {
                        self.become_ready(Done, out.now - since, Vec::new(), Vec::new(), out)
                    }
                    _ => Done,
                }
            }
            (Starting(Step::Probing { .. }), Meaning::StepFailed(exit)) => {
                self.fail_start(Failure::step_failed(&name, exit), out)
            }
            (Starting(Step::Probing { .. }), Meaning::Allowed | Meaning::Death(_)) => {
                let failure = match end {
                    End::Program(exit) | End::OrphanCrashed(exit) => {
                        Failure::exited_early(&name, exit)
                    }
                    End::OrphanExited(_) | End::Emptied(_) | End::Gone(_) => {
                        Failure::died(&name, None, When::BeforeReady)
                    }
                };
                self.fail_start(failure, out)
            }
            (Running { .. } | Exiting { .. }, Meaning::Death(exit)) => self.die(death(exit), out),
            (Running { .. } | Exiting { .. }, Meaning::Allowed) => {
                self.view.has_exited = true;
                self.stop(Stop::CLEANUP, out)
            }
            (Stopping(stop @ Stop { stage: StopStage::Asked, .. }), Meaning::Death(exit)) => self
                .fail_stop(
                    Stop { stage: StopStage::Begun, is_lenient: true, ..stop },
                    death(exit),
                    out,
                ),
            (Stopping(stop @ Stop { stage: StopStage::Asked, .. }), Meaning::Allowed) => {
                Stopping(Stop { stage: StopStage::Begun, is_lenient: true, ..stop })
            }
            (Stopping(stop), _) => match self.judge_stop(stop, &end, out) {
                Some(failure) => self.fail_stop(stop, failure, out),
                None => Stopping(stop),
            },
            (
                state @ (Starting(_)
                | Running { .. }
                | Exiting { .. }
                | Stopped
                | Done
                | Died
                | Reused),
                _,
            ) => state,
        };
        if let End::Gone(StopOutcome { survivors, .. }) = &end {
            if !survivors.is_empty() {
                state = self.die(Failure::survivors(Some(&name), survivors), out);
            } else if let Stopping(stop) = state {
                state = self.after(stop);
            }
        }
        state
    }

    /// What the way in which a part of the tree has taken its stop says against the service.
    fn judge_stop(&mut self, stop: Stop, end: &End, out: &mut Outbox) -> Option<Failure> {
        let ServiceRules { name, role, stop: policy, stop_status, .. } = &self.rules;
        if stop.stage == StopStage::Asked {
            return None;
        }
        // The anchor may have read this only as the stop began, and a daemon may end with no status.
        if let Some(crash) = crash_under_watcher(&self.view).filter(|_| self.owes_stop_status) {
            return Some(crash);
        }
        let (&exit, is_main) = match end {
            End::Program(exit) => (exit, *role == Role::Server || *exit != Exit::SUCCESS),
            End::OrphanExited(exit) if *role == Role::Daemon => (exit, true),
            End::OrphanCrashed(exit) => (exit, false),
            End::OrphanExited(_) | End::Emptied(_) | End::Gone(_) => return None,
        };
        if exit.is_crash(policy.signal) {
            return Some(Failure::crashed(name, exit));
        }
        // It is lenient after a kill or a death, when the status says nothing of a stop.
        if !is_main || stop.is_lenient || !std::mem::take(&mut self.owes_stop_status) {
            return None;
        }
        if stop_status.is_none() && !exit.is_usual_for_a_stop(policy.signal) {
            let hint = "set stop_status to the statuses that are right";
            out.warn(self.id.service, format!("{name} {exit} when it was asked to stop; {hint}"));
        }
        let allowed = stop_status.as_ref().filter(|allowed| !allowed.contains(&exit.code()))?;
        Some(Failure::stop_status(name, exit, allowed))
    }

    fn meaning_of(&self, end: &End) -> Meaning {
        let may_exit = self.rules.may_exit;
        match (self.rules.role, end) {
            (Role::Oneshot, End::Program(Exit::SUCCESS)) => Meaning::Finished,
            (Role::Oneshot, End::Program(exit)) => Meaning::StepFailed(*exit),
            (Role::Oneshot, _)
            | (_, End::OrphanExited(_))
            | (Role::Daemon, End::Program(Exit::SUCCESS))
            | (Role::Server, End::OrphanCrashed(_)) => Meaning::Nothing,
            (Role::Server, End::Program(Exit::SUCCESS)) | (Role::Daemon, End::Emptied(None))
                if may_exit =>
            {
                Meaning::Allowed
            }
            // A daemon's orphan is the daemon itself.
            (_, End::Program(exit) | End::OrphanCrashed(exit)) => Meaning::Death(Some(*exit)),
            (_, End::Emptied(exit)) => Meaning::Death(exit.filter(|_| may_exit)),
            (_, End::Gone(_)) => Meaning::Death(None),
        }
    }
}
