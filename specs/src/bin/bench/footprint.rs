//! What a run costs while its test runs and nothing happens.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use crate::lab::{self, Lab};
use crate::process::{HeldRun, Process};
use crate::targets::Row;

/// Time for the launcher to take note that the test has started.
const SETTLE: Duration = Duration::from_millis(500);
const WATCH: Duration = Duration::from_secs(5);

pub fn at_rest(lab: &Lab) -> Result<Vec<Row>> {
    let run = HeldRun::start(&mut lab.run(&lab.servers(20), lab::HOLD)?)?;
    sleep(SETTLE);
    let own = Process::running(&lab.binary())?;
    let total = |figure: fn(&Process) -> Result<f64>| own.iter().map(figure).sum::<Result<f64>>();

    let before = total(Process::context_switches)?;
    sleep(WATCH);
    let wake_ups = total(Process::context_switches)? - before;
    let pss = total(Process::pss_mib)?;
    run.finish()?;

    let idle = format!("Wake-ups of launcher and anchors in {WATCH:?} of an idle test");
    let memory = format!("PSS of launcher and anchors ({} processes), 20 services", own.len());
    Ok(vec![Row::count(&idle, wake_ups, 0.0), Row::memory(&memory, pss, 12.0).aim(6.0)])
}
