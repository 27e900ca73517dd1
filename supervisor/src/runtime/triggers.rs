//! What can end a launcher from outside, before its run begins or after: signals, its caller, the
//! deadline, a lifetime, an owner's exit, and the loss of its state.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use mio::{Registry, Token};
use neo_harness_runstate::internal::sys::{ExitWatch, readable_among};
use nix::sys::signal::Signal;
use rustix::net::{RecvFlags, recv};

use super::signals::Signals;
use super::state_watch::StateWatch;
use crate::machine::Input;
use crate::model::{Cancellation, Ending, Event, Failure, RunStage};
use crate::sys;

/// From `up`: its caller has the run's id, so it may exit now.
pub const HANDED_OVER: u8 = u8::MAX;
/// From `client`: the runner's tests are over.
pub const TESTS_PASSED: u8 = u8::MAX - 1;
pub const TESTS_FAILED: u8 = u8::MAX - 2;

pub struct Triggers {
    pub signals: Option<Signals>,
    pub(super) began: Instant,
    /// The deadline, counted from `began`. Once there is a run, the machine keeps it.
    pub time_limit: Option<Duration>,
    /// When the run ends by itself.
    pub expires: Option<Instant>,
    /// The run ends when one of these processes does.
    pub owners: Vec<ExitWatch>,
    /// To the `up` or `client` that has forked this launcher, with what its end means. Each byte
    /// from it is a signal's number, or one of the words above.
    pub caller: Option<(UnixStream, Input)>,
    /// Whether the logs must stay for the sake of whoever has held the run.
    pub has_user_failed: bool,
    /// For a detached run.
    pub(super) state: Option<StateWatch>,
    /// Set once a SIGCHLD has come, until the caller clears it.
    pub(super) has_child_events: bool,
    interruption: Option<(Event, Ending)>,
}

impl Default for Triggers {
    fn default() -> Self {
        Self {
            signals: None,
            began: Instant::now(),
            time_limit: None,
            expires: None,
            owners: Vec::new(),
            caller: None,
            has_user_failed: false,
            state: None,
            has_child_events: false,
            interruption: None,
        }
    }
}

impl Triggers {
    fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        (self.owners.iter().map(AsFd::as_fd))
            .chain(self.signals.as_ref().map(AsFd::as_fd))
            .chain(self.caller.as_ref().map(|(channel, _)| channel.as_fd()))
            .chain(self.state.as_ref().map(AsFd::as_fd))
    }

    pub(super) fn register(&self, registry: &Registry, token: Token) -> io::Result<()> {
        self.sources().try_for_each(|source| sys::register(registry, source, token))
    }

    /// Every wait before there is a run. It returns true once `source` is readable, and false at
    /// `until`. After an error, `interruption` says how the launcher must end.
    pub fn wait_for(
        &mut self,
        source: Option<BorrowedFd<'_>>,
        until: Option<Instant>,
    ) -> Result<bool, Failure> {
        let deadline = self.time_limit.map(|limit| self.began + limit);
        self.interruption = match self.wait(source, until.into_iter().chain(deadline).min()) {
            Ok(false) if deadline.is_some_and(|at| at <= Instant::now()) => {
                let failure = |limit| Failure::deadline(limit, RunStage::Starting);
                self.time_limit.map(|limit| (Event::Failure(failure(limit)), Ending::TIMEOUT))
            }
            Ok(is_readable) => return Ok(is_readable),
            Err(inputs) => inputs.into_iter().next().map(end_after),
        };
        Err(Failure::setup("the start was given up"))
    }

    /// For a file that is a pipe.
    pub fn reading(&mut self) -> impl FnMut(BorrowedFd<'_>) -> bool {
        |pipe| self.wait_for(Some(pipe), None).is_ok()
    }

    /// What has ended the launcher before it had a run. A signal may be why a pipe was closed.
    pub fn interruption(&mut self) -> Option<(Event, Ending)> {
        self.interruption.take().or_else(|| self.take_signals().into_iter().next().map(end_after))
    }

    /// False at the deadline. The error is what has happened instead.
    pub(super) fn wait(
        &mut self,
        source: Option<BorrowedFd<'_>>,
        deadline: Option<Instant>,
    ) -> Result<bool, Vec<Input>> {
        loop {
            let sources: Vec<_> = self.sources().map(Some).chain([source]).collect();
            let first = deadline.into_iter().chain(self.expires).min();
            let is_readable = readable_among(&sources, first).pop() == Some(true);
            let inputs = self.take();
            if !inputs.is_empty() {
                return Err(inputs);
            }
            if is_readable || deadline.is_some_and(|at| at <= Instant::now()) {
                return Ok(is_readable);
            }
        }
    }

    pub(super) fn take_signals(&mut self) -> Vec<Input> {
        let mut inputs = Vec::new();
        for (signal, from_terminal) in self.signals.iter_mut().flat_map(Signals::pending) {
            match signal {
                Signal::SIGCHLD => self.has_child_events = true,
                _ => inputs.push(Input::Signal { signal, from_terminal }),
            }
        }
        inputs
    }

    /// All that has happened since the last call.
    pub(super) fn take(&mut self) -> Vec<Input> {
        let mut inputs = self.take_signals();
        self.hear_caller(&mut inputs);
        if let Some(failure) = self.state.as_ref().and_then(StateWatch::loss) {
            self.state = None;
            inputs.push(Input::Failed(failure));
        }
        let now = Instant::now();
        let has_exited =
            |owner: &mut ExitWatch| readable_among(&[Some(owner.as_fd())], Some(now))[0];
        if self.owners.extract_if(.., has_exited).count() > 0
            || self.expires.take_if(|at| *at <= now).is_some()
        {
            inputs.push(Input::Release);
        }
        inputs
    }

    fn hear_caller(&mut self, inputs: &mut Vec<Input>) {
        while let Some((channel, _)) = &self.caller {
            let mut byte = [0];
            match (recv(channel, &mut byte, RecvFlags::DONTWAIT), byte) {
                (Err(rustix::io::Errno::AGAIN), _) => return,
                (Err(_) | Ok((0, _)), _) => inputs.extend(self.caller.take().map(|(_, end)| end)),
                (_, [HANDED_OVER]) => self.caller = None,
                (_, [word @ (TESTS_PASSED | TESTS_FAILED)]) => {
                    self.has_user_failed &= word == TESTS_FAILED;
                    inputs.push(Input::Release);
                }
                (_, [number]) => inputs.extend(
                    Signal::try_from(i32::from(number))
                        .map(|signal| Input::Signal { signal, from_terminal: false }),
                ),
            }
        }
    }
}

fn end_after(input: Input) -> (Event, Ending) {
    let cause = match input {
        Input::Failed(failure) => return (Event::Failure(failure), Ending::ERROR),
        Input::Signal { signal, .. } => Cancellation::Signal(signal),
        _ => Cancellation::Request,
    };
    (Event::Cancelled(cause), Ending::cancelled(cause.signal()))
}
