//! A job is PID 1 of private namespaces. It reads seeds, plays them, and writes their outcomes.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitCode, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use nix::mount::{MsFlags, mount};
use nix::unistd::{Pid, Uid};
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use crate::check_plan::{self, CheckPlan};
use crate::check_trial::CheckTrial;
use crate::plan::Plan;
use crate::stage::{Programs, Stage};
use crate::trial::Trial;
use crate::{census, sys};

const PID_NAMESPACE: &str = "/proc/self/ns/pid";
/// Above every port and duration, so that a pid stands out in the evidence.
const FIRST_PID: &str = "100000";

/// What came of one seed.
#[derive(Deserialize, Serialize)]
pub struct Outcome {
    pub seed: u64,
    pub covered: BTreeSet<String>,
    /// The broken promise, the scenario and the evidence.
    pub failure: Option<String>,
}

/// The coordinator's end of a job.
pub struct Job {
    process: Child,
    seeds: ChildStdin,
    outcomes: BufReader<ChildStdout>,
}

impl Job {
    /// Starts a job, which mounts a file system of its own on `scratch`.
    pub fn start(programs: &Programs, scratch: &Path) -> Result<Self> {
        let mut unshare = Command::new("unshare");
        if !Uid::effective().is_root() {
            unshare.args(["--user", "--map-root-user"]);
        }
        unshare.args(["--pid", "--net", "--fork", "--mount-proc", "--kill-child"]);
        unshare.arg(&programs.campaign).arg(census::JOB_MODE).arg(fs::read_link(PID_NAMESPACE)?);
        unshare.args([scratch, &programs.product, &programs.library_host]);
        let spawned = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = spawned.context("cannot run unshare, which util-linux provides")?;
        let seeds = process.stdin.take().context("no pipe to the job")?;
        let outcomes = BufReader::new(process.stdout.take().context("no pipe from the job")?);
        Ok(Self { process, seeds, outcomes })
    }

    pub fn play(&mut self, seed: u64) -> Result<Outcome> {
        let mut line = String::new();
        let answered =
            writeln!(self.seeds, "{seed}").and_then(|()| self.outcomes.read_line(&mut line));
        ensure!(
            answered.is_ok_and(|length| length > 0),
            "a job ended before it had played seed {seed}"
        );
        Ok(serde_json::from_str(&line)?)
    }

    pub fn finish(mut self) -> Result<()> {
        drop(self.seeds);
        let status = self.process.wait()?;
        ensure!(status.success(), "a job ended with {status}");
        Ok(())
    }
}

/// The job's own end.
pub fn serve() -> Result<ExitCode> {
    let arguments: Vec<PathBuf> = env::args_os().skip(2).map(PathBuf::from).collect();
    let Ok([outer_namespace, scratch, product, library_host]) = <[_; 4]>::try_from(arguments)
    else {
        bail!("only the campaign itself starts a job");
    };
    ensure!(
        Pid::this() == sys::INIT
            && census::ids_in("/proc")? == [sys::INIT]
            && fs::read_link(PID_NAMESPACE)? != outer_namespace,
        "a job kills every process that it can see, so it plays only as PID 1 of a new, empty PID namespace"
    );
    sys::heed_cancelling_signals()?;
    sys::raise_loopback().context("cannot bring up the loopback interface")?;
    mount(Some("tmpfs"), &scratch, Some("tmpfs"), MsFlags::empty(), Some("mode=700"))?;
    // Older kernels allow no pid this high.
    let _ = fs::write("/proc/sys/kernel/ns_last_pid", FIRST_PID);

    let programs = Programs { product, library_host, campaign: env::current_exe()? };
    for seed in io::stdin().lines() {
        let outcome = play(&programs, &scratch.join("trial"), seed?.parse()?)?;
        println!("{}", serde_json::to_string(&outcome)?);
    }
    Ok(ExitCode::SUCCESS)
}

fn play(programs: &Programs, directory: &Path, seed: u64) -> Result<Outcome> {
    let mut rng = StdRng::seed_from_u64(seed);
    let stage = Stage::new(programs, directory)?;
    if check_plan::is_drawn_for(seed) {
        let plan = CheckPlan::draw(&mut rng);
        let mut trial = CheckTrial::new(&plan, stage);
        let failure = explain(trial.play(), &plan, &trial.stage)?;
        trial.stage.clear()?;
        return Ok(Outcome { seed, covered: trial.covered, failure });
    }
    let plan = Plan::draw(&mut rng);
    let mut trial = Trial::new(&plan, rng, stage);
    let failure = explain(trial.play(), &plan, &trial.stage)?;
    trial.stage.clear()?;
    Ok(Outcome { seed, covered: trial.covered, failure })
}

fn explain(result: Result<()>, plan: &impl Debug, stage: &Stage) -> Result<Option<String>> {
    let Err(error) = result else { return Ok(None) };
    Ok(Some(format!("{error:#}\nscenario: {plan:?}\n{}", stage.evidence()?)))
}
