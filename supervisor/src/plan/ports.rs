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
    /// For a container: the port inside, by the number of the one outside, unless its image decides.
    pub(super) inside: HashMap<Port, u16>,
    /// For a container in a private network: where the engine publishes each port.
    pub relayed: HashMap<u16, u16>,
    /// Ports whose text an earlier service may yet change, each with its label.
    pub(super) late: Vec<(Option<String>, Text)>,
}

impl PortsPlan {
    pub(super) fn without_reservation(&self) -> Self {
        let Self { known, automatic, late, inside, relayed, .. } = self;
        Self {
            known: known.clone(),
            automatic: automatic.clone(),
            late: late.clone(),
            inside: inside.clone(),
            relayed: relayed.clone(),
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

/// A container's `HOST:INSIDE/udp` as `HOST/udp`, and the number inside.
fn split_inside(text: &str) -> Result<(String, Option<u16>), String> {
    let Some((host, inside)) = text.split_once(':') else { return Ok((text.to_owned(), None)) };
    let inside = fixed_port(inside)?;
    let suffix = if inside.protocol == Protocol::Udp { "/udp" } else { "" };
    Ok((format!("{}{suffix}", host.trim()), Some(inside.number)))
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
                && text.as_str().contains("${")
                && config.image.is_none();
            let (mut wanted, mut inside) = (variables.expand_early(text, context), None);
            if config.image.is_some() {
                let (host, port) = split_inside(&wanted?).map_err(|why| {
                    ConfigError::new(why)
                        .help("write \"HOST:INSIDE\", as in \"auto:5432\"")
                        .at(text)
                })?;
                (wanted, inside) = (Ok(host), port);
            }
            if let Ok(("auto", protocol)) = wanted.as_deref().map(split_protocol) {
                let (number, reservation) =
                    sys::reserve_port(protocol, |port| self.fixed.contains(&port))
                        .map_err(no_port)?;
                plan.set(label, Port { number, protocol });
                plan.automatic.push(number);
                plan.inside.extend(inside.map(|it| (Port { number, protocol }, it)));
                reservations.push(reservation);
                continue;
            }
            plan.late.extend(may_change.then(|| (label.map(str::to_owned), text.clone())));
            match wanted {
                Ok(wanted) => {
                    let port = self.take(service, &text.with(wanted))?;
                    plan.set(label, port);
                    plan.inside.extend(
                        config.image.as_ref().map(|_| (port, inside.unwrap_or(port.number))),
                    );
                }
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
