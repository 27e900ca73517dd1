//! An anchor's one stop: the stop command, and then the ladder.

use std::time::{Duration, Instant};

use neo_harness_runstate::Owned;
use neo_harness_runstate::internal::model::StopOutcome;
use neo_harness_runstate::internal::sys::{Child, Grouping};
use neo_harness_runstate::internal::tree::{Ladder, LadderProgress};
use nix::sys::signal::Signal;

use super::protocol::Message;
use super::state::{Anchor, AnchorState, StopRequest};
use crate::model::StopMode;

/// Helpers that exit because the test did, such as a `tee`, get this long before they are leaks.
const SETTLING: Duration = Duration::from_millis(100);
/// A stop command frees things that no signal can, so it gets this long even with no grace period.
const SHORT_STOP_COMMAND: Duration = Duration::from_secs(1);
/// Most trees are gone sooner than this after the signal, with no look at `/proc` at all.
const FIRST_LOOK: Duration = Duration::from_millis(20);

impl Anchor<'_> {
    pub fn accept_stop(&mut self, mode: StopMode, state: &mut AnchorState) {
        if self.stop_request == StopRequest::None {
            if matches!(mode, StopMode::Requested | StopMode::Kill) {
                self.report_deaths(state);
                self.launcher.tell(&Message::StopBegan);
            }
            self.is_group_signalled =
                mode == StopMode::AlreadySignalled && self.job.join_group.is_some();
            self.stop_request = StopRequest::Stop;
        }
        if mode == StopMode::Kill {
            self.is_killed = true;
            state.tree().into_iter().for_each(Owned::prepare_for_kill);
            // One signal for the group leaves none of it time to react to another's death.
            if let Some(program) = self.program.as_ref().filter(|_| self.job.spare.is_empty()) {
                program.signal_group(Signal::SIGKILL);
            }
            match state {
                AnchorState::Serving(tree) => tree.crash(None),
                // The stop command frees what no signal can, so it may finish.
                AnchorState::StopCommand { tree, child, .. } => tree.crash(child.as_ref()),
                AnchorState::Settling { .. }
                | AnchorState::Ladder { .. }
                | AnchorState::Done(_) => {}
            }
        }
    }

    pub fn advance(&mut self, state: AnchorState) -> AnchorState {
        let now = Instant::now();
        let is_wanted = self.stop_request == StopRequest::None;
        match state {
            AnchorState::Serving(_) | AnchorState::Settling { .. }
                if self.is_empty && self.job.stop.command.is_none() =>
            {
                AnchorState::Done(StopOutcome::default())
            }
            AnchorState::Serving(tree) | AnchorState::Settling { tree, .. } if !is_wanted => {
                self.begin_stop(tree)
            }
            AnchorState::Serving(tree) if self.program.is_none() && self.job.ends_with_program => {
                AnchorState::Settling { tree, until: now + SETTLING }
            }
            AnchorState::Serving(mut tree) if self.program.is_none() && !self.is_empty => {
                self.look_for_user_daemons(&mut tree);
                AnchorState::Serving(tree)
            }
            AnchorState::Settling { tree, until } if now >= until => self.stop_leaks(tree),
            AnchorState::StopCommand { tree, child: None, .. } => self.begin_ladder(tree),
            AnchorState::StopCommand { tree, child: Some(child), mut until } => {
                if let StopRequest::SkipGrace(since) = self.stop_request {
                    until = until.min(since + SHORT_STOP_COMMAND);
                }
                if now < until {
                    return AnchorState::StopCommand { tree, child: Some(child), until };
                }
                child.signal_group(Signal::SIGKILL);
                self.launcher
                    .tell(&Message::StopCommandFailed("timed out, and was killed".to_owned()));
                self.begin_ladder(tree)
            }
            AnchorState::Ladder { ladder, next_step } => self.step_ladder(ladder, next_step),
            AnchorState::Serving(_) | AnchorState::Settling { .. } | AnchorState::Done(_) => state,
        }
    }

    /// Once, when the program has left something behind.
    fn look_for_user_daemons(&mut self, tree: &mut Owned) {
        if self.job.leaves_user_daemons
            && !std::mem::replace(&mut self.has_looked_for_user_daemons, true)
            && tree.has_only_user_daemons()
        {
            self.notes.only_user_daemons_left();
        }
    }

    fn begin_stop(&mut self, mut tree: Owned) -> AnchorState {
        self.streams.iter_mut().for_each(|streams| streams.mark_stop(self.launcher));
        if self.is_killed {
            return self.begin_ladder(tree);
        }
        if std::mem::take(&mut self.is_paused) {
            tree.resume();
        }
        self.run_stop_command(tree)
    }

    fn run_stop_command(&mut self, tree: Owned) -> AnchorState {
        let Some(exec) = self.job.stop.command.take() else {
            return self.begin_ladder(tree);
        };
        match self.spawn(&exec, Grouping::NewGroup, false) {
            Ok(child) => {
                self.is_empty = false;
                self.advance(AnchorState::StopCommand {
                    tree,
                    child: Some(child),
                    until: Instant::now() + self.job.stop.timeout,
                })
            }
            Err(error) => {
                self.launcher
                    .tell(&Message::StopCommandFailed(format!("could not be started: {error}")));
                self.begin_ladder(tree)
            }
        }
    }

    fn begin_ladder(&mut self, tree: Owned) -> AnchorState {
        let mut ladder = Ladder::start(tree, self.job.stop.timing());
        let mut next_step = Instant::now();
        if let Some(group) = self.job.join_group.filter(|_| self.is_group_signalled) {
            ladder.count_as_asked(group);
        } else if let Some(program) = &self.program
            // A spared process may be in the group, so then each one is asked by itself.
            && self.job.spare.is_empty()
            && self.stop_request == StopRequest::Stop
            && !self.is_killed
            && self.ask(program)
        {
            program.signal_group(Signal::SIGCONT);
            ladder.count_as_asked(program.pid());
            next_step += FIRST_LOOK.min(self.job.stop.grace);
        }
        self.step_ladder(ladder, next_step)
    }

    /// False if that takes a look at the tree.
    fn ask(&self, program: &Child) -> bool {
        if self.job.stop.asks_group {
            return program.signal_group(self.job.stop.signal);
        }
        program.signal(self.job.stop.signal);
        true
    }

    fn stop_leaks(&mut self, tree: Owned) -> AnchorState {
        // A shell starts `sleep 600 &` with SIGINT ignored, which would cost the grace period.
        let mut ladder = Ladder::start(tree, self.job.stop.timing());
        ladder.fall_back_to(Signal::SIGTERM);
        self.launcher.tell(&Message::Leaked(ladder.remaining()));
        self.step_ladder(ladder, Instant::now())
    }

    fn step_ladder(&mut self, mut ladder: Ladder, mut next_step: Instant) -> AnchorState {
        if self.is_empty {
            let outcome = ladder.conclude();
            return self.end_ladder(ladder, outcome);
        }
        let is_urgent = self.is_killed || matches!(self.stop_request, StopRequest::SkipGrace(_));
        if is_urgent && ladder.skip_grace() {
            next_step = Instant::now();
        }
        if Instant::now() >= next_step {
            next_step = match ladder.step() {
                LadderProgress::Wait(until) => until,
                LadderProgress::Done(outcome)
                    if [&outcome.survivors, &outcome.spared, &outcome.user_daemons]
                        .iter()
                        .any(|left| !left.is_empty()) =>
                {
                    return self.end_ladder(ladder, outcome);
                }
                // Only zombies are left, and only ECHILD is proof.
                LadderProgress::Done(_) => Instant::now() + FIRST_LOOK,
            };
        }
        AnchorState::Ladder { ladder, next_step }
    }

    /// After a kill, the stop command is still to run.
    fn end_ladder(&mut self, ladder: Ladder, mut outcome: StopOutcome) -> AnchorState {
        let mut tree = ladder.into_tree();
        // What is spared must not stay frozen.
        if std::mem::take(&mut self.is_paused) {
            tree.resume();
        }
        if self.is_killed && self.job.stop.command.is_some() {
            return self.run_stop_command(tree);
        }
        outcome.forced &= !self.is_killed;
        AnchorState::Done(outcome)
    }
}
