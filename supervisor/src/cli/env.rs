//! `env`: a run's variables, for a shell.

use std::collections::BTreeMap;

use clap::Args;
use neo_harness_runstate::StateDir;
use neo_harness_runstate::internal::sys::network_namespace;

use super::options::WhichRun;
use super::output::{CommandResult, print_bytes, print_json};
use crate::config::env_file;
use crate::report::warn;
use crate::session::{Announcement, Workspace};

#[derive(Debug, Args)]
pub struct EnvArgs {
    /// Print JSON, as `up --json` does
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    which: WhichRun,
}

pub fn env(here: &Workspace, EnvArgs { json, which }: &EnvArgs) -> CommandResult {
    let journal = here.journal_meant(&which.choice())?;
    let run = Announcement::of(journal.view(), network_namespace())?;
    if *json { print_json(&run) } else { print_exports(&run.env) }
}

/// The output of `up` is often a CI job's log, so it leaves the secrets for `env` to print.
pub fn print_without_secrets(run: &Announcement, state: &StateDir) -> CommandResult {
    let view =
        state.run(run.run).view().ok_or_else(|| format!("run {} has just ended", run.run))?;
    let mut env = run.env.clone();
    env.retain(|name, _| !view.terms.secrets.contains(name) || !env_file::is_name(name));
    print_exports(&env)?;
    if env.len() == run.env.len() {
        return Ok(0);
    }
    let [program, state] =
        [&std::env::current_exe()?, state.path()].map(|it| quoted(&it.to_string_lossy()));
    let command = format!("{program} env --state-dir {state} --run {} 2>/dev/null", run.run);
    print_bytes(format!("eval \"$({command})\"\n").as_bytes())
}

/// The empty quotes mean nothing to a shell, and keep a CI runner from seeing a command.
fn quoted(text: &str) -> String {
    let text = text.replace('\'', r"'\''").replace("##[", "##''[");
    format!("'{}'", text.replace('\n', "\n''").replace('\r', "\r''"))
}

fn print_exports(env: &BTreeMap<String, String>) -> CommandResult {
    let (settable, left_out): (Vec<_>, Vec<_>) =
        env.iter().partition(|(name, _)| env_file::is_name(name));
    for (name, _) in left_out {
        warn(&format!(
            "`{name}` is not exported, since a shell cannot set that name; \
             `neo-harness exec` passes it on"
        ));
    }
    let export = |(name, value): (&String, &String)| format!("export {name}={}\n", quoted(value));
    print_bytes(settable.into_iter().map(export).collect::<String>().as_bytes())
}
