//! `run`, `test` and `exec`: a launcher in the foreground.

use std::ffi::OsString;
use std::path::Path;

use clap::Args;

use super::options::{Holding, Replacing, StackArgs, Staleness, Supervision, TTL, WhichRun};
use crate::config::values::duration;
use crate::model::{Failure, Mode};
use crate::plan::TestChoice;
use crate::session::{Command, Target, replace_live_run, supervise};

#[derive(Debug, Args)]
pub struct RunArgs {
    /// The test, as text for /bin/sh
    #[arg(long = "test", value_name = "CMD", conflicts_with = "argv")]
    pub script: Option<String>,
    /// The test, run exactly as it is
    #[arg(last = true, value_name = "TEST")]
    pub argv: Vec<OsString>,
    /// Run no test, and hold the services until signalled
    #[arg(long, conflicts_with_all = ["argv", "script", "hold_on_failure"])]
    pub hold: bool,
    #[command(flatten)]
    pub holding: Holding,
    #[command(flatten)]
    pub stack: StackArgs,
}

#[derive(Debug, Args)]
pub struct TestArgs {
    /// The suites, by name [default: [test], else every [tests.NAME]]
    #[arg(value_name = "SUITE")]
    pub suites: Vec<String>,
    /// Arguments to append to each suite's command
    #[arg(last = true, value_name = "ARGS")]
    pub args: Vec<OsString>,
    #[command(flatten)]
    pub replacing: Replacing,
    #[command(flatten)]
    pub staleness: Staleness,
    #[command(flatten)]
    pub holding: Holding,
    #[command(flatten)]
    pub stack: StackArgs,
}

#[derive(Debug, Args)]
pub struct ExecArgs {
    /// The command, run exactly as it is [default: that of [test]]
    #[arg(trailing_var_arg = true, value_name = "CMD")]
    pub argv: Vec<OsString>,
    #[command(flatten)]
    pub which: WhichRun,
    #[command(flatten)]
    pub staleness: Staleness,
    #[command(flatten)]
    pub supervision: Supervision,
}

pub fn run(RunArgs { script, argv, hold, holding, stack }: RunArgs, state_dir: Option<&Path>) -> ! {
    let test = match script {
        Some(script) => TestChoice::Shell(script),
        None if hold => TestChoice::None,
        None if argv.is_empty() => TestChoice::Configured,
        None => TestChoice::Exact(argv),
    };
    let is_empty = matches!(test, TestChoice::Configured);
    let mut choice = stack.choice(test);
    choice.overrides.hold_on_failure = holding.hold_on_failure;
    let target = refuse_bare_dashes(is_empty, "test").map(|()| Target::Own(choice));
    supervise(&stack.settings(Mode::Foreground, state_dir), target)
}

pub fn test(
    TestArgs { suites, args, replacing, staleness, holding, stack }: TestArgs,
    state_dir: Option<&Path>,
) -> ! {
    let mut choice = stack.choice(TestChoice::Suites { names: suites, args });
    choice.overrides.hold_on_failure = holding.hold_on_failure;
    let settings = staleness.apply(stack.settings(Mode::Foreground, state_dir));
    let replace = || replace_live_run(&settings, &choice, duration(TTL).map_err(Failure::setup)?);
    let replaced = replacing.fresh.then(replace).transpose();
    supervise(&settings, replaced.map(|_| Target::Shared(choice)))
}

/// The command gets a launcher and records of its own, so it is cleaned up
/// after like any test however this process ends.
pub fn exec(
    ExecArgs { argv, which, staleness, supervision }: ExecArgs,
    state_dir: Option<&Path>,
) -> ! {
    let checked = refuse_bare_dashes(argv.is_empty(), "command");
    let command = Command { argv, overrides: supervision.overrides(TestChoice::None) };
    let target = checked.map(|()| Target::Named(which.choice(), Some(command)));
    supervise(&staleness.apply(supervision.settings(Mode::Foreground, state_dir)), target)
}

/// As from `-- $UNSET`, which would otherwise hold for ever, or run another test.
fn refuse_bare_dashes(is_empty: bool, what: &str) -> Result<(), Failure> {
    match is_empty && std::env::args_os().any(|arg| arg == "--") {
        true => Err(Failure::setup(format!("no {what} follows `--`"))),
        false => Ok(()),
    }
}
