//! From what happened to the exit status.

use nix::sys::signal::Signal;

use crate::model::{Cancellation, Ending, Failure, Outcome};

#[derive(Debug, Default)]
pub struct Evidence {
    pub cancelled: Option<Cancellation>,
    pub harness_failed: bool,
    pub is_past_deadline: bool,
    /// The first that did not pass.
    pub failed_test: Option<Ending>,
    /// Whether the final check has come to its end.
    pub is_checked: bool,
    pub forced: bool,
    pub leaked: bool,
}

impl Evidence {
    pub fn ending(&self) -> Ending {
        match (self.cancelled, self.failure()) {
            (Some(cause), _) => Ending::cancelled(cause.signal()),
            (None, Some(ending)) => ending,
            (None, None) if self.is_checked => Ending::PASSED,
            (None, None) => Ending::ERROR,
        }
    }

    /// How the run ends for what has gone wrong so far, if anything has.
    pub fn failure(&self) -> Option<Ending> {
        match self {
            Self { harness_failed: true, .. } => Some(Ending::ERROR),
            Self { is_past_deadline: true, .. } => Some(Ending::TIMEOUT),
            Self { failed_test, .. } => *failed_test,
        }
    }

    pub fn is_cancelled_by(&self, signal: Signal) -> bool {
        self.cancelled == Some(Cancellation::Signal(signal))
    }

    /// What `--strict` holds against a run that would pass otherwise.
    pub fn strict_failure(&self) -> Option<Failure> {
        let untidy = [
            (self.leaked, "the test passed, but it leaked a process"),
            (self.forced, "the teardown needed SIGKILL"),
        ];
        let (_, what) = untidy.into_iter().find(|(happened, _)| *happened)?;
        (self.ending().outcome == Outcome::Passed).then(|| Failure::strict(what))
    }
}
