//! How fast a crash is cleaned up.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde_json::Value;

use crate::lab::{self, Lab};
use crate::process::{self, HeldRun, Process};
use crate::samples::Samples;
use crate::targets::Row;

const RECORDS: u16 = 1000;
const BYSTANDERS: usize = 1000;

pub fn dead_records(lab: &Lab) -> Result<Vec<Row>> {
    let bystanders = (0..BYSTANDERS)
        .map(|_| lab.command("sleep").arg("infinity").spawn())
        .collect::<Result<Vec<_>, _>>()?;
    let run = FinishedRun::record(lab)?;

    let samples = Samples::interleave(&[15, 15], |turn| {
        run.restore()?;
        if turn == 1 {
            return process::time(lab.command("rm").arg("-r").arg(&run.dir));
        }
        let report = lab.path("sweep.json");
        let mut sweep = lab.harness(&["sweep", "--json"]);
        let elapsed = process::time(sweep.stdout(fs::File::create(&report)?))?;

        let report: Value = serde_json::from_slice(&fs::read(report)?)?;
        let records = report["records"].as_array().into_iter().flatten();
        let dead = records.filter(|record| record["verdict"] == "dead").count();
        ensure!(dead == usize::from(RECORDS), "{dead} records were found dead");
        Ok(elapsed)
    })?;
    bystanders.into_iter().try_for_each(process::kill)?;

    let what = "Sweep of 1,000 dead records, with 1,000 other processes alive";
    let removal = "The same sweep, against `rm -r` of its records";
    Ok(vec![
        Row::time(what, &samples[0], 100.0),
        Row::comparison(removal, &samples[0], &samples[1]),
    ])
}

/// The records that a real run wrote, whose processes are now gone.
struct FinishedRun {
    dir: PathBuf,
    records: Vec<(PathBuf, Vec<u8>)>,
}

impl FinishedRun {
    fn record(lab: &Lab) -> Result<Self> {
        // The test has a record too.
        let run = HeldRun::start(&mut lab.run(&lab.servers(RECORDS - 1), lab::HOLD)?)?;
        let dir = lab.state().join(format!("run-{}", run.id));
        let mut records = Vec::new();
        for entry in fs::read_dir(&dir)? {
            let path = entry?.path();
            if path.extension().is_some_and(|ending| ending == "json") {
                records.push((path.clone(), fs::read(path)?));
            }
        }
        run.finish()?;
        Ok(Self { dir, records })
    }

    /// Fails if the last sweep left the directory behind.
    fn restore(&self) -> std::io::Result<()> {
        DirBuilder::new().mode(0o700).create(&self.dir)?;
        let mut records = self.records.iter();
        records.try_for_each(|(path, bytes)| fs::write(path, bytes))
    }
}

pub fn launcher_killed(lab: &Lab) -> Result<Vec<Row>> {
    let patience = Timespec { tv_sec: 10, tv_nsec: 0 };
    let mut command = lab.run(&lab.servers(1), lab::HOLD)?;
    let samples = Samples::take(51, || {
        let run = HeldRun::start(&mut command)?;
        let server = Process::running(&lab.server())?.pop();
        let pid = server.and_then(|server| Pid::from_raw(server.pid()?));
        let server = pidfd_open(pid.context("no server is running")?, PidfdFlags::empty())?;

        let start = Instant::now();
        run.crash()?;
        let exited = poll(&mut [PollFd::new(&server, PollFlags::IN)], Some(&patience))?;
        let elapsed = start.elapsed();
        ensure!(exited == 1, "the server outlived its launcher");

        process::await_none_running(&lab.binary())?;
        process::time(&mut lab.harness(&["sweep", "--json"]))?;
        Ok(elapsed)
    })?;
    let what = "SIGKILL of the launcher until a polite service is gone";
    Ok(vec![Row::time(what, &samples, 50.0).aim(5.0)])
}
