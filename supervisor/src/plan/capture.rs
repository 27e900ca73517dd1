//! What a service's own output says of it: variables, and perhaps its port.

use neo_harness_runstate::internal::model::{Port, Ports};

use super::scope::USE_A_FILE;
use super::stack::Plan;
use crate::config::{ConfigError, LONGEST_CAPTURE, values};
use crate::model::Groups;

impl Plan {
    /// Call it when a service's turn has come. It forgets what an earlier start has captured, and
    /// fixes the ports that earlier services have given.
    pub fn settle_ports(&mut self, index: usize) -> Result<Ports, ConfigError> {
        let service = &mut self.services[index];
        for captured in &service.captures {
            self.variables.unset_until_known(&captured.variable);
            service.ports.known.main.take_if(|_| captured.is_port());
        }
        if !service.ports.late.is_empty() {
            let settled = service.ports.settle(&self.variables, &service.context);
            settled.map_err(|error| error.within(self.source.as_ref()))?;
            self.variables.export(service.ports.variables(&service.rules.name));
        }
        Ok(service.ports.known.clone())
    }

    /// `identify` tells the protocol of a captured port. True once nothing more is to be captured.
    pub fn capture(
        &mut self,
        index: usize,
        groups: &Groups,
        identify: impl Fn(u16) -> Port,
    ) -> Result<bool, ConfigError> {
        let service = &mut self.services[index];
        for captured in &service.captures {
            let Some((_, text)) = groups.iter().find(|(name, _)| *name == *captured.group) else {
                continue;
            };
            if text.len() > LONGEST_CAPTURE {
                let problem =
                    format!("what it printed as `{}` is over the limit of 64 KiB", *captured.group);
                let error = ConfigError::new(problem).help(USE_A_FILE).at(&captured.group);
                return Err(error.within(self.source.as_ref()));
            }
            let mut value = text.clone();
            if captured.is_port() {
                let number = values::port(text).map_err(|why| {
                    let error = ConfigError::new(format!("it printed its port, but {why}"));
                    error
                        .help(r"let the group match only the number, as (?<PORT>\d+) does")
                        .at(&captured.group)
                        .within(self.source.as_ref())
                })?;
                service.ports.known.main = Some(identify(number));
                value = number.to_string();
            }
            self.variables.export([(captured.variable.clone(), value)]);
        }
        Ok(service.captures.iter().all(|it| !self.variables.is_awaited(&it.variable)))
    }
}
