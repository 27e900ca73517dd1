//! Where a network probe connects.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, OnceLock};

use neo_harness_runstate::internal::model::Endpoint;
use serde::{Deserialize, Serialize};

use crate::model::Heard;
use crate::sys;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Address {
    Local(Endpoint),
    /// Looking a name up can block, so only a try learns whether it means this machine after all.
    Named {
        host: String,
        port: u16,
        #[serde(skip)]
        local: Arc<OnceLock<Vec<Endpoint>>>,
    },
}

impl Address {
    pub fn new(host: &str, port: u16) -> Self {
        let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
        let local = |address| Self::Local(Endpoint { address, port });
        match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
            Ok(address) if address.is_loopback() => local(Some(address)),
            Ok(address) if address.is_unspecified() => local(None),
            _ if host.is_empty() || host == "localhost" || host.ends_with(".localhost") => {
                local(None)
            }
            _ => Self::Named { host, port, local: Arc::default() },
        }
    }

    /// It may block, for a remote name.
    pub(super) fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        match self {
            Self::Local(endpoint) => Ok(sys::addresses_of(*endpoint)),
            Self::Named { host, port, local } => {
                sys::use_plain_resolver();
                let found: Vec<_> = (host.as_str(), *port).to_socket_addrs()?.collect();
                let own = found
                    .iter()
                    .map(SocketAddr::ip)
                    .filter(|&address| sys::is_own_address(address));
                local.get_or_init(|| {
                    own.map(|address| Endpoint { address: Some(address), port: *port }).collect()
                });
                Ok(found)
            }
        }
    }
}

pub type ProbeResult = Result<(), Complaint>;

/// Why a try did not pass.
#[derive(Clone, Debug)]
pub struct Complaint {
    pub heard: Heard,
    /// A phrase that follows the probe's label.
    pub text: String,
}

impl Complaint {
    pub(super) fn silence() -> Self {
        Self { heard: Heard::Silence, text: "did not answer in time".to_owned() }
    }
}

impl From<String> for Complaint {
    fn from(text: String) -> Self {
        Self { heard: Heard::Other, text }
    }
}

pub(super) fn explain(error: &io::Error) -> Complaint {
    let nobody = |text: &str| Complaint { heard: Heard::Nobody, text: text.to_owned() };
    Complaint::from(match error.kind() {
        io::ErrorKind::TimedOut => return Complaint::silence(),
        io::ErrorKind::ConnectionRefused => return nobody("refused the connection"),
        io::ErrorKind::NotFound => return nobody("is not there"),
        io::ErrorKind::WouldBlock => "has a full queue of connections".to_owned(),
        _ => format!("failed: {error}"),
    })
}
