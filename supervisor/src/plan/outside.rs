//! An isolated run as it is seen from the host, where its ports have other numbers or none.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::Range;
use std::sync::LazyLock;

use neo_harness_runstate::internal::model::Protocol;
use regex::{Captures, Regex};

use super::probes::read_probe;
use super::scope::Scope;
use super::service::ServicePlan;
use super::stack::Plan;
use crate::model::names::SCHEME_PORTS;

/// The host's port for each of the run's, if it has one.
type HostPorts = BTreeMap<u16, Option<u16>>;

impl Plan {
    /// The local TCP ports that `ready` names.
    pub fn probed_ports(&self) -> BTreeSet<u16> {
        let mut ports = BTreeSet::new();
        let is_fixed = |service: &&ServicePlan| {
            service.config.ready.is_some() && !service.captures.iter().any(|it| it.is_port())
        };
        for service in self.services.iter().filter(is_fixed) {
            let mut scope = Scope::new(&self.variables, &service.context);
            if let Some(port) = service.ports.known.main {
                scope.set("PORT", port.number.to_string());
            }
            scope.apply();
            let port_of = |probe| {
                Some(read_probe(service, &scope, &probe).ok()?.check.place()?.endpoint()?.port)
            };
            ports.extend(service.ready().into_iter().filter_map(port_of));
        }
        ports
    }

    /// The fixed TCP ports whose numbers do not lead to the run from the host.
    pub fn private_ports(&self) -> Vec<u16> {
        let mut ports = self.probed_ports();
        for service in &self.services {
            let tcp = service.ports.known.all().filter(|port| port.protocol == Protocol::Tcp);
            ports.extend(tcp.map(|port| port.number));
        }
        let automatic = self.services.iter().flat_map(|service| &service.ports.automatic);
        let pairs = self.network.iter().flat_map(|network| &network.publish);
        for port in automatic.chain(pairs.filter(|it| it.host == it.inside).map(|it| &it.host)) {
            ports.remove(port);
        }
        ports.into_iter().collect()
    }

    /// `exported`, given the host's port for each variable and each probed port that has one. Any
    /// other port of the run would be a stranger's there, so a value that names one is left out.
    pub fn exported_outside(
        &self,
        published: &BTreeMap<String, u16>,
        probed: &BTreeMap<u16, u16>,
    ) -> BTreeMap<String, String> {
        let mut variables = self.variables.clone();
        let mut ports: HostPorts = self
            .probed_ports()
            .into_iter()
            .map(|port| (port, probed.get(&port).copied()))
            .collect();
        for (name, inside) in self.services.iter().flat_map(|it| it.ports.variables(&it.rules.name))
        {
            let host = published.get(&name).copied();
            if let Ok(inside) = inside.parse() {
                // TCP and UDP may share a number.
                let known = ports.entry(inside).or_default();
                *known = host.or(*known);
            }
            match host {
                Some(port) => variables.export([(name, port.to_string())]),
                None => variables.unset_until_known(&name),
            }
        }
        let pairs = self.network.iter().flat_map(|it| it.publish.iter().chain(&it.host_ports));
        ports.extend(pairs.map(|pair| (pair.inside, Some(pair.host))));
        let inside = self.exported();
        let translated = |(name, value): (String, String)| {
            let value = translate(&name, &value, inside.get(&name).unwrap_or(&value), &ports)?;
            Some((name, value))
        };
        self.exported_from(&variables).into_iter().filter_map(translated).collect()
    }
}

/// Replaces the ports that are written as numbers. Those that differ from the value `inside` have
/// come from a variable, and are the host's already.
fn translate(name: &str, value: &str, inside: &str, ports: &HostPorts) -> Option<String> {
    let mut inside = local_ports(name, inside).into_iter();
    let (mut text, mut copied) = (String::new(), 0);
    for (place, port) in local_ports(name, value) {
        let is_written = inside.next().is_none_or(|(_, there)| there == port);
        if let Some(&host) = ports.get(&port).filter(|&&host| is_written && host != Some(port)) {
            let colon = if place.is_empty() { ":" } else { "" };
            text += &format!("{}{colon}{}", &value[copied..place.start], host?);
            copied = place.end;
        }
    }
    Some(text + &value[copied..])
}

/// Each port of this machine that a variable names, and where. A URL may only imply it.
fn local_ports(name: &str, value: &str) -> Vec<(Range<usize>, u16)> {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x) [Pp]ort= (?<setting> [0-9]+ )
            | (?: (?<scheme> [a-z0-9]+ ) (?: \+[a-z0-9_]+ )? :// (?: [^/\x20]*@ )? )?
              (?<host> [A-Za-z0-9_.-]+ | \[::1?\] ) (?: : (?<port> [0-9]+ ) )?";
        Regex::new(pattern).expect("a valid pattern")
    });
    let read = |found: Captures<'_>| {
        if found.name("host").is_some_and(|host| !is_local(host.as_str())) {
            return None;
        }
        if let Some(port) = found.name("port").or(found.name("setting")) {
            return Some((port.range(), port.as_str().parse().ok()?));
        }
        let (scheme, end) = (found.name("scheme")?.as_str(), found.name("host")?.end());
        Some((end..end, SCHEME_PORTS.iter().find(|(known, _)| *known == scheme)?.1))
    };
    match value.parse() {
        Ok(port) if name == "PORT" || name == "PGPORT" || name.ends_with("_PORT") => {
            vec![(0..value.len(), port)]
        }
        // Most runs are spared compiling the pattern.
        _ if !value.contains([':', '=']) => Vec::new(),
        _ => ADDRESS.captures_iter(value).filter_map(read).collect(),
    }
}

fn is_local(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"))
        || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}
