//! From what anchors say to the machine's inputs.

use neo_harness_runstate::internal::sys::{SpawnError, SpawnStep};

use super::anchors::{AnchorChange, AnchorEvent, Task};
use super::children::Children;
use super::inbox::Inbox;
use super::readiness::Readiness;
use crate::anchor::Message;
use crate::machine::{End, Input, ServiceInput, TestInput};
use crate::model::{Event, Failure, Kind, Spawned, StartId, Who, user_daemons_left};
use crate::plan::ServicePlan;
use crate::probe::{Check, Round};

const CANNOT_EXECUTE: i32 = 126;
const NOT_FOUND: i32 = 127;

pub struct Translator<'a> {
    pub children: &'a mut Children,
    pub readiness: &'a mut Readiness,
    pub inbox: &'a mut Inbox,
}

impl Translator<'_> {
    pub fn hear(&mut self, AnchorEvent { task, spawn, anchor, change }: AnchorEvent) {
        if let AnchorChange::Gone(outcome) = &change {
            self.children.forget(task, spawn, outcome);
            if let Task::Child(Who::Service(start)) = task {
                self.inbox
                    .inputs
                    .extend(self.children.clear_container(start.service).map(Input::Failed));
            }
            if let Task::Probe(_) = task {
                self.inbox
                    .remarks
                    .extend(user_daemons_left("a probe", outcome).map(Event::Warning));
            }
        }
        let ids = |pid| Spawned { spawn, pgid: anchor, pid };
        let input = match (task, change) {
            (Task::Probe(spawn), change) => {
                self.readiness.commands.hear(spawn, change, &self.children.plan).map(Input::Failed)
            }
            (Task::Child(Who::Test), change) => self.of_test(change, ids),
            (Task::Child(Who::Service(start)), change) => {
                self.of_service(start, change, ids).map(|input| Input::Service(start, input))
            }
        };
        self.inbox.inputs.extend(input);
    }

    fn of_test(&self, change: AnchorChange, ids: impl Fn(i32) -> Spawned) -> Option<Input> {
        let failure = self.failure_in(&change, Who::Test);
        Some(Input::Test(match change {
            AnchorChange::Gone(outcome) => TestInput::Gone(outcome),
            AnchorChange::Message(Message::Started { pid }) => TestInput::Spawned(ids(pid)),
            AnchorChange::Message(Message::Exited(exit)) => TestInput::Exited(exit),
            AnchorChange::Message(Message::Leaked(leaked)) => TestInput::Leaked(leaked),
            AnchorChange::Message(Message::NotStarted(SpawnError {
                step: SpawnStep::Execute,
                errno,
            })) => TestInput::NotRunnable(
                if errno == libc::ENOENT { NOT_FOUND } else { CANNOT_EXECUTE },
                failure?,
            ),
            AnchorChange::Message(_) | AnchorChange::AnchorKilled => {
                return failure.map(Input::Failed);
            }
        }))
    }

    fn of_service(
        &mut self,
        start: StartId,
        change: AnchorChange,
        ids: impl Fn(i32) -> Spawned,
    ) -> Option<ServiceInput> {
        let failure = self.failure_in(&change, Who::Service(start)).map(ServiceInput::Failed);
        Some(match change {
            AnchorChange::Gone(outcome) => ServiceInput::Ended(End::Gone(outcome)),
            AnchorChange::AnchorKilled => failure?,
            AnchorChange::Message(message) => match message {
                Message::Started { pid } => ServiceInput::Spawned(ids(pid)),
                Message::Exited(exit) => ServiceInput::Ended(End::Program(exit)),
                Message::Emptied(exit) => ServiceInput::Ended(End::Emptied(exit)),
                Message::OrphanCrashed(exit) => ServiceInput::Ended(End::OrphanCrashed(exit)),
                Message::OrphanExited(exit) => ServiceInput::Ended(End::OrphanExited(exit)),
                Message::WatcherCrash(line) => ServiceInput::WatcherCrash(line),
                Message::StopBegan => ServiceInput::StopBegan,
                Message::StopCommandFailed(what) => ServiceInput::StopCommandFailed(what),
                Message::Intervened(result) => ServiceInput::Intervened(result),
                Message::Matched(probe, groups) => {
                    self.readiness.round(start)?.pass(|index, _| index == probe);
                    let groups = Some(&groups).filter(|groups| !groups.is_empty())?;
                    self.readiness.capture(start, groups, self.children)?
                }
                message => {
                    self.note_output(start, message);
                    failure?
                }
            },
        })
    }

    /// What a service has written is for its probes and the reports, and needs no decision.
    fn note_output(&mut self, start: StartId, message: Message) {
        let (service, round) = (start.service, self.readiness.round(start).into_iter());
        match message {
            Message::Output => {
                round.for_each(Round::hasten);
                self.inbox.remarks.push(Event::Output { service });
                if self.children.follow_output {
                    self.children.ask_for_output(start);
                }
            }
            Message::Notified => {
                round.for_each(|round| round.pass(|_, check| matches!(check, Check::Notify)))
            }
            Message::LogFailed(cause) => {
                let ServicePlan { rules, log, .. } = &self.children.plan.services[service];
                let warning = format!(
                    "the log of {} is incomplete: cannot write {}: {cause}",
                    rules.name,
                    log.display()
                );
                self.inbox.remarks.push(Event::Warning(warning));
            }
            Message::LogOverLimit => self.children.long_logs.extend([service]),
            Message::StopOutput(bytes) => {
                self.inbox.remarks.push(Event::StopOutput { service, bytes })
            }
            _ => {}
        }
    }

    fn failure_in(&self, change: &AnchorChange, who: Who) -> Option<Failure> {
        let name = self.children.name(who);
        Some(match change {
            AnchorChange::AnchorKilled => Failure::anchor_killed(name),
            AnchorChange::Message(Message::Interrupted(signal)) => {
                Failure::anchor_interrupted(name, *signal)
            }
            AnchorChange::Message(Message::ForbiddenLine { pattern, line }) => {
                Failure::forbidden_line(name?, pattern, line)
            }
            AnchorChange::Message(Message::Lost(how)) => {
                Failure::new(Kind::Died, name, format!("{} {how}", name?))
            }
            AnchorChange::Message(Message::Broken(cause)) => Failure::not_started(name, cause),
            AnchorChange::Message(Message::NotStarted(error)) => Failure::not_started(
                name,
                self.children.explain_spawn_error(Task::Child(who), *error),
            ),
            AnchorChange::Message(_) | AnchorChange::Gone(_) => return None,
        })
    }
}
