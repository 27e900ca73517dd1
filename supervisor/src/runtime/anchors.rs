//! The launcher's anchors: starting them behind the gate, hearing them, and seeing each one gone.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use neo_harness_runstate::internal::model::{RecordDetails, SpawnId, StopOutcome, StopPolicy};
use neo_harness_runstate::internal::store::{LockedRun, RunDir};
use neo_harness_runstate::internal::sys::{Child, readable_among};
use neo_harness_runstate::internal::tree::{Ladder, LadderProgress, SURVIVAL};
use neo_harness_runstate::{Owned, Pgid, Process, Record, prove};
use nix::sys::signal::Signal;

use super::adoption::Adoption;
use super::relay::Relay;
use super::spawner::IdleAnchor;
use crate::anchor::{Channel, Message, Order};
use crate::model::{StopMode, Who, user_daemons};
use crate::plan::PreparedChild;
use crate::sys;

/// Beyond its own deadlines, an anchor may need this long to put a large log back.
const OVERRUN: Duration = Duration::from_secs(3);

/// What an anchor is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    Child(Who),
    Probe(SpawnId),
}

#[derive(Debug)]
pub enum AnchorChange {
    Message(Message),
    /// The anchor died without finishing. Its tree is being stopped from here.
    AnchorKilled,
    /// The last word of a task.
    Gone(StopOutcome),
}

/// A change, and whose it is.
#[derive(Debug)]
pub struct AnchorEvent {
    pub task: Task,
    pub spawn: SpawnId,
    pub anchor: i32,
    pub change: AnchorChange,
}

enum StopOwner {
    /// The anchor is in charge, until the deadline if it has been asked to stop.
    Anchored { overruns: Option<Instant> },
    /// It overran or died, so the launcher stops the tree itself.
    TakenOver { ladder: Box<Ladder>, next_step: Instant },
}

struct RunningAnchor {
    task: Task,
    spawn: SpawnId,
    anchor: Child,
    record: Record,
    record_path: PathBuf,
    channel: Channel<Order, Message>,
    policy: StopPolicy,
    stop_owner: StopOwner,
    done: Option<StopOutcome>,
    ends_with_program: bool,
    owes_output: bool,
    flushes_owed: usize,
}

pub struct Anchors {
    /// By the anchor's pid, which is also its token in the poll.
    running: HashMap<i32, RunningAnchor>,
    by_task: HashMap<Task, i32>,
    /// Anchors that stay with their survivors.
    lingering: Vec<i32>,
    /// The launcher's only other children.
    pub relays: Vec<Relay>,
    /// Only the CLI adopts orphans. A library leaves its host's process as it is.
    adoption: Option<Adoption>,
    spare: Vec<String>,
    is_grace_skipped: bool,
    /// Per-user daemons were left running, so an orphan may be one of theirs.
    has_left_daemons: bool,
    pub events: Vec<AnchorEvent>,
}

impl Anchors {
    pub fn new(spare: Vec<String>, adoption: Option<Adoption>) -> Self {
        Self {
            running: HashMap::new(),
            by_task: HashMap::new(),
            lingering: Vec::new(),
            relays: Vec::new(),
            adoption,
            spare,
            is_grace_skipped: false,
            has_left_daemons: false,
            events: Vec::new(),
        }
    }

    /// Whether a child that this process has lost track of is still reaped.
    pub fn reaps_orphans(&self) -> bool {
        self.adoption.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// The gate: with the anchor started, write the record, and only then send the job.
    pub fn start(
        &mut self,
        IdleAnchor { anchor, channel: ours }: IdleAnchor,
        task: Task,
        child: PreparedChild,
        details: RecordDetails,
        run: &LockedRun,
        registry: &Registry,
    ) -> io::Result<()> {
        let PreparedChild { spawn, entry, token, mut job, .. } = child;
        let (policy, ends_with_program) = (job.stop_timing(), job.ends_with_program);
        let pid = anchor.pid();
        let record = Pgid::new(pid.into()).map_err(io::Error::other).and_then(|pgid| {
            let record =
                Record::new(pgid, entry, token).with_details(details).with_stop_policy(&policy);
            sys::register(registry, &ours, Token(pid as usize))?;
            run.write_record(spawn, &record).map_err(io::Error::other)?;
            Ok(record)
        });
        let record = match record {
            Ok(record) => record,
            Err(cause) => {
                IdleAnchor { anchor, channel: ours }.discard();
                return Err(cause);
            }
        };
        job.mark = record.mark();
        let record_path = job.record.clone().into();
        let mut channel = Channel::new(ours);
        channel.send(&Order::Start(Box::new(job)));
        // Room to write is worth a wake-up only behind a job that did not fit.
        if !channel.flush() {
            let (source, both) =
                (channel.as_fd().as_raw_fd(), Interest::READABLE | Interest::WRITABLE);
            let _ = registry.reregister(&mut SourceFd(&source), Token(pid as usize), both);
        }
        let stop_owner = StopOwner::Anchored { overruns: None };
        self.by_task.insert(task, pid);
        self.running.insert(
            pid,
            RunningAnchor {
                task,
                spawn,
                anchor,
                record,
                record_path,
                channel,
                policy,
                stop_owner,
                done: None,
                ends_with_program,
                owes_output: false,
                flushes_owed: 0,
            },
        );
        Ok(())
    }

    pub fn order(&mut self, task: Task, order: &Order) {
        if let Some(running) = self.by_task.get(&task).and_then(|pid| self.running.get_mut(pid)) {
            running.order(order);
            // Someone may have stopped the anchor, and only a CLI hears of that.
            if self.adoption.is_none()
                && matches!(
                    order,
                    Order::Stop(_) | Order::Intervene(_) | Order::Flush | Order::ReportDeaths
                )
            {
                running.anchor.signal(Signal::SIGCONT);
            }
        }
    }

    /// Waits until the task's log has all that was written before the call.
    pub fn flush(&mut self, task: Task) {
        self.order(task, &Order::Flush);
        self.await_flushed(task, Instant::now() + OVERRUN);
    }

    /// Waits until `events` has every death in these tasks that began before the call.
    pub fn collect_deaths(&mut self, tasks: &[Task]) {
        tasks.iter().for_each(|&task| self.order(task, &Order::ReportDeaths));
        let deadline = Instant::now() + OVERRUN;
        tasks.iter().for_each(|&task| self.await_flushed(task, deadline));
    }

    fn await_flushed(&mut self, task: Task, deadline: Instant) {
        let Some(&pid) = self.by_task.get(&task) else { return };
        while let Some(running) = self.running.get(&pid)
            && running.flushes_owed > 0
            && !running.channel.is_closed()
            && Instant::now() < deadline
        {
            readable_among(&[Some(running.channel.as_fd())], Some(deadline));
            self.listen(Token(pid as usize));
        }
    }

    pub fn skip_grace(&mut self) {
        self.is_grace_skipped = true;
        self.running.values_mut().for_each(|running| running.order(&Order::SkipGrace));
    }

    /// Call it when the poll names this token.
    pub fn listen(&mut self, token: Token) {
        let pid = token.0 as i32;
        let Some(running) = self.running.get_mut(&pid) else { return };
        running.channel.flush();
        for message in running.channel.receive() {
            running.owes_output &= !matches!(message, Message::Output);
            match message {
                Message::Flushed => running.flushes_owed -= 1,
                Message::Done(outcome) => {
                    running.done = Some(outcome);
                    running.expect_end_within(Duration::ZERO);
                }
                // What the test leaked is stopped without an order.
                message @ Message::Exited(_) if running.ends_with_program => {
                    running.expect_end_within(running.policy.grace + SURVIVAL);
                    self.events.push(running.event(AnchorChange::Message(message)));
                }
                message => self.events.push(running.event(AnchorChange::Message(message))),
            }
        }
        if running.channel.is_closed() && matches!(running.stop_owner, StopOwner::Anchored { .. }) {
            self.anchor_has_ended(pid);
        }
    }

    fn anchor_has_ended(&mut self, pid: i32) {
        let Some(running) = self.running.get_mut(&pid) else { return };
        if let Some(outcome) = running.done.take() {
            return self.remove(pid, outcome);
        }
        self.events.push(running.event(AnchorChange::AnchorKilled));
        let adopted =
            self.adoption.as_ref().is_some_and(Adoption::is_proof) && !self.has_left_daemons;
        // SAFETY: `is_proof` says that this process had no children before its anchors.
        #[allow(unsafe_code)]
        let remains = unsafe { Owned::remains_of(&running.anchor, adopted, &self.spare) };
        match remains {
            Ok(remains) if adopted => {
                running.take_over(running.adopted(remains), self.is_grace_skipped)
            }
            Ok(remains) => running.take_over(running.with_mark(remains), self.is_grace_skipped),
            // Naming the anchor as a survivor keeps its record, so that a sweep can try again.
            Err(cause) => {
                let mut unreachable = Process::describe(pid);
                unreachable.command = format!("its tree cannot be examined: {cause}");
                let mut outcome = StopOutcome::default();
                outcome.survivors.push(unreachable);
                self.remove(pid, outcome);
            }
        }
    }

    /// Call it after SIGCHLD, and after an anchor was reaped.
    pub fn reap_children(&mut self) {
        if let Some(adoption) = &mut self.adoption {
            let relays = self.relays.iter().flat_map(|relay| &relay.process);
            adoption.reap(|pid| {
                let anchor = self.running.get(&pid).map(|running| &running.anchor);
                anchor.or_else(|| relays.clone().find(|relay| relay.pid() == pid))
            });
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.running.values().filter_map(RunningAnchor::deadline).min()
    }

    /// Takes over from anchors that have overrun, and steps the ladders of those that are gone.
    pub fn turn(&mut self) {
        let now = Instant::now();
        let is_due =
            |running: &&RunningAnchor| running.deadline().is_some_and(|deadline| deadline <= now);
        let due: Vec<i32> = self.running.values().filter(is_due).map(|m| m.anchor.pid()).collect();
        for pid in due {
            let relays = self.relays.iter().flat_map(|relay| &relay.process).map(Child::pid);
            let anchors: Vec<i32> =
                self.running.keys().chain(&self.lingering).copied().chain(relays).collect();
            let Some(running) = self.running.get_mut(&pid) else { continue };
            match &mut running.stop_owner {
                StopOwner::Anchored { .. } => match prove(&running.record) {
                    // The anchor may yet die, and its orphans then go elsewhere.
                    Ok(owned) => running.take_over(running.with_mark(owned), true),
                    Err(_) => self.anchor_has_ended(pid),
                },
                StopOwner::TakenOver { ladder, next_step } => {
                    ladder.leave_alone(anchors.iter().copied());
                    match ladder.step() {
                        LadderProgress::Wait(until) => *next_step = until,
                        LadderProgress::Done(mut outcome) => {
                            let strays =
                                self.adoption.iter().flat_map(|a| a.unproven_orphans(&anchors));
                            outcome.suspects.extend(strays.filter(|stray| {
                                !outcome.spared.contains(stray)
                                    && !outcome.user_daemons.contains(stray)
                            }));
                            self.remove(pid, outcome);
                        }
                    }
                }
            }
        }
    }

    fn remove(&mut self, pid: i32, outcome: StopOutcome) {
        let Some(running) = self.running.remove(&pid) else { return };
        self.by_task.remove(&running.task);
        self.has_left_daemons |= !outcome.user_daemons.is_empty();
        let may_linger = !outcome.survivors.is_empty();
        self.events.push(running.event(AnchorChange::Gone(outcome)));
        if may_linger {
            self.lingering.push(pid);
        } else {
            running.anchor.reap();
        }
    }
}

impl RunningAnchor {
    fn event(&self, change: AnchorChange) -> AnchorEvent {
        AnchorEvent { task: self.task, spawn: self.spawn, anchor: self.anchor.pid(), change }
    }

    fn order(&mut self, order: &Order) {
        if matches!(order, Order::ReportOutput) && std::mem::replace(&mut self.owes_output, true) {
            return;
        }
        self.flushes_owed += usize::from(matches!(order, Order::Flush | Order::ReportDeaths));
        self.channel.send(order);
        let allowed = match order {
            Order::Start(_)
            | Order::Intervene(_)
            | Order::ReportOutput
            | Order::Flush
            | Order::ReportDeaths => return,
            // Before it begins, it waits for what is dying.
            Order::Stop(StopMode::Requested | StopMode::Kill) => {
                self.policy.time_allowed() + SURVIVAL
            }
            Order::Stop(StopMode::Plain | StopMode::AlreadySignalled) => self.policy.time_allowed(),
            Order::SkipGrace => Duration::ZERO,
        };
        match &mut self.stop_owner {
            StopOwner::Anchored { .. } => self.expect_end_within(allowed + SURVIVAL),
            StopOwner::TakenOver { ladder, .. }
                if matches!(order, Order::SkipGrace | Order::Stop(StopMode::Kill)) =>
            {
                ladder.skip_grace();
            }
            StopOwner::TakenOver { .. } => {}
        }
    }

    fn expect_end_within(&mut self, time: Duration) {
        if let StopOwner::Anchored { overruns } = &mut self.stop_owner {
            let deadline = Instant::now() + time + OVERRUN;
            *overruns = Some(overruns.map_or(deadline, |earlier| earlier.min(deadline)));
        }
    }

    fn with_mark(&self, owned: Owned) -> Owned {
        owned.with_mark_of(&self.record, RunDir::read_progress(&self.record_path))
    }

    fn adopted(&self, owned: Owned) -> Owned {
        owned.with_progress(RunDir::read_progress(&self.record_path))
    }

    fn take_over(&mut self, owned: Owned, at_once: bool) {
        // Even a `daemon` stops only its own, since the launcher adopts those of every anchor.
        let own = self.record.mark().filter(|_| !self.record.leaves_user_daemons());
        let owned = owned.leaving(user_daemons(), own).with_ports_of(&self.record_path);
        let mut ladder = Box::new(Ladder::start(owned, self.policy.clone()));
        if at_once {
            ladder.skip_grace();
        }
        self.stop_owner = StopOwner::TakenOver { ladder, next_step: Instant::now() };
    }

    fn deadline(&self) -> Option<Instant> {
        match self.stop_owner {
            StopOwner::Anchored { overruns } => overruns,
            StopOwner::TakenOver { next_step, .. } => Some(next_step),
        }
    }
}
