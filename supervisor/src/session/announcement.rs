//! Where a program finds a run's services: what `up`, `env` and `client` print.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use neo_harness_runstate::internal::model::{FORMAT_VERSION, RunId, ServiceView};
use neo_harness_runstate::internal::store::RunView;
use serde::{Deserialize, Serialize};

use crate::plan::port_variable;
use crate::probe::final_check::CheckPlan;

type Env = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
pub struct Announcement {
    version: u32,
    pub run: RunId,
    pub env: Env,
    /// Whether the run was live before this command.
    pub attached: bool,
    services: Vec<ServiceAddress>,
    /// A line for each service that this command has brought up to date.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refreshed: Vec<String>,
}

impl Announcement {
    /// For a reader in the network namespace `network`.
    pub fn of(run: &RunView, network: Option<u64>) -> Result<Self, String> {
        let env = env_in(run, network)?.clone();
        let services = ServiceAddress::of_all(run, network);
        Ok(Self {
            version: FORMAT_VERSION,
            run: run.info.id,
            env,
            attached: true,
            services,
            refreshed: Vec::new(),
        })
    }
}

pub(super) fn ready_env(run: &RunView) -> Result<&Env, String> {
    run.env.as_ref().ok_or_else(|| format!("{} is not ready yet", run.info.title()))
}

/// Where an isolated run was started, the variables name the published ports. In any other network
/// but its own, a run's ports would lead to whoever has them there.
fn env_in(run: &RunView, network: Option<u64>) -> Result<&Env, String> {
    let (inside, info) = (ready_env(run)?, &run.info);
    let (title, id) = (info.title(), info.id);
    match &run.terms.outside_env {
        _ if !is_outside(run, network) => Ok(inside),
        Some(outside) if info.outer_network.is_none_or(|it| Some(it) == network) => Ok(outside),
        _ if info.parent.is_some() => Err(format!(
            "{title} is in another run's network, and publishes no port here\n\
             `neo-harness exec --run {id}` runs a command in there"
        )),
        _ => Err(format!(
            "{title} is in another network, so its ports lead elsewhere here\n\
             run this where that run was started, and not inside an isolated run"
        )),
    }
}

fn is_outside(RunView { info, .. }: &RunView, network: Option<u64>) -> bool {
    info.network.is_some() && info.network != network
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServiceAddress {
    name: String,
    state: String,
    port: Option<u16>,
    ports: BTreeMap<String, u16>,
    url: Option<String>,
    log: String,
}

impl ServiceAddress {
    pub fn of_all(run: &RunView, network: Option<u64>) -> Vec<Self> {
        let none = Env::new();
        let env = env_in(run, network).unwrap_or(&none);
        run.services.iter().map(|it| Self::of(it, env, is_outside(run, network))).collect()
    }

    /// `env` is what the run announces, and so has the ports at which its caller reaches it.
    /// Outside an isolated run, any other port would be a stranger's.
    fn of(service: &ServiceView, env: &Env, is_outside: bool) -> Self {
        let announced = |label: Option<&str>, own: u16| {
            let variable = env.get(&port_variable(&service.name, label));
            variable.and_then(|port| port.parse().ok()).or(Some(own).filter(|_| !is_outside))
        };
        let labelled = service.ports.iter();
        // Without a `port`, its probe says where it serves.
        let own = service.port.or(service.serves.first().map(|endpoint| endpoint.port));
        let port = service.port.map_or(own.filter(|_| !is_outside), |port| announced(None, port));
        Self {
            name: service.name.clone(),
            state: service.state_name().to_owned(),
            port,
            ports: labelled
                .filter_map(|(label, port)| {
                    Some((label.clone(), announced(Some(label), port.number)?))
                })
                .collect(),
            url: own.zip(port).map(|(own, port)| url(service, own, port)),
            log: service.log.to_string_lossy().into_owned(),
        }
    }
}

fn url(service: &ServiceView, own: u16, announced: u16) -> String {
    let is_tls = CheckPlan::of(service).has_https_at(own);
    let scheme = if is_tls { "https" } else { "http" };
    let is_localhost = |address: &IpAddr| {
        address.is_unspecified()
            || *address == Ipv4Addr::LOCALHOST
            || *address == Ipv6Addr::LOCALHOST
    };
    let endpoint = service.serves.iter().find(|it| it.port == own && own == announced);
    match endpoint.and_then(|it| it.address).filter(|address| !is_localhost(address)) {
        Some(address) => format!("{scheme}://{}", SocketAddr::new(address, announced)),
        None => format!("{scheme}://localhost:{announced}"),
    }
}
