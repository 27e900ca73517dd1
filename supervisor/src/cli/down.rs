//! `down`: ending a run.

use clap::Args;
use neo_harness_runstate::internal::model::RunInfo;

use super::options::Lane;
use super::output::{CommandResult, print_json, report_error};
use crate::session::{RunChoice, Workspace, end_run};

#[derive(Debug, Args)]
pub struct DownArgs {
    /// The run [default: $NEO_HARNESS_RUN, else the one around us, else this checkout's only one]
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// End every run that `up` has started in this checkout
    #[arg(long, conflicts_with_all = ["run", "lane"])]
    all: bool,
    /// Keep the services' logs, as after a failed `exec`
    #[arg(long)]
    keep_logs: bool,
    /// Print the verdict as JSON, a line for each run
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    lane: Lane,
}

pub fn down(here: &Workspace, args: &DownArgs) -> CommandResult {
    if !args.all {
        let choice = RunChoice { run: args.run.clone(), lane: args.lane.name() };
        return end(here, &here.run_to_end(&choice)?, args);
    }
    let mut runs = here.state.live_runs()?;
    runs.retain(|run| run.detached && run.root == here.checkout.root);
    // An inner run would end with its outer one, and not by request.
    runs.sort_by_key(|run| run.parent.is_none());
    let mut status = 0;
    for run in runs.iter().filter(|run| here.state.run(run.id).is_live()) {
        let ended = end(here, run, args).unwrap_or_else(|error| report_error(&*error, args.json));
        status = status.max(ended);
    }
    Ok(status)
}

fn end(here: &Workspace, run: &RunInfo, args: &DownArgs) -> CommandResult {
    let conclusion = end_run(&here.state, run, args.keep_logs)?;
    if args.json {
        print_json(&conclusion)?;
    }
    Ok(conclusion.exit_code())
}
