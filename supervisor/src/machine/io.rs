//! What the machine is told, and what it asks for.

use std::net::SocketAddr;
use std::time::Instant;

use neo_harness_runstate::Process;
use neo_harness_runstate::internal::model::{Ports, ServiceView, SpawnId, StopOutcome};
use neo_harness_runstate::internal::store::{JournalEntry, RunView};
use nix::sys::signal::Signal;
use serde_json::value::RawValue;

use crate::model::{
    Answer, DataTask, Event, Exit, Failure, Holder, Intervention, Occupant, Place, ProbeAnswer,
    Request, RequestId, Spawned, StartId, StopMode, When, Who,
};
use crate::plan::ServiceRules;
use crate::probe::final_check::Serving;

#[derive(Clone, Debug)]
pub enum Input {
    /// Time has passed.
    Tick,
    /// It is dropped unless it is about the service's latest start.
    Service(StartId, ServiceInput),
    Test(TestInput),
    /// The answer to `Check(Alive)`: what is wrong with the run's own services.
    Examined(Vec<Failure>),
    /// The answer to `Check(Serving)`, by service.
    Served(Vec<(usize, Serving)>),
    /// For an attached launcher: the answer to any `Check`, or news of the run that it uses.
    Observed(Box<Observation>),
    Request(RequestId, Request),
    /// The answer to `CopyData`.
    Data(usize, DataOutcome),
    /// The services' rules and their order, from today's config.
    Replanned(Vec<ServiceRules>, Vec<usize>),
    Failed(Failure),
    JournalFailed(Failure),
    Signal {
        signal: Signal,
        from_terminal: bool,
    },
    /// Whoever holds the run is done with it: a client, a library's host, or a lifetime's end.
    Release,
    /// The `down` command.
    Down,
}

#[derive(Clone, Debug)]
pub enum ServiceInput {
    Progress(Progress),
    Spawned(Spawned),
    Ended(End),
    /// What its final check consists of. It comes just before `ProbesPassed`.
    CheckPlan(Option<Box<RawValue>>),
    /// The anchor has looked for a death under way, and now begins a requested stop.
    StopBegan,
    StopCommandFailed(String),
    /// A watcher's word that its program has crashed, or `None` once that has been restarted.
    WatcherCrash(Option<String>),
    /// The answer to `Intervene`.
    Intervened(Result<(), String>),
    Failed(Failure),
}

#[derive(Clone, Debug)]
pub enum DataOutcome {
    Copied,
    /// There was none to be had or made, which costs only time.
    NoCopy,
    Failed(Failure),
}

/// A step on the way to readiness.
#[derive(Clone, Debug)]
pub enum Progress {
    /// `log_start` is how long the log is now.
    Prepared {
        ports: Ports,
        log_start: u64,
    },
    /// Its output has named its port.
    Captured(Ports),
    PortsFree,
    PortTaken(Place, Occupant),
    /// Whose listeners the probes have reached.
    Occupied(Vec<Occupant>),
    /// The probes that have not passed yet, with what each last heard.
    Unready(Vec<ProbeAnswer>),
    /// With the local places that the probes visited, and who holds each.
    ProbesPassed(Vec<(Place, Holder)>),
    /// Where it listens. Empty if that explains nothing.
    ListensOn(Vec<SocketAddr>),
}

/// A part of a service's tree has ended.
#[derive(Clone, Debug)]
pub enum End {
    Program(Exit),
    OrphanCrashed(Exit),
    /// With a status other than 0, after the stop began.
    OrphanExited(Exit),
    /// The last process, with the first status other than 0 with which an orphan ended.
    Emptied(Option<Exit>),
    /// The anchor too. It is the one last word of every `Effect::Spawn`.
    Gone(StopOutcome),
}

#[derive(Clone, Debug)]
pub enum TestInput {
    Spawned(Spawned),
    /// Its program cannot be executed. The status is 126 or 127.
    NotRunnable(i32, Failure),
    Exited(Exit),
    Leaked(Vec<Process>),
    /// The one last word of `Effect::Spawn`.
    Gone(StopOutcome),
}

/// What an attached launcher can see of the run that it uses.
#[derive(Clone, Debug)]
pub struct Observation {
    pub stage: Stage,
    /// The journal, read after all else.
    pub view: RunView,
    /// What was wrong with a spawn. A reused service has none.
    pub findings: Vec<(Option<SpawnId>, Failure)>,
    /// At `Stage::Serving`, by service.
    pub serving: Vec<(usize, Serving)>,
    pub has_launcher_ended: bool,
    /// The pid of the launcher or an anchor, which may know of a failure that the journal lacks.
    pub suspended: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probing {
    /// Before the spawn, to see whether there is something to reuse.
    ForReuse,
    ForReadiness,
    /// They have passed once, so those that only a spawn can pass are left out.
    Again,
}

/// How closely the services are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Only by an attached launcher: the journal, and what has exited.
    Journal,
    /// Likewise: whether every service is alive and holds its listeners.
    BeforeTest,
    /// The same, once none may be in the middle of dying. The final check begins with it.
    Alive,
    /// Whether they still serve, which may take until `live_timeout`. It ends the final check.
    Serving,
}

#[derive(Clone, Debug)]
pub enum Effect {
    /// Fills in the service's variables. Answered by `Prepared` or `Failed`.
    Prepare(StartId),
    /// Answered by `PortsFree` or `PortTaken`. With `trusts_reservation`, an automatic port was
    /// found free a moment ago.
    CheckPorts {
        start: StartId,
        trusts_reservation: bool,
    },
    Spawn(Who),
    /// Reads the variables of a one-shot that has succeeded.
    TakeExports(StartId),
    /// Notes which program has filled a service's data, while it still runs.
    NoteServer(StartId),
    /// Of the service with this index. Answered by `Input::Data`.
    CopyData(usize, DataTask),
    /// Answered by any number of `Unready`, and then `ProbesPassed`.
    Probe(StartId, Probing),
    /// Answered by `Occupied`.
    FindOccupants(StartId),
    /// Answered by `ListensOn`.
    FindListeners(StartId),
    /// Drops all that `Prepare` and `Probe` have set up.
    EndProbing(StartId),
    Intervene(StartId, Intervention),
    Stop(Who, StopMode),
    /// Ends every child's grace period.
    SkipGrace,
    /// Of the run's own services, or else of those of the run that it is attached to.
    Check(Stage),
    AbandonCheck,
    /// `Check(Alive)` of one start, as it was just before a request to stop it. A fault comes
    /// back as `Failed`.
    CheckListeners(StartId, ServiceView),
    /// Adds to the journal, which is written before the runtime next waits.
    Note(JournalEntry),
    /// Notes the run's variables as they are now.
    NoteVariables,
    /// Of the values that a test of the run's own would have failed on.
    WarnOfUnsetVariables,
    /// Writes the journal now, since someone will read it because of the next effect.
    WriteJournal,
    Answer(RequestId, Answer),
    Emit(Event),
}

/// What handling one input has come to so far.
#[derive(Debug)]
pub struct Outbox {
    pub now: Instant,
    /// When a death would be.
    pub when: When,
    pub effects: Vec<Effect>,
    /// They fail the run.
    pub failures: Vec<Failure>,
    /// For whoever has asked something of the service with this index.
    pub warnings: Vec<(usize, String)>,
    pub refusals: Vec<(usize, Failure)>,
    /// Whether a stop has needed SIGKILL.
    pub forced: bool,
}

impl Outbox {
    pub fn new(now: Instant, when: When) -> Self {
        Self {
            now,
            when,
            effects: Vec::new(),
            failures: Vec::new(),
            warnings: Vec::new(),
            refusals: Vec::new(),
            forced: false,
        }
    }

    pub fn ask(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn emit(&mut self, event: Event) {
        self.ask(Effect::Emit(event));
    }

    pub fn warn(&mut self, service: usize, text: String) {
        self.warnings.push((service, text.clone()));
        self.emit(Event::Warning(text));
    }
}
