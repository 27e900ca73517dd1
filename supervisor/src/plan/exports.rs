//! What a run tells those who use it from outside.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;

use neo_harness_runstate::internal::model::TestSettings;

use super::child::ChildContext;
use super::expand::references;
use super::scope::Scope;
use super::stack::Plan;
use super::variables::Variables;
use crate::config::ConfigError;
use crate::model::is_secret_name;

impl Plan {
    /// What the run adds to the environment of whoever uses it.
    pub fn exported(&self) -> BTreeMap<String, String> {
        self.exported_from(&self.variables)
    }

    pub(super) fn exported_from(&self, variables: &Variables) -> BTreeMap<String, String> {
        let (scope, failed) = self.test_scope(variables);
        let mut additions = scope.additions();
        additions.retain(|name, _| failed.iter().all(|(failed, _)| failed != name));
        additions
    }

    /// The values that `exported` leaves out. They are errors only for a test of the run's own.
    pub fn unexported(&self) -> Vec<(String, ConfigError)> {
        let errors = self.test_scope(&self.variables).1.into_iter();
        errors.map(|(name, error)| (name, error.within(self.source.as_ref()))).collect()
    }

    fn test_scope<'a>(
        &'a self,
        variables: &'a Variables,
    ) -> (Scope<'a>, Vec<(String, ConfigError)>) {
        let mut scope = Scope::new(variables, &self.test.context);
        let mut failed = scope.apply();
        failed.extend(scope.extend_path().err().map(|error| ("PATH".to_owned(), error)));
        (scope, failed)
    }

    fn shared_env(&self) -> BTreeMap<String, String> {
        let nothing_own = ChildContext::default();
        let mut scope = Scope::new(&self.variables, &nothing_own);
        scope.apply();
        scope.own_and_harness()
    }

    pub fn test_terms(&self) -> TestSettings {
        let mut scope = Scope::new(&self.variables, &self.test.context);
        let unexported = scope.apply().into_iter().map(|(name, _)| name);
        let unset = unexported.chain(self.variables.withheld.iter().cloned()).collect();
        let path = scope.path_directories().unwrap_or_default();
        let files = self.variables.env_files.lines().chain(self.test.context.env_files.lines());
        let mut secrets: BTreeSet<_> = files.map(|(name, _)| name.to_owned()).collect();
        for (name, text) in self.variables.env.iter().chain(&self.test.context.env) {
            let is_secret = |name: &str| secrets.contains(name) || is_secret_name(name);
            if is_secret(name) || references(text.as_str()).any(is_secret) {
                secrets.insert(name.clone());
            }
        }
        let is_callers = |(name, value): &(String, String)| {
            self.variables.caller.get(OsStr::new(name)).is_some_and(|it| it == value.as_str())
        };
        let additions = scope.additions();
        let only_extends_path = !path.is_empty() && !additions.contains_key("PATH");
        let passed_on = additions.into_iter().filter(is_callers);
        TestSettings {
            passed_on: passed_on.map(|(name, _)| name).collect(),
            secrets,
            app_ports: self.variables.app_ports.clone(),
            stray_port: self.stray_port.clone(),
            grace: Some(self.test.stop.grace),
            timeout: self.test.timeout,
            strict: self.strict,
            spare: self.spare.clone(),
            unset,
            deadline: self.deadline,
            shared_env: self.shared_env(),
            only_extends_path,
            path,
            outside_env: None,
        }
    }
}
