//! Faults: setting one for its moment, and doing the harm.

use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use rand::prelude::*;

use crate::census::{self, Process, Role, Tag};
use crate::harm::Armed;
use crate::journal::Event;
use crate::part::{Ailment, Shape};
use crate::plan::{Fault, Mode, Moment, Phase, Sequel, Strike, Sweep, Target, VICTIM};
use crate::stage::TICK;
use crate::sys;
use crate::tracer::{self, Caught, Count, Trap};
use crate::trial::{Trial, VICTIM_TAG};

/// How long a frozen process waits for the sweep beside it, which may be queued behind it.
const FREEZE: Duration = Duration::from_millis(40);
/// How long a recycling fault waits for a killed process's parent to reap it.
const REAPING: Duration = Duration::from_millis(20);
/// A fork storm frees more ids than are worth a bystander each.
const MOST_RECYCLED: usize = 5;

impl Fault {
    fn tag(&self) -> Tag {
        if self.target == Target::Sweeper { Tag::DOOMED_SWEEPER } else { VICTIM_TAG }
    }

    fn role(&self) -> Role {
        match self.target {
            Target::Anchor => Role::Anchor,
            Target::Relay => Role::Relay,
            Target::Requester => Role::Requester,
            Target::Launcher | Target::Sweeper => Role::Launcher,
        }
    }

    fn place(&self) -> String {
        let moment = match self.moment {
            Moment::After(_) => "at a random moment",
            Moment::At(Count::Steps, _) => "at a step",
            Moment::At(Count::Signals, _) => "before a signal",
        };
        match self.phase {
            Phase::Control(_) => format!("{:?} in Control, {moment}", self.target),
            phase => format!("{:?} in {phase:?}, {moment}", self.target),
        }
    }
}

impl Trial<'_> {
    /// Sets the plan's fault for this phase, if it has one.
    pub fn arm(&mut self, phase: Phase) -> Result<()> {
        let mut faults = self.plan.fault.into_iter().chain(self.plan.sweeper_fault);
        let Some(fault) = faults.find(|fault| fault.phase == phase) else {
            return Ok(());
        };
        let tag = fault.tag();
        let due = match fault.moment {
            Moment::After(delay) => Some(Instant::now() + delay),
            Moment::At(count, remaining) => {
                self.stage.tracer.trap = Some(Trap { tag, role: fault.role(), count, remaining });
                for process in self.stage.census(tag)? {
                    // A paused service would look as if it ran, while the tracer lets go of it.
                    if process.part().is_none_or(|part| part.service.is_none()) {
                        self.stage.tracer.follow(process.pid, tag);
                    }
                }
                None
            }
        };
        self.armed = Some(Armed { fault, due });
        Ok(())
    }

    /// Withdraws a fault whose phase ended before its moment.
    pub fn disarm(&mut self) {
        self.stage.tracer.trap = None;
        if let Some(caught) = self.stage.tracer.caught.take() {
            tracer::release(caught.thread, None);
        }
        if let Some(Armed { fault, .. }) = self.armed.take() {
            self.covered.insert(format!("fault past the end of its phase: {}", fault.place()));
        }
    }

    pub fn strike_if_due(&mut self) -> Result<()> {
        let Some(armed @ &Armed { fault, .. }) = self.armed.as_ref() else {
            return Ok(());
        };
        let caught = self.stage.tracer.caught.take();
        let target = if let Some(caught) = &caught {
            census::status(caught.thread)
                .and_then(|status| Process::living(Pid::from_raw(status.tgid)))
        } else if armed.time_left() == Some(Duration::ZERO) {
            // Until its exec, a test that a library's host has forked looks like the host.
            let is_host =
                fault.target == Target::Launcher && self.runs[VICTIM].plan.mode == Mode::Library;
            let candidates = self.stage.census(fault.tag())?.into_iter();
            let candidates = candidates.filter(|process| !is_host || process.parent == sys::INIT);
            candidates.filter(|process| process.role == fault.role()).choose(&mut self.rng)
        } else {
            return Ok(());
        };
        let Some(target) = target else {
            // No anchor or requester may have started yet; in any other phase, none is left.
            if !matches!(fault.phase, Phase::Spawn | Phase::Control(_)) || caught.is_some() {
                self.disarm();
            } else {
                self.armed = Some(Armed { fault, due: Some(Instant::now() + TICK / 10) });
            }
            return Ok(());
        };
        self.armed = None;
        self.stage.log(format!("{fault:?} strikes {}", target.pid));
        self.covered.insert(format!("fault: {}", fault.place()));
        self.covered.insert(format!("strike: {:?}, {:?}", fault.target, fault.strike));
        self.strike(fault, &target, caught.as_ref())
    }

    fn strike(&mut self, fault: Fault, target: &Process, caught: Option<&Caught>) -> Result<()> {
        // The death of a sweeper or a requester is no harm to the run.
        if matches!(fault.target, Target::Launcher | Target::Anchor | Target::Relay) {
            if !matches!(fault.strike, Strike::Freeze(_)) {
                self.permit_signals(VICTIM)?;
            }
            self.harm.struck = true;
        }
        if matches!((fault.phase, fault.strike), (Phase::Control(_), Strike::Kill)) {
            let run = &mut self.runs[VICTIM];
            run.lost_a_service |= run.needs(target.pid);
        }
        match fault.strike {
            Strike::Kill => self.kill(target),
            Strike::KillAll => self.kill_all()?,
            Strike::Terminate => self.terminate(target),
            Strike::Freeze(_) => self.freeze(target)?,
            Strike::Recycle => {
                self.recycle(fault.target, caught.and_then(|caught| caught.addressee))?
            }
        }
        if let Some(caught) = caught {
            tracer::release(caught.thread, None);
        }
        match fault.strike {
            Strike::Freeze(sequel) => self.after_freeze(target, sequel),
            _ => Ok(()),
        }
    }

    /// Sends SIGKILL, and remembers what that means for the oracle.
    pub fn kill(&mut self, process: &Process) {
        match (Tag::of(process.pid), process.role) {
            (Some(Tag::DOOMED_SWEEPER), _) => self.harm.sweeper_lost = true,
            (Some(VICTIM_TAG), Role::Launcher) => self.harm.launcher_lost = true,
            (Some(VICTIM_TAG), Role::Anchor) => {
                self.harm.lost_anchors.insert(process.pid, process.parent);
                self.runs[VICTIM].records_in_doubt = true;
            }
            _ => {}
        }
        self.harm.killed.insert(process.pid, process.parent);
        self.stage.send(process.pid, Signal::SIGKILL);
    }

    /// A launcher's child can become an anchor between the look at it and the kill. Its program knows.
    pub fn recognize_killed_anchors(&mut self) {
        for note in &self.stage.journal.notes {
            if let Event::Born { anchor, .. } = note.event
                && note.part.run == VICTIM
                && note.part.shape != Shape::Guest
                && let anchor = Pid::from_raw(anchor)
                && let Some(&parent) = self.harm.killed.get(&anchor)
            {
                self.harm.lost_anchors.entry(anchor).or_insert(parent);
                self.runs[VICTIM].records_in_doubt = true;
            }
        }
    }

    fn kill_all(&mut self) -> Result<()> {
        self.harm.all_lost = true;
        let with_relays: bool = self.rng.random();
        let chosen = |process: &Process| {
            process.part().is_none() && (with_relays || process.role != Role::Relay)
        };
        self.exterminate(VICTIM_TAG, chosen).map(drop)
    }

    /// Kills the chosen processes with this tag until none is left, and returns them.
    fn exterminate(&mut self, tag: Tag, chosen: impl Fn(&Process) -> bool) -> Result<Vec<Process>> {
        let mut dead: Vec<Process> = Vec::new();
        loop {
            let mut living = self.stage.census(tag)?;
            living.retain(&chosen);
            if living.is_empty() {
                return Ok(dead);
            }
            living.retain(|process| dead.iter().all(|known| known.pid != process.pid));
            // A `down` that outlived its launcher would begin a sweep, and be killed within it.
            let front = self.stage.pid(self.runs[VICTIM].front);
            living.sort_by_key(|process| process.pid != front);
            living.iter().for_each(|process| self.kill(process));
            dead.extend(living);
            self.observe(TICK / 10)?;
        }
    }

    /// Stops a process, and sweeps beside it: a stopped launcher's run is still live.
    fn freeze(&mut self, target: &Process) -> Result<()> {
        self.harm.suspended = Some(target.pid);
        self.stage.send(target.pid, Signal::SIGSTOP);
        let sweep = self.sweep(Sweep::All)?;
        let deadline = Instant::now() + FREEZE;
        while self.stage.exit(sweep).is_none() && Instant::now() < deadline {
            self.observe(TICK)?;
        }
        Ok(())
    }

    fn after_freeze(&mut self, target: &Process, sequel: Sequel) -> Result<()> {
        if sequel != Sequel::Thaw {
            self.permit_signals(VICTIM)?;
        }
        match sequel {
            Sequel::Thaw => self.stage.send(target.pid, Signal::SIGCONT),
            // The call at which it was held may have been an exec.
            Sequel::Kill => {
                self.kill(&Process::living(target.pid).unwrap_or_else(|| target.clone()))
            }
            Sequel::KillLaunchers | Sequel::TerminateLaunchers => {
                self.harm.frozen = Some(target.pid);
                for launcher in self.victims(Role::Launcher)? {
                    match sequel {
                        Sequel::KillLaunchers => self.kill(&launcher),
                        _ => self.terminate(&launcher),
                    }
                }
            }
        }
        Ok(())
    }

    /// While the product is held, ends what it has proven and gives those ids to bystanders.
    fn recycle(&mut self, held: Target, addressee: Option<Pid>) -> Result<()> {
        let addressed = |process: &Process| {
            addressee.is_some_and(|id| process.pid == id || process.group.as_raw() == -id.as_raw())
        };
        let mut dead = if held == Target::Sweeper {
            [self.exterminate(VICTIM_TAG, |_| true)?, self.exterminate(Tag::DECOY, |_| true)?]
                .concat()
        } else {
            self.exterminate(VICTIM_TAG, addressed)?
        };
        // A server that is killed within its stop never gets to answer it with a bad status.
        let run = &mut self.runs[VICTIM];
        let mut ailments = dead.iter().filter_map(|process| process.part()?.ailment);
        if run.ails && ailments.any(|ailment| ailment == Ailment::BadStopStatus) {
            run.earned_pass |= !run.lost_a_service && !run.ledger.has_failed_start();
        }
        dead.sort_by_key(|process| !addressed(process));
        let mut ids: Vec<_> = addressee.iter().map(|id| Pid::from_raw(id.as_raw().abs())).collect();
        ids.extend(dead.iter().map(|process| process.pid));
        ids.dedup();
        ids.truncate(MOST_RECYCLED);

        // Zombies still hold the ids of their groups and sessions.
        self.observe(Duration::ZERO)?;
        // An id that the held process has yet to reap cannot be recycled. That too is a pin.
        let deadline = Instant::now() + REAPING;
        while ids.iter().any(|&id| Tag::of(id).is_some()) && Instant::now() < deadline {
            self.observe(TICK / 10)?;
        }
        let marker = dead.iter().find_map(Process::marker);
        for (place, &id) in ids.iter().enumerate() {
            let own_marker =
                dead.iter().find(|process| process.pid == id).and_then(Process::marker);
            if self.place_bystander(id, own_marker.or(marker))? && place == 0 && addressee.is_some()
            {
                self.covered.insert(format!("id recycled between proof and signal: {held:?}"));
            }
        }
        Ok(())
    }
}
