//! `start`, `stop`, `restart`, `pause`, `resume` and `signal`.

use std::collections::BTreeMap;

use clap::Args;
use nix::sys::signal::Signal;
use serde::Serialize;

use super::env::{env_here, is_out_of_reach};
use super::output::{CommandResult, print_json};
use super::service_address::ServiceAddress;
use super::workspace::{WhichRun, Workspace, run_meant};
use crate::config::values;
use crate::control;
use crate::model::{Action, HARNESS_FAILED, Intervention, Request};
use crate::report::{ErrorReport, Terminal, Verbosity, Verdict, explain_problem};

#[derive(Debug, Args)]
pub struct WhichServices {
    /// The services, by name
    #[arg(required = true, value_name = "SERVICE")]
    pub services: Vec<String>,
    /// Print how it went as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub which: WhichRun,
}

#[derive(Debug, Args)]
pub struct StopArgs {
    /// Send SIGKILL at once, as in a crash
    #[arg(long)]
    pub kill: bool,
    #[command(flatten)]
    pub target: WhichServices,
}

#[derive(Debug, Args)]
pub struct SignalArgs {
    /// The service, by name
    service: String,
    /// Such as SIGHUP, hup or 1
    #[arg(value_parser = values::signal)]
    signal: Signal,
    /// Print how it went as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    which: WhichRun,
}

#[derive(Serialize)]
struct Done {
    #[serde(flatten)]
    verdict: Verdict,
    /// A start may have given one its port.
    services: Vec<ServiceAddress>,
}

pub fn request(
    here: &Workspace,
    action: Action,
    WhichServices { services, json, which }: WhichServices,
) -> CommandResult {
    let run = run_meant(here, &which)?.info;
    let dir = here.state.run(run.id);
    let answer = control::ask(&dir, &run, Request { action, services })?;
    let mut terminal = Terminal::new(Verbosity::default());
    answer.warnings.iter().for_each(|warning| terminal.warn(warning));
    answer.problems.iter().for_each(|problem| terminal.error(&explain_problem(problem)));
    terminal.flush();
    if json {
        let errors = answer.problems.iter().map(ErrorReport::of_problem).collect();
        let mut verdict = Verdict::new(Some(run.id), errors);
        verdict.warnings = answer.warnings;
        let services = dir.view().map(|view| {
            let none = BTreeMap::new();
            let (env, is_outside) = env_here(&view).unwrap_or((&none, is_out_of_reach(&view.info)));
            view.services.iter().map(|it| ServiceAddress::of(it, env, is_outside)).collect()
        });
        print_json(&Done { verdict, services: services.unwrap_or_default() })?;
    }
    Ok(if answer.problems.is_empty() { 0 } else { HARNESS_FAILED })
}

pub fn signal(
    here: &Workspace,
    SignalArgs { service, signal, json, which }: SignalArgs,
) -> CommandResult {
    let target = WhichServices { services: vec![service], json, which };
    request(here, Action::Intervene(Intervention::Signal(signal)), target)
}
