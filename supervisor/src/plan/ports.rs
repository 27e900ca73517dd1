//! A service's `port` and `ports`: reading them, and choosing the automatic ones.

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;

use neo_harness_runstate::internal::model::{Port, Ports, Protocol};

use super::child::ChildContext;
use super::variables::{Variables, port_variable};
use crate::config::{At, Config, ConfigError, MOST_PORTS, ServiceConfig, Text, values};
use crate::sys;

#[derive(Debug, Default)]
pub struct PortsPlan {
    pub known: Ports,
    /// The numbers that were chosen for it.
    pub automatic: Vec<u16>,
    /// Keeps other runs off those for as long as it is open.
    pub reservation: Option<OwnedFd>,
    /// Ports whose text an earlier service may yet change, each with its label.
    pub(super) late: Vec<(Option<String>, Text)>,
}

impl PortsPlan {
    pub(super) fn without_reservation(&self) -> Self {
        let Self { known, automatic, late, .. } = self;
        Self {
            known: known.clone(),
            automatic: automatic.clone(),
            late: late.clone(),
            reservation: None,
        }
    }

    pub(super) fn set(&mut self, label: Option<&str>, port: Port) {
        match label {
            Some(label) => drop(self.known.labelled.insert(label.to_owned(), port)),
            None => self.known.main = Some(port),
        }
    }

    /// The variables that name the ports which are known.
    pub(super) fn variables(&self, service: &str) -> Vec<(String, String)> {
        let labelled = self.known.labelled.iter().map(|(label, port)| (Some(&**label), port));
        let all = self.known.main.iter().map(|port| (None, port)).chain(labelled);
        all.map(|(label, port)| (port_variable(service, label), port.number.to_string())).collect()
    }

    /// Fixes the late ports. Call it when the service's turn has come.
    pub(super) fn settle(
        &mut self,
        variables: &Variables,
        context: &ChildContext,
    ) -> Result<(), ConfigError> {
        for (label, text) in self.late.clone() {
            let wanted = variables.expand_early(&text, context)?;
            let port = fixed_port(&wanted).map_err(|why| ConfigError::new(why).at(&text))?;
            self.set(label.as_deref(), port);
        }
        self.late.clear();
        Ok(())
    }
}

/// A service's ports as they are written, each with its label.
pub(super) fn written_ports(
    config: &ServiceConfig,
) -> impl Iterator<Item = (Option<&At<String>>, &Text)> {
    let labelled = config.ports.iter().flatten().map(|(label, text)| (Some(label), text));
    config.port.iter().map(|text| (None, text)).chain(labelled)
}

fn split_protocol(text: &str) -> (&str, Protocol) {
    match text.trim().rsplit_once('/') {
        Some((number, "tcp")) => (number, Protocol::Tcp),
        Some((number, "udp")) => (number, Protocol::Udp),
        _ => (text.trim(), Protocol::Tcp),
    }
}

fn fixed_port(text: &str) -> Result<Port, String> {
    let (number, protocol) = split_protocol(text);
    Ok(Port { number: values::port(number)?, protocol })
}

/// Gives out the ports of one run.
pub(super) struct PortPlanner {
    /// Which service has which fixed port.
    owners: HashMap<Port, String>,
    /// No automatic port may be one of these, also of a service that is left out.
    fixed: HashSet<u16>,
}

impl PortPlanner {
    pub(super) fn new(config: &Config) -> Self {
        let written = config.services.iter().flat_map(|all| all.values()).flat_map(written_ports);
        let fixed = written.filter_map(|(_, text)| Some(fixed_port(text.as_str()).ok()?.number));
        Self { owners: HashMap::new(), fixed: fixed.collect() }
    }

    pub(super) fn plan(
        &mut self,
        service: &str,
        config: &ServiceConfig,
        variables: &Variables,
        context: &ChildContext,
    ) -> Result<PortsPlan, ConfigError> {
        if let Some((excess, _)) = config.ports.iter().flatten().nth(MOST_PORTS) {
            return Err(ConfigError::new("`ports` is over the limit of 64").at(excess));
        }
        let no_port =
            |cause| ConfigError::new(format!("cannot find a free port for {service}: {cause}"));
        let (mut plan, mut reservations) = (PortsPlan::default(), Vec::new());
        for (label, text) in written_ports(config) {
            let label = label.map(|label| label.as_str());
            let may_change = (context.follows_oneshot || context.follows_capture)
                && text.as_str().contains("${");
            let wanted = variables.expand_early(text, context);
            if let Ok(("auto", protocol)) = wanted.as_deref().map(split_protocol) {
                let (number, reservation) =
                    sys::reserve_port(protocol, |port| self.fixed.contains(&port))
                        .map_err(no_port)?;
                plan.set(label, Port { number, protocol });
                plan.automatic.push(number);
                reservations.push(reservation);
                continue;
            }
            plan.late.extend(may_change.then(|| (label.map(str::to_owned), text.clone())));
            match wanted {
                Ok(wanted) => plan.set(label, self.take(service, &text.with(wanted))?),
                Err(_) if may_change => {}
                Err(error) => return Err(error),
            }
        }
        plan.reservation = sys::join_reservations(reservations).map_err(no_port)?;
        Ok(plan)
    }

    fn take(&mut self, service: &str, wanted: &At<String>) -> Result<Port, ConfigError> {
        let help = "use \"auto\" for a free one, and \"5353/udp\" or \"auto/udp\" for UDP";
        let refuse = |why: String| ConfigError::new(why).help(help).at(wanted);
        let port = fixed_port(wanted).map_err(refuse)?;
        self.fixed.insert(port.number);
        match self.owners.insert(port, service.to_owned()) {
            Some(other) if other == service => {
                Err(refuse(format!("{service} has the port {port} twice")))
            }
            Some(other) => Err(refuse(format!("{other} and {service} both have the port {port}"))),
            None => Ok(port),
        }
    }
}
