//! `whoami` and `set-task`: which run a command here means, and what that is for.

use clap::Args;
use neo_harness_runstate::internal::model::FORMAT_VERSION;
use neo_harness_runstate::internal::runs::Resolved;
use neo_harness_runstate::internal::store::JournalEntry;
use serde_json::json;

use super::options::WhichRun;
use super::output::{CommandResult, print_json, print_lines};
use crate::session::Workspace;

const TASK_LIMIT: usize = 4096;

#[derive(Debug, Args)]
pub struct WhoamiArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    which: WhichRun,
}

pub fn whoami(here: &Workspace, WhoamiArgs { json, which }: &WhoamiArgs) -> CommandResult {
    let Resolved { info, spawn, source } = here.run_meant(&which.choice())?;
    if *json {
        return print_json(
            &json!({"version": FORMAT_VERSION, "run": info.id, "spawn": spawn, "source": source.name()}),
        );
    }
    let spawn = spawn.map(|spawn| format!(", spawn {spawn}")).unwrap_or_default();
    print_lines(&[format!("{}{spawn}, source {}", info.title(), source.name())])
}

#[derive(Debug, Args)]
pub struct SetTaskArgs {
    /// Up to 4,096 bytes; empty text removes the note
    text: String,
    #[command(flatten)]
    which: WhichRun,
}

pub fn set_task(here: &Workspace, SetTaskArgs { text, which }: SetTaskArgs) -> CommandResult {
    if text.len() > TASK_LIMIT {
        return Err(format!("the task is over the limit of {TASK_LIMIT} bytes").into());
    }
    here.state
        .run(here.run_meant(&which.choice())?.info.id)
        .journal()?
        .append(&[JournalEntry::Task(text)])?;
    Ok(0)
}
