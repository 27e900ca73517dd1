//! The ports that a service has.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The protocol of a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// TCP.
    #[default]
    Tcp,
    /// UDP.
    Udp,
}

/// A port of this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Port {
    /// From 1 to 65535.
    pub number: u16,
    /// The same number is another port in the other protocol.
    pub protocol: Protocol,
}

impl Port {
    /// The TCP port with this number.
    pub fn tcp(number: u16) -> Self {
        Self { number, protocol: Protocol::Tcp }
    }
}

impl fmt::Display for Port {
    /// As it is written in the config.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.protocol {
            Protocol::Tcp => write!(f, "{}", self.number),
            Protocol::Udp => write!(f, "{}/udp", self.number),
        }
    }
}

/// All the ports of one service.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ports {
    /// Its `port`.
    pub main: Option<Port>,
    /// Its `ports`, by label.
    pub labelled: BTreeMap<String, Port>,
}

impl Ports {
    /// The main one first.
    pub fn all(&self) -> impl Iterator<Item = Port> {
        self.main.into_iter().chain(self.labelled.values().copied())
    }

    /// The number of each labelled one.
    pub fn numbers(&self) -> BTreeMap<String, u16> {
        self.labelled.iter().map(|(label, port)| (label.clone(), port.number)).collect()
    }
}

/// The ports of all of a run's services.
#[derive(Clone, Debug, Default)]
pub struct ServicePorts {
    /// The network namespace in which they have their meaning.
    pub network: Option<u64>,
    /// In no order.
    pub ports: Vec<Port>,
}
