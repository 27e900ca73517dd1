//! The script of one trial: start the runs, harm the victim, recover, and end the witnesses.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use rand::rngs::StdRng;

use crate::actor;
use crate::census::{Process, Role, Tag};
use crate::harm::{Armed, Harm};
use crate::plan::{Ending, Mode, Phase, Plan, Sweep, VICTIM};
use crate::records::{self, Record};
use crate::run::Run;
use crate::stage::{Child, PATIENCE, Stage, TICK};

pub const VICTIM_TAG: Tag = Tag::run(VICTIM);

pub struct Trial<'a> {
    pub plan: &'a Plan,
    /// For the choices that depend on what is alive at the time.
    pub rng: StdRng,
    pub stage: Stage<'a>,
    pub runs: Vec<Run>,
    pub armed: Option<Armed>,
    pub harm: Harm,
    /// The sweeps that nothing was done to.
    pub sweeps: Vec<Child>,
    pub bystanders: Vec<Pid>,
    /// The anchor that each of the victim's tokens was first seen on.
    pub tokens: BTreeMap<String, Pid>,
    /// What this trial turned out to cover, for the summary.
    pub covered: BTreeSet<String>,
    notes_heard: usize,
}

impl<'a> Trial<'a> {
    pub fn new(plan: &'a Plan, rng: StdRng, stage: Stage<'a>) -> Self {
        Self {
            plan,
            rng,
            stage,
            runs: Vec::new(),
            armed: None,
            harm: Harm::default(),
            sweeps: Vec::new(),
            bystanders: Vec::new(),
            tokens: BTreeMap::new(),
            covered: BTreeSet::new(),
            notes_heard: 0,
        }
    }

    pub fn play(&mut self) -> Result<()> {
        self.start_runs()?;
        let mut records = Vec::new();
        self.control(&mut records)?;
        self.add_victims_records(&mut records)?;
        self.arm(Phase::Test)?;
        self.wait_until("the fault", |trial| Ok(trial.armed.is_none()))?;
        self.end_victim()?;
        self.recover(&records)?;

        let witnesses = VICTIM + 1..self.runs.len();
        for witness in witnesses.clone() {
            self.end(witness)?;
        }
        for witness in witnesses {
            self.wait_until("a witness to end", |trial| Ok(trial.runs[witness].is_over()))?;
            self.judge_exit(witness)?;
            self.judge_clean_end(witness)?;
        }
        self.judge_bystanders()?;
        records::judge_none_left(&self.stage.state())
    }

    fn start_runs(&mut self) -> Result<()> {
        self.arm(Phase::Spawn)?;
        for (index, plan) in self.plan.runs.iter().enumerate() {
            self.runs.push(Run::start(&mut self.stage, index, plan.clone())?);
            self.covered.insert(format!("run: {:?}", plan.mode));
            if let Some(isolation) = plan.isolation {
                self.covered.insert(format!("run: {:?}, {isolation:?}", plan.mode));
            }
            for part in plan.services.iter().map(|service| service.part) {
                let manners = if part.deaf { "ignores signals" } else { "polite" };
                self.covered.insert(format!("service: {:?}, {manners}", part.shape));
            }
        }
        self.covered.insert(format!("concurrent runs: {}", self.runs.len()));
        if self.plan.early_sweep {
            self.sweep(Sweep::All)?;
            self.covered.insert("sweep: racing with the runs' start".into());
        }
        self.wait_until("the runs to start", |trial| Ok(trial.runs.iter().all(Run::is_settled)))?;
        self.disarm();
        (0..self.runs.len()).try_for_each(|index| self.judge_isolation(index))
    }

    /// Adds the victim's records as they are now, to be brought back later as stale ones.
    pub fn add_victims_records(&mut self, known: &mut Vec<Record>) -> Result<()> {
        let mut programs = self.stage.census(VICTIM_TAG)?;
        // In a nested run, these can have the outer run's mark.
        programs.retain(|process| !matches!(process.role, Role::Anchor | Role::Relay));
        for record in records::read_all(&self.stage.state()) {
            let is_new = known.iter().all(|known| known.pgid != record.pgid);
            if is_new && Tag::of(record.pgid) == Some(VICTIM_TAG) {
                let program = programs.iter().find(|process| process.session == record.pgid);
                known.push(Record { mark: program.and_then(Process::mark), ..record });
            }
        }
        Ok(())
    }

    fn end_victim(&mut self) -> Result<()> {
        self.arm(Phase::Teardown)?;
        self.end(VICTIM)?;
        self.wait_until("the victim to end", |trial| Ok(trial.runs[VICTIM].is_over()))?;
        self.disarm();
        if self.harm.struck && self.runs[VICTIM].plan.mode == Mode::Detached {
            // Without its `up` or its `down`, a detached run rightly lives on.
            let mut asked = BTreeSet::new();
            self.wait_until("the detached launcher to end", |trial| {
                let launchers = trial.victims(Role::Launcher)?;
                for launcher in launchers.iter().filter(|launcher| asked.insert(launcher.pid)) {
                    trial.terminate(launcher);
                }
                Ok(launchers.is_empty())
            })?;
        }
        self.finish_requests()?;
        self.judge_exit(VICTIM)
    }

    /// Brings about the ending that the plan has for a run.
    fn end(&mut self, index: usize) -> Result<()> {
        self.permit_signals(index)?;
        if index == VICTIM {
            self.ask_late()?;
        }
        let run = &self.runs[index];
        let (ending, service, front) = (run.plan.ending, run.plan.services[0].part, run.front);
        let cover_up = self.plan.runs[index].control.cover_up.as_ref().filter(|_| self.can_ask());
        if ending == Ending::NeverReady || run.is_over() {
            return Ok(());
        }
        self.runs[index].postpone_down = cover_up.is_some();
        let run = &self.runs[index];
        match ending {
            Ending::Cancel(signal) if self.stage.exit(front).is_none() => {
                self.harm.launcher_lost |= run.plan.mode == Mode::Library;
                self.stage.send(self.stage.pid(front), signal);
                // After a strike, the signal may not reach whatever runs the test.
                if !self.harm.struck || index != VICTIM {
                    return Ok(());
                }
            }
            Ending::ServerDies if cover_up.is_some() => {
                self.kill_and_wait(index, run.vital(service))?;
            }
            Ending::ServerAils(ailment) => self.afflict(index, ailment)?,
            Ending::ServerDies => {
                self.kill_and_wait(index, run.server(service))?;
                self.runs[index].squat(service)?;
            }
            Ending::AnchorDies => self.kill_and_wait(index, run.anchor(service))?,
            _ => {}
        }
        if let Some(request) = cover_up {
            self.cover_up(request)?;
        }
        let run = &mut self.runs[index];
        run.postpone_down = false;
        run.earned_pass = run.is_as_requested() && ending != Ending::Fail;
        let order = if ending == Ending::Fail { actor::FAIL } else { actor::PASS };
        let test = run.server(run.plan.test).context("the test never began")?;
        if Tag::of(test) == Some(run.tag) {
            self.stage.send(test, order);
        }
        Ok(())
    }

    fn kill_and_wait(&mut self, index: usize, pid: Option<Pid>) -> Result<()> {
        let run = &mut self.runs[index];
        let Some(process) = pid.and_then(|pid| run.living(pid)) else {
            return Ok(());
        };
        run.lost_a_service |= run.needs(process.pid);
        self.kill(&process);
        let tag = Tag::of(process.pid);
        self.wait_until("a killed process to die", |_| {
            Ok(Process::living(process.pid).is_none() || Tag::of(process.pid) != tag)
        })
    }

    /// Checks that nothing has touched a run so far, since the job is about to.
    pub fn permit_signals(&mut self, index: usize) -> Result<()> {
        self.observe(Duration::ZERO)?;
        self.judge_untouched(index)?;
        self.runs[index].ending = true;
        Ok(())
    }

    /// The victim's living processes with this role.
    pub fn victims(&mut self, role: Role) -> Result<Vec<Process>> {
        let mut processes = self.stage.census(VICTIM_TAG)?;
        processes.retain(|process| process.role == role);
        Ok(processes)
    }

    /// Lets the scenario go on, faults included, until a condition holds.
    pub fn wait_until(
        &mut self,
        what: &str,
        mut holds: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let began = Instant::now();
        let mut deadline = began + PATIENCE;
        let mut limit = Duration::ZERO;
        loop {
            // On a busy machine, stepping a process up to its fault can use most of the patience.
            if self.armed.is_some() {
                deadline = (Instant::now() + PATIENCE).min(began + 4 * PATIENCE);
            }
            self.observe(limit)?;
            self.strike_if_due()?;
            for run in &mut self.runs {
                run.advance(&mut self.stage)?;
            }
            if holds(self)? {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "hang: waited {PATIENCE:?} for {what}");
            limit =
                self.armed.as_ref().and_then(Armed::time_left).map_or(TICK, |left| left.min(TICK));
        }
    }

    /// Waits up to `limit` for news, and passes each new note to its run.
    pub fn observe(&mut self, limit: Duration) -> Result<()> {
        self.stage.pump(limit)?;
        self.recognize_killed_anchors();
        for &note in &self.stage.journal.notes[self.notes_heard..] {
            self.runs[note.part.run].hear(note)?;
        }
        self.notes_heard = self.stage.journal.notes.len();
        Ok(())
    }

    /// Sends SIGTERM, which to a library's host is a crash.
    pub fn terminate(&mut self, process: &Process) {
        let host = process.role == Role::Launcher && self.runs[VICTIM].plan.mode == Mode::Library;
        self.harm.launcher_lost |= host;
        self.stage.send(process.pid, Signal::SIGTERM);
    }
}
