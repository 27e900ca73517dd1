//! The one ordered stream from which every report is made.

use std::path::PathBuf;
use std::time::Duration;

use neo_harness_runstate::Process;
use neo_harness_runstate::internal::model::{Ports, SpawnId, StopOutcome};
use nix::sys::signal::Signal;
use serde::Serialize;

use super::exit::Exit;
use super::failure::{Failure, HARNESS_FAILED, TIMED_OUT};
use super::occupant::Occupant;
use super::request::{Action, RequestId};
use super::wait::Wait;

/// One start of one service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StartId {
    /// An index into the plan's services.
    pub service: usize,
    /// Counts the service's starts from 1, those that came to nothing included.
    pub generation: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Who {
    Service(StartId),
    Test,
}

/// The ids of a program that is running.
#[derive(Clone, Copy, Debug)]
pub struct Spawned {
    pub spawn: SpawnId,
    pub pgid: i32,
    pub pid: i32,
}

/// Where a service's log stood when a test began.
#[derive(Clone, Debug)]
pub struct LogMark {
    pub service: String,
    pub log: PathBuf,
    /// The offset of its latest start. An earlier one's errors may be those of older code.
    pub service_began: u64,
    pub test_began: u64,
}

#[derive(Clone, Debug)]
pub enum Event {
    RunStarted,
    Warning(String),
    /// The ports of its latest start, as far as they are known.
    Ports {
        service: usize,
        ports: Ports,
    },
    /// A start is about to be made. Its output begins at `log_start`.
    Prepared {
        service: usize,
        log_start: u64,
    },
    Spawned {
        who: Who,
        ids: Spawned,
    },
    /// What a service's readiness hangs on.
    Waiting {
        service: usize,
        on: String,
    },
    /// A start is taking long.
    StillWaiting {
        service: usize,
        wait: Wait,
    },
    /// The run ends before a service is ready.
    WaitAbandoned {
        service: usize,
        wait: Wait,
    },
    ServiceReady {
        service: usize,
        after: Duration,
        reused: bool,
        /// What is reused, as far as it is on this machine.
        occupants: Vec<Occupant>,
    },
    /// Something has been done with a service's data: a verb, and the rest of the line.
    Data(&'static str, String),
    AllReady,
    /// A test is about to be spawned. Each service that outlasts its start is named, with how far
    /// its log has come. For an `exec`, they are those of the run that it is attached to.
    TestPrepared {
        logs: Vec<LogMark>,
    },
    /// What the test runs, as a person would type it, without secrets.
    TestCommand(String),
    /// The test with this index is next. Until the next such event, `Who::Test` is this one.
    TestBegins(usize),
    /// It has ended by itself, timed out or could not be run.
    TestJudged(Ending),
    /// The run is to end like this, but its services stay until it is released.
    HeldAfterFailure(Ending),
    /// A service's log has grown.
    Output {
        service: usize,
    },
    /// So many bytes at the end of a service's log were written while it stopped.
    StopOutput {
        service: usize,
        bytes: u64,
    },
    Exited {
        who: Who,
        exit: Exit,
    },
    Leaked(Vec<Process>),
    Stopping {
        who: Who,
    },
    Stopped {
        who: Who,
        outcome: StopOutcome,
    },
    Failure(Failure),
    /// Its turn has come. There is one for each service that the request names.
    Requested {
        request: RequestId,
        action: Action,
        service: usize,
    },
    Answered {
        request: RequestId,
        action: Action,
        service: usize,
        is_ok: bool,
    },
    /// A holding run is no longer wanted. Its final check comes next.
    Released,
    Cancelled(Cancellation),
    /// A second signal has ended the grace period.
    GraceSkipped,
    /// `logs` is where the run's directory went, if its logs were kept.
    RunEnded {
        ending: Ending,
        logs: Option<PathBuf>,
    },
}

/// Why a run ends before its work is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancellation {
    Signal(Signal),
    /// `down`, or whoever holds the run, has asked for that.
    Request,
}

impl Cancellation {
    pub fn signal(self) -> Signal {
        match self {
            Self::Signal(signal) => signal,
            Self::Request => Signal::SIGTERM,
        }
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// The services lived throughout and are gone, and any test exited 0.
    Passed,
    /// The test failed by itself.
    Failed,
    /// The harness or a service failed.
    Error,
    /// The test ran too long.
    Timeout,
    /// A signal ended the run.
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    pub outcome: Outcome,
    pub exit_code: i32,
}

impl Ending {
    pub const PASSED: Self = Self { outcome: Outcome::Passed, exit_code: 0 };
    pub const TIMEOUT: Self = Self { outcome: Outcome::Timeout, exit_code: TIMED_OUT };
    pub const ERROR: Self = Self { outcome: Outcome::Error, exit_code: HARNESS_FAILED };

    pub fn cancelled(signal: Signal) -> Self {
        Self { outcome: Outcome::Cancelled, exit_code: 128 + signal as i32 }
    }

    /// The signal of which the launcher must die.
    pub fn signal(self) -> Option<Signal> {
        Signal::try_from(self.exit_code - 128).ok().filter(|_| self.outcome == Outcome::Cancelled)
    }
}
