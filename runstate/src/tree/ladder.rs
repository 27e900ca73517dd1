//! The ladder: ask once, wait out the grace period, then kill until nothing is left.
//!
//! It never blocks. Its caller steps it whenever something may have changed, and at the latest
//! when it says.

use std::collections::HashSet;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::owned::{Owned, PinnedProcess, Subreaper};
use super::signals::FREEZING;
use crate::model::{ANCHOR_NAME, LONGEST_WAIT, Process, StopOutcome, StopPolicy};
use crate::sys::{self, Activity, Pin, Survey, readable_among};

/// What outlives SIGKILL by this long is named as a survivor.
pub const SURVIVAL: Duration = Duration::from_secs(2);
/// The clock also runs while this process is stopped, so time alone does not show that we tried.
const FEWEST_KILLS: u32 = 10;
/// How long a parent has to stop its children in other groups, before they are asked directly.
const PARENTS_TURN: Duration = Duration::from_secs(1);
/// What an anchor gets beyond its own deadlines, so that it is the one that kills.
const ANCHOR_SLACK: Duration = Duration::from_millis(500);

/// The result of a step.
#[derive(Debug)]
pub enum LadderProgress {
    /// Step again by then.
    Wait(Instant),
    /// Nothing more can be done.
    Done(StopOutcome),
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// A proven anchor runs its own stop.
    Delegate {
        until: Instant,
    },
    Ask {
        everyone_at: Option<Instant>,
        until: Instant,
    },
    Kill {
        until: Instant,
    },
    /// The tree is empty, and its anchor has had SIGKILL.
    AwaitAnchor {
        until: Instant,
    },
}

/// One stop in progress.
#[derive(Debug)]
pub struct Ladder {
    owned: Owned,
    policy: StopPolicy,
    /// Sent instead to a process that ignores the policy's signal.
    fallback: Option<Signal>,
    stage: Stage,
    signalled_group: Option<i32>,
    kills: u32,
    /// While the tree is being frozen for a kill: when the kill comes regardless.
    freezing_until: Option<Instant>,
    pause: Duration,
}

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

impl Ladder {
    /// Starts the clock. An anchor is asked now, and all others at the first step.
    pub fn start(owned: Owned, policy: StopPolicy) -> Self {
        let now = Instant::now();
        let stage = if let Subreaper::Anchor(anchor) = &owned.subreaper {
            ask(anchor, Signal::SIGINT);
            Stage::Delegate { until: now + policy.time_allowed() + ANCHOR_SLACK }
        } else {
            asking(policy.grace, now)
        };
        Self {
            owned,
            policy,
            fallback: None,
            stage,
            signalled_group: None,
            kills: 0,
            freezing_until: None,
            pause: SHORTEST_PAUSE,
        }
    }

    /// Asks with this signal where a process ignores the policy's.
    pub fn fall_back_to(&mut self, signal: Signal) {
        self.fallback = Some(signal);
    }

    /// Notes that this whole group has had the signal, so that none of it gets a second. Where the
    /// policy asks no group, that is its leader alone.
    pub fn count_as_asked(&mut self, group: i32) {
        self.signalled_group = Some(group);
    }

    /// Names the caller's children that are not part of this tree.
    pub fn leave_alone(&mut self, children: impl IntoIterator<Item = i32>) {
        if let Subreaper::Caller { others, .. } = &mut self.owned.subreaper {
            *others = children.into_iter().collect();
        }
    }

    /// Ends the grace period. False if it was over already.
    pub fn skip_grace(&mut self) -> bool {
        let was_waiting = !matches!(self.stage, Stage::Kill { .. } | Stage::AwaitAnchor { .. });
        if was_waiting {
            self.stage = Stage::Kill { until: Instant::now() + SURVIVAL };
            self.pause = SHORTEST_PAUSE;
        }
        was_waiting
    }

    /// The outcome, for a caller that has its own proof that the tree is empty.
    pub fn conclude(&self) -> StopOutcome {
        let shared_memory = sys::command_to_remove(&self.owned.shared_memory);
        StopOutcome { forced: self.kills > 0, shared_memory, ..StopOutcome::default() }
    }

    /// The tree, for a caller that is about to kill it.
    pub fn tree(&mut self) -> &mut Owned {
        &mut self.owned
    }

    /// Gives the tree back, for what a caller has to start below it afterwards.
    pub fn into_tree(self) -> Owned {
        self.owned
    }

    /// Looks, and names what there is to stop.
    pub fn remaining(&mut self) -> Vec<Process> {
        self.owned.refresh();
        self.targets().take(100).map(|member| Process::describe(member.pin.pid())).collect()
    }

    /// Becomes readable when a step is worth taking early.
    pub fn wake_source(&self) -> Option<BorrowedFd<'_>> {
        match (&self.stage, &self.owned.subreaper) {
            (Stage::Delegate { .. } | Stage::AwaitAnchor { .. }, Subreaper::Anchor(anchor)) => {
                Some(anchor.as_fd())
            }
            _ => self.targets().next().map(|member| member.pin.as_fd()),
        }
    }

    /// Looks at the tree, and sends what is due.
    pub fn step(&mut self) -> LadderProgress {
        self.step_with(&mut Survey::default())
    }

    fn step_with(&mut self, survey: &mut Survey) -> LadderProgress {
        let now = Instant::now();
        match self.stage {
            Stage::AwaitAnchor { until } => return self.await_anchor(now, until),
            Stage::Delegate { .. } if self.living_anchor().is_none() => {
                self.stage = asking(self.policy.grace, now);
            }
            Stage::Delegate { until } if now < until => return LadderProgress::Wait(until),
            Stage::Delegate { until } | Stage::Ask { until, .. } if now >= until => {
                self.skip_grace();
            }
            Stage::Delegate { .. } | Stage::Ask { .. } | Stage::Kill { .. } => {}
        }
        if let Some(anchor) = self.living_anchor() {
            // It must start nothing more, but lives on to collect the orphans.
            anchor.signal(Signal::SIGSTOP);
        }
        let saw_everything = self.owned.refresh_with(survey);
        if saw_everything && self.targets().next().is_none() {
            return self.finish(now);
        }
        let mut next = now + self.next_pause();
        match &mut self.stage {
            Stage::Ask { everyone_at, until } => {
                let everyone = everyone_at.take_if(|at| now >= *at).is_some();
                next = next.min(*until);
                match self.policy.asks_group {
                    true => self.ask_newcomers(everyone),
                    false => self.ask_program(),
                }
            }
            Stage::Kill { until } if now >= *until && self.kills >= FEWEST_KILLS => {
                return self.give_up();
            }
            Stage::Kill { .. } | Stage::Delegate { .. } | Stage::AwaitAnchor { .. } => {
                match self.is_ready_to_kill(now) {
                    true => self.kill_all(),
                    false => next = now + SHORTEST_PAUSE,
                }
            }
        }
        LadderProgress::Wait(next)
    }

    fn next_pause(&mut self) -> Duration {
        let longer = (self.pause * 2).min(LONGEST_PAUSE);
        std::mem::replace(&mut self.pause, longer)
    }

    fn targets(&self) -> impl DoubleEndedIterator<Item = &PinnedProcess> {
        self.owned.targets()
    }

    fn living_anchor(&self) -> Option<&Pin> {
        match &self.owned.subreaper {
            Subreaper::Anchor(anchor) if !anchor.has_exited() => Some(anchor),
            _ => None,
        }
    }

    /// Asks each orphan when it is first seen, along with its group. A process whose parent lives
    /// is that parent's to stop, until it is `everyone`'s turn.
    fn ask_newcomers(&mut self, everyone: bool) {
        let living: HashSet<i32> = self.targets().map(|member| member.pin.pid()).collect();
        let mut inner_run = HashSet::new();
        let mut groups = HashSet::new();
        for PinnedProcess { status, was_asked, .. } in self.targets() {
            // An inner run stops its own anchors, in its own order.
            if status.name == ANCHOR_NAME || inner_run.contains(&status.parent) {
                inner_run.insert(status.pid);
            }
            let is_due =
                !living.contains(&status.parent) || (everyone && !inner_run.contains(&status.pid));
            if is_due && !was_asked && Some(status.group) != self.signalled_group {
                groups.insert(status.group);
            }
        }
        // What an asked parent starts in its own group is its clean-up, and must finish.
        let mut cleaning_up = HashSet::new();
        let (signal, fallback) = (self.policy.signal, self.fallback);
        for member in self.owned.members.iter_mut().filter(|member| member.must_stop()) {
            let status = &member.status;
            if member.was_asked || cleaning_up.contains(&(status.parent, status.group)) {
                cleaning_up.insert((status.pid, status.group));
            } else if groups.contains(&status.group) {
                ask(&member.pin, fallback.filter(|_| status.ignores(signal)).unwrap_or(signal));
                member.was_asked = true;
            }
        }
    }

    /// Asks the program alone. Once it is gone, each orphan is asked in its place.
    fn ask_program(&mut self) {
        let living: HashSet<i32> = self.targets().map(|member| member.pin.pid()).collect();
        let program = self.owned.program().filter(|pid| living.contains(pid));
        for member in self.owned.members.iter_mut().filter(|member| member.must_stop()) {
            let pid = member.pin.pid();
            let is_due = program.map_or(!living.contains(&member.status.parent), |it| it == pid);
            if is_due && !member.was_asked && Some(pid) != self.signalled_group {
                ask(&member.pin, self.policy.signal);
                member.was_asked = true;
            } else if member.status.activity == Activity::Frozen {
                member.pin.signal(Signal::SIGCONT);
            }
        }
    }

    /// With no subreaper above, a child forked just before its parent's death would be lost. So
    /// such a tree is frozen first, which takes a few steps.
    fn is_ready_to_kill(&mut self, now: Instant) -> bool {
        self.living_anchor().is_some()
            || matches!(self.owned.subreaper, Subreaper::Caller { .. })
            || self.owned.freeze_known()
            || now >= *self.freezing_until.get_or_insert(now + FREEZING)
    }

    fn kill_all(&mut self) {
        if self.kills == 0 {
            self.owned.note_shared_memory();
        }
        self.freezing_until = None;
        self.kills += 1;
        // Descendants first: the marked process is what a later sweep could still prove.
        self.targets().rev().for_each(|member| member.pin.signal(Signal::SIGKILL));
    }

    fn finish(&mut self, now: Instant) -> LadderProgress {
        let until = now + SURVIVAL;
        if let Some(anchor) = self.living_anchor() {
            anchor.signal(Signal::SIGKILL);
            (self.stage, self.pause) = (Stage::AwaitAnchor { until }, SHORTEST_PAUSE);
        }
        self.await_anchor(now, until)
    }

    fn await_anchor(&mut self, now: Instant, until: Instant) -> LadderProgress {
        match self.living_anchor().map(Pin::pid) {
            Some(_) if now < until => LadderProgress::Wait(now + self.next_pause()),
            stubborn => LadderProgress::Done(self.outcome(stubborn.into_iter().collect())),
        }
    }

    /// The anchor stays with its survivors, so that a later sweep can still prove them.
    fn give_up(&self) -> LadderProgress {
        if let Some(anchor) = self.living_anchor() {
            anchor.signal(Signal::SIGCONT);
        }
        let pinned = self.targets().map(|member| member.pin.pid());
        LadderProgress::Done(self.outcome(pinned.chain(self.owned.unpinned.clone()).collect()))
    }

    fn outcome(&self, survivors: Vec<i32>) -> StopOutcome {
        let describe = |pids: Vec<i32>| pids.into_iter().map(Process::describe).collect();
        let spared = self.owned.members.iter().filter(|member| member.is_spared && !member.is_dead);
        let spared: Vec<_> = spared.map(|member| member.pin.pid()).collect();
        StopOutcome {
            survivors: describe(survivors),
            user_daemons: describe(
                self.owned.of_user().filter(|it| !spared.contains(it)).collect(),
            ),
            spared: describe(spared),
            suspects: describe(self.owned.suspects.clone()),
            ..self.conclude()
        }
    }

    /// Steps all ladders side by side until each is done.
    pub(crate) fn run_all(mut ladders: Vec<Self>) -> Vec<StopOutcome> {
        let mut survey = Survey::default();
        let mut progress: Vec<_> =
            ladders.iter_mut().map(|ladder| ladder.step_with(&mut survey)).collect();
        let deadline = |progress: &LadderProgress| match progress {
            LadderProgress::Wait(until) => Some(*until),
            LadderProgress::Done(_) => None,
        };
        while let Some(first) = progress.iter().filter_map(deadline).min() {
            let waiting = ladders.iter().zip(&progress);
            let sources: Vec<_> =
                waiting.map(|(ladder, at)| deadline(at).and(ladder.wake_source())).collect();
            let woken = readable_among(&sources, Some(first));
            survey = Survey::default();
            for ((ladder, progress), woken) in ladders.iter_mut().zip(&mut progress).zip(woken) {
                if deadline(progress).is_some_and(|until| woken || until <= Instant::now()) {
                    *progress = ladder.step_with(&mut survey);
                }
            }
        }
        let outcome = |progress| match progress {
            LadderProgress::Done(outcome) => Some(outcome),
            LadderProgress::Wait(_) => None,
        };
        progress.into_iter().filter_map(outcome).collect()
    }
}

impl Owned {
    /// Sends the record's stop signal, by default SIGINT, waits up to `grace`, and then sends
    /// SIGKILL until nothing is left. Returns the moment that everything is gone.
    pub fn stop(self, grace: Duration) -> StopOutcome {
        let policy = StopPolicy { grace, ..self.policy.with_command(None) };
        Ladder::run_all(vec![Ladder::start(self, policy)]).remove(0)
    }
}

fn asking(grace: Duration, now: Instant) -> Stage {
    let grace = grace.min(LONGEST_WAIT);
    Stage::Ask { everyone_at: Some(now + PARENTS_TURN.min(grace / 2)), until: now + grace }
}

/// A stopped process sees the request only once it runs again.
fn ask(process: &Pin, signal: Signal) {
    process.signal(signal);
    process.signal(Signal::SIGCONT);
}
