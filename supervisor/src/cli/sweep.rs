//! `sweep`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use neo_harness_runstate::{Finding, Sweep, Verdict};

use super::output::{CommandResult, print_json, print_lines};
use crate::config::values::duration;
use crate::config::{Checkout, Lookup};
use crate::model::{HARNESS_FAILED, shortened, single_line};
use crate::runtime::left_to_do;
use crate::session::open_state;

#[derive(Debug, Args)]
pub struct SweepArgs {
    /// Cover every checkout, not only this one and those that no longer exist
    #[arg(long)]
    pub all: bool,
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// The longest time between the stop signal and SIGKILL [default: each record's own, else 5s]
    #[arg(long, value_name = "D", value_parser = duration)]
    pub grace: Option<Duration>,
    /// Sweep this file of another launcher's instead of the state directory
    #[arg(long, value_name = "FILE")]
    pub run_state: Option<PathBuf>,
}

pub fn sweep(args: &SweepArgs, state_dir: Option<&Path>) -> CommandResult {
    let sweep = args.grace.into_iter().fold(Sweep::new().dry_run(args.dry_run), Sweep::grace);
    let report = match &args.run_state {
        Some(file) => sweep.run_state_file(file)?,
        None if args.all => sweep.state_dir(&open_state(state_dir)?)?,
        None => sweep
            .checkout(Checkout::find(Lookup::Nearest)?.root)
            .state_dir(&open_state(state_dir)?)?,
    };
    let mut lines: Vec<_> = report
        .records
        .iter()
        .flat_map(|finding| {
            [describe(finding, args.dry_run)].into_iter().chain(left_to_do(finding))
        })
        .collect();
    if let Some(aside) = &report.moved_to {
        let verb = if args.dry_run { "would be" } else { "was" };
        lines.push(format!(
            "the file is malformed as run-state, and {verb} moved to {}",
            aside.display()
        ));
    }
    if lines.is_empty() {
        lines.push("nothing to sweep".to_owned());
    }
    if args.json { print_json(&report) } else { print_lines(&lines) }?;
    Ok(if report.has_survivors() { HARNESS_FAILED } else { 0 })
}

fn describe(finding: &Finding, dry_run: bool) -> String {
    let Finding { verdict, reason, survivors, suspects, spared, .. } = finding;
    let subject = [
        finding.pgid.map(|pgid| format!("group {pgid}")),
        finding.resource.clone(),
        finding.name.clone(),
        finding.entry.clone(),
    ];
    let subject: Vec<_> = subject.into_iter().flatten().collect();
    let signal = match verdict {
        Verdict::Stopped if finding.resource.is_some() => "removed",
        Verdict::Owned if finding.resource.is_some() => "would be removed",
        _ if finding.resource.is_some() => "not removed",
        Verdict::Stopped if finding.forced => "asked to stop, then forced with SIGKILL",
        Verdict::Stopped => "stopped when asked",
        Verdict::Owned => "would be stopped",
        _ => "no signal",
    };
    let record = match (finding.kept, dry_run) {
        (true, _) => "record kept",
        (false, true) => "record would be cleared",
        (false, false) => "record cleared",
    };
    let subject = if subject.is_empty() { "a record".to_owned() } else { subject.join(", ") };
    let mut line = format!("{verdict:<10} {subject}: {reason}; {signal}; {record}");
    for (label, pids) in
        [("survivors", survivors), ("unproven suspects", suspects), ("spared", spared)]
    {
        if !pids.is_empty() {
            line += &format!("; {label}: pids {pids:?}");
        }
    }
    single_line(shortened(&line).as_bytes())
}
