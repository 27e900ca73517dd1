//! The command line. These doc comments are `--help` and the man pages.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::client::ClientArgs;
use super::down::DownArgs;
use super::env::EnvArgs;
use super::logs::LogsArgs;
use super::options::Lane;
use super::request::{ResetArgs, RestartArgs, SignalArgs, StopArgs, WhichServices};
use super::run::{ExecArgs, RunArgs, TestArgs};
use super::status::StatusArgs;
use super::sweep::SweepArgs;
use super::up::UpArgs;
use super::which_run::{SetTaskArgs, WhoamiArgs};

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

const TEST_NOTES: &str = "\
Every suite runs, and the exit status is that of the first that failed. A live stack stays up, and
keeps the options that it was started with.

Examples:
  neo-harness test
  neo-harness test e2e -- --grep login";

const UP_NOTES: &str = "\
The test's options apply to each `exec`. --stream ends once the run is ready; then use `logs -f`.";

const CLIENT_NOTES: &str = "\
It uses this config's enclosing or live run, or else starts one that ends with it. It prints `ready`,
`died` for each death, and the verdict `ended` once stdin ends or says `passed` or `failed`.";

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
    /// Run suites against this config's live stack, or else against one that is started for them
    #[command(after_help = TEST_NOTES)]
    Test(Box<TestArgs>),
    /// Stop what crashed runs left behind, where its identity can be proven
    Sweep(SweepArgs),
    /// Start the services, print their variables, and leave them running
    #[command(after_help = UP_NOTES)]
    Up(Box<UpArgs>),
    /// Stop a run, and return once all of it is gone
    #[command(after_help = DOWN_NOTES)]
    Down(DownArgs),
    /// Run a command, or else [test], as a test against a live run
    #[command(after_help = "The run's own --grace, --timeout and --strict replace the defaults.")]
    Exec(Box<ExecArgs>),
    /// Hold a stack for a test runner's plugin, and tell of it in lines of JSON
    #[command(hide = true, after_help = CLIENT_NOTES)]
    Client(Box<ClientArgs>),
    /// Start services of a live run, and what they need; return once they are ready
    Start(WhichServices),
    /// Stop services of a live run; return once they are gone
    Stop(StopArgs),
    /// Stop services of a live run, and start them again on the same ports
    Restart(RestartArgs),
    /// Put services' seeded data back, and restart those that come after them
    Reset(ResetArgs),
    /// Freeze services of a live run, as in a hang
    Pause(WhichServices),
    /// Let paused services run again
    Resume(WhichServices),
    /// Send a signal to a service's program alone, as for a reload
    Signal(SignalArgs),
    /// Print a run's variables as lines that are safe to eval
    Env(EnvArgs),
    /// Print the output of a run's services, or wait for a line of it
    Logs(LogsArgs),
    /// Show this checkout's runs as a tree
    Status(StatusArgs),
    /// Say which run a command here would mean, and why
    Whoami(WhoamiArgs),
    /// Note what a run is for; status and brief show it
    SetTask(SetTaskArgs),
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
    /// Write a commented smoke.toml from what the project already uses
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

impl Command {
    /// Whether a program reads its stdout, and expects a document there after a failure too.
    pub fn fails_in_json(&self) -> bool {
        match self {
            Self::Up(args) => args.json,
            Self::Down(args) => args.json,
            Self::Env(args) => args.json,
            Self::Logs(args) => args.json,
            Self::Signal(args) => args.json,
            Self::Reset(args) => args.target.json,
            Self::Start(args) | Self::Pause(args) | Self::Resume(args) => args.json,
            Self::Stop(args) | Self::Restart(RestartArgs { stop: args, .. }) => args.target.json,
            _ => false,
        }
    }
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
