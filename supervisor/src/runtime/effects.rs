//! Performing what the machine asks for.

use std::os::fd::BorrowedFd;
use std::time::SystemTime;

use neo_harness_runstate::internal::model::{ServiceKind, StopOutcome, TestSettings};
use neo_harness_runstate::internal::store::JournalEntry;

use super::anchors::Task;
use super::event_loop::{Observer, Runtime};
use super::evidence::test_prepared;
use crate::anchor::Order;
use crate::machine::{
    DataOutcome, Effect, End, Input, Observation, Progress, ServiceInput, Stage, TestInput,
};
use crate::model::{DataTask, Event, Failure, StartId, When, Who};
use crate::probe::final_check::{CommandTry, ServingCheck, examine_all, is_running, taken_ports};

impl Runtime {
    pub(super) fn perform(&mut self, effect: Effect, observer: Observer<'_>) {
        let Self { machine, children, readiness, inbox, triggers, .. } = self;
        match effect {
            Effect::Prepare(start) => match self.prepare(start) {
                Ok(prepared) => self.inbox.progress(start, prepared),
                Err(failure) => self.inbox.push_first(start, ServiceInput::Failed(failure)),
            },
            Effect::CheckPorts { start, trusts_reservation } => {
                if let Some(taken) = readiness.check_ports(start, trusts_reservation, children) {
                    inbox.push_first(start, ServiceInput::Progress(taken));
                }
            }
            Effect::Spawn(who @ Who::Service(start)) => {
                if let Err(cause) = readiness.spawn(start, children) {
                    inbox.push_first(start, ServiceInput::Ended(End::Gone(StopOutcome::default())));
                    inbox.push_first(
                        start,
                        ServiceInput::Failed(Failure::not_started(children.name(who), cause)),
                    );
                }
            }
            Effect::Spawn(Who::Test) => {
                observer(&match &self.attached_to {
                    Some(run) => test_prepared(run.view().services.iter()),
                    None => test_prepared(machine.views()),
                });
                match children.spawn_test(machine.latest_test()) {
                    Ok(command) => observer(&Event::TestCommand(command)),
                    Err(cause) => {
                        inbox.push(Input::Failed(Failure::not_started(None, cause)));
                        inbox.push(Input::Test(TestInput::Gone(StopOutcome::default())));
                    }
                }
            }
            Effect::TakeExports(start) => {
                let deadline = machine.time_limit();
                let mut wait = |pipe: BorrowedFd<'_>| {
                    let waited = triggers.wait(Some(pipe), deadline);
                    waited.map_err(|inputs| inbox.inputs.extend(inputs)) == Ok(true)
                };
                if let Err(failure) = children.take_exports(start.service, &mut wait) {
                    inbox.push_first(start, ServiceInput::Failed(failure));
                }
            }
            Effect::NoteServer(StartId { service, .. }) => {
                self.data.note_server(service, machine.view(service).pid, &children.plan)
            }
            Effect::CopyData(owner, task) => self.copy_data(owner, task),
            Effect::Probe(start, probing) => readiness.probe(start, probing),
            Effect::FindOccupants(start) => {
                inbox.progress(start, readiness.find_occupants(start, children))
            }
            Effect::FindListeners(start) => {
                inbox.progress(start, readiness.find_listeners(start, machine.view(start.service)))
            }
            Effect::EndProbing(start) => readiness.end(start, children),
            Effect::Intervene(start, how) => {
                children.anchors.order(Task::Child(Who::Service(start)), &Order::Intervene(how))
            }
            Effect::Stop(who, mode) => children.anchors.order(Task::Child(who), &Order::Stop(mode)),
            Effect::SkipGrace => children.anchors.skip_grace(),
            Effect::Check(stage) => self.begin_check(stage),
            Effect::AbandonCheck => {
                for service in self.serving.take().iter().flat_map(ServingCheck::unfinished) {
                    readiness.commands.stop_those_of(service, &mut children.anchors);
                }
            }
            Effect::CheckListeners(start, view) => {
                let found = examine_all(std::slice::from_ref(&view), When::BeforeStop).pop();
                // If the program itself has ended, its anchor tells how.
                if let Some(failure) = found.filter(|_| is_running(&view)) {
                    inbox.push_first(start, ServiceInput::Failed(failure));
                }
            }
            Effect::Note(entry) => self.unwritten.push(entry),
            Effect::NoteVariables => {
                let plan = &children.plan;
                let outside_env = children.network.as_mut().map(|network| network.publish(plan));
                let terms = TestSettings { outside_env, ..plan.test_terms() };
                self.unwritten.push(JournalEntry::Ready { env: plan.exported(), terms });
            }
            Effect::WarnOfUnsetVariables => {
                for (name, error) in children.plan.unexported() {
                    observer(&Event::Warning(format!("`{name}` is left unset: {error}")));
                }
            }
            Effect::WriteJournal => self.write_journal(),
            Effect::Answer(id, answer) => match &mut self.server {
                Some(server) => server.answer(id, answer),
                None => drop(self.answers.insert(id, answer)),
            },
            Effect::Emit(event) => {
                if let (Event::Spawned { ids, .. }, Some(run)) = (&event, &mut self.attached_to) {
                    run.own_spawns.push(ids.spawn);
                }
                observer(&event)
            }
        }
    }

    /// Its sources are read before its spawn, so that an edit during its start makes it stale.
    fn prepare(&mut self, start: StartId) -> Result<Progress, Failure> {
        let prepared = self.readiness.prepare(start, &mut self.children)?;
        let recorder = self.reload.as_mut().and_then(|reload| reload.recorder.as_mut());
        let service = &self.children.plan.services[start.service];
        let (rules, name) = (&service.rules, &service.rules.name);
        let has_old_data = rules.kind == ServiceKind::Container
            && rules.data_of == Some(start.service)
            && !self.data.take_novelty(start.service);
        self.data.started_at.insert(start.service, SystemTime::now());
        if let Some((recorder, job)) = recorder.zip(self.readiness.job(start)) {
            let warnings = match has_old_data {
                true => recorder.record_on_old_data(name).map(|()| Vec::new()),
                false => recorder.record(name, &service.commands(), job, self.machine.views()),
            };
            let unnoted = |cause| {
                Failure::not_started(Some(name), format!("cannot note its sources: {cause}"))
            };
            self.inbox.remarks.extend(warnings.map_err(unnoted)?.into_iter().map(Event::Warning));
        }
        Ok(prepared)
    }

    /// Steps that the cache spares are never prepared, but can become stale all the same.
    fn copy_data(&mut self, owner: usize, task: DataTask) {
        let plan = &self.children.plan;
        let recorder = self.reload.as_mut().and_then(|reload| reload.recorder.as_mut());
        if let (Some(recorder), DataTask::Fetch { .. }, true) =
            (recorder, task, plan.caches_data(owner))
        {
            for step in plan.data_members(owner).into_iter().filter(|&it| it != owner) {
                let (name, commands) =
                    (&plan.services[step].rules.name, plan.services[step].commands());
                let job = plan.sketch(step).map_err(std::io::Error::other);
                if let Err(cause) =
                    job.and_then(|job| recorder.record(name, &commands, &job, self.machine.views()))
                {
                    let failure = Failure::not_started(
                        Some(name),
                        format!("cannot note its sources: {cause}"),
                    );
                    return self.inbox.push(Input::Data(owner, DataOutcome::Failed(failure)));
                }
            }
        }
        self.data.begin(owner, task, plan, self.readiness.waker.clone(), &mut self.inbox);
    }

    fn begin_check(&mut self, stage: Stage) {
        if stage == Stage::Serving {
            let waker = self.readiness.waker.clone();
            self.serving = Some(match &mut self.attached_to {
                Some(run) => ServingCheck::begin(run.refresh().services.iter(), waker),
                None => ServingCheck::begin(self.machine.views(), waker),
            });
            return self.check_serving();
        }
        let when = if self.plan().tests().is_empty() { When::AfterReady } else { When::DuringTest };
        let views: Vec<_> = self.machine.views().cloned().collect();
        // The tests of a run that is shared or detached have launchers, and checks, of their own.
        let has_had_tests = !self.info.is_shared && !self.info.detached;
        let taken = has_had_tests
            .then(|| taken_ports(&views, &[self.info.launcher], self.info.is_isolated));
        self.inbox.push(match &mut self.attached_to {
            Some(run) => Input::Observed(run.observe(stage).into()),
            None => {
                Input::Examined([examine_all(&views, when), taken.unwrap_or_default()].concat())
            }
        });
    }

    pub(super) fn check_serving(&mut self) {
        let Self { machine, children, readiness, inbox, serving: Some(check), .. } = self else {
            return;
        };
        for CommandTry { service, context, text, limit, reply } in check.turn() {
            let token = children.tokens.next_token();
            let child = children.plan.bind_live_probe(&service, &context, &text, token);
            readiness.commands.run(service, child, limit, reply, children);
        }
        let attached = self.attached_to.as_mut().map(|run| run.refresh());
        let view = |index| attached.map_or_else(|| machine.view(index), |run| &run.services[index]);
        for service in check.settle(view) {
            readiness.commands.stop_those_of(&service, &mut children.anchors);
        }
        inbox.remarks.extend(check.warnings.drain(..).map(Event::Warning));
        let Some(serving) = check.take_results() else { return };
        self.serving = None;
        inbox.push(match &mut self.attached_to {
            Some(run) => {
                Input::Observed(Observation { serving, ..run.observe(Stage::Serving) }.into())
            }
            None => Input::Served(serving),
        });
    }
}
