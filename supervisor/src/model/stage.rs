//! How far a run has come, for messages and for its checks.

use std::fmt;

/// When something has happened to a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    BeforeReady,
    AfterReady,
    BeforeCommand,
    DuringTest,
    BeforeStop,
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BeforeReady => "before it was ready",
            Self::AfterReady => "after it was ready",
            Self::BeforeCommand => "before the command began",
            Self::DuringTest => "during the test",
            Self::BeforeStop => "before it was asked to stop",
        })
    }
}

/// What a run was doing at its deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStage {
    Starting,
    Holding,
    Testing,
    Checking,
}

impl fmt::Display for RunStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Starting => "before its services were ready",
            Self::Holding => "while it held its services",
            Self::Testing => "during the test",
            Self::Checking => "in the final check",
        })
    }
}
