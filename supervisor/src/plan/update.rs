//! Bringing a live run's plan up to today's config and env files.

use std::collections::BTreeMap;

use super::request::StackRequest;
use super::stack::Plan;
use super::variables::Variables;
use crate::config::ConfigError;

impl Plan {
    /// `changed` are variables that take the place of the launcher's own. Services that are
    /// running keep what they were started with. After an error, nothing has changed.
    pub fn update(
        &mut self,
        request: &StackRequest,
        changed: &BTreeMap<String, String>,
    ) -> Result<(), ConfigError> {
        let mut variables = Variables::new(self.dir.state(), self.dir.id());
        variables.caller.extend(changed.iter().map(|(name, value)| (name.into(), value.into())));
        let mut request = request.clone();
        request
            .overrides
            .withheld
            .retain(|name| name.to_str().is_none_or(|name| !changed.contains_key(name)));
        let mut new = self.again(&request, variables)?;
        let names =
            |plan: &Self| Vec::from_iter(plan.services.iter().map(|it| it.rules.name.clone()));
        if names(&new) != names(self) {
            return Err(ConfigError::new(
                "the config now gives this run other services, or another order",
            )
            .help("`neo-harness up --fresh` starts a new run in its place"));
        }
        for (service, earlier) in new.services.iter_mut().zip(&mut self.services) {
            service.ports.reservation = earlier.ports.reservation.take();
            service.log.clone_from(&earlier.log);
        }
        (self.services, self.order, self.variables) = (new.services, new.order, new.variables);
        (self.source, self.spare, self.on_crash) = (new.source, new.spare, new.on_crash);
        // Tests of the run's own are under way.
        if self.tests().is_empty() {
            (self.test, self.stray_port, self.strict) = (new.test, new.stray_port, new.strict);
        }
        Ok(())
    }
}
