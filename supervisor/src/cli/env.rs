//! `env`: a run's variables, for a shell.

use std::collections::BTreeMap;

use clap::Args;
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
    announce(&Announcement::of(journal.view(), network_namespace())?, *json)
}

pub fn announce(run: &Announcement, json: bool) -> CommandResult {
    if json { print_json(run) } else { print_exports(&run.env) }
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
    let export = |(name, value): (&String, &String)| {
        // The empty quotes mean nothing to a shell, and keep a CI runner from seeing a command.
        let quoted = value.replace('\'', r"'\''").replace("##[", "##''[");
        let quoted = quoted.replace('\n', "\n''").replace('\r', "\r''");
        format!("export {name}='{quoted}'\n")
    };
    print_bytes(settable.into_iter().map(export).collect::<String>().as_bytes())
}
