//! Asking a run to do something to its services.

use std::collections::BTreeMap;
use std::path::PathBuf;

use neo_harness_runstate::internal::model::signal_number;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::failure::Failure;

/// Counts a run's requests from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct RequestId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Start,
    Stop { kill: bool },
    Restart { kill: bool },
    Reset { keeps_dependents: bool },
    Intervene(Intervention),
}

/// What can be done to a service that goes on running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Intervention {
    Pause,
    Resume,
    Signal(#[serde(with = "signal_number")] Signal),
}

impl Action {
    /// The command that asks for it.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Stop { .. } => "stop",
            Self::Restart { .. } => "restart",
            Self::Reset { .. } => "reset",
            Self::Intervene(Intervention::Pause) => "pause",
            Self::Intervene(Intervention::Resume) => "resume",
            Self::Intervene(Intervention::Signal(_)) => "signal",
        }
    }

    pub fn stops(self) -> bool {
        matches!(self, Self::Stop { .. } | Self::Restart { .. } | Self::Reset { .. })
    }

    pub fn starts(self) -> bool {
        matches!(self, Self::Start | Self::Restart { .. } | Self::Reset { .. })
    }

    pub fn kills(self) -> bool {
        matches!(self, Self::Stop { kill: true } | Self::Restart { kill: true })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub action: Action,
    pub services: Vec<String>,
    /// For a refresh: the caller's variables, which take the place of those at the run's start.
    pub variables: Option<BTreeMap<String, String>>,
}

impl Request {
    pub fn new(action: Action, services: Vec<String>) -> Self {
        Self { action, services, variables: None }
    }
}

/// How a request went. It succeeded if there is no problem.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub failure: Failure,
    /// The output of the start that failed, if its program ran.
    pub output: Option<LogPart>,
}

/// A service's log from an offset on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPart {
    pub path: PathBuf,
    pub start: u64,
}

impl From<Failure> for Answer {
    fn from(failure: Failure) -> Self {
        Self { problems: vec![Problem { failure, output: None }], warnings: Vec::new() }
    }
}
