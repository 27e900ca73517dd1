//! `up`: a launcher that leaves its caller's session, while the caller waits only for readiness.

use std::path::Path;
use std::time::Duration;

use clap::Args;

use super::env::print_without_secrets;
use super::options::{Replacing, StackArgs, Staleness, TTL};
use super::output::{CommandResult, print_json};
use crate::config::values::duration;
use crate::model::Mode;
use crate::plan::TestChoice;
use crate::session::{Launcher, Message, Settings, Target, open_state};
use crate::sys;

#[derive(Debug, Args)]
pub struct UpArgs {
    /// End the run by itself this long after it is ready
    #[arg(long, value_name = "D", value_parser = duration, default_value = TTL)]
    pub ttl: Duration,
    /// End the run when this process exits
    #[arg(long, value_name = "PID", value_parser = clap::value_parser!(i32).range(1..))]
    pub owner_pid: Option<i32>,
    /// If a run of this config and lane is live, print its variables instead of starting another
    #[arg(long, conflicts_with_all = ["no_config", "start", "entry"])]
    pub attach: bool,
    #[command(flatten)]
    pub replacing: Replacing,
    #[command(flatten)]
    pub staleness: Staleness,
    /// Print JSON instead of export lines
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub stack: StackArgs,
}

pub fn up(
    UpArgs { ttl, owner_pid, attach, replacing, staleness, json, stack }: UpArgs,
    state_dir: Option<&Path>,
) -> CommandResult {
    let owners = owner_pid.into_iter().collect();
    let settings = staleness.apply(stack.settings(Mode::Detached, state_dir));
    let (settings, choice) =
        (Settings { ttl: Some(ttl), owners, ..settings }, stack.choice(TestChoice::None));
    let target = match (replacing.fresh, attach) {
        (true, _) => Target::Fresh { choice, is_wanted_anyway: true },
        (false, true) => Target::Shared(choice),
        (false, false) => Target::Own(choice),
    };
    let mut launcher = Launcher::fork(&settings, target)?;
    let announce = |run: &_| match json {
        true => print_json(run),
        false => print_without_secrets(run, &open_state(state_dir)?),
    };
    loop {
        match launcher.next()? {
            Message::Ready(run) => match announce(&run) {
                Ok(status) if !run.attached => {
                    launcher.hand_over();
                    return Ok(status);
                }
                printed => {
                    return launcher.await_end().and_then(|it| printed.and(Ok(it.exit_code)));
                }
            },
            Message::Died { .. } => {}
            Message::Ended(conclusion) => {
                let ending = launcher.await_end()?;
                if json {
                    print_json(&conclusion)?;
                }
                return ending.signal().map_or(Ok(ending.exit_code), |signal| sys::die_by(signal));
            }
        }
    }
}
