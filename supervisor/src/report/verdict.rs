//! What `--json` says of how a command went.

use std::error::Error;
use std::path::PathBuf;

use neo_harness_runstate::internal::model::{FORMAT_VERSION, RunId, ServiceView};
use neo_harness_runstate::internal::store::RunView;
use serde::{Deserialize, Serialize};

use super::excerpt::{TAIL_LINES, explain_problem};
use crate::logs::LogFile;
use crate::model::{Failure, Kind, LogPart, Problem, plain};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    version: u32,
    pub ok: bool,
    pub run: Option<RunId>,
    pub errors: Vec<ErrorReport>,
    pub warnings: Vec<String>,
    /// The directory in which the run's logs stay.
    pub logs: Option<String>,
}

/// One failure, for a program.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorReport {
    pub service: Option<String>,
    pub kind: Kind,
    /// The whole explanation, as stderr has it.
    pub message: String,
    pub log_tail: Vec<String>,
    pub log: Option<String>,
}

impl Verdict {
    pub fn new(run: Option<RunId>, errors: Vec<ErrorReport>) -> Self {
        let ok = errors.is_empty();
        Self { version: FORMAT_VERSION, ok, run, errors, warnings: Vec::new(), logs: None }
    }

    /// Of a run whose journal has its last word.
    pub fn of_ended(run: &RunView) -> Self {
        let error = |(index, text): (usize, &String)| {
            let noted = run.errors.get(index).and_then(|it| ErrorReport::deserialize(it).ok());
            noted.unwrap_or_else(|| Failure::setup(text).into())
        };
        let errors = run.ended.iter().flatten().enumerate().map(error).collect();
        Self { warnings: run.warnings.clone(), ..Self::new(Some(run.info.id), errors) }
    }

    pub fn with_logs(self, dir: Option<PathBuf>) -> Self {
        Self { logs: dir.map(|dir| dir.to_string_lossy().into_owned()), ..self }
    }

    pub fn fail(&mut self, error: ErrorReport) {
        self.ok = false;
        self.errors.push(error);
    }
}

impl ErrorReport {
    /// `output` is that of the start which it is about.
    pub(super) fn new(failure: &Failure, message: &str, output: Option<&LogPart>) -> Self {
        let log = output.and_then(|part| Some((part, LogFile::open(&part.path)?)));
        let tail = |(part, log): &(&LogPart, LogFile)| {
            // A log that was cut down is shorter than its offsets say.
            let start = if part.start > log.length { 0 } else { part.start };
            log.tail(start..log.length, TAIL_LINES)
        };
        Self {
            service: failure.service.clone(),
            kind: failure.kind,
            message: plain(message),
            log_tail: log.as_ref().map(tail).unwrap_or_default(),
            log: log.map(|(part, _)| part.path.to_string_lossy().into_owned()),
        }
    }

    pub fn of_problem(problem: &Problem) -> Self {
        Self::new(&problem.failure, &explain_problem(problem), problem.output.as_ref())
    }

    /// Quotes the latest start of the failure's service, if that is one of these.
    pub fn quoting(mut failure: Failure, services: &[ServiceView]) -> Self {
        let service = services.iter().find(|it| failure.service.as_ref() == Some(&it.name));
        let output = service
            .filter(|service| service.spawn.is_some())
            .map(|service| LogPart { path: service.log.clone(), start: service.log_start });
        // The quote takes the place of a pointer to the log.
        failure.details.retain(|(label, _)| output.is_none() || label != "log");
        Self::of_problem(&Problem { failure, output })
    }

    pub fn of_error(error: &(dyn Error + 'static)) -> Self {
        error.downcast_ref().cloned().unwrap_or_else(|| Failure::setup(error)).into()
    }
}

impl From<Failure> for ErrorReport {
    fn from(failure: Failure) -> Self {
        Self::new(&failure, &failure.to_string(), None)
    }
}
