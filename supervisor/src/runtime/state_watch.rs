//! Noticing that a detached run's state is gone. Without it, no command could find or end the run.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use neo_harness_runstate::internal::store::RunDir;

use crate::model::Failure;
use crate::sys;

pub struct StateWatch {
    removals: File,
    dir: RunDir,
}

impl StateWatch {
    pub fn open(dir: &RunDir) -> io::Result<Self> {
        let run_and_state: Vec<_> = dir.path().ancestors().take(2).collect();
        Ok(Self { removals: sys::watch_removals(&run_and_state)?, dir: dir.clone() })
    }

    /// Why the run must end, if its state has gone since the last call.
    pub fn loss(&self) -> Option<Failure> {
        let mut events = [0; 4096];
        let reads = std::iter::from_fn(|| rustix::io::read(&self.removals, &mut events).ok());
        let is_gone = reads.count() > 0
            && [self.dir.open_journal().err(), self.dir.control_socket_path().metadata().err()]
                .iter()
                .flatten()
                .any(|cause| cause.kind() == ErrorKind::NotFound);
        let path = self.dir.path().display();
        is_gone.then(|| Failure::setup(format!("the run's state in {path} was removed")))
    }
}

impl AsFd for StateWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.removals.as_fd()
    }
}
