//! The kinds of probe.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use neo_harness_runstate::internal::model::Endpoint;
use serde::{Deserialize, Serialize};

use super::address::Address;
use super::container::{Awaited, ContainerCheck};
use super::http::HttpCheck;
use crate::model::{LinePattern, Place};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    /// As shown to people.
    pub label: String,
    pub check: Check,
    /// What to try if no line matches, or if TLS fails.
    #[serde(skip)]
    pub hint: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Check {
    Tcp(Address),
    Http(Arc<HttpCheck>),
    /// A socket is bound there.
    Udp(Endpoint),
    /// A socket has this port, at any address. Nothing connects to it.
    Bound(u16),
    /// The anchor looks for it.
    Log(LinePattern),
    File {
        path: PathBuf,
        /// How long it must have been unchanged.
        stable: Duration,
    },
    Socket(PathBuf),
    /// Shell text.
    Command(String),
    Notify,
    Container(ContainerCheck),
}

impl Check {
    /// Whether only a program that this run started can pass it.
    pub fn needs_a_spawn(&self) -> bool {
        matches!(self, Self::Bound(_) | Self::Log(_) | Self::File { .. } | Self::Notify)
    }

    fn address(&self) -> Option<&Address> {
        match self {
            Self::Tcp(address) => Some(address),
            Self::Http(http) if http.socket.is_none() => Some(&http.address),
            _ => None,
        }
    }

    pub fn port(&self) -> Option<u16> {
        if let Self::Container(ContainerCheck {
            awaited: Awaited::Published { reached_at, .. },
            ..
        }) = self
        {
            return Some(*reached_at);
        }
        self.address()
            .map(|(Address::Local(Endpoint { port, .. }) | Address::Named { port, .. })| *port)
    }

    /// Where on this machine it connects, if its spelling says so.
    pub fn place(&self) -> Option<Place> {
        match (self, self.address()) {
            (Self::Socket(path), _) => Some(Place::Socket(path.clone())),
            (Self::Http(http), None) => http.socket.clone().map(Place::Socket),
            (Self::Udp(endpoint), _) => Some(Place::Udp(*endpoint)),
            (_, Some(Address::Local(endpoint))) => Some(Place::Tcp(*endpoint)),
            (_, Some(Address::Named { .. }) | None) => None,
        }
    }

    /// Where on this machine its host's name has turned out to lead.
    pub fn resolved_endpoints(&self) -> &[Endpoint] {
        match self.address() {
            Some(Address::Named { local, .. }) => local.get().map_or(&[], Vec::as_slice),
            Some(Address::Local(_)) | None => &[],
        }
    }
}
