//! The flags that several commands share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::service_flags::ServiceFlags;
use crate::config::OnCrash;
use crate::config::values::{duration, short_duration};
use crate::model::{Mode, is_github_actions};
use crate::plan::{Overrides, TestChoice};
use crate::report::ReportPaths;
use crate::session::{RunChoice, Settings, StackChoice, variable};

#[derive(Debug, Args)]
pub struct Lane {
    /// The lane: a name that only one live run in a checkout can have [default: $NEO_HARNESS_LANE]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub lane: Option<String>,
}

impl Lane {
    pub fn name(&self) -> Option<String> {
        self.lane.clone().or_else(|| variable("NEO_HARNESS_LANE"))
    }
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
    #[arg(long, value_name = "D", value_parser = short_duration)]
    pub ready_timeout: Option<Duration>,
    /// What the children do when the launcher is killed [default: stop]
    #[arg(long, value_name = "stop|leave", hide_possible_values = true)]
    pub on_crash: Option<OnCrash>,
    /// Give the run a network of its own, so that its ports collide with nothing
    #[arg(long, overrides_with = "no_isolate")]
    pub isolate: bool,
    /// Use the host's network, whatever the config says
    #[arg(long, overrides_with = "isolate")]
    pub no_isolate: bool,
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

impl StackArgs {
    pub fn choice(&self, test: TestChoice) -> StackChoice {
        StackChoice {
            config: self.config.clone(),
            no_config: self.no_config,
            services: self.services.0.clone(),
            lane: self.lane.lane.clone(),
            overrides: Overrides {
                ready_timeout: self.ready_timeout,
                on_crash: self.on_crash,
                isolate: (self.isolate || self.no_isolate).then_some(self.isolate),
                only: self.only.clone(),
                log_dir: self.log_dir.clone(),
                ..self.supervision.overrides(test)
            },
        }
    }

    pub fn settings(&self, mode: Mode, state_dir: Option<&Path>) -> Settings {
        Settings { stream: self.stream, ..self.supervision.settings(mode, state_dir) }
    }
}

#[derive(Debug, Args)]
pub struct Supervision {
    /// The time between the stop signal and SIGKILL [default: 5s]
    #[arg(long, value_name = "D", value_parser = short_duration)]
    pub grace: Option<Duration>,
    /// How long the test may run [default: no limit]
    #[arg(long, value_name = "D", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// How long the whole run may take, one-shots included; for `up`, until it is ready
    #[arg(long, value_name = "D", value_parser = duration)]
    pub deadline: Option<Duration>,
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
    /// Write a page with the outcome, a timeline and the logs
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write each event as a line of JSON
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
}

impl Supervision {
    pub fn overrides(&self, test: TestChoice) -> Overrides {
        let Self { grace, timeout, deadline, strict, .. } = *self;
        Overrides { grace, timeout, deadline, strict, test, ..Overrides::default() }
    }

    pub fn settings(&self, mode: Mode, state_dir: Option<&Path>) -> Settings {
        let [report, junit, events, html] =
            [&self.report, &self.junit, &self.events, &self.html].map(Clone::clone);
        let step_summary = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|_| is_github_actions());
        Settings {
            mode,
            state_dir: state_dir.map(Into::into),
            reports: ReportPaths {
                report,
                junit,
                events,
                html,
                step_summary: step_summary.map(Into::into),
            },
            quiet: self.quiet,
            stream: false,
            accepts_stale: false,
            is_watched: false,
            deadline: self.deadline,
            ttl: None,
            owners: Vec::new(),
        }
    }
}

#[derive(Debug, Args)]
pub struct WhichRun {
    /// The run [default: $NEO_HARNESS_RUN, else the one around us, else this checkout's only one]
    #[arg(long, value_name = "ID")]
    pub run: Option<String>,
    /// The run of this checkout that has this lane
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub lane: Option<String>,
}

impl WhichRun {
    pub fn choice(&self) -> RunChoice {
        RunChoice { run: self.run.clone(), lane: self.lane.clone() }
    }
}

#[derive(Debug, Args)]
pub struct Holding {
    /// After a failed test, keep the services until Ctrl-C or `down`
    #[arg(long)]
    pub hold_on_failure: bool,
}

#[derive(Debug, Args)]
pub struct Staleness {
    /// Use a live run as it is, and only name what is stale
    #[arg(long)]
    pub stale_ok: bool,
}

impl Staleness {
    pub fn apply(&self, settings: Settings) -> Settings {
        Settings { accepts_stale: self.stale_ok, ..settings }
    }
}

#[derive(Debug, Args)]
pub struct Replacing {
    /// End the live run of this config and lane, and leave a new one up in its place
    #[arg(long, conflicts_with_all = ["stale_ok", "no_config", "start", "entry"])]
    pub fresh: bool,
}

/// How long a detached run stays by default.
pub const TTL: &str = "6h";
