//! `client`: all that a test runner's plugin needs to know about its stack, as lines of JSON.

mod idle;
mod restore;

use std::error::Error;
use std::path::Path;

use clap::Args;

use super::options::{StackArgs, Staleness};
use super::output::{CommandResult, print_json_line};
use crate::model::{Conclusion, Ending, Failure, Mode};
use crate::plan::TestChoice;
use crate::session::{Launcher, Message, RunChoice, Settings, Target};

#[derive(Debug, Args)]
pub struct ClientArgs {
    /// End when this process exits, even if stdin stays open; repeatable
    #[arg(long, value_name = "PID", value_parser = clap::value_parser!(i32).range(1..))]
    owner_pid: Vec<i32>,
    /// Only watch this run, as a worker of the client that holds it
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// The runner will run its tests again: let `exec --run ID` refresh a run of its own too
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    staleness: Staleness,
    /// Resume or start this service at the end, unless stdin has said `passed`
    #[arg(long, value_name = "SERVICE", requires = "run")]
    restore: Option<String>,
    /// Start no service, if the variables can be had without
    #[arg(long)]
    idle: bool,
    /// Use a live run, and otherwise end at once
    #[arg(long, conflicts_with = "run")]
    live_only: bool,
    #[command(flatten)]
    stack: StackArgs,
}

pub fn client(args: ClientArgs, state_dir: Option<&Path>) -> CommandResult {
    // Ctrl-C is for the test runner, whose fixtures may need the stack as they are torn down.
    let _ = nix::unistd::setsid();
    let (conclusion, ending) = relay(args, state_dir)
        .unwrap_or_else(|error| (Failure::of_error(&*error).into(), Ending::ERROR));
    let status = if ending == Ending::TIMEOUT { ending.exit_code } else { conclusion.exit_code() };
    print_json_line(&Message::Ended(conclusion)).and(Ok(status))
}

/// Prints all but the last line, and returns once everything is gone.
fn relay(
    ClientArgs { owner_pid, run, watch, staleness, restore, idle, live_only, stack }: ClientArgs,
    state_dir: Option<&Path>,
) -> Result<(Conclusion, Ending), Box<dyn Error>> {
    let settings = staleness.apply(stack.settings(Mode::Client, state_dir));
    // Editors list the tests at each save, which must restart nothing.
    let accepts_stale = settings.accepts_stale || idle;
    let settings = Settings { owners: owner_pid, is_watched: watch, accepts_stale, ..settings };
    let target = match run {
        Some(_) => Target::Named(RunChoice { run, lane: None }, None),
        None if live_only => Target::Live(stack.choice(TestChoice::None)),
        None => {
            let choice = stack.choice(TestChoice::None);
            Target::Shared(idle.then(|| idle::idle(&choice, state_dir)).flatten().unwrap_or(choice))
        }
    };
    let mut launcher = Launcher::fork(&settings, target)?;
    let mut used = None;
    let ended = loop {
        match launcher.next() {
            Ok(Message::Ended(conclusion)) => break Ok(conclusion),
            Ok(message) => {
                if let Message::Ready(ready) = &message {
                    used = Some(ready.run);
                }
                print_json_line(&message)?;
            }
            Err(error) => break Err(error),
        }
    };
    let errors = match used.zip(restore).filter(|_| !launcher.has_passed) {
        Some((run, service)) => restore::restore(state_dir, run, service)?,
        None => Vec::new(),
    };
    let conclusion = ended?;
    let conclusion = match errors.is_empty() {
        true => conclusion,
        false => Conclusion::new(used, [conclusion.errors, errors].concat()),
    };
    Ok((conclusion, launcher.await_end()?))
}
