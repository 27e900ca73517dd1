//! Scripted runs. Each step gives an input and names, in order, the effects that must follow.

pub use std::time::Duration;
use std::time::Instant;

use neo_harness_runstate::Process;
use neo_harness_runstate::internal::model::{Endpoint, SpawnId, StopPolicy};
pub use neo_harness_runstate::internal::model::{Role, ServiceKind, ServiceState, StopOutcome};
use neo_harness_runstate::internal::store::JournalEntry;
pub use nix::sys::signal::Signal;

pub use crate::machine::io::*;
pub use crate::machine::run::Machine;
pub use crate::machine::{Attached, Purpose};
pub use crate::model::*;
pub use crate::plan::{ReuseRule, Rules};
use crate::plan::{RunRules, ServiceRules, TestRules};
pub use crate::probe::final_check::Serving;

pub const SEGV: Exit = Exit::Signal(11);
pub const TIMEOUT: Duration = Duration::from_secs(10);
pub const MOMENT: Duration = Duration::from_millis(1);
pub const PORT: Place = Place::Tcp(Endpoint { address: None, port: 1 });
pub const START: Action = Action::Start;
pub const STOP: Action = Action::Stop { kill: false };
pub const KILL: Action = Action::Stop { kill: true };
pub const RESTART: Action = Action::Restart { kill: false };
pub const PAUSE: Action = Action::Intervene(Intervention::Pause);
pub const RESUME: Action = Action::Intervene(Intervention::Resume);
pub const RELOAD: Action = Action::Intervene(Intervention::Signal(Signal::SIGHUP));

/// Services named `s0`, `s1` and so on, each with the earlier ones that it needs.
pub fn stack(services: &[(Role, &[usize])]) -> Rules {
    let service = |(index, (role, after)): (usize, &(Role, &[usize]))| ServiceRules {
        name: format!("s{index}"),
        role: *role,
        after: after.to_vec(),
        autostart: true,
        may_exit: false,
        may_finish: false,
        data_of: None,
        captures: false,
        kind: ServiceKind::Tree,
        reuse: ReuseRule::Never,
        ready_timeout: Some(TIMEOUT),
        live_timeout: TIMEOUT,
        stop_status: None,
        stop: StopPolicy {
            signal: Signal::SIGINT,
            asks_group: true,
            grace: TIMEOUT,
            command: None,
            timeout: TIMEOUT,
        },
    };
    Rules {
        services: services.iter().enumerate().map(service).collect(),
        order: (0..services.len()).collect(),
        run: RunRules {
            tests: vec![TestRules { name: DEFAULT_SUITE.to_owned(), timeout: Some(TIMEOUT) }],
            deadline: None,
            holds_on_failure: false,
            strict: false,
            mode: Mode::Foreground,
            time_spent: Duration::ZERO,
            expects_both_signals: false,
        },
    }
}

pub fn one(role: Role) -> Rules {
    stack(&[(role, &[])])
}

pub fn server() -> Rules {
    one(Role::Server)
}

/// Two servers, of which the second needs the first.
pub fn pair() -> Rules {
    stack(&[(Role::Server, &[]), (Role::Server, &[0])])
}

impl Rules {
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn holding(self) -> Self {
        self.with(|rules| rules.run.tests.clear())
    }

    pub fn detached(self) -> Self {
        self.holding().with(|rules| rules.run.mode = Mode::Detached)
    }

    /// Adds a suite after the test.
    pub fn and_suite(self, name: &str) -> Self {
        self.with(|rules| {
            rules.run.tests.push(TestRules { name: name.to_owned(), timeout: Some(TIMEOUT) })
        })
    }

    pub fn strict(self) -> Self {
        self.with(|rules| rules.run.strict = true)
    }
}

/// An input, or one about the latest start of a service.
#[derive(Clone)]
pub enum Cue {
    Exactly(Input),
    Latest(usize, ServiceInput),
}

impl From<Input> for Cue {
    fn from(input: Input) -> Self {
        Self::Exactly(input)
    }
}

impl From<TestInput> for Cue {
    fn from(input: TestInput) -> Self {
        Input::Test(input).into()
    }
}

pub fn ids() -> Spawned {
    Spawned { spawn: SpawnId::mint(), pgid: 2, pid: 3 }
}

pub fn progress(service: usize, progress: Progress) -> Cue {
    Cue::Latest(service, ServiceInput::Progress(progress))
}

pub fn prepared(service: usize) -> Cue {
    progress(service, Progress::Prepared { ports: Default::default(), log_start: 7 })
}

pub fn free(service: usize) -> Cue {
    progress(service, Progress::PortsFree)
}

pub fn spawned(service: usize) -> Cue {
    Cue::Latest(service, ServiceInput::Spawned(ids()))
}

pub fn passed(service: usize) -> Cue {
    progress(service, Progress::ProbesPassed(vec![(PORT, Holder::Service)]))
}

pub fn ended(service: usize, end: End) -> Cue {
    Cue::Latest(service, ServiceInput::Ended(end))
}

pub fn exited(service: usize, exit: Exit) -> Cue {
    ended(service, End::Program(exit))
}

pub fn began(service: usize) -> Cue {
    Cue::Latest(service, ServiceInput::StopBegan)
}

pub fn gone(service: usize) -> Cue {
    ended(service, End::Gone(StopOutcome::default()))
}

pub fn intervened(service: usize) -> Cue {
    Cue::Latest(service, ServiceInput::Intervened(Ok(())))
}

pub fn test_gone() -> TestInput {
    TestInput::Gone(StopOutcome::default())
}

pub fn examined() -> Input {
    Input::Examined(Vec::new())
}

pub fn served() -> Input {
    Input::Served(Vec::new())
}

pub fn signal(signal: Signal, from_terminal: bool) -> Input {
    Input::Signal { signal, from_terminal }
}

pub fn request(id: u64, action: Action, services: &[usize]) -> Input {
    let services = services.iter().map(|service| format!("s{service}")).collect();
    Input::Request(RequestId(id), Request::new(action, services))
}

pub fn some_process() -> Process {
    Process::describe(std::process::id().cast_signed())
}

pub fn forced() -> StopOutcome {
    let mut outcome = StopOutcome::default();
    outcome.forced = true;
    outcome
}

pub fn survived() -> StopOutcome {
    let mut outcome = StopOutcome::default();
    outcome.survivors.push(some_process());
    outcome
}

pub struct Script {
    pub machine: Machine,
    pub now: Instant,
    /// All those of the latest input, of which `on` compares the chief ones.
    pub effects: Vec<Effect>,
    /// Whether `Check(Serving)` is answered at once, with nothing found.
    pub all_serve: bool,
}

impl Script {
    pub fn new(rules: Rules) -> Self {
        Self::attached(rules, None)
    }

    pub fn attached(rules: Rules, run: Option<Attached>) -> Self {
        let views = rules.services.iter().map(|rules| rules.view("log".into())).collect();
        Self {
            all_serve: run.is_none(),
            machine: Machine::new(rules, views, run),
            now: Instant::now(),
            effects: Vec::new(),
        }
    }

    /// With its first service spawned.
    pub fn starting(rules: Rules) -> Self {
        let mut script = Self::new(rules);
        script.give(Input::Tick).spawn(0);
        script
    }

    /// With its services ready, and its test running if it has one.
    pub fn serving(rules: Rules) -> Self {
        let mut script = Self::new(rules.clone());
        script.give(Input::Tick);
        for (index, service) in rules.services.iter().enumerate().filter(|(_, it)| it.autostart) {
            script.spawn(index);
            if service.role == Role::Oneshot {
                script.give(exited(index, Exit::SUCCESS)).give(gone(index));
            }
            script.give(passed(index));
        }
        script
    }

    /// With its test passed and gone, and its teardown begun.
    pub fn stopping(rules: Rules) -> Self {
        let mut script = Self::serving(rules);
        script.pass_test();
        script
    }

    pub fn spawn(&mut self, service: usize) -> &mut Self {
        self.give(prepared(service)).give(free(service)).give(spawned(service))
    }

    pub fn pass_test(&mut self) -> &mut Self {
        self.give(TestInput::Exited(Exit::SUCCESS)).give(examined()).give(test_gone())
    }

    pub fn give(&mut self, cue: impl Into<Cue>) -> &mut Self {
        let input = match cue.into() {
            Cue::Exactly(input) => input,
            Cue::Latest(service, input) => {
                Input::Service(self.machine.latest_start(service), input)
            }
        };
        self.effects = self.machine.handle(input, self.now);
        if self
            .effects
            .pop_if(|last| self.all_serve && matches!(last, Effect::Check(Stage::Serving)))
            .is_some()
        {
            self.effects.extend(self.machine.handle(served(), self.now));
        }
        self
    }

    pub fn after(&mut self, time: Duration) -> &mut Self {
        self.now += time;
        self
    }

    #[track_caller]
    pub fn on(&mut self, cue: impl Into<Cue>, expected: &str) -> &mut Self {
        self.give(cue);
        assert_eq!(self.effects.iter().filter_map(brief).collect::<Vec<_>>().join("; "), expected);
        self
    }

    /// Checks what the latest input has put in the journal, and when, among its chief effects.
    #[track_caller]
    pub fn journals(&mut self, expected: &str) -> &mut Self {
        let brief = |effect: &Effect| match effect {
            Effect::Note(JournalEntry::Service(view)) => Some(format!("[{}]", view.state_name())),
            Effect::Note(_) => Some("[run stopping]".to_owned()),
            Effect::NoteVariables => Some("[variables]".to_owned()),
            Effect::WarnOfUnsetVariables => Some("warn of unset".to_owned()),
            Effect::WriteJournal => Some("write".to_owned()),
            _ => brief(effect),
        };
        assert_eq!(self.effects.iter().filter_map(brief).collect::<Vec<_>>().join("; "), expected);
        self
    }

    /// Checks that the next `Tick` is due after exactly this time, and lets it pass.
    #[track_caller]
    pub fn waits(&mut self, time: Duration, expected: &str) -> &mut Self {
        assert_eq!(self.machine.deadline(), Some(self.now + time));
        self.after(time - MOMENT).on(Input::Tick, "").after(MOMENT).on(Input::Tick, expected)
    }

    #[track_caller]
    pub fn shows(&mut self, states: &str) -> &mut Self {
        let shown: Vec<_> = self.machine.views().map(|view| view.state_name()).collect();
        assert_eq!(shown.join(" "), states);
        self
    }

    /// Lets every tree end, and checks the verdict.
    #[track_caller]
    pub fn ends(&mut self, outcome: Outcome, exit_code: i32) {
        self.give(test_gone());
        for service in (0..self.machine.views().count()).rev() {
            self.give(gone(service));
        }
        assert_eq!(self.machine.ending(), Some(Ending { outcome, exit_code }));
    }

    #[track_caller]
    pub fn passes(&mut self) {
        self.ends(Outcome::Passed, 0);
    }

    #[track_caller]
    pub fn fails(&mut self) {
        self.ends(Outcome::Error, 125);
    }
}

/// The chief effects in a few words each.
fn brief(effect: &Effect) -> Option<String> {
    let name = |who: &Who| match who {
        Who::Service(start) => format!("s{}", start.service),
        Who::Test => "test".to_owned(),
    };
    let on = |verb: &str, start: &StartId| format!("{verb} s{}", start.service);
    Some(match effect {
        Effect::Prepare(start) => on("prepare", start),
        Effect::CheckPorts { start, trusts_reservation: true } => on("check ports", start),
        Effect::CheckPorts { start, .. } => on("check every port", start),
        Effect::Spawn(who) => format!("spawn {}", name(who)),
        Effect::TakeExports(start) => on("take exports", start),
        Effect::FindOccupants(start) => on("identify", start),
        Effect::Probe(start, Probing::ForReuse) => on("seek", start),
        Effect::Probe(start, Probing::ForReadiness) => on("probe", start),
        Effect::Probe(start, Probing::Again) => on("probe again", start),
        Effect::FindListeners(start) => on("find listeners", start),
        Effect::Intervene(start, what) => on(Action::Intervene(*what).verb(), start),
        Effect::Stop(who, StopMode::Plain) => format!("stop {}", name(who)),
        Effect::Stop(who, StopMode::AlreadySignalled) => format!("await {}", name(who)),
        Effect::Stop(who, StopMode::Requested) => format!("look and stop {}", name(who)),
        Effect::Stop(who, StopMode::Kill) => format!("kill {}", name(who)),
        Effect::CopyData(owner, task) => format!("{task:?} s{owner}"),
        Effect::SkipGrace => "skip grace".to_owned(),
        Effect::Check(Stage::Alive) => "examine".to_owned(),
        Effect::Check(Stage::Serving) => "check serving".to_owned(),
        Effect::Check(Stage::Journal | Stage::BeforeTest) => "observe".to_owned(),
        Effect::Answer(RequestId(id), Answer { problems, warnings }) => {
            let problems = problems.iter().map(|problem| {
                let log = if problem.output.is_some() { " with log" } else { "" };
                format!("{}{log}", problem.failure.headline)
            });
            let words: Vec<_> =
                problems.chain(warnings.iter().map(|it| format!("({it})"))).collect();
            format!("#{id} {}", if words.is_empty() { "ok".to_owned() } else { words.join(", ") })
        }
        Effect::Emit(Event::Failure(failure)) => failure.headline.clone(),
        Effect::Emit(Event::Warning(text)) => format!("warning: {}", text.lines().next()?),
        Effect::Emit(Event::HeldAfterFailure(ending)) => format!("held with {}", ending.exit_code),
        Effect::Emit(Event::Waiting { on, .. }) => format!("waiting: {on}"),
        Effect::Emit(Event::StillWaiting { service, wait }) => format!("s{service} waits {wait}"),
        Effect::Emit(Event::ServiceReady { reused: true, .. }) => "reused".to_owned(),
        Effect::Emit(Event::ServiceReady { after, .. }) => format!("ready in {after:?}"),
        Effect::Emit(_)
        | Effect::CheckListeners(..)
        | Effect::NoteServer(_)
        | Effect::EndProbing(_)
        | Effect::AbandonCheck
        | Effect::Note(_)
        | Effect::NoteVariables
        | Effect::WarnOfUnsetVariables
        | Effect::WriteJournal => return None,
    })
}
