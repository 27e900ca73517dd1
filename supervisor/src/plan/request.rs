//! All that decides a plan.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::child::ChildContext;
use super::durations::Durations;
use super::variables::Variables;
use crate::config::{Checkout, ConfigError, Loaded, OnCrash, Text};

/// All that decides a plan.
#[derive(Clone, Debug)]
pub struct StackRequest {
    pub checkout: Checkout,
    pub loaded: Loaded,
    pub overrides: Overrides,
}

/// The same for tests against a live run.
#[derive(Clone, Debug)]
pub enum ExecRequest {
    Command {
        argv: Vec<OsString>,
        cwd: PathBuf,
        overrides: Box<Overrides>,
    },
    /// Its services are the run's, and are not started.
    Suites(Box<StackRequest>),
    /// No command: only the checks of the run before and after tests that someone else runs.
    Checks {
        deadline: Option<Duration>,
    },
    /// Not even those: it only tells a runner's worker of deaths.
    Watch,
}

impl StackRequest {
    pub fn is_isolated(&self) -> bool {
        self.overrides.isolate.or(self.loaded.config.isolate) == Some(true)
    }

    pub fn caches_data(&self) -> bool {
        self.loaded
            .config
            .services
            .iter()
            .flatten()
            .flat_map(|(_, it)| &it.data)
            .any(|it| it.cache == Some(true))
    }

    /// Whether flags or a library's caller, and not the file, have given its services.
    pub fn has_own_services(&self) -> bool {
        self.loaded
            .config
            .services
            .iter()
            .flat_map(|all| all.keys())
            .any(|name| name.span.is_none())
    }

    /// For the waits before there is a plan, which is what reports a mistake in it.
    pub fn deadline(&self, variables: &Variables) -> Option<Duration> {
        let context = ChildContext::default();
        let durations = Durations::new(variables, &context);
        self.overrides.deadline.or_else(|| durations.own(&self.loaded.config.deadline).ok()?)
    }

    pub(super) fn is_strict(&self) -> bool {
        self.overrides.strict || self.loaded.config.strict == Some(true)
    }

    /// The flag's, else the child's own, else the file's.
    pub(super) fn grace(
        &self,
        own: &Option<Text>,
        durations: Durations<'_>,
    ) -> Result<Option<Duration>, ConfigError> {
        let durations = durations.short();
        let (own, shared) = (durations.own(own)?, durations.shared(&self.loaded.config.grace)?);
        Ok(self.overrides.grace.or(own).or(shared))
    }

    pub fn has_test(&self) -> bool {
        match self.overrides.test {
            TestChoice::Configured => {
                self.loaded.config.test.iter().any(|test| test.command.is_some())
            }
            TestChoice::None => false,
            TestChoice::Shell(_) | TestChoice::Exact(_) | TestChoice::Suites { .. } => true,
        }
    }
}

/// What flags, or a library's caller, say. It beats the file.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub grace: Option<Duration>,
    pub ready_timeout: Option<Duration>,
    pub timeout: Option<Duration>,
    pub deadline: Option<Duration>,
    pub hold_on_failure: bool,
    pub on_crash: Option<OnCrash>,
    pub strict: bool,
    /// Whether the run takes the place of another, or would.
    pub is_fresh: bool,
    pub isolate: Option<bool>,
    pub only: Vec<String>,
    pub log_dir: Option<PathBuf>,
    pub test: TestChoice,
    /// Variables of this process that are not its caller's own.
    pub withheld: Vec<OsString>,
}

#[derive(Clone, Debug, Default)]
pub enum TestChoice {
    /// The file's, if it has one.
    #[default]
    Configured,
    None,
    Shell(String),
    Exact(Vec<OsString>),
    /// With no name: `[test]`, or else every suite. `args` are appended to each command.
    Suites {
        names: Vec<String>,
        args: Vec<OsString>,
    },
}
