//! The HTTP probe.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use ureq::config::Config;
use ureq::http::header::ACCEPT;
use ureq::http::{HeaderMap, HeaderValue, Method, Request, Uri};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Connector, NextTimeout, TcpConnector};
use ureq::{Agent, Error};

use super::address::{Address, Complaint, ProbeResult, explain};
use super::tls::{TlsConnector, Trust, explain_tls};
use super::unix_transport::UnixConnector;
use crate::model::Heard;

/// How much of a body `contains` searches.
const SEARCHED: u64 = 1 << 20;
const QUOTED: usize = 200;

#[derive(Debug, Serialize, Deserialize)]
pub struct HttpCheck {
    #[serde(with = "http_serde::uri")]
    pub uri: Uri,
    pub address: Address,
    /// A Unix socket to connect to instead.
    pub socket: Option<PathBuf>,
    #[serde(with = "http_serde::method")]
    pub method: Method,
    #[serde(with = "http_serde::header_map")]
    pub headers: HeaderMap,
    pub body: Option<String>,
    /// Empty for the default, 200 to 399.
    pub statuses: Vec<u16>,
    pub contains: Option<String>,
    pub trust: Trust,
}

impl HttpCheck {
    /// Blocks for up to `timeout`.
    pub fn attempt(&self, timeout: Duration) -> ProbeResult {
        let response = self.send(timeout).map_err(|error| match error {
            Error::Io(cause) => explain_tls(&cause).unwrap_or_else(|| explain(&cause)),
            Error::Timeout(_) => Complaint::silence(),
            other => format!("failed: {other}").into(),
        })?;
        let status = response.status().as_u16();
        let is_expected = match self.statuses.as_slice() {
            [] => (200..400).contains(&status),
            statuses => statuses.contains(&status),
        };
        // The body may be an endless stream, so no more is read than the verdict needs.
        let mut reader = response.into_body().into_reader().take(SEARCHED);
        let (mut bytes, mut chunk) = (Vec::new(), [0; 16 << 10]);
        loop {
            let body = String::from_utf8_lossy(&bytes);
            if is_expected && self.contains.as_ref().is_none_or(|text| body.contains(text)) {
                return Ok(());
            }
            let wants_more = is_expected || bytes.len() < QUOTED;
            match wants_more.then(|| reader.read(&mut chunk)) {
                Some(Ok(length @ 1..)) => bytes.extend_from_slice(&chunk[..length]),
                _ => return Err(self.complaint(status, &body, is_expected)),
            }
        }
    }

    fn complaint(&self, status: u16, body: &str, is_expected: bool) -> Complaint {
        let body: String = body.trim().chars().take(QUOTED).collect();
        let body = body.split_whitespace().collect::<Vec<_>>().join(" ");
        let text = match &self.contains {
            Some(text) if is_expected => {
                format!("answered {status} \"{body}\", without \"{text}\"")
            }
            _ if body.is_empty() => format!("answered {status}"),
            _ => format!("answered {status} \"{body}\""),
        };
        let heard = match status {
            502..=504 if !is_expected => Heard::Unavailable,
            500.. if !is_expected => Heard::ServerError,
            _ => Heard::Answer,
        };
        Complaint { heard, text }
    }

    fn send(&self, timeout: Duration) -> Result<ureq::http::Response<ureq::Body>, Error> {
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .allow_non_standard_methods(true)
            .max_idle_connections(0)
            .user_agent("neo-harness")
            .timeout_global(Some(timeout))
            .build();
        let tls = TlsConnector(self.trust.clone());
        let agent = match self.socket.clone() {
            // The URL's host is only a header then, and need not exist.
            Some(path) => {
                Agent::with_parts(config, UnixConnector(path).chain(tls), Address::new("", 0))
            }
            None => {
                Agent::with_parts(config, TcpConnector::default().chain(tls), self.address.clone())
            }
        };
        let mut request = Request::builder().method(&self.method).uri(&self.uri).body(())?;
        *request.headers_mut() = self.headers.clone();
        // Some development servers serve their page only to a client that asks for HTML.
        request.headers_mut().entry(ACCEPT).or_insert(HeaderValue::from_static("text/html, */*"));
        let takes_body = [Method::POST, Method::PUT, Method::PATCH].contains(&self.method);
        match self.body.as_deref().or(takes_body.then_some("")) {
            Some(body) => agent.run(request.map(|()| body)),
            None => agent.run(request),
        }
    }
}

impl Resolver for Address {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        let mut resolved = self.empty();
        // The list has room for no more.
        Address::resolve(self)?.into_iter().take(16).for_each(|address| resolved.push(address));
        Ok(resolved)
    }
}
