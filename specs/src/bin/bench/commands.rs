//! The commands that hooks and prompts call all the time, in a busy checkout.

use std::process::Stdio;

use anyhow::Result;

use crate::lab::{self, Lab};
use crate::process::{self, HeldRun};
use crate::samples::Samples;
use crate::targets::Row;

pub fn among_live_runs(lab: &Lab) -> Result<Vec<Row>> {
    let server = lab.server();
    let service = format!("[services.s]\ncommand = [{server:?}, '${{PORT}}']\nport = 'auto'\n");
    let mut command = lab.run(&service, lab::HOLD)?;
    let runs = (0..100).map(|_| HeldRun::start(&mut command)).collect::<Result<Vec<_>>>()?;

    let cases: [(&str, &[&str], i32); 4] = [
        ("`check`", &["check"], 0),
        ("`status`", &["status"], 0),
        ("`whoami --run ID`", &["whoami", "--run", &runs[0].id], 0),
        ("`whoami`, listing the candidates,", &["whoami"], 125),
    ];
    let samples = Samples::interleave(&cases.map(|_| 31), |turn| {
        let (_, args, code) = cases[turn];
        process::time_until_exit(lab.harness(args).stderr(Stdio::null()), code)
    })?;
    let rows = std::iter::zip(cases, samples)
        .map(|((name, ..), samples)| {
            Row::time(&format!("{name} with 100 live runs"), &samples, 50.0)
        })
        .collect();
    runs.into_iter().try_for_each(HeldRun::finish)?;
    Ok(rows)
}
