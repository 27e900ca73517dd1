//! The one loop: it waits, and turns what happens into the machine's inputs.

use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use mio::{Events, Poll, Token, Waker};
use neo_harness_runstate::internal::model::{RunInfo, ServiceState, ServiceView};
use neo_harness_runstate::internal::store::{
    JournalEntry, Keep, LOG_LIMIT, LockedRun, keep_newest, times_path,
};
use neo_harness_runstate::internal::sys::{expect_descriptors, make_room_for, readable_among};

use super::anchors::{AnchorChange, Task};
use super::attached_run::AttachedRun;
use super::children::Children;
use super::data::DataCopies;
use super::evidence::{is_asked_to_keep_logs, warn_of_cut};
use super::inbox::Inbox;
use super::log_dir::LogLocks;
use super::messages::Translator;
use super::network::{Network, outside_attempts_since};
use super::options::{RunOptions, Work};
use super::readiness::Readiness;
use super::relay::Relay;
use super::reload::Reload;
use super::state_watch::StateWatch;
use super::triggers::Triggers;
use crate::control::{self, Asked};
use crate::machine::{Attached, Input, Machine, Progress, Purpose};
use crate::model::{
    Answer, Conclusion, Ending, Event, Failure, Mode, Outcome, Request, RequestId, Who,
};
use crate::plan::{Plan, ServicePlan};
use crate::probe::final_check::ServingCheck;
use crate::sources::Recorder;
use crate::sys;

/// Those between are anchors' pids, and those above belong to the control socket.
const WAKER: Token = Token(0);
const TRIGGERS: Token = Token(1);
const ATTACHED_RUN: Token = Token(1 << 30);
const CONTROL: Token = Token(ATTACHED_RUN.0 + 1);

/// Sees each event.
pub type Observer<'a> = &'a mut dyn FnMut(&Event);

pub struct Runtime {
    pub info: RunInfo,
    pub triggers: Triggers,
    pub(super) machine: Machine,
    pub(super) children: Children,
    pub(super) readiness: Readiness,
    pub(super) data: DataCopies,
    pub(super) serving: Option<ServingCheck>,
    pub(super) attached_to: Option<Box<AttachedRun>>,
    pub(super) server: Option<control::Server>,
    /// For a library's host, which has no server.
    pub(super) answers: HashMap<RequestId, Answer>,
    poll: Poll,
    polled: Events,
    pub(super) inbox: Inbox,
    /// Written in one piece, before anything could look.
    pub(super) unwritten: Vec<JournalEntry>,
    /// In a private network: how often something had tried to leave it when this run began.
    unrouted_before: Option<u64>,
    pub(super) log_locks: LogLocks,
    /// For a stack of the command line's own.
    pub(super) reload: Option<Reload>,
    /// The logs may explain a warning, so they stay after one.
    has_warned: bool,
}

impl Runtime {
    pub(super) fn new(
        mut plan: Plan,
        run: LockedRun,
        info: RunInfo,
        RunOptions { work, mode, adoption, tokens, follow_output, copies_test_output, .. }: RunOptions,
        triggers: &mut Triggers,
    ) -> io::Result<Self> {
        let attached_to = match work {
            Work::Stack(_) => None,
            Work::Exec(_, run) => Some(run),
        };
        let is_private = attached_to.as_ref().map_or(&info, |run| &run.view().info).is_isolated;
        let unrouted_before = is_private.then(sys::unrouted_attempts);
        let poll = Poll::new()?;
        let registry = poll.registry();
        make_room_for(registry);
        // An anchor's channel, a port's reservation, and the final check's connection.
        expect_descriptors(registry, 3 * plan.services.len());
        let bind = || control::Server::bind(&run.dir.control_socket_path(), registry, CONTROL);
        let server = (mode != Mode::Library && !info.lacks_socket).then(bind).transpose()?;
        if info.detached {
            let watch = StateWatch::open(&run.dir).map_err(|cause| {
                plan.notes.push(format!(
                    "the run will not notice if its state is removed: inotify failed: {cause}"
                ))
            });
            triggers.state = watch.ok();
        }
        triggers.register(registry, TRIGGERS)?;
        attached_to.iter().try_for_each(|run| run.register(registry, ATTACHED_RUN))?;
        let rules = plan.rules(mode, triggers.began.elapsed());
        let views = plan.services.iter().map(ServicePlan::view).collect();
        let inbox = Inbox {
            inputs: triggers.take_signals().into_iter().chain([Input::Tick]).collect(),
            remarks: [Event::RunStarted]
                .into_iter()
                .chain(plan.notes.iter().cloned().map(Event::Warning))
                .collect(),
        };
        let mut children = Children::new(plan, run, adoption, tokens, registry)?;
        children.follow_output = follow_output;
        children.copies_test_output = copies_test_output;
        let attached = attached_to.as_ref().map(|run| Attached::new(run.view(), run.purpose));
        Ok(Self {
            machine: Machine::new(rules, views, attached),
            readiness: Readiness::new(Waker::new(registry, WAKER)?),
            data: DataCopies::new(),
            serving: None,
            answers: HashMap::new(),
            polled: Events::with_capacity(256),
            unwritten: Vec::new(),
            unrouted_before,
            log_locks: LogLocks::default(),
            reload: None,
            has_warned: false,
            info,
            triggers: std::mem::take(triggers),
            children,
            attached_to,
            server,
            poll,
            inbox,
        })
    }

    pub(super) fn adopt_network(&mut self, network: Network, relays: Vec<Relay>) -> io::Result<()> {
        network.channels().try_for_each(|it| sys::register(self.poll.registry(), it, TRIGGERS))?;
        self.children.adopt_network(network, relays).inspect_err(|_| self.children.end_relays())
    }

    pub fn plan(&self) -> &Plan {
        &self.children.plan
    }

    pub fn view(&self, service: usize) -> &ServiceView {
        self.machine.view(service)
    }

    /// Runs until every service is ready and there is no test. False if the run is over instead.
    pub fn run_until_holding(&mut self, observer: Observer<'_>) -> bool {
        loop {
            self.settle(observer);
            if self.machine.is_holding() || self.is_over() {
                return self.machine.is_holding();
            }
            self.wait();
        }
    }

    /// Handles all that has happened, without waiting. Call it again once `wake_source` is
    /// readable, or by the time that it returns.
    pub fn turn(&mut self, observer: Observer<'_>) -> Option<Instant> {
        self.gather(Some(Duration::ZERO));
        self.settle(observer);
        self.deadline()
    }

    pub fn wake_source(&self) -> io::Result<OwnedFd> {
        self.poll.registry().as_fd().try_clone_to_owned()
    }

    pub fn submit(&mut self, id: RequestId, request: Request) {
        // A death from before the request must be heard first.
        self.data.hear(&request, &self.children.plan);
        self.collect_deaths_before(&request);
        self.gather(Some(Duration::ZERO));
        self.inbox.push(Input::Request(id, request));
    }

    /// A start leaves alone what is running, so it must not take a dead service for one.
    fn collect_deaths_before(&mut self, request: &Request) {
        let task = |service| Task::Child(Who::Service(self.machine.latest_start(service)));
        let seems_running = |&service: &usize| {
            matches!(self.view(service).state, ServiceState::Ready | ServiceState::Paused)
        };
        let services = self.plan().started_unless_running(request).into_iter();
        let tasks: Vec<_> = services.filter(seems_running).map(task).collect();
        self.children.anchors.collect_deaths(&tasks);
    }

    pub fn take_answer(&mut self, id: RequestId) -> Option<Answer> {
        self.answers.remove(&id)
    }

    /// Brings a service's log up to date. Its anchor writes it, and may be behind.
    pub fn flush_log(&mut self, service: usize) {
        self.children.anchors.flush(Task::Child(Who::Service(self.machine.latest_start(service))));
    }

    pub fn stop_following_output(&mut self) {
        self.children.follow_output = false;
    }

    /// Ends a holding run as `down` would. A run whose user has failed keeps its logs.
    pub fn release(&mut self, has_user_failed: bool) {
        self.gather(Some(Duration::ZERO));
        self.triggers.has_user_failed = has_user_failed;
        self.inbox.push(Input::Release);
    }

    pub fn fail(&mut self, failure: Failure) {
        self.inbox.push(Input::Failed(failure));
    }

    /// Runs to the end, and clears the run's state.
    pub fn finish(&mut self, observer: Observer<'_>) -> Ending {
        loop {
            self.settle(observer);
            if self.is_over() {
                break;
            }
            self.wait();
        }
        self.data.cancel();
        self.inbox.inputs.extend(self.children.clear_resources().map(Input::Failed));
        // The terminal signals the test and us together, but we may be told last.
        self.inbox.inputs.extend(self.triggers.take_signals());
        self.settle(observer);
        self.children.end_relays();
        for &service in &self.children.long_logs {
            let log = &self.view(service).log;
            let _ = keep_newest(log, &times_path(self.children.run.dir.path(), log), LOG_LIMIT);
        }
        self.log_locks = LogLocks::default();
        let ending = self.ending();
        let unrouted = self
            .unrouted_before
            .filter(|_| ending.outcome != Outcome::Passed && ending.signal().is_none());
        unrouted
            .and_then(outside_attempts_since)
            .into_iter()
            .for_each(|text| observer(&Event::Warning(text)));
        if let Some(run) = self.attached_to.as_mut().filter(|_| ending.signal().is_none())
            && (ending.outcome != Outcome::Passed || self.triggers.has_user_failed)
        {
            run.disturbances().into_iter().for_each(|text| observer(&Event::Warning(text)));
        }
        let dir = &self.children.run.dir;
        let needs_logs = !matches!(ending.outcome, Outcome::Passed | Outcome::Cancelled)
            || self.triggers.has_user_failed
            || self.has_warned;
        // A worker leaves that to the client that it works for. The run may have ended meanwhile.
        if let Some(run) = self.attached_to.as_ref().filter(|run| run.purpose != Purpose::Worker)
            && needs_logs
            && let Ok(journal) = dir.state().run(run.view().info.id).journal()
        {
            let _ = journal.append(&[JournalEntry::KeepLogs {}]);
        }
        let keeps = needs_logs || ending.outcome != Outcome::Passed || is_asked_to_keep_logs(dir);
        let logs = dir.retire(if keeps { Keep::Logs } else { Keep::Nothing });
        let cuts = self.machine.views().filter_map(|it| warn_of_cut(it, dir, logs.as_deref()));
        cuts.for_each(|event| observer(&event));
        observer(&Event::RunEnded { ending, logs });
        ending
    }

    /// Tells the machine of a failure that has come after the end, such as a report's.
    pub fn fail_late(&mut self, failure: Failure) -> Ending {
        self.machine.handle(Input::Failed(failure), Instant::now());
        self.ending()
    }

    /// Tells other commands how the run went. They have the journal open, or are connected.
    pub fn conclude(&mut self, conclusion: Conclusion) {
        let end = JournalEntry::Ended(serde_json::json!(conclusion));
        let _ = self.children.run.journal.append(&[end]);
        if let Some(server) = self.server.take() {
            server.end(conclusion, self.poll.registry());
        }
    }

    pub fn ending(&self) -> Ending {
        self.machine.ending().unwrap_or(Ending::ERROR)
    }

    fn is_over(&self) -> bool {
        self.machine.ending().is_some() && self.children.anchors.is_empty()
    }

    /// Feeds the machine all that has happened, and then a batch of services that may start.
    fn settle(&mut self, observer: Observer<'_>) {
        self.feed_machine(observer);
        for start in self.readiness.take_batch(&mut self.children) {
            self.inbox.progress(start, Progress::PortsFree);
            self.feed_machine(observer);
        }
        self.children.spawner.discard_the_rest();
    }

    fn feed_machine(&mut self, observer: Observer<'_>) {
        let mut has_warned = self.has_warned;
        let observer: Observer<'_> = &mut |event| {
            has_warned = has_warned || !event.warnings(|_| None).is_empty();
            observer(event);
        };
        loop {
            self.inbox.remarks.drain(..).for_each(|event| observer(&event));
            if self.inbox.inputs.is_empty() {
                self.write_journal();
            }
            let Some(input) = self.inbox.inputs.pop_front() else { break };
            for effect in self.machine.handle(input, Instant::now()) {
                self.perform(effect, observer);
            }
        }
        self.has_warned = has_warned;
    }

    pub(super) fn write_journal(&mut self) {
        let LockedRun { journal, dir, .. } = &self.children.run;
        if let Err(cause) = journal.append(&std::mem::take(&mut self.unwritten)) {
            let problem =
                format!("cannot write the run's state in {}: {cause}", dir.path().display());
            self.inbox.push(Input::JournalFailed(Failure::setup(problem)));
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let deadlines = [
            self.machine.deadline(),
            self.readiness.deadline(),
            self.serving.as_ref().map(ServingCheck::deadline),
            self.children.anchors.deadline(),
            self.attached_to.as_ref().and_then(|run| run.deadline()),
            self.triggers.expires,
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Sleeps until something happens or is due. While a test runs, that may be never.
    fn wait(&mut self) {
        let deadline = self.deadline();
        // epoll counts in whole milliseconds, which is longer than a quick service takes.
        if deadline.is_some() {
            readable_among(&[Some(self.poll.registry().as_fd())], deadline);
        }
        self.gather(deadline.map(|_| Duration::ZERO));
    }

    /// Everything that has happened comes before any deadline: after Ctrl-Z and `fg`, both wait.
    fn gather(&mut self, timeout: Option<Duration>) {
        let tokens = self.ready_tokens(timeout);
        let recorder = self.reload.as_mut().and_then(|reload| reload.recorder.as_mut());
        recorder.into_iter().for_each(Recorder::forget_snapshot);
        let requests = self.receive_requests(&tokens);
        let Self { machine, children, readiness, data, inbox, triggers, .. } = self;
        if tokens.contains(&TRIGGERS) || triggers.expires.is_some() {
            inbox.inputs.extend(triggers.take());
            if let Some(failure) = children.network.as_mut().and_then(Network::lost_relay) {
                children.end_relays();
                inbox.push(Input::Failed(failure));
            }
        }
        if let Some(run) = &mut self.attached_to
            && (tokens.contains(&ATTACHED_RUN)
                || run.deadline().is_some_and(|at| at <= Instant::now()))
        {
            inbox.push(Input::Observed(run.listen(self.poll.registry(), ATTACHED_RUN).into()));
        }
        tokens
            .iter()
            .filter(|&&token| token < ATTACHED_RUN)
            .for_each(|&token| children.anchors.listen(token));
        children.anchors.turn();
        for event in std::mem::take(&mut children.anchors.events) {
            triggers.has_child_events |= matches!(event.change, AnchorChange::Gone(_));
            Translator { children, readiness, inbox }.hear(event);
        }
        if std::mem::take(&mut triggers.has_child_events) {
            children.anchors.reap_children();
        }
        readiness.turn(machine, children, inbox);
        data.turn(&mut children.plan, inbox);
        inbox.inputs.extend(requests);
        self.check_serving();
        // Whoever ends the run is told of the deaths that came with that word.
        let inputs = self.inbox.inputs.make_contiguous();
        inputs.sort_by_key(|input| matches!(input, Input::Release | Input::Down));
        self.inbox.push(Input::Tick);
    }

    fn receive_requests(&mut self, tokens: &[Token]) -> Vec<Input> {
        let receive = |&token: &Token| {
            Some(match self.server.as_mut()?.listen(token, self.poll.registry())? {
                Asked::Down => Input::Down,
                Asked::Request(id, request) => {
                    if let Err(error) = self.reload_for(&request) {
                        self.server.as_mut()?.answer(id, Failure::refused(error).into());
                        return None;
                    }
                    self.data.hear(&request, &self.children.plan);
                    self.collect_deaths_before(&request);
                    Input::Request(id, request)
                }
            })
        };
        tokens.iter().filter(|&&token| token >= CONTROL).filter_map(receive).collect()
    }

    /// A start uses today's config and env files.
    fn reload_for(&mut self, request: &Request) -> Result<(), Box<dyn Error>> {
        let plan = &mut self.children.plan;
        if let Some(reload) = self.reload.as_mut().filter(|_| request.action.starts())
            && reload.update(plan, request.variables.as_ref())?
        {
            self.data.setup.clone_from(&reload.planned);
            let rules = plan.services.iter().map(|service| service.rules.clone()).collect();
            self.inbox.push(Input::Replanned(rules, plan.order.clone()));
        }
        Ok(())
    }

    fn ready_tokens(&mut self, mut timeout: Option<Duration>) -> Vec<Token> {
        let mut tokens = Vec::new();
        while self.poll.poll(&mut self.polled, timeout).is_ok() {
            let before = tokens.len();
            tokens.extend(self.polled.iter().map(|event| event.token()));
            if tokens.len() - before < self.polled.capacity() {
                break;
            }
            timeout = Some(Duration::ZERO);
        }
        tokens
    }
}
