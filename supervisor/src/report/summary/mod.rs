//! All that has happened so far in a run.

mod explain;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use neo_harness_runstate::Process;
use neo_harness_runstate::internal::model::{Parent, Role, RunId, RunInfo, SpawnId, StopOutcome};

use super::excerpt::{Explanation, TAIL_LINES};
use super::window::LogWindow;
use crate::logs::tail;
use crate::model::{
    Cancellation, Ending, Event, Exit, Failure, Outcome, Wait, Who, hide_secrets, test_title,
};
use crate::plan::{Plan, ServicePlan};

#[derive(Debug)]
pub struct Summary {
    pub run: RunId,
    pub parent: Option<Parent>,
    pub began: Instant,
    pub services: Vec<ServiceSummary>,
    /// All that are to run, in order.
    pub tests: Vec<TestSummary>,
    current_test: usize,
    pub failures: Vec<Failure>,
    /// Each once, in order.
    pub warnings: IndexSet<String>,
    pub cancellation: Option<Cancellation>,
    /// An error until the run has ended otherwise.
    pub ending: Ending,
    /// By index, the failures of starts that later ones have replaced.
    earlier: HashMap<usize, Explanation>,
    /// Likewise, the last lines of those starts.
    earlier_tails: HashMap<usize, Vec<String>>,
    /// Those since the run became ready, which a detached run has nowhere to print.
    late_warnings: Option<IndexSet<String>>,
    run_dir: PathBuf,
    /// `NEO_HARNESS_TMP`.
    pub tmp: PathBuf,
}

#[derive(Debug)]
pub struct ServiceSummary {
    pub name: String,
    pub role: Role,
    pub port: Option<u16>,
    pub ports: BTreeMap<String, u16>,
    pub log: PathBuf,
    pub starts: u32,
    /// Of its first start that got so far.
    pub ready_after: Option<Duration>,
    pub reused: bool,
    /// All its stops together.
    pub stop: StopOutcome,
    pub latest: StartSummary,
    passes_owner: bool,
}

#[derive(Debug, Default)]
pub struct StartSummary {
    pub spawn: Option<SpawnId>,
    pub exit: Option<Exit>,
    log_start: u64,
    stop_output: u64,
    abandoned_wait: Option<Wait>,
}

#[derive(Debug, Default)]
pub struct TestSummary {
    pub name: String,
    /// As a person would type it, without secrets.
    pub command: Option<String>,
    /// `None` if it never ran, or was cut short.
    pub ending: Option<Ending>,
    pub spawn: Option<SpawnId>,
    pub began: Option<Instant>,
    pub took: Duration,
    pub exit: Option<Exit>,
    pub leaked: Vec<Process>,
    window: LogWindow,
}

impl Summary {
    pub fn new(info: &RunInfo, plan: &Plan) -> Self {
        let summarize = |service: &ServicePlan| ServiceSummary {
            name: service.rules.name.clone(),
            role: service.rules.role,
            port: service.ports.known.main.map(|port| port.number),
            ports: service.ports.known.numbers(),
            log: service.log.clone(),
            starts: 0,
            ready_after: None,
            reused: false,
            stop: StopOutcome::default(),
            latest: StartSummary::default(),
            passes_owner: service.passes_owner(),
        };
        Self {
            parent: info.parent,
            services: plan.services.iter().map(summarize).collect(),
            tests: plan
                .tests()
                .iter()
                .map(|test| TestSummary { name: test.name.clone(), ..TestSummary::default() })
                .collect(),
            run_dir: plan.dir.path().to_owned(),
            tmp: plan.tmp_path(),
            ..Self::unstarted(info.id)
        }
    }

    /// Of a run that has got no further than its id.
    pub fn unstarted(run: RunId) -> Self {
        Self {
            run,
            parent: None,
            began: Instant::now(),
            services: Vec::new(),
            tests: Vec::new(),
            current_test: 0,
            failures: Vec::new(),
            warnings: IndexSet::new(),
            cancellation: None,
            ending: Ending::ERROR,
            earlier: HashMap::new(),
            earlier_tails: HashMap::new(),
            late_warnings: None,
            run_dir: PathBuf::new(),
            tmp: PathBuf::new(),
        }
    }

    pub fn absorb(&mut self, event: &Event) {
        self.warnings.extend(event.warnings(|who| self.name(who)));
        match event {
            Event::Ports { service, ports } => {
                let service = &mut self.services[*service];
                (service.port, service.ports) =
                    (ports.main.map(|port| port.number), ports.numbers());
            }
            &Event::Prepared { service, log_start } => {
                self.explain_earlier_start(service);
                self.services[service].latest =
                    StartSummary { log_start, ..StartSummary::default() };
            }
            Event::Spawned { who: Who::Service(start), ids } => {
                let service = &mut self.services[start.service];
                (service.latest.spawn, service.starts) = (Some(ids.spawn), service.starts + 1);
            }
            &Event::ServiceReady { service, after, reused, .. } => {
                self.services[service].ready_after.get_or_insert(after);
                self.services[service].reused = reused;
            }
            Event::Exited { who: Who::Service(start), exit } => {
                self.services[start.service].latest.exit = Some(*exit)
            }
            Event::WaitAbandoned { service, wait } => {
                self.services[*service].latest.abandoned_wait = Some(wait.clone())
            }
            &Event::StopOutput { service, bytes } => {
                self.services[service].latest.stop_output = bytes
            }
            Event::Stopped { who: Who::Service(start), outcome } => {
                let all = &mut self.services[start.service].stop;
                all.forced |= outcome.forced;
                all.survivors.extend_from_slice(&outcome.survivors);
                all.spared.extend_from_slice(&outcome.spared);
                all.user_daemons.extend_from_slice(&outcome.user_daemons);
                let commands =
                    all.shared_memory.take().into_iter().chain(outcome.shared_memory.clone());
                all.shared_memory = commands.reduce(|earlier, later| earlier + "; " + &later);
                all.suspects.extend_from_slice(&outcome.suspects);
            }
            Event::AllReady => self.late_warnings = Some(IndexSet::new()),
            Event::Warning(text) => {
                self.late_warnings.iter_mut().for_each(|all| all.extend([text.clone()]))
            }
            Event::Failure(failure) => self.failures.push(failure.clone()),
            Event::Cancelled(cause) => self.cancellation = Some(*cause),
            Event::RunEnded { ending, logs } => {
                self.ending = *ending;
                self.follow_logs_to(logs.as_deref());
            }
            &Event::TestBegins(index) => {
                self.tests[..index].last_mut().into_iter().for_each(|last| last.window.close());
                self.current_test = index;
            }
            Event::HeldAfterFailure(ending) => self.ending = *ending,
            other => self
                .tests
                .get_mut(self.current_test)
                .into_iter()
                .for_each(|test| test.absorb(other)),
        }
    }

    pub fn current_test(&self) -> Option<&TestSummary> {
        self.tests.get(self.current_test)
    }

    /// The first that failed, or else the latest.
    pub fn deciding_test(&self) -> Option<&TestSummary> {
        self.tests.iter().find(|test| test.has_failed()).or(self.current_test())
    }

    /// A new start is about to bury the lines that explain the last one's failures.
    fn explain_earlier_start(&mut self, service: usize) {
        for index in 0..self.failures.len() {
            if self.index_of(&self.failures[index]) == Some(service)
                && !self.earlier.contains_key(&index)
            {
                self.earlier.insert(index, self.services[service].evidence(&self.failures[index]));
                let tail = tail(&self.services[service].log, TAIL_LINES);
                self.earlier_tails.insert(index, tail);
            }
        }
    }

    fn follow_logs_to(&mut self, kept: Option<&Path>) {
        let windows = self.tests.iter_mut().flat_map(|test| test.window.paths());
        for log in self.services.iter_mut().map(|service| &mut service.log).chain(windows) {
            if let (Some(kept), Ok(name)) = (kept, log.strip_prefix(&self.run_dir)) {
                *log = kept.join(name);
            }
        }
    }

    pub(super) fn index_of(&self, failure: &Failure) -> Option<usize> {
        self.services.iter().position(|service| Some(&service.name) == failure.service.as_ref())
    }

    pub fn name(&self, who: Who) -> Option<&str> {
        match who {
            Who::Service(start) => Some(&self.services[start.service].name),
            Who::Test => None,
        }
    }

    pub fn spawn(&self, who: Who) -> Option<SpawnId> {
        match who {
            Who::Service(start) => self.services[start.service].latest.spawn,
            Who::Test => self.current_test()?.spawn,
        }
    }
}

impl TestSummary {
    pub fn has_failed(&self) -> bool {
        self.ending.is_some_and(|ending| ending.outcome != Outcome::Passed)
    }

    pub fn verdict(&self) -> Option<String> {
        let (Ending { outcome, exit_code }, title) = (self.ending?, test_title(&self.name));
        Some(match outcome {
            Outcome::Passed => format!("{title} passed"),
            Outcome::Failed => format!("{title} failed with status {exit_code}"),
            Outcome::Timeout => format!("{title} timed out"),
            Outcome::Error | Outcome::Cancelled => {
                format!("{title} could not be run (status {exit_code})")
            }
        })
    }
    fn absorb(&mut self, event: &Event) {
        match event {
            Event::Spawned { ids, .. } => {
                (self.spawn, self.began) = (Some(ids.spawn), Some(Instant::now()))
            }
            Event::Exited { exit, .. } => {
                self.exit = Some(*exit);
                self.took = self.began.map(|began| began.elapsed()).unwrap_or_default();
            }
            Event::TestCommand(command) => self.command = Some(command.clone()),
            Event::TestPrepared { logs } => self.window = LogWindow::open(logs),
            Event::Stopped { who: Who::Test, .. } if self.exit != Some(Exit::SUCCESS) => {
                self.window.hold_long_logs()
            }
            Event::TestJudged(ending) => self.ending = Some(*ending),
            Event::Leaked(leaked) => {
                self.leaked.clone_from(leaked);
                self.leaked.iter_mut().for_each(|it| it.command = hide_secrets(&it.command));
            }
            _ => {}
        }
    }
}
