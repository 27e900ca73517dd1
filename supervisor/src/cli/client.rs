//! `client`: all that a test runner's plugin needs to know about its stack, as lines of JSON.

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
    ClientArgs { owner_pid, run, watch, staleness, stack }: ClientArgs,
    state_dir: Option<&Path>,
) -> Result<(Conclusion, Ending), Box<dyn Error>> {
    let settings = staleness.apply(stack.settings(Mode::Client, state_dir));
    let settings = Settings { owners: owner_pid, is_watched: watch, ..settings };
    let target = match run {
        Some(_) => Target::Named(RunChoice { run, lane: None }, None),
        None => Target::Shared(stack.choice(TestChoice::None)),
    };
    let mut launcher = Launcher::fork(&settings, target)?;
    loop {
        match launcher.next()? {
            Message::Ended(conclusion) => return Ok((conclusion, launcher.await_end()?)),
            message => print_json_line(&message)?,
        };
    }
}
