//! Which tests a run has, and which services they need.

use super::request::{StackRequest, TestChoice};
use crate::config::values::{self, duration, optional};
use crate::config::{At, ConfigError, TestConfig, Text};
use crate::model::DEFAULT_SUITE;

/// The services that a run is to have, beside all that those need.
#[derive(Debug, Default)]
pub struct Needs {
    /// Every service, started unless it has `autostart = false`.
    pub has_all: bool,
    /// These are started in any case.
    pub named: Vec<String>,
}

impl StackRequest {
    /// Every suite of the file. `[test]` counts if it has a command.
    fn all_suites(&self) -> impl Iterator<Item = (&str, &TestConfig)> {
        let config = &self.loaded.config;
        let default = config.test.iter().filter(|test| test.command.is_some());
        let named = config.tests.iter().flatten().map(|(name, suite)| (name.as_str(), suite));
        default.map(|test| (DEFAULT_SUITE, test)).chain(named)
    }

    /// The suites that were asked for, in that order.
    pub(super) fn chosen_suites(&self) -> Result<Vec<(&str, &TestConfig)>, ConfigError> {
        self.check_suites()?;
        let TestChoice::Suites { names, .. } = &self.overrides.test else { return Ok(Vec::new()) };
        let find = |wanted: &str| self.all_suites().find(|(name, _)| *name == wanted);
        if self.all_suites().next().is_none() {
            let file = self.checkout.config.as_ref();
            let place = file.map_or("a smoke.toml".to_owned(), |path| path.display().to_string());
            return Err(ConfigError::new("there is no test to run")
                .help(format!("add a [test] or a [tests.NAME] with a `command` to {place}")));
        }
        if names.is_empty() {
            let has_default = self.loaded.config.test.iter().any(|test| test.command.is_some());
            return Ok(self.all_suites().take(if has_default { 1 } else { usize::MAX }).collect());
        }
        let unknown = |name: &str| {
            ConfigError::new(format!("there is no suite `{name}`"))
                .choices(name, self.all_suites().map(|(name, _)| name))
        };
        names.iter().map(|name| find(name).ok_or_else(|| unknown(name))).collect()
    }

    /// A mistake in a suite shows at once, not on the day that it is run.
    fn check_suites(&self) -> Result<(), ConfigError> {
        let config = &self.loaded.config;
        for (name, suite) in config.tests.iter().flatten() {
            values::name(name).map_err(|why| ConfigError::new(why).at(name))?;
            let fixed_timeout = suite.timeout.as_ref().filter(|text| !text.as_str().contains("${"));
            optional(fixed_timeout, duration)?;
            if suite.command.is_none() {
                return Err(
                    ConfigError::new(format!("the suite {} has no `command`", **name)).at(name)
                );
            }
            if **name == DEFAULT_SUITE && config.test.iter().any(|test| test.command.is_some()) {
                return Err(ConfigError::new("[test] has this name already")
                    .help("rename the suite")
                    .at(name));
            }
        }
        let services =
            || config.services.iter().flat_map(|all| all.keys()).map(|name| name.as_str());
        let suites = config.test.iter().chain(config.tests.iter().flat_map(|all| all.values()));
        let mut needs = suites.flat_map(|suite| &suite.needs).flat_map(At::items);
        // Services from flags replace the file's, and with them what its suites say of those.
        let is_replaced = self.has_own_services();
        match needs.find(|need| !is_replaced && services().all(|name| name != need.as_str())) {
            Some(need) => Err(ConfigError::new(format!(
                "`needs` names `{}`, which is no service",
                need.as_str()
            ))
            .choices(need.as_str(), services())
            .at(&need)),
            None => Ok(()),
        }
    }

    pub fn needs(&self) -> Result<Needs, ConfigError> {
        let mut tests: Vec<_> =
            self.chosen_suites()?.into_iter().map(|(_, suite)| &suite.needs).collect();
        if let (TestChoice::Configured, Some((DEFAULT_SUITE, test))) =
            (&self.overrides.test, self.all_suites().next())
        {
            tests.push(&test.needs);
        }
        let named = tests.iter().copied().flatten().flat_map(At::items);
        let only = &self.overrides.only;
        Ok(Needs {
            has_all: only.is_empty()
                && (tests.is_empty() || tests.iter().any(|needs| needs.is_none())),
            named: only
                .iter()
                .cloned()
                .chain(named.map(|need: Text| need.as_str().to_owned()))
                .collect(),
        })
    }

    /// The services that should be running when the tests begin, but for what those need.
    pub fn needed_services(&self) -> Result<Vec<String>, ConfigError> {
        let Needs { has_all, mut named } =
            self.needs().map_err(|error| error.within(self.loaded.source.as_ref()))?;
        let services = self.loaded.config.services.iter().flatten();
        let automatic = services.filter(|(_, service)| has_all && service.autostart != Some(false));
        named.extend(automatic.map(|(name, _)| name.value.clone()));
        Ok(named)
    }
}
