//! A failure for a program, with the end of its service's log.

use neo_harness_runstate::internal::model::ServiceView;

use super::excerpt::{TAIL_LINES, explain_problem};
use crate::logs::LogFile;
use crate::model::{ErrorReport, Failure, LogPart, Problem, plain};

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
            message: plain(message),
            log_tail: log.as_ref().map(tail).unwrap_or_default(),
            log: log.map(|(part, _)| part.path.to_string_lossy().into_owned()),
            ..failure.clone().into()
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
}
