//! What an anchor knows of its tree, and how it adds to that: by spawning, and by reaping.

use std::ffi::CStr;
use std::time::Instant;

use neo_harness_runstate::Owned;
use neo_harness_runstate::internal::model::StopOutcome;
use neo_harness_runstate::internal::sys::{Child, Grouping, SignalSetup, SpawnError, SpawnSpec};
use neo_harness_runstate::internal::tree::Ladder;
use nix::sys::signal::Signal;
use rustix::stdio;

use super::launcher::Launcher;
use super::notes::Notes;
use super::protocol::{Message, Order};
use super::streams::Streams;
use super::tee::Tee;
use crate::model::{Exec, Exit, Job, RUNNER_TRACKING_ID};
use crate::probe::await_settled;
use crate::sys::SignalQueue;

pub enum AnchorState {
    Serving(Owned),
    /// The program is gone, and what it left may be about to follow.
    Settling {
        tree: Owned,
        until: Instant,
    },
    /// The child is `None` once it has been reaped.
    StopCommand {
        tree: Owned,
        child: Option<Child>,
        until: Instant,
    },
    Ladder {
        ladder: Ladder,
        next_step: Instant,
    },
    Done(StopOutcome),
}

impl AnchorState {
    pub fn tree(&mut self) -> Option<&mut Owned> {
        match self {
            Self::Serving(tree) | Self::Settling { tree, .. } | Self::StopCommand { tree, .. } => {
                Some(tree)
            }
            Self::Ladder { ladder, .. } => Some(ladder.tree()),
            Self::Done(_) => None,
        }
    }
}

/// How urgently a stop is wanted. It only ever rises.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StopRequest {
    None,
    Stop,
    SkipGrace(Instant),
}

pub struct Anchor<'a> {
    pub job: Job,
    pub launcher: &'a mut Launcher,
    pub signals: &'a SignalQueue,
    pub streams: Option<Streams>,
    pub tee: Option<Tee>,
    pub notes: Notes,
    pub signal_setup: SignalSetup,
    /// `None` once it has been reaped.
    pub program: Option<Child>,
    pub stop_request: StopRequest,
    /// Orders that wait for their turn in the loop.
    pub orders: Vec<Order>,
    pub is_group_signalled: bool,
    /// Some of the tree may be frozen on request.
    pub is_paused: bool,
    /// SIGKILL was asked for, so it is no sign of a stubborn program.
    pub is_killed: bool,
    pub orphan_failure: Option<Exit>,
    pub is_orphan_exit_told: bool,
    pub is_empty: bool,
    pub has_looked_for_user_daemons: bool,
    /// One report of a crash before the stop, and one during it, cannot fill the channel.
    pub crashes_told: Option<StopRequest>,
}

impl Anchor<'_> {
    pub fn spawn(
        &self,
        exec: &Exec,
        grouping: Grouping,
        is_program: bool,
    ) -> Result<Child, SpawnError> {
        let streams = self.streams.as_ref();
        let notify = streams.and_then(|streams| streams.notify_variable.as_deref());
        let mut block = self.job.env.as_slice();
        let variables = std::iter::from_fn(|| {
            let variable = CStr::from_bytes_until_nul(block).ok()?;
            block = &block[variable.count_bytes() + 1..];
            Some(variable)
        });
        let is_withheld = |variable: &CStr| {
            let name = variable.to_bytes().split(|&byte| byte == b'=').next().unwrap_or_default();
            // An outer supervisor's socket is not for a service of ours.
            (streams.is_some() && name == b"NOTIFY_SOCKET")
                || (!is_program && name == RUNNER_TRACKING_ID.as_bytes())
        };
        let env: Vec<_> =
            variables.filter(|variable| !is_withheld(variable)).chain(notify).collect();
        let held_stdin = streams.and_then(Streams::held_stdin).filter(|_| is_program);
        let outputs = streams.map(|streams| [streams.output(); 2]);
        let outputs = outputs.or_else(|| self.tee.as_ref()?.ends());
        let [stdout, stderr] = outputs.unwrap_or([stdio::stdout(), stdio::stderr()]);
        Child::spawn(&SpawnSpec {
            program: &exec.program,
            argv: &exec.argv.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            env: &env,
            cwd: Some(&self.job.cwd),
            descriptors: &[held_stdin.unwrap_or(stdio::stdin()), stdout, stderr],
            grouping,
            user: self.job.user.as_ref(),
            death_signal: Some(self.job.stop.signal),
            signals: self.signal_setup,
        })
    }

    /// A test is not over until its reader has all of its output.
    pub fn pass_output_on(&mut self) {
        if let Some(tee) = &mut self.tee {
            tee.catch_up(self.launcher, self.stop_request != StopRequest::None);
        }
    }

    pub fn report_deaths(&mut self, state: &mut AnchorState) {
        await_settled(std::process::id().cast_signed());
        self.take_signals(state);
    }

    pub fn take_signals(&mut self, state: &mut AnchorState) {
        while let Some(signal) = self.signals.next() {
            if signal != Signal::SIGCHLD && self.stop_request == StopRequest::None {
                self.launcher.tell(&Message::Interrupted(signal as i32));
                self.stop_request = StopRequest::Stop;
            }
        }
        // Bounded, because a fork storm can make zombies as fast as we reap them.
        for _ in 0..4096 {
            match Child::reap_any() {
                Ok(Some((pid, status))) => self.note_exit(pid, status.into(), state),
                Ok(None) => return,
                Err(_) => {
                    if !std::mem::replace(&mut self.is_empty, true)
                        && self.stop_request == StopRequest::None
                    {
                        self.streams
                            .iter_mut()
                            .for_each(|streams| streams.pump_the_rest(self.launcher));
                        self.launcher.tell(&Message::Emptied(self.orphan_failure));
                    }
                    return;
                }
            }
        }
        // SIGCHLDs merge, so no other would come for the zombies that are left.
        let _ = nix::sys::signal::raise(Signal::SIGCHLD);
    }

    fn note_exit(&mut self, pid: i32, exit: Exit, state: &mut AnchorState) {
        let is_it = |child: &mut Child| child.pid() == pid;
        if self.program.take_if(is_it).is_some() {
            // Its last output must be in the log before anyone hears of its end.
            self.streams.iter_mut().for_each(|streams| streams.pump(self.launcher));
            self.pass_output_on();
            self.launcher.tell(&Message::Exited(exit));
        } else if let AnchorState::StopCommand { child, .. } = state
            && child.take_if(is_it).is_some()
        {
            self.notes.stop_command_ended();
            if exit != Exit::SUCCESS {
                self.launcher.tell(&Message::StopCommandFailed(exit.to_string()));
            }
        } else if exit != Exit::SUCCESS {
            self.orphan_failure.get_or_insert(exit);
            if matches!(exit, Exit::Code(_))
                && self.stop_request != StopRequest::None
                && !std::mem::replace(&mut self.is_orphan_exit_told, true)
            {
                self.launcher.tell(&Message::OrphanExited(exit));
            }
            if matches!(exit, Exit::Signal(_))
                && exit.is_crash(self.job.stop.signal)
                && self.crashes_told.replace(self.stop_request) != Some(self.stop_request)
            {
                self.launcher.tell(&Message::OrphanCrashed(exit));
            }
        }
        // Whatever it was the parent of is an orphan now, and has to be asked.
        if let AnchorState::Ladder { next_step, .. } = state {
            *next_step = Instant::now();
        }
    }
}
