//! What is to be checked.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use neo_harness_runstate::internal::model::{ServiceKind, ServiceView};
use neo_harness_runstate::internal::sys::Credentials;
use serde::{Deserialize, Serialize};
use ureq::http::Method;

use crate::model::Place;
use crate::probe::check::{Check, Probe};
use crate::probe::container::ContainerCheck;

/// What the final check of one start consists of. It goes into the journal, for `exec` to use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckPlan {
    /// Each must accept a connection.
    pub(super) accepts: Vec<Place>,
    pub(super) probes: Vec<Probe>,
    /// The user has said what to check, so a probe must pass, and not only get an answer.
    pub(super) is_declared: bool,
    pub(super) limit: Duration,
    /// The longest that a readiness probe took to pass.
    pub(super) slowest_pass: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_context: Option<CommandContext>,
}

/// Where a `command:` probe runs, and what the run adds to its variables.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandContext {
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Credentials>,
}

impl CheckPlan {
    /// Without `declared`, `add_defaults` says what to check.
    pub fn new(declared: Option<Vec<Probe>>, limit: Duration) -> Self {
        let mut plan = Self { is_declared: declared.is_some(), limit, ..Self::default() };
        for probe in declared.into_iter().flatten() {
            match (&probe.check, probe.check.place()) {
                (Check::Tcp(_) | Check::Socket(_), Some(place)) => plan.accepts.push(place),
                _ => plan.probes.push(probe),
            }
        }
        plan
    }

    /// As the journal has it.
    pub fn of(service: &ServiceView) -> Self {
        service
            .live
            .as_ref()
            .and_then(|json| serde_json::from_str(json.get()).ok())
            .unwrap_or_default()
    }

    /// Those that must accept a connection.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.accepts.iter().cloned()
    }

    pub fn has_command(&self) -> bool {
        self.probes.iter().any(|probe| matches!(probe.check, Check::Command(_)))
    }

    pub fn has_https_at(&self, port: u16) -> bool {
        self.probes.iter().any(|probe| {
            matches!(&probe.check, Check::Http(http)
                if http.uri.scheme_str() == Some("https") && http.uri.port_u16().unwrap_or(443) == port)
        })
    }

    /// A service that was slow to answer then may be as slow now.
    pub fn allow_for(&mut self, slowest_pass: Duration) {
        (self.limit, self.slowest_pass) = (self.limit.max(2 * slowest_pass), slowest_pass);
    }

    /// Repeats the readiness probes, as far as that is harmless. `visited` is where they led. A
    /// tree of the run's own is judged by what is local, and needs no command to speak for it.
    pub fn add_defaults(&mut self, ready: &[Probe], visited: &[Place], kind: ServiceKind) {
        let is_anothers = matches!(kind, ServiceKind::External | ServiceKind::Reused);
        let is_wanted = !(self.is_declared && self.accepts.is_empty() && self.probes.is_empty());
        for probe in ready.iter().filter(|_| is_wanted) {
            if let Check::Container(check) = &probe.check {
                let check = Check::Container(ContainerCheck { must_accept: true, ..check.clone() });
                self.probes.push(Probe { check, ..probe.clone() });
            }
        }
        for probe in ready.iter().filter(|_| !self.is_declared) {
            let is_its = |place: &&Place| match (&probe.check, place) {
                (Check::Bound(port), Place::Tcp(at)) => at.port == *port,
                (check, _) => {
                    place.endpoint().is_some_and(|at| check.resolved_endpoints().contains(&at))
                }
            };
            let place = probe.check.place().or_else(|| visited.iter().find(is_its).cloned());
            match (&probe.check, place) {
                (Check::Udp(_), _) => {}
                (Check::Http(http), place)
                    if [Method::GET, Method::HEAD].contains(&http.method)
                        && (is_anothers || place.is_some()) =>
                {
                    self.probes.push(probe.clone())
                }
                (_, Some(place)) => self.accepts.push(place),
                (Check::Tcp(_) | Check::Command(_), None) if is_anothers => {
                    self.probes.push(probe.clone())
                }
                (_, None) => {}
            }
        }
    }
}
