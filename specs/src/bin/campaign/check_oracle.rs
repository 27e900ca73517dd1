//! What must be true of a disturbed final check. Each failure begins with the promise it breaks.

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::check_plan::{Checker, Disturbance, HOLDER};
use crate::check_trial::{ATTACHED_REPORT, CheckTrial, RUN_REPORT};
use crate::journal::Event;
use crate::records;
use crate::report::{self, Outcome, Report};
use crate::request::Verb;
use crate::stage::{Child, Exit, HARNESS_FAILURE};
use crate::trial::VICTIM_TAG;

const PASS: Exit = Exit::Code(0);

impl CheckTrial<'_> {
    /// The checker has one verdict with its report, and it is one that the scenario allows.
    pub fn judge_checker(&mut self, child: Child) -> Result<()> {
        self.count();
        let (plan, checker) = (self.plan, self.plan.checker);
        let name = format!("{checker:?}");
        let exit = self.verdict(child, checker != Checker::Exec)?;
        self.judge_status(&name, exit)?;

        let report = if checker.is_attached() { ATTACHED_REPORT } else { RUN_REPORT };
        let path = self.stage.directory.join(report);
        let is_signalled_late = plan.head_start.is_some()
            && match plan.disturbance {
                Disturbance::SignalRun(_) => checker == Checker::Client,
                Disturbance::SignalAttached(_) => true,
                Disturbance::Request(_) => false,
            };
        if checker == Checker::DownOfClient {
            // It has cancelled the run itself, which counts as SIGTERM, and is no failure.
            let report = Report::read(&path)?;
            ensure!(
                exit != PASS || report.is_cancelled_by(Signal::SIGTERM),
                "false pass: {name} exited 0, but its run has {report:?}"
            );
            Ok(())
        } else if is_signalled_late {
            // A signal may end a launcher that has written its pass, before it can tell of that.
            report::judge_pass(&name, Some(exit), &path)
        } else {
            self.judge_agreement(&name, exit, report)
        }
    }

    /// Only a signal that races with the end of a healthy check leaves the status open.
    fn judge_status(&mut self, name: &str, exit: Exit) -> Result<()> {
        let plan = self.plan;
        let is_signalled = !matches!(plan.disturbance, Disturbance::Request(_));
        if exit == PASS {
            ensure!(!plan.ails, "false pass: {name} exited 0 after seeing a suspended service");
            ensure!(
                !is_signalled || plan.head_start.is_some(),
                "false pass: {name} exited 0, though a signal had cut its check short"
            );
            return self.judge_repetition();
        }
        ensure!(
            plan.ails || is_signalled,
            "wrong status: {name} ended with {exit:?}, though its services were healthy"
        );
        let is_cancelled = match (plan.checker, &plan.disturbance) {
            (Checker::Exec, &Disturbance::SignalAttached(signal)) => exit == Exit::Signal(signal),
            _ => false,
        };
        ensure!(
            exit == HARNESS_FAILURE || is_cancelled,
            "wrong status: {name} ended with {exit:?}"
        );
        Ok(())
    }

    /// No false pass: a server that came during its own check is checked too.
    fn judge_repetition(&mut self) -> Result<()> {
        let plan = self.plan;
        let Disturbance::Request(request) = &plan.disturbance else { return Ok(()) };
        let is_replaced = plan.checker.is_attached()
            && matches!(request.verb, Verb::Restart { .. })
            && request.services.contains(&HOLDER);
        if is_replaced && plan.head_start.is_none() {
            let tries = self.notes(plan.probe()).filter(|note| note.event == Event::Serving);
            ensure!(tries.count() > 1, "false pass: the check was not repeated after a restart");
            self.covered.insert("final check: repeated after a restart".into());
        }
        Ok(())
    }

    /// A run refuses requests during its own check, and takes them during another's.
    pub fn judge_answer(&self, answer: Exit) -> Result<()> {
        let expected = if self.plan.checker.is_attached() { PASS } else { HARNESS_FAILURE };
        ensure!(answer == expected, "wrong status: a request ended with {answer:?}");
        Ok(())
    }

    /// No false pass: neither a client whose run another has ended, nor that run's report.
    pub fn judge_cut_short(&self, client: Child) -> Result<()> {
        let exit = self.verdict(client, true)?;
        ensure!(exit != PASS, "false pass: a client exited 0, though `down` had ended its run");
        ensure!(exit == HARNESS_FAILURE, "wrong status: a client ended with {exit:?}");
        self.judge_agreement("a client", exit, RUN_REPORT)
    }

    /// No wrong kill: an attached check signals no service, however it ends.
    pub fn judge_untouched(&self) -> Result<()> {
        for (place, &part) in self.plan.services.iter().enumerate() {
            let is_named = matches!(&self.plan.disturbance,
                Disturbance::Request(request) if request.services.contains(&place));
            let signalled =
                self.notes(part).find(|note| matches!(note.event, Event::Signalled { .. }));
            ensure!(is_named || signalled.is_none(), "wrong kill: a live run got {signalled:?}");
        }
        Ok(())
    }

    /// The `down` that follows an attached check. A request may have mended the ailment by then.
    pub fn judge_later_down(&self, down: Child) -> Result<()> {
        let exit = self.verdict(down, true)?;
        self.judge_agreement("`down`", exit, RUN_REPORT)?;
        let is_requested = matches!(self.plan.disturbance, Disturbance::Request(_));
        ensure!(
            exit != PASS || !self.plan.ails || is_requested,
            "false pass: `down` exited 0 with a service suspended"
        );
        ensure!(
            exit == PASS || self.plan.ails && exit == HARNESS_FAILURE,
            "wrong status: `down` ended with {exit:?}"
        );
        Ok(())
    }

    /// No false pass: a run that gets a signal during another's check is cancelled.
    pub fn judge_cancelled(&self, signal: Signal) -> Result<()> {
        let report = Report::read(&self.stage.directory.join(RUN_REPORT))?;
        ensure!(report.is_cancelled_by(signal), "false pass: after {signal}, {report:?}");
        Ok(())
    }

    /// No leak, not even of a probe that was abandoned; and no record without a reason.
    pub fn judge_end(&mut self) -> Result<()> {
        self.wait_until("launchers and anchors to exit", |trial| {
            Ok(trial.stage.census(VICTIM_TAG)?.iter().all(|process| process.part().is_some()))
        })?;
        let left = self.stage.census(VICTIM_TAG)?;
        ensure!(left.is_empty(), "leak: the run ended and left {left:?}");
        records::judge_none_left(&self.stage.state())
    }

    /// How a command has ended. If its last line has an `ok`, that must say the same.
    fn verdict(&self, child: Child, prints_json: bool) -> Result<Exit> {
        let exit = self.stage.exit(child).context("the command is still running")?;
        if prints_json {
            let stdout = self.stage.stdout(child)?;
            let last = serde_json::Deserializer::from_str(&stdout).into_iter::<Value>().last();
            let ok = last.transpose()?.and_then(|document| document["ok"].as_bool());
            ensure!(ok == Some(exit == PASS), "wrong status: {exit:?} with an `ok` of {ok:?}");
        }
        Ok(exit)
    }

    /// A command and a report both pass, or neither does.
    fn judge_agreement(&self, command: &str, exit: Exit, report: &str) -> Result<()> {
        let path = self.stage.directory.join(report);
        report::judge_pass(command, Some(exit), &path)?;
        ensure!(
            exit == PASS || Report::read(&path)?.outcome != Outcome::Passed,
            "false pass: {command} ended with {exit:?}, but the report says Passed"
        );
        Ok(())
    }

    fn count(&mut self) {
        let plan = self.plan;
        let health = if plan.ails { "a service suspended" } else { "healthy" };
        let (kind, which) = match &plan.disturbance {
            Disturbance::SignalRun(signal) => ("a signal to the run", signal.to_string()),
            Disturbance::SignalAttached(signal) => ("a signal to itself", signal.to_string()),
            Disturbance::Request(request) => ("a request", format!("{:?}", request.verb)),
        };
        let timing = if plan.head_start.is_some() { "as it ends" } else { "while it is held" };
        self.covered.extend([
            format!("final check of {:?}: {health}, {kind}", plan.checker),
            format!("final check: disturbed by {which}"),
            format!("final check: disturbed {timing}"),
        ]);
    }
}
