//! `start`, `stop`, `restart`, `reset`, `pause`, `resume` and `signal`.

use clap::Args;
use neo_harness_runstate::internal::model::{Role, ServiceState, ServiceView};
use neo_harness_runstate::internal::sys::network_namespace;
use nix::sys::signal::Signal;
use serde::Serialize;

use super::options::WhichRun;
use super::output::{CommandResult, print_json};
use crate::config::values;
use crate::model::{Action, Conclusion, ErrorReport, Intervention, Request};
use crate::report::{ReportPaths, Terminal, Verbosity};
use crate::runtime::Triggers;
use crate::session::{Refresh, ServiceAddress, Workspace, ask};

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
#[command(mut_arg("services", |it| it.required(false).required_unless_present("all")))]
pub struct RestartArgs {
    /// Restart every long-running service that runs
    #[arg(long, conflicts_with = "services")]
    all: bool,
    #[command(flatten)]
    pub stop: StopArgs,
}

#[derive(Debug, Args)]
#[command(mut_arg("services", |it| it.required(false).help("The services, by name [default: all that have `data`]")))]
pub struct ResetArgs {
    /// Leave the services that come after them running
    #[arg(long)]
    keep_dependents: bool,
    /// Put the saved copy back, even if the steps that made it have changed
    #[arg(long)]
    stale_ok: bool,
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
    conclusion: Conclusion,
    /// A start may have given one its port.
    services: Vec<ServiceAddress>,
}

pub fn request(
    here: &Workspace,
    action: Action,
    WhichServices { services, json, which }: WhichServices,
) -> CommandResult {
    let run = here.run_meant(&which.choice())?.info;
    let dir = here.state.run(run.id);
    let (request, mut terminal) =
        (Request::new(action, services), Terminal::new(Verbosity::default()));
    let answer = ask(&here.state, &run, request, &mut Triggers::default(), &mut terminal)?;
    let errors = answer.problems.iter().map(ErrorReport::of_problem).collect();
    let mut conclusion = Conclusion::new(Some(run.id), errors);
    conclusion.warnings = answer.warnings;
    terminal.tell(&conclusion);
    terminal.flush();
    let status = conclusion.exit_code();
    if json {
        let services = dir.view().map(|view| ServiceAddress::of_all(&view, network_namespace()));
        print_json(&Done { conclusion, services: services.unwrap_or_default() })?;
    }
    Ok(status)
}

pub fn restart(here: &Workspace, RestartArgs { all, stop }: RestartArgs) -> CommandResult {
    let StopArgs { kill, mut target } = stop;
    if all {
        let journal = here.journal_meant(&target.which.choice())?;
        let runs = |it: &&ServiceView| {
            it.role != Role::Oneshot
                && matches!(it.state, ServiceState::Ready | ServiceState::Paused)
        };
        target.services =
            journal.view().services.iter().filter(runs).map(|it| it.name.clone()).collect();
        target.which = WhichRun { run: Some(journal.view().info.id.to_string()), lane: None };
    }
    request(here, Action::Restart { kill }, target)
}

pub fn reset(
    here: &Workspace,
    ResetArgs { keep_dependents, stale_ok, target }: ResetArgs,
) -> CommandResult {
    if !stale_ok {
        let mut terminal = Terminal::new(Verbosity::default());
        let refresh = Refresh {
            state: &here.state,
            journal: &mut here.journal_meant(&target.which.choice())?,
            needed: Some(target.services.as_slice()).filter(|all| !all.is_empty()),
            accepts_stale: false,
            reports: &ReportPaths::default(),
            triggers: &mut Triggers::default(),
            terminal: &mut terminal,
        };
        let outcome = refresh.run_for_data();
        terminal.flush();
        outcome?;
    }
    request(here, Action::Reset { keeps_dependents: keep_dependents }, target)
}

pub fn signal(
    here: &Workspace,
    SignalArgs { service, signal, json, which }: SignalArgs,
) -> CommandResult {
    let target = WhichServices { services: vec![service], json, which };
    request(here, Action::Intervene(Intervention::Signal(signal)), target)
}
