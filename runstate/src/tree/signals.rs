//! Signals outside the ladder: a pause, its end, a crash, and one for the main process.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::owned::{Owned, PinnedProcess};
use crate::model::Process;
use crate::sys::{self, Activity, Child};

/// A process in an uninterruptible wait stops only when that is over, and runs no code until then.
pub(super) const FREEZING: Duration = Duration::from_millis(200);
/// How long a pause looks for processes that come and go faster than they can be pinned.
const SEARCHING: Duration = Duration::from_secs(2);
/// The clock also runs while this process waits for a processor.
const FEWEST_LOOKS: u32 = 10;
/// Shared memory is mapped by a server's first processes, and a fork storm must not delay its kill.
const MOST_MAPS: usize = 128;

impl Owned {
    /// Looks, and notes the shared memory that SIGKILL is about to leave behind.
    #[doc(hidden)]
    pub fn prepare_for_kill(&mut self) {
        self.refresh();
        self.note_shared_memory();
    }

    pub(super) fn note_shared_memory(&mut self) {
        let pids: Vec<_> = self.targets().take(MOST_MAPS).map(|member| member.pin.pid()).collect();
        self.shared_memory.extend(pids.into_iter().flat_map(sys::segments_of));
    }

    /// Sends SIGSTOP to all that could fork at the last look. True if there was none. Parents go
    /// first, so that none sees its child stop.
    pub(super) fn freeze_known(&self) -> bool {
        let can_fork = |member: &&PinnedProcess| {
            member.status.activity != Activity::Frozen && !member.status.is_ending()
        };
        self.targets().filter(can_fork).for_each(|member| member.pin.signal(Signal::SIGSTOP));
        // One that a tracer holds meets the signal as soon as it is let go.
        self.targets().filter(can_fork).all(|member| member.status.activity == Activity::Traced)
    }

    /// Freezes the whole tree, or none of it. The error is a process that refuses signals, or
    /// `None` if no look ever found all of the tree.
    #[doc(hidden)]
    pub fn pause(&mut self) -> Result<(), Option<Process>> {
        let (began, mut looks) = (Instant::now(), 0);
        let error = loop {
            let saw_everything = self.refresh();
            if let Some(refusing) = self.targets().find(|member| member.pin.is_out_of_reach()) {
                break Some(Process::describe(refusing.pin.pid()));
            }
            // One that is ending counts as running, since its children are about to move.
            let is_running = |member: &PinnedProcess| member.status.activity != Activity::Frozen;
            // What had SIGSTOP before this look has forked nothing since.
            let is_done = |member: &PinnedProcess| {
                !is_running(member) || (member.was_paused && began.elapsed() >= FREEZING)
            };
            if saw_everything && self.targets().all(is_done) {
                return Ok(());
            }
            looks += 1;
            if began.elapsed() >= SEARCHING && looks >= FEWEST_LOOKS {
                break None;
            }
            for member in self.members.iter_mut().filter(|member| member.must_stop()) {
                member.pin.signal(Signal::SIGSTOP);
                member.was_paused = true;
            }
            std::thread::yield_now();
        };
        self.resume();
        Err(error)
    }

    /// Lets the whole tree run again, and what has come to be spared since it was paused.
    /// Children go first, so that no parent finds one stopped.
    #[doc(hidden)]
    pub fn resume(&mut self) {
        self.refresh();
        for member in self.members.iter_mut().rev() {
            if std::mem::take(&mut member.was_paused) || member.must_stop() {
                member.pin.signal(Signal::SIGCONT);
            }
        }
    }

    /// Sends SIGKILL once to all but `except` and what that has started. Parents go first: as in
    /// a crash, none sees its children die.
    #[doc(hidden)]
    pub fn crash(&mut self, except: Option<&Child>) {
        self.refresh();
        let mut excepted: HashSet<i32> = except.map(Child::pid).into_iter().collect();
        for PinnedProcess { pin, status, .. } in self.targets() {
            if [status.pid, status.parent, status.group].iter().any(|id| excepted.contains(id)) {
                excepted.insert(status.pid);
            } else {
                pin.signal(Signal::SIGKILL);
            }
        }
    }

    /// Signals the program or, once that is gone, the only process that has no parent in the tree.
    /// The error lists the candidates if there is not just one, or if it refuses signals.
    #[doc(hidden)]
    pub fn signal_main_process(
        &mut self,
        program: Option<&Child>,
        signal: Signal,
    ) -> Result<(), Vec<Process>> {
        self.refresh();
        let is_main = |member: &&PinnedProcess| match program {
            Some(program) => member.pin.pid() == program.pid(),
            None => self.targets().all(|other| other.pin.pid() != member.status.parent),
        };
        match self.targets().filter(is_main).collect::<Vec<_>>().as_slice() {
            [main] if !main.pin.is_out_of_reach() => {
                main.pin.signal(signal);
                Ok(())
            }
            others => Err(others.iter().map(|other| Process::describe(other.pin.pid())).collect()),
        }
    }
}
