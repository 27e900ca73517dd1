//! The script of a trial that holds a final check open, and sends a signal or a request into it.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::fs;
use std::io::{self, PipeWriter, Write};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::actor;
use crate::census::Process;
use crate::check_plan::{CheckPlan, Checker, Disturbance, HOLDER, PATIENT};
use crate::journal::{Event, Note};
use crate::part::{ACTOR_MODE, Part, Shape};
use crate::stage::{Child, Exit, PATIENCE, Stage, TICK};
use crate::trial::VICTIM_TAG;

/// The `--report` of the services' run.
pub const RUN_REPORT: &str = "run.json";
/// The `--report` of an `exec` or a client that is attached to it.
pub const ATTACHED_REPORT: &str = "attached.json";

pub struct CheckTrial<'a> {
    pub plan: &'a CheckPlan,
    pub stage: Stage<'a>,
    /// What this trial turned out to cover, for the summary.
    pub covered: BTreeSet<String>,
    /// The client's stdin, which must stay open until it is to end.
    word: Option<PipeWriter>,
    /// Every probe may pass.
    is_let_go: bool,
    probes_answered: usize,
}

impl<'a> CheckTrial<'a> {
    pub fn new(plan: &'a CheckPlan, stage: Stage<'a>) -> Self {
        let covered = BTreeSet::new();
        Self { plan, stage, covered, word: None, is_let_go: false, probes_answered: 0 }
    }

    pub fn play(&mut self) -> Result<()> {
        let plan = self.plan;
        fs::create_dir(self.stage.directory.join(".git"))?;
        fs::write(self.stage.directory.join("smoke.toml"), self.config_text()?)?;
        let (owner, id) = self.start_run()?;
        let client = match plan.checker {
            Checker::AttachedClient => Some(self.start_client(ATTACHED_REPORT)?.0),
            Checker::Client => Some(owner),
            Checker::Down | Checker::DownOfClient | Checker::Exec => None,
        };
        let checker = self.begin_check(client, &id)?;
        self.hold_check(checker)?;
        self.disturb(&id)?;
        self.await_exit("the checker", checker)?;
        self.is_let_go = true;
        self.judge_checker(checker)?;

        if plan.checker == Checker::DownOfClient {
            self.await_exit("the client", owner)?;
            self.judge_cut_short(owner)?;
        }
        if plan.checker.is_attached() {
            if let Disturbance::SignalRun(signal) = plan.disturbance {
                return self.judge_end().and_then(|()| self.judge_cancelled(signal));
            }
            self.judge_untouched()?;
            let down = self.start(&["down", "--json", "--run", &id])?;
            self.await_exit("`down`", down)?;
            self.judge_later_down(down)?;
        }
        self.judge_end()
    }

    /// Returns the `up` or the client that has started it, and its id.
    fn start_run(&mut self) -> Result<(Child, String)> {
        if matches!(self.plan.checker, Checker::Client | Checker::DownOfClient) {
            return self.start_client(RUN_REPORT);
        }
        let up = self.start(&["up", "--json", "--report", RUN_REPORT])?;
        let exit = self.await_exit("`up`", up)?;
        ensure!(exit == Exit::Code(0), "wrong status: `up` ended with {exit:?}");
        Ok((up, run_id(&self.stage.stdout(up)?)?))
    }

    fn start_client(&mut self, report: &str) -> Result<(Child, String)> {
        let mut command =
            self.stage.product(&self.stage.directory, &["client", "--report", report]);
        let (stdin, word) = io::pipe()?;
        command.stdin(stdin);
        self.word = Some(word);
        let client = self.stage.start(command, VICTIM_TAG)?;
        self.wait_until("the client", |trial| Ok(trial.stage.stdout(client)?.ends_with('\n')))?;
        Ok((client, run_id(&self.stage.stdout(client)?)?))
    }

    /// Brings on the ailment, and returns the command that then makes the check.
    fn begin_check(&mut self, client: Option<Child>, id: &str) -> Result<Child> {
        if self.plan.ails {
            self.suspend_patient()?;
        }
        match (client, &mut self.word) {
            (Some(client), Some(word)) => Ok(word.write_all(b"passed\n").map(|()| client)?),
            _ if self.plan.checker == Checker::Exec => {
                self.start(&["exec", "--run", id, "--report", ATTACHED_REPORT, "--", "true"])
            }
            _ => self.start(&["down", "--json", "--run", id]),
        }
    }

    fn suspend_patient(&mut self) -> Result<()> {
        let part = self.plan.services[PATIENT];
        // It listens, and so is ready, before it says that it serves.
        self.wait_until("a server's note", |trial| Ok(!trial.servers(part).is_empty()))?;
        let server = *self.servers(part).last().context("a ready service has no server")?;
        // A daemon's server stands for it only once the anchor has adopted it.
        let anchor = self.anchor(part)?;
        self.wait_until("a daemon to be adopted", |_| {
            Ok(part.shape != Shape::Daemon || parent(server)? == anchor)
        })?;
        self.stage.send(server, Signal::SIGSTOP);
        self.wait_until("an ailment to set in", |_| {
            Ok(Process::living(server).is_some_and(|process| process.stopped))
        })
    }

    /// Waits until the check is waiting for a probe, and has seen the ailment if there is one.
    fn hold_check(&mut self, checker: Child) -> Result<()> {
        self.await_probe(checker)?;
        if self.plan.ails {
            // A second try shows that the check has been round all the services.
            self.answer_probes(actor::FAIL);
            self.await_probe(checker)?;
        }
        Ok(())
    }

    fn await_probe(&mut self, checker: Child) -> Result<()> {
        self.wait_until("the final check", |trial| {
            let exit = trial.stage.exit(checker);
            ensure!(exit.is_none(), "wrong status: {exit:?} before the final check was through");
            Ok(trial.servers(trial.plan.probe()).len() > trial.probes_answered)
        })
    }

    fn answer_probes(&mut self, order: Signal) {
        for probe in self.servers(self.plan.probe()).into_iter().skip(self.probes_answered) {
            self.probes_answered += 1;
            self.stage.send(probe, order);
        }
    }

    fn disturb(&mut self, id: &str) -> Result<()> {
        let plan = self.plan;
        let launcher = parent(self.anchor(plan.services[HOLDER])?)?;
        let prober = parent(self.anchor(plan.probe())?)?;
        if let Some(head_start) = plan.head_start {
            self.is_let_go = true;
            let due = Instant::now() + head_start;
            self.wait_until("the check's head start", |_| Ok(Instant::now() >= due))?;
        }
        // A check that is held stays so after a signal, which alone must end it.
        match &plan.disturbance {
            Disturbance::SignalRun(signal) => self.stage.send(launcher, *signal),
            Disturbance::SignalAttached(signal) => self.stage.send(prober, *signal),
            Disturbance::Request(request) => {
                let arguments = request.arguments();
                let arguments = arguments.iter().map(String::as_str).chain(["--run", id]);
                let requester = self.start(&arguments.collect::<Vec<_>>())?;
                let answer = self.await_exit("the answer to a request", requester)?;
                self.judge_answer(answer)?;
                self.is_let_go = true;
            }
        }
        Ok(())
    }

    fn start(&mut self, arguments: &[&str]) -> Result<Child> {
        self.stage.start(self.stage.product(&self.stage.directory, arguments), VICTIM_TAG)
    }

    fn await_exit(&mut self, what: &str, child: Child) -> Result<Exit> {
        self.wait_until(what, |trial| Ok(trial.stage.exit(child).is_some()))?;
        self.stage.exit(child).context("an exit was forgotten")
    }

    pub fn wait_until(
        &mut self,
        what: &str,
        mut holds: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if self.is_let_go {
                self.answer_probes(actor::PASS);
            }
            if holds(self)? {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "hang: waited {PATIENCE:?} for {what}");
            self.stage.pump(TICK)?;
        }
    }

    pub fn notes(&self, part: Part) -> impl Iterator<Item = &Note> {
        self.stage.journal.notes.iter().filter(move |note| note.part == part)
    }

    /// The process that has listened, or taken orders, in each start of a part.
    fn servers(&self, part: Part) -> Vec<Pid> {
        self.notes(part).filter(|note| note.event == Event::Serving).map(Note::pid).collect()
    }

    /// The anchor of a part's latest start.
    fn anchor(&self, part: Part) -> Result<Pid> {
        let anchors = self.notes(part).filter_map(|note| match note.event {
            Event::Born { anchor, .. } => Some(Pid::from_raw(anchor)),
            _ => None,
        });
        anchors.last().with_context(|| format!("{part:?} never began"))
    }

    fn config_text(&self) -> Result<String> {
        let campaign = &self.stage.programs.campaign;
        let mut text = "grace = \"20ms\"\n".to_owned();
        for (place, part) in self.plan.services.iter().enumerate() {
            writeln!(text, "[services.s{place}]\nport = \"auto\"")?;
            writeln!(text, "command = {}", json!([campaign, ACTOR_MODE, part.argument()]))?;
            writeln!(text, "daemon = {}", part.shape == Shape::Daemon)?;
            // Long enough for most disturbances to find the patient's own check still open.
            let live_timeout = if place == PATIENT && self.plan.ails { "250ms" } else { "15s" };
            writeln!(text, "live_timeout = \"{live_timeout}\"")?;
            if place == HOLDER {
                let (campaign, probe) = (campaign.display(), self.plan.probe().argument());
                let command = format!("command:exec '{campaign}' {ACTOR_MODE} '{probe}'");
                writeln!(text, "live = {}", json!(["tcp", command]))?;
            }
        }
        Ok(text)
    }
}

fn parent(pid: Pid) -> Result<Pid> {
    Ok(Process::living(pid).with_context(|| format!("wrong kill: {pid} is gone"))?.parent)
}

fn run_id(announcement: &str) -> Result<String> {
    let document: Value = serde_json::from_str(announcement)?;
    Ok(document["run"].as_str().context("no run was named")?.to_owned())
}
