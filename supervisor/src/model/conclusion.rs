//! How a run or a command went, as the journal and `--json` tell it.

use std::path::PathBuf;

use neo_harness_runstate::internal::model::{FORMAT_VERSION, RunId};
use serde::{Deserialize, Serialize};

use super::failure::{Failure, HARNESS_FAILED, Kind};
use super::text::plain;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conclusion {
    version: u32,
    ok: bool,
    pub run: Option<RunId>,
    pub errors: Vec<ErrorReport>,
    pub warnings: Vec<String>,
    /// The directory in which the run's logs stay.
    pub logs: Option<String>,
}

/// One failure, for a program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorReport {
    pub service: Option<String>,
    pub kind: Kind,
    /// The whole explanation, as stderr has it.
    pub message: String,
    pub log_tail: Vec<String>,
    pub log: Option<String>,
}

impl Conclusion {
    pub fn new(run: Option<RunId>, errors: Vec<ErrorReport>) -> Self {
        let ok = errors.is_empty();
        Self { version: FORMAT_VERSION, ok, run, errors, warnings: Vec::new(), logs: None }
    }

    /// `logs` are the services' files, of which some may never have been made.
    pub fn with_logs<'a>(self, mut logs: impl Iterator<Item = &'a PathBuf>) -> Self {
        let dir = logs.find(|log| log.exists()).and_then(|log| log.parent());
        Self { logs: dir.map(|dir| dir.to_string_lossy().into_owned()), ..self }
    }

    pub fn fail(&mut self, failure: Failure) {
        self.ok = false;
        self.errors.push(failure.into());
    }

    pub fn exit_code(&self) -> i32 {
        if self.ok { 0 } else { HARNESS_FAILED }
    }
}

impl From<Failure> for Conclusion {
    fn from(failure: Failure) -> Self {
        Self::new(None, vec![failure.into()])
    }
}

impl From<Failure> for ErrorReport {
    fn from(failure: Failure) -> Self {
        let message = plain(&failure.to_string());
        Self { service: failure.service, kind: failure.kind, message, log_tail: vec![], log: None }
    }
}
