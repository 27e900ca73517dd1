//! From the flags and the config file to the stack that is asked for.

use std::path::PathBuf;

use super::workspace::variable;
use crate::config::{Checkout, ConfigError, Loaded, Lookup, ServiceConfig, Wait};
use crate::plan::{Overrides, StackRequest, TestChoice};

/// What the flags say of a stack.
#[derive(Clone, Debug)]
pub struct StackChoice {
    pub config: Option<PathBuf>,
    pub no_config: bool,
    /// They replace the file's.
    pub services: Vec<(String, ServiceConfig)>,
    pub lane: Option<String>,
    pub overrides: Overrides,
}

impl StackChoice {
    pub(super) fn lane_name(&self) -> Option<String> {
        self.lane.clone().or_else(|| variable("NEO_HARNESS_LANE"))
    }

    pub(super) fn read(&self, wait: Wait<'_>) -> Result<StackRequest, ConfigError> {
        let checkout = Checkout::find(match &self.config {
            Some(path) => Lookup::File(path),
            None if self.no_config || !self.services.is_empty() => Lookup::Ignore,
            None => Lookup::Nearest,
        })?;
        let mut loaded = Loaded::of(&checkout, wait)?;
        if !self.services.is_empty() {
            loaded.config.services = None;
        }
        for (name, service) in &self.services {
            loaded.config.add_service(name.clone(), service.clone())?;
        }
        let request = StackRequest { checkout, loaded, overrides: self.overrides.clone() };
        let config = &request.loaded.config;
        let has_services = config.services.as_ref().is_some_and(|services| !services.is_empty());
        if !(has_services || request.has_test() || config.owns.is_some() || self.lane.is_some()) {
            let flags =
                if matches!(self.overrides.test, TestChoice::None) { "" } else { " or `-- TEST`" };
            let file = match &request.checkout.config {
                Some(path) => format!("add a service to {}", path.display()),
                None => "write a smoke.toml with `neo-harness init`".to_owned(),
            };
            return Err(ConfigError::new("there is nothing to run: no service and no test")
                .help(format!("pass --start CMD{flags}, or {file}")));
        }
        Ok(request)
    }
}
