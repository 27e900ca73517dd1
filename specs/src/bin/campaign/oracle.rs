//! What must be true of a trial. Each failure begins with the promise that it breaks.

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use crate::actor::FAILED_TEST;
use crate::census::{Process, Role, Tag};
use crate::journal::Event;
use crate::lifecycle::State;
use crate::part::{Part, Shape};
use crate::plan::{Ending, Mode, Phase, VICTIM};
use crate::report;
use crate::request::Verb;
use crate::stage::{Exit, HARNESS_FAILURE};
use crate::sys;
use crate::trial::{Trial, VICTIM_TAG};

impl Trial<'_> {
    /// No wrong kill: a run that nothing has ended has lost no process but by request.
    ///
    /// Its actors report every signal that can be caught, which [`crate::run::Run::hear`] judges.
    pub fn judge_untouched(&self, index: usize) -> Result<()> {
        let run = &self.runs[index];
        if run.ending {
            return Ok(());
        }
        ensure!(
            run.verdict.is_none(),
            "wrong status: run {index} ended early with {:?}",
            run.verdict
        );
        let disturbs = |verb: Verb| verb != Verb::Signal;
        for part in run.plan.services.iter().map(|service| service.part).chain([run.plan.test]) {
            let state = match part.service {
                Some(service) if run.ledger.has_open(service, disturbs) => continue,
                Some(service) => run.ledger.states[service],
                None => State::Running,
            };
            for note in run.latest_start(part).filter(|_| state.runs()) {
                let stopped = run.living(note.pid()).map(|process| process.stopped);
                ensure!(
                    !matches!(note.event, Event::Serving | Event::Lingering)
                        || stopped == Some(state == State::Paused)
// Until its exec, a program looks like its anchor, so the job may have frozen it.
|| stopped.is_some() && self.harm.suspended == Some(note.pid()),
                    "wrong kill: a live run lost {note:?}"
                );
            }
        }
        Ok(())
    }

    /// An isolated run that has started has a network of its own, and the relays that it needs.
    pub fn judge_isolation(&mut self, index: usize) -> Result<()> {
        let run = &self.runs[index];
        let is_whole = !run.ending && !run.is_over() && (index != VICTIM || !self.harm.struck);
        let (Some(isolation), Some(test)) = (run.plan.isolation, run.server(run.plan.test)) else {
            return Ok(());
        };
        if !is_whole {
            return Ok(());
        }
        let network = |pid: Pid| std::fs::read_link(format!("/proc/{pid}/ns/net"));
        ensure!(network(test)? != network(sys::INIT)?, "false pass: run {index} is not isolated");
        let inbound = isolation.publishes || run.plan.mode == Mode::Detached;
        let expected = usize::from(inbound) + usize::from(isolation.has_host_port);
        let mut relays = self.stage.census(run.tag)?;
        relays.retain(|process| process.role == Role::Relay);
        ensure!(relays.len() == expected, "wrong kill: run {index} has the relays {relays:?}");
        Ok(())
    }

    /// No wrong kill: every bystander runs, and nothing was ever sent to it.
    pub fn judge_bystanders(&self) -> Result<()> {
        for &pid in &self.bystanders {
            let bystander = Process::living(pid)
                .with_context(|| format!("wrong kill: bystander {pid} is dead"))?;
            let pending = bystander.pending_signals();
            ensure!(
                pending == Some(0) && !bystander.stopped,
                "wrong kill: signals {pending:x?} (a bit mask) are pending for {bystander:?}"
            );
        }
        Ok(())
    }

    /// No false pass; and where no fault struck, exactly the status that the contract gives.
    pub fn judge_exit(&mut self, index: usize) -> Result<()> {
        let run = &self.runs[index];
        let (verdict, ending) = (run.verdict, run.plan.ending);
        ensure!(
            verdict != Some(Exit::Code(0)) || run.earned_pass,
            "false pass: run {index} exited 0, but its test did not pass against healthy servers"
        );

        match run.plan.mode {
            Mode::Library => {}
            Mode::Foreground | Mode::Nested => report::judge_pass("`run`", verdict, &run.report)?,
            Mode::Detached => {
                report::judge_pass("`exec`", verdict, &run.exec_report())?;
                report::judge_pass("`down`", run.down, &run.report)?;
            }
        }

        // A launcher that is harmed as it ends may not get to tell of the death.
        let harmed_late =
            self.plan.fault.is_some_and(|fault| !matches!(fault.phase, Phase::Control(_)))
                && self.harm.struck;
        ensure!(
            run.down != Some(Exit::Code(0)) || !run.down_must_fail || harmed_late,
            "false pass: `down` of run {index} exited 0 after a service had failed"
        );

        if index == VICTIM && (self.harm.struck || self.harm.start_in_doubt) {
            return Ok(());
        }
        let expected = match ending {
            Ending::Pass if run.ledger.has_failed_start() => HARNESS_FAILURE,
            Ending::Pass => Exit::Code(0),
            Ending::Fail => Exit::Code(FAILED_TEST.into()),
            Ending::Cancel(signal) => Exit::Signal(signal),
            Ending::ServerAils(_) if run.fails_only_at_down() => Exit::Code(0),
            Ending::ServerDies
            | Ending::AnchorDies
            | Ending::ServerAils(_)
            | Ending::NeverReady => HARNESS_FAILURE,
        };
        ensure!(
            verdict == Some(expected),
            "wrong status: run {index} ended with {verdict:?}, not {expected:?}"
        );
        let fails = expected == HARNESS_FAILURE || run.ails;
        let expected = if fails { HARNESS_FAILURE } else { Exit::Code(0) };
        ensure!(
            run.down.is_none_or(|down| down == expected),
            "wrong status: `down` of run {index} ended with {:?}, not {expected:?}",
            run.down
        );
        self.covered.insert(format!("ending with no fault: {ending:?}"));
        Ok(())
    }

    /// No leak: the moment that a run's last command returns, all that it started is gone.
    pub fn judge_clean_end(&mut self, index: usize) -> Result<()> {
        let mut left = self.stage.census(self.runs[index].tag)?;
        left.retain(|process| owned_part(process).is_some());
        ensure!(left.is_empty(), "leak: run {index} ended and left {left:?}");
        self.await_product_gone(index)
    }

    /// No leak: the product's own processes may still be exiting, but they do exit.
    pub fn await_product_gone(&mut self, index: usize) -> Result<()> {
        self.wait_until("launchers, anchors and relays to exit", |trial| {
            let left = trial.stage.census(trial.runs[index].tag)?;
            Ok(left.iter().all(|process| process.part().is_some()))
        })
    }

    /// No leak: the sweeps leave nothing of the victim, but what a corrupted record was to prove.
    pub fn judge_leaks(&mut self) -> Result<()> {
        let decoys = self.stage.census(Tag::DECOY)?;
        ensure!(decoys.is_empty(), "leak: an exact identity outlived the sweeps: {decoys:?}");
        let left = self.standing_victims()?;
        self.observe(std::time::Duration::ZERO)?;
        for process in &left {
            let is_excused = match owned_part(process) {
                Some(part) => self.has_lost_its_record_too(process, part),
                // Any other relay ends by itself, once the launcher and the anchors have.
                None if process.role == Role::Relay && self.harm.frozen == Some(process.pid) => {
                    self.harm.disowned.contains(&process.pid)
                }
                None => continue,
            };
            ensure!(is_excused, "leak: the sweeps left {process:?}");
            self.covered.insert("known limit: a corrupted record proves nothing".into());
        }
        if self.harm.all_lost && left.is_empty() {
            self.covered.insert("recovery: from the loss of every launcher and anchor".into());
        }
        Ok(())
    }

    /// The victim's processes, but for those that a killed anchor's last SIGKILL is still ending.
    fn standing_victims(&mut self) -> Result<Vec<Process>> {
        let sigkill = 1 << (libc::SIGKILL - 1);
        let mut processes = self.stage.census(VICTIM_TAG)?;
        processes.retain(|process| {
            process.pending_signals().is_some_and(|pending| pending & sigkill == 0)
        });
        Ok(processes)
    }

    /// Whether a survivor's launcher and anchor were both killed, and its record was corrupted.
    fn has_lost_its_record_too(&self, survivor: &Process, part: Part) -> bool {
        // A program that has only just begun has not named its anchor yet.
        let latest = self.runs[VICTIM].anchor(part);
        let anchor = latest.filter(|_| !self.harm.lost_anchors.contains_key(&survivor.session));
        let anchor = anchor.unwrap_or(survivor.session);
        self.lost_with_its_launcher(anchor) && self.harm.disowned.contains(&anchor)
    }

    /// Whether this anchor was killed with no subreaper left above it.
    fn lost_with_its_launcher(&self, anchor: Pid) -> bool {
        let parent = self.harm.lost_anchors.get(&anchor);
        self.harm.all_lost
            || match self.runs[VICTIM].plan.mode {
                Mode::Nested => false,
                Mode::Library => parent.is_some(),
                Mode::Foreground | Mode::Detached => parent.is_some_and(|parent| {
                    *parent == sys::INIT || self.harm.killed.contains_key(parent)
                }),
            }
    }
}

/// The part of an actor that a run owns.
fn owned_part(process: &Process) -> Option<Part> {
    process.part().filter(|part| part.shape != Shape::Guest)
}
