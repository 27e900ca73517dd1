//! A launcher that is forked off and leaves its caller's session, as `up` and `client` see it.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use neo_harness_runstate::StateDir;
use neo_harness_runstate::internal::model::RunInfo;
use neo_harness_runstate::internal::sys::readable_among;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::stdio::stdin;

use super::caller::{Caller, Message};
use super::run_end::{await_attached_runs, sweep_after_kill};
use super::settings::Settings;
use super::supervise::supervise_for;
use super::target::Target;
use super::workspace::open_state;
use crate::model::{Ending, Failure, Mode};
use crate::runtime::{CANCELLING, HANDED_OVER, Signals, TESTS_FAILED, TESTS_PASSED};
use crate::sys;

pub struct Launcher<'a> {
    settings: &'a Settings,
    pid: Pid,
    channel: BufReader<UnixStream>,
    signals: Signals,
    /// Whether a client has yet to say, on stdin, that it is done.
    awaits_word: bool,
    /// Whether that word was `passed`.
    pub has_passed: bool,
    cancelled_by: Option<Signal>,
    is_ready: bool,
    /// If it is this launcher's, once it is ready.
    own_run: Option<(StateDir, RunInfo)>,
}

impl<'a> Launcher<'a> {
    /// Call it before anything has started a thread. It returns only in the caller.
    #[allow(unsafe_code)]
    pub fn fork(settings: &'a Settings, target: Target) -> Result<Self, Box<dyn Error>> {
        let (channel, to_caller) = UnixStream::pair()?;
        // Each side unblocks them once it can handle them.
        CANCELLING.into_iter().collect::<SigSet>().thread_block()?;
        // SAFETY: nothing has started a thread yet.
        let forked = unsafe { sys::fork() };
        let Some(pid) =
            forked.map_err(|cause| format!("cannot start the run's launcher: {cause}"))?
        else {
            drop(channel);
            let target = nix::unistd::setsid().map(|_| target).map_err(Failure::setup);
            supervise_for(Some(Caller::new(to_caller)), settings, target)
        };
        if settings.mode == Mode::Client {
            sys::inherited_descriptors().into_iter().try_for_each(sys::release_inherited)?;
        }
        Ok(Self {
            settings,
            pid,
            channel: BufReader::new(channel),
            signals: Signals::catch()?,
            awaits_word: settings.mode == Mode::Client,
            has_passed: false,
            cancelled_by: None,
            is_ready: false,
            own_run: None,
        })
    }

    /// Waits for its next message, and passes on the caller's signals and word meanwhile.
    pub fn next(&mut self) -> Result<Message, Box<dyn Error>> {
        loop {
            while self.channel.buffer().is_empty() && !self.wait_for_channel() {}
            let mut line = String::new();
            let _ = self.channel.read_line(&mut line);
            match serde_json::from_str(&line) {
                Ok(Message::Ready(_)) if self.cancelled_by.is_some() => {}
                Ok(Message::Ready(run)) => {
                    let state = open_state(self.settings.state_dir.as_deref())?;
                    let info = state.run(run.run).info().filter(|_| !run.attached);
                    (self.is_ready, self.own_run) = (true, info.map(|info| (state, info)));
                    return Ok(Message::Ready(run));
                }
                Ok(message) => return Ok(message),
                Err(_) => return Err(self.after_kill()),
            }
        }
    }

    fn wait_for_channel(&mut self) -> bool {
        let word = self.awaits_word.then(stdin);
        let sources = [Some(self.channel.get_ref().as_fd()), word, Some(self.signals.as_fd())];
        let readable = readable_among(&sources, None);
        let caught = self.signals.pending().into_iter().map(|(signal, _)| signal);
        for signal in caught.filter(|signal| CANCELLING.contains(signal)) {
            // A runner that is being stopped still wants its stack checked.
            if self.is_ready {
                self.say(TESTS_FAILED);
            } else {
                self.cancelled_by.get_or_insert(signal);
                self.say(signal as u8);
            }
        }
        if readable[1] {
            let mut word = [0; 16];
            let length = rustix::io::read(stdin(), &mut word).unwrap_or(0);
            self.has_passed = word[..length].trim_ascii() == b"passed";
            self.say(if self.has_passed { TESTS_PASSED } else { TESTS_FAILED });
            self.awaits_word = false;
        }
        readable[0]
    }

    fn say(&self, byte: u8) {
        let _ = self.channel.get_ref().write_all(&[byte]);
    }

    fn after_kill(&self) -> Box<dyn Error> {
        let _ = waitpid(self.pid, None);
        match &self.own_run {
            Some((state, run)) => sweep_after_kill(state, run),
            None if self.is_ready => "the launcher that watched the run was killed".into(),
            None => "the run was ended before it was ready".into(),
        }
    }

    /// Lets a ready run go on by itself.
    pub fn hand_over(self) {
        self.say(HANDED_OVER);
    }

    /// Waits until it has ended, and all that used its run has. Its reports give this ending.
    pub fn await_end(self) -> Result<Ending, Box<dyn Error>> {
        let _ = self.channel.get_ref().shutdown(Shutdown::Both);
        let ending = match waitpid(self.pid, None)? {
            WaitStatus::Exited(_, 0) => self.cancelled_by.map_or(Ending::PASSED, Ending::cancelled),
            WaitStatus::Exited(_, code) if code == Ending::TIMEOUT.exit_code => Ending::TIMEOUT,
            WaitStatus::Signaled(_, signal, _) if CANCELLING.contains(&signal) => {
                Ending::cancelled(signal)
            }
            _ => Ending::ERROR,
        };
        self.own_run.iter().try_for_each(|(state, run)| await_attached_runs(state, run))?;
        Ok(ending)
    }
}
