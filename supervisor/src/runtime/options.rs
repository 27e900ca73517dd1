//! All that a launcher is to do.

use neo_harness_runstate::{Random, TokenSource};

use super::adoption::Adoption;
use super::attached_run::AttachedRun;
use crate::model::Mode;
use crate::plan::{ExecRequest, StackRequest};

pub enum Work {
    Stack(Box<StackRequest>),
    Exec(ExecRequest, Box<AttachedRun>),
}

impl Work {
    /// Whether its launcher will move to another network.
    pub fn changes_network(&self) -> bool {
        match self {
            Self::Stack(request) => request.is_isolated(),
            Self::Exec(ExecRequest::Watch, _) => false,
            Self::Exec(_, run) => !run.view().info.shares_network(),
        }
    }
}

pub struct RunOptions {
    pub work: Work,
    pub mode: Mode,
    pub lane: Option<String>,
    /// Whether the lane came from `NEO_HARNESS_LANE`, which an inner run merely inherits.
    pub is_lane_inherited: bool,
    /// Only the command line has it. A library leaves its host's process as it is.
    pub adoption: Option<Adoption>,
    pub tokens: Box<dyn TokenSource>,
    /// Whether every piece of service output is an event.
    pub follow_output: bool,
    /// Whether the tests' own output is wanted in a log too.
    pub copies_test_output: bool,
    /// Whether a client will run its tests again and again, and so needs its own run refreshed.
    pub is_watched: bool,
}

impl RunOptions {
    pub fn new(work: Work, mode: Mode) -> Self {
        Self {
            work,
            mode,
            lane: None,
            is_lane_inherited: false,
            adoption: None,
            tokens: Box::new(Random),
            follow_output: false,
            copies_test_output: false,
            is_watched: false,
        }
    }

    /// Whether other commands may use the run. One with tests of its own may end at any moment.
    pub(super) fn is_shared(&self) -> bool {
        matches!(self.mode, Mode::Foreground | Mode::Detached)
            && matches!(&self.work, Work::Stack(it) if !it.has_test() && !it.has_own_services())
    }
}
