//! The command line. These doc comments are `--help` and the man pages.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use super::service_flags::ServiceFlags;
use crate::config::OnCrash;
use crate::config::values::duration;

const RUN_NOTES: &str = "\
Services come from --start and --entry, else from -c FILE, else from the nearest smoke.toml.
A duration D is written like 250ms, 5s or 2m, or as a number of seconds.

Examples:
  neo-harness run --start 'npm start' --ready http://localhost:3000 -- npm test
  neo-harness run --entry api.mjs --interpreter node --port auto --test 'curl -f localhost:$S1_PORT'
  neo-harness run -- npx playwright test

Exit status:
  the test's own   it ended by itself, and the services were alive throughout
  124              the test ran past its timeout
  125              bad usage or config, or a failure of a service or of the harness
  126, 127         the test cannot be run, or is not found";

const UP_NOTES: &str = "\
The test's options apply to each `exec`. --stream ends once the run is ready; then use `logs -f`.";

const DOWN_NOTES: &str = "\
The checkout's only run is stopped without --run only if `up` started it and its lane is yours,
or neither has one. --lane does not choose among several runs; --run does.";

/// Start a stack's services, wait until they really serve, run a test, and leave nothing behind
#[derive(Debug, Parser)]
#[command(name = "neo-harness", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Where run-state is kept [default: $NEO_HARNESS_STATE_DIR, else /tmp/neo-harness-UID]
    #[arg(long, global = true, value_name = "DIR", help_heading = "State")]
    pub state_dir: Option<PathBuf>,
}

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Start the services, run the test, and stop everything; with no test, hold until signalled
    #[command(after_help = RUN_NOTES)]
    Run(Box<RunArgs>),
    /// Stop what crashed runs left behind, where its identity can be proven
    Sweep(SweepArgs),
    /// Start the services, print their variables, and leave them running
    #[command(after_help = UP_NOTES)]
    Up(Box<UpArgs>),
    /// Stop a run, and return once all of it is gone
    #[command(after_help = DOWN_NOTES)]
    Down {
        #[command(flatten)]
        which: WhichRun,
        #[command(flatten)]
        lane: Lane,
    },
    /// Run a command as a test against a live run
    #[command(after_help = "The run's own --grace, --timeout and --strict replace the defaults.")]
    Exec(Box<ExecArgs>),
    /// Print a run's variables as lines that are safe to eval
    Env(WhichRun),
    /// Print the output of a run's services
    Logs {
        /// Only this service, without its name before each line
        service: Option<String>,
        /// Go on printing until the run ends
        #[arg(short, long)]
        follow: bool,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Show this checkout's runs as a tree
    Status {
        /// Show every checkout's
        #[arg(long)]
        all: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Say which run a command here would mean, and why
    Whoami {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Note what a run is for; status and brief show it
    SetTask {
        /// Up to 4,096 bytes; empty text removes the note
        text: String,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Report what is wrong in this checkout, and exit 1 if anything is; signals nothing
    Check {
        /// Act as a coding agent's Stop hook: read its JSON from stdin, and exit 2 to block
        #[arg(long)]
        hook: bool,
    },
    /// List what is in flight; with a lane, that lane in full and what the others own
    Brief(Lane),
    /// Set up hooks for coding agents
    #[command(subcommand)]
    Hooks(Hooks),
    /// Write a commented smoke.toml from package.json, a Procfile or Cargo.toml
    Init,
    /// Print the JSON schema of smoke.toml
    Schema,
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages
    #[command(hide = true)]
    Man {
        /// Where to
        dir: PathBuf,
    },
}

#[derive(Debug, Subcommand)]
pub enum Hooks {
    /// Add brief and check to .claude/settings.json, keeping all that is there
    Install {
        /// Install the SessionStart, Stop and SubagentStop hooks
        #[arg(long, required = true)]
        agent: bool,
    },
}

#[derive(Debug, Args)]
pub struct WhichRun {
    /// The run [default: $NEO_HARNESS_RUN, else the one around us, else this checkout's only one]
    #[arg(long, value_name = "ID")]
    pub run: Option<String>,
}

#[derive(Debug, Args)]
pub struct Lane {
    /// The lane: a name that only one live run in a checkout can have [default: $NEO_HARNESS_LANE]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub lane: Option<String>,
}

impl Lane {
    pub fn name(&self) -> Option<String> {
        self.lane.clone().or_else(|| super::variable("NEO_HARNESS_LANE"))
    }
}

#[derive(Debug, Args)]
pub struct RunArgs {
    /// The test, as text for /bin/sh
    #[arg(long = "test", value_name = "CMD", conflicts_with = "argv")]
    pub script: Option<String>,
    /// The test, run exactly as it is
    #[arg(last = true, value_name = "TEST")]
    pub argv: Vec<OsString>,
    #[command(flatten)]
    pub stack: StackArgs,
}

#[derive(Debug, Args)]
pub struct UpArgs {
    /// End the run by itself this long after it is ready
    #[arg(long, value_name = "D", value_parser = duration, default_value = "6h")]
    pub ttl: Duration,
    /// End the run when this process exits
    #[arg(long, value_name = "PID", value_parser = clap::value_parser!(i32).range(1..))]
    pub owner_pid: Option<i32>,
    /// Print JSON instead of export lines
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub stack: StackArgs,
}

#[derive(Debug, Args)]
pub struct ExecArgs {
    /// The command, run exactly as it is
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub argv: Vec<OsString>,
    #[command(flatten)]
    pub which: WhichRun,
    #[command(flatten)]
    pub supervision: Supervision,
}

#[derive(Debug, Args)]
pub struct StackArgs {
    /// Use this config file instead of the nearest smoke.toml
    #[arg(short, long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Use no config file
    #[arg(long, conflicts_with = "config")]
    pub no_config: bool,
    /// Start only this service and what it needs; repeatable
    #[arg(long, value_name = "SERVICE")]
    pub only: Vec<String>,
    /// How long each service but a one-shot may take to become ready, from its spawn [default: 5m]
    #[arg(long, value_name = "D", value_parser = duration)]
    pub ready_timeout: Option<Duration>,
    /// What the children do when the launcher is killed [default: stop]
    #[arg(long, value_name = "stop|leave", hide_possible_values = true)]
    pub on_crash: Option<OnCrash>,
    /// Copy service output to stderr, as a run with no test does
    #[arg(long)]
    pub stream: bool,
    /// Keep each service's output in DIR/SERVICE.log
    #[arg(long, value_name = "DIR")]
    pub log_dir: Option<PathBuf>,
    #[command(flatten)]
    pub lane: Lane,
    #[command(flatten)]
    pub supervision: Supervision,
    #[command(flatten)]
    pub services: ServiceFlags,
}

#[derive(Debug, Args)]
pub struct Supervision {
    /// The time between the stop signal and SIGKILL [default: 5s]
    #[arg(long, value_name = "D", value_parser = duration)]
    pub grace: Option<Duration>,
    /// How long the test may run [default: no limit]
    #[arg(long, value_name = "D", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Fail a passing run that needed SIGKILL or whose test leaked a process; turns reuse off
    #[arg(long)]
    pub strict: bool,
    /// Print only failures and warnings
    #[arg(short, long)]
    pub quiet: bool,
    /// Write the outcome as JSON
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Write the outcome as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write each event as a line of JSON
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct SweepArgs {
    /// Cover every checkout, not only this one and those that no longer exist
    #[arg(long)]
    pub all: bool,
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// The longest time between the stop signal and SIGKILL [default: each record's own, else 5s]
    #[arg(long, value_name = "D", value_parser = duration)]
    pub grace: Option<Duration>,
    /// Sweep this file of another launcher's instead of the state directory
    #[arg(long, value_name = "FILE")]
    pub run_state: Option<PathBuf>,
}
