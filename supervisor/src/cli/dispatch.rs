//! From the arguments to a command, and from its result to the exit status.

use clap::{CommandFactory, Parser};

use super::args::{Cli, Command, Hooks};
use super::output::{CommandResult, obey_force_color, print_lines, report_error};
use super::request::{StopArgs, request, reset, restart, signal};
use super::usage::explain_usage;
use super::{
    brief, check, client, describe, down, env, help, hooks, logs, run, status, sweep, up, which_run,
};
use crate::config::{Checkout, Lookup};
use crate::model::{Action, Intervention};
use crate::session::Workspace;
use crate::{anchor, init, relay};

/// Runs the command line, and exits.
pub fn main() -> ! {
    // Where the hook before `main` has no arguments to look at, this is the anchor's way in.
    anchor::enter_if_asked();
    relay::enter_if_asked();
    obey_force_color();
    std::process::exit(match Cli::try_parse() {
        Err(error) => explain_usage(&help::with_groups(error)),
        Ok(cli) => {
            let json = cli.command.fails_in_json();
            dispatch(cli).unwrap_or_else(|error| report_error(&*error, json))
        }
    })
}

fn dispatch(Cli { command, state_dir }: Cli) -> CommandResult {
    let state_dir = state_dir.as_deref();
    let here = || Workspace::find(state_dir);
    match command {
        Command::Run(args) => run::run(*args, state_dir),
        Command::Test(args) => run::test(*args, state_dir),
        Command::Up(args) => up::up(*args, state_dir),
        Command::Client(args) => client::client(*args, state_dir),
        Command::Exec(args) => run::exec(*args, state_dir),
        Command::Sweep(args) => sweep::sweep(&args, state_dir),
        Command::Down(args) => down::down(&here()?, &args),
        Command::Start(target) => request(&here()?, Action::Start, target),
        Command::Stop(StopArgs { kill, target }) => {
            request(&here()?, Action::Stop { kill }, target)
        }
        Command::Reset(args) => reset(&here()?, args),
        Command::Restart(args) => restart(&here()?, args),
        Command::Pause(target) => request(&here()?, Action::Intervene(Intervention::Pause), target),
        Command::Resume(target) => {
            request(&here()?, Action::Intervene(Intervention::Resume), target)
        }
        Command::Signal(args) => signal(&here()?, args),
        Command::Env(args) => env::env(&here()?, &args),
        Command::Logs(args) => logs::logs(&here()?, &args),
        Command::Whoami(args) => which_run::whoami(&here()?, &args),
        Command::SetTask(args) => which_run::set_task(&here()?, args),
        Command::Status(args) => status::status(&here()?, &args),
        Command::Brief(lane) => brief::brief(&here()?, lane.name().as_deref()),
        Command::Check { hook: false } => check::check(&here()?),
        Command::Check { hook: true } => check::hook(state_dir),
        Command::Hooks(Hooks::Install { .. }) => {
            hooks::install(&Checkout::find(Lookup::Nearest)?.root)
        }
        Command::Init => print_lines(&init::write_config()?),
        Command::Schema => describe::schema(),
        Command::Completions { shell } => describe::completions(shell, Cli::command()),
        Command::Man { dir } => describe::man(&dir, Cli::command()),
    }
}
