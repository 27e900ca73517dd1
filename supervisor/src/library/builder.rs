//! Describing a stack, and starting it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use neo_harness_runstate::internal::model::{LONGEST_WAIT, RunId};
use neo_harness_runstate::{Random, StateDir, TokenSource};

use super::env_file::EnvFile;
use super::error::Error;
use super::service::Service;
use super::stack::Stack;
use super::warnings::warn;
use crate::anchor::can_reenter;
use crate::config::{At, Checkout, EnvFileList, Loaded, Lookup, Loose, Text, wait_for_ever};
use crate::model::{Failure, Mode};
use crate::plan::{Overrides, StackRequest, TestChoice};
use crate::runtime::{OpeningSweep, RunOptions, Runtime, Triggers, Work, launch};

/// Describes a [`Stack`]. What is set here beats the config file.
#[must_use]
pub struct Builder {
    file: Option<PathBuf>,
    services: Vec<Service>,
    env_files: Vec<EnvFile>,
    path: Vec<Text>,
    overrides: Overrides,
    state_dir: Option<PathBuf>,
    tokens: Box<dyn TokenSource>,
}

impl Stack {
    /// An empty description, to which services are added.
    pub fn builder() -> Builder {
        Builder::new(None)
    }

    /// The description in a smoke.toml. Its test's command is not run.
    pub fn from_file(path: impl Into<PathBuf>) -> Builder {
        Builder::new(Some(path.into()))
    }
}

impl Builder {
    fn new(file: Option<PathBuf>) -> Self {
        Self {
            file,
            services: Vec::new(),
            env_files: Vec::new(),
            path: Vec::new(),
            overrides: Overrides { test: TestChoice::None, ..Overrides::default() },
            state_dir: None,
            tokens: Box::new(Random),
        }
    }

    /// Adds a service. Services start at once, unless they come [`after`](Service::after) others.
    pub fn service(mut self, service: Service) -> Self {
        self.services.push(service);
        self
    }

    /// Adds a file of variables for every service. Later files win.
    pub fn env_file(mut self, file: impl Into<EnvFile>) -> Self {
        self.env_files.push(file.into());
        self
    }

    /// Adds a directory to those that come first on every service's `PATH`.
    pub fn path(mut self, dir: impl AsRef<Path>) -> Self {
        self.path.push(Text::text(dir.as_ref().to_string_lossy()));
        self
    }

    /// Starts only this service and what it needs. It can be called more than once.
    pub fn only(mut self, service: impl Into<String>) -> Self {
        self.overrides.only.push(service.into());
        self
    }

    /// The time between the stop signal and SIGKILL. The default is 5 s.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.overrides.grace = Some(grace.min(LONGEST_WAIT));
        self
    }

    /// How long each service may take to become ready. The default is 5 minutes.
    pub fn ready_timeout(mut self, timeout: Duration) -> Self {
        self.overrides.ready_timeout = Some(timeout.min(LONGEST_WAIT));
        self
    }

    /// Keeps each service's output in `<dir>/<service>.log`, also after a pass.
    pub fn log_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.overrides.log_dir = Some(dir.into());
        self
    }

    /// Replaces `NEO_HARNESS_STATE_DIR` and `/tmp/neo-harness-<uid>`.
    pub fn state_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.state_dir = Some(dir.into());
        self
    }

    /// Replaces the random source of ownership tokens.
    pub fn token_source(mut self, tokens: impl TokenSource + 'static) -> Self {
        self.tokens = Box::new(tokens);
        self
    }

    /// Sweeps what crashed runs of this checkout left, starts the services, and returns once all
    /// are ready. After an error, nothing of them is left running.
    pub fn start(self) -> Result<Stack, Error> {
        Stack::start(self.admit().map_err(Error::of)?)
    }

    fn admit(self) -> Result<Runtime, Failure> {
        if !can_reenter() {
            return Err(Failure::setup(
                "the neo-harness library must be part of an executable that is linked with glibc, \
                 and that has no set-user-ID, set-group-ID or file capabilities",
            ));
        }
        let lookup = self.file.as_deref().map_or(Lookup::Ignore, Lookup::File);
        let checkout = Checkout::find(lookup).map_err(Failure::setup)?;
        let mut loaded = Loaded::of(&checkout, &mut wait_for_ever).map_err(Failure::setup)?;
        for Service { name, config } in self.services {
            loaded.config.add_service(name, config).map_err(Failure::setup)?;
        }
        for EnvFile(file) in self.env_files {
            EnvFileList::add_file(&mut loaded.config.env_file, file);
        }
        let path = self.path.into_iter().chain(loaded.config.path.iter().flat_map(At::items));
        loaded.config.path = Some(Loose::List(path.collect()).into());
        let state =
            self.state_dir.map_or_else(StateDir::from_env, StateDir::at).map_err(Failure::setup)?;
        let request = StackRequest { checkout, loaded, overrides: self.overrides };
        if request.is_isolated() {
            return Err(Failure::setup(
                "the library cannot `isolate` a stack, since that would move its host into the network too; \
         run the tests under `neo-harness run --isolate`, with a config that lacks the key",
            ));
        }
        let options = RunOptions {
            tokens: self.tokens,
            ..RunOptions::new(Work::Stack(request.into()), Mode::Library)
        };
        let sweep = |sweep: OpeningSweep, _: &mut Triggers| {
            sweep.run()?.iter().for_each(|warning| warn(warning));
            Ok(())
        };
        launch(options, &mut Triggers::default(), &state, RunId::mint(), sweep)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("file", &self.file)
            .field("services", &self.services)
            .finish_non_exhaustive()
    }
}
