//! What a service's output costs in time and memory.

use std::fs;
use std::process::Stdio;

use anyhow::{Result, ensure};

use crate::lab::{self, Lab};
use crate::process::{self, HeldRun};
use crate::samples::Samples;
use crate::targets::Row;

pub fn throughput(lab: &Lab) -> Result<Vec<Row>> {
    let line = format!("{:99}\n", "a line of 100 bytes");
    let source = lab.write("source", &line.repeat(2_000_000))?;
    let size = source.metadata()?.len();
    fs::create_dir(lab.path("logs"))?;
    let log = lab.path("logs/talker.log");

    let talker = "[services.talker]\ncommand = ['cat', 'source']\noneshot = true\n";
    let mut commands = [lab.run(talker, lab::TRUE)?, lab.command("/bin/sh")];
    commands[0].args(["--log-dir", "logs"]);
    commands[1].args(["-c", "cat source | cat >logs/talker.log"]);
    let samples = Samples::interleave(&[15, 15], |turn| {
        let elapsed = process::time(&mut commands[turn])?;
        ensure!(log.metadata()?.len() == size, "the log is incomplete");
        fs::remove_file(&log)?;
        Ok(elapsed)
    })?;
    fs::remove_file(source)?;

    let what = r"200 MB of output into a log, against `\| cat > file`";
    Ok(vec![Row::ratio(what, &samples[0], &samples[1], 1.5).aim(1.0)])
}

pub fn peak_memory(lab: &Lab) -> Result<Vec<Row>> {
    let shapes = [("in lines", "yes $(printf %099d 0)"), ("as one line", r"tr '\0' x </dev/zero")];
    let mut rows = Vec::new();
    for (shape, endless) in shapes {
        // The probe has to look through all of it.
        let script = format!("{endless} | head -c 1000000000; echo finished; exec sleep infinity");
        let talker = format!("[services.talker]\ncommand = {script:?}\nready = 'log:finished$'\n");
        let mut command = lab.run(&talker, lab::HOLD)?;
        for mode in ["logged", "streamed"] {
            if mode == "streamed" {
                command = lab.harness(&["run", "--stream"]);
                command.stderr(Stdio::null());
            }
            let run = HeldRun::start(&mut command)?;
            let what = format!("Launcher's peak RSS, 1 GB of output {shape}, {mode}");
            rows.push(Row::memory(&what, run.launcher().peak_rss_mib()?, 30.0));
            run.finish()?;
        }
    }
    Ok(rows)
}
