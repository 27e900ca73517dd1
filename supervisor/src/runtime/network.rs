//! The ports that lead into and out of a run's private network.

use std::collections::BTreeMap;
use std::io::{self, PipeWriter};
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use neo_harness_runstate::internal::model::{Port, Protocol, ServiceKind};
use neo_harness_runstate::internal::sys::readable_among;

use super::isolation::enter;
use super::relay::Relay;
use crate::model::{Failure, describe_process};
use crate::plan::{Plan, ServicePlan};
use crate::probe::first_taken;
use crate::relay::Route;
use crate::sys;

/// The ways into and out of the network.
#[derive(Default)]
pub struct Network {
    /// To the relay inside, and to the one outside.
    inbound: Option<OwnedFd>,
    outbound: Option<OwnedFd>,
    /// The relays live while any copy of it is open.
    pub lifeline: Option<PipeWriter>,
    /// The host's port for each port variable that has one.
    published: BTreeMap<String, u16>,
    /// The routes whose port inside follows a variable.
    followed: BTreeMap<String, Route>,
    /// The host's port for each that only a probe names.
    probed: BTreeMap<u16, u16>,
    /// For the host's ports on which the engine publishes those of containers.
    reservations: Vec<OwnedFd>,
}

/// Moves this process into a new network. It must have one thread.
pub fn isolate(plan: &mut Plan, publishes_all: bool) -> Result<(Network, Vec<Relay>), Failure> {
    let (mut network, mut relays) = (Network::default(), Vec::new());
    let published = network.listen_on_host(plan, publishes_all)?;
    let host_ports = plan.network.iter().flat_map(|network| &network.host_ports);
    let mut host_ports: Vec<_> =
        host_ports.map(|pair| Route { from: pair.inside, to: pair.host }).collect();
    host_ports.extend(network.lead_to_containers(plan)?);
    let no_relay = |cause| Failure::setup(format!("cannot start the run's relay: {cause}"));
    let (lifeline, held) = io::pipe().map_err(no_relay)?;
    let mut spawn = || {
        let (relay, channel) = Relay::spawn(&plan.entry, lifeline.as_fd()).map_err(no_relay)?;
        relays.push(relay);
        Ok::<_, Failure>(channel)
    };
    // There is no way back, so this one must start first.
    network.outbound = (!host_ports.is_empty()).then(&mut spawn).transpose()?;
    enter(plan)?;
    network.inbound = (!published.is_empty()).then(spawn).transpose()?;
    if let Some(channel) = &network.outbound {
        for route in host_ports {
            let listeners = sys::listen_on_loopback(route.from).map_err(no_relay)?;
            route.send(channel, &listeners).map_err(no_relay)?;
        }
    }
    if let Some(channel) = &network.inbound {
        published
            .iter()
            .try_for_each(|(route, listeners)| route.send(channel, listeners))
            .map_err(no_relay)?;
    }
    network.lifeline = (!relays.is_empty()).then_some(held);
    // A reservation holds in one network, and now only nested runs can want these ports.
    for ServicePlan { ports, .. } in &mut plan.services {
        ports.reservation = sys::claim_ports(ports.automatic.iter().copied());
    }
    Ok((network, relays))
}

impl Network {
    /// The engine publishes each port on a free one of the host, to which the relay leads.
    fn lead_to_containers(&mut self, plan: &mut Plan) -> Result<Vec<Route>, Failure> {
        let mut routes = Vec::new();
        let is_container = |it: &&mut ServicePlan| it.rules.kind == ServiceKind::Container;
        for ServicePlan { ports, .. } in plan.services.iter_mut().filter(is_container) {
            for from in ports.known.all().map(|port| port.number) {
                let (to, reservation) =
                    sys::reserve_port(Protocol::Tcp, |_| false).map_err(no_free_port)?;
                self.reservations.push(reservation);
                ports.relayed.insert(from, to);
                routes.push(Route { from, to });
            }
        }
        Ok(routes)
    }

    fn listen_on_host(
        &mut self,
        plan: &Plan,
        publishes_all: bool,
    ) -> Result<Vec<(Route, Vec<TcpListener>)>, Failure> {
        let pairs: Vec<_> = plan.network.iter().flat_map(|network| &network.publish).collect();
        let mut routes = Vec::new();
        for pair in &pairs {
            routes.push((Route { from: pair.host, to: pair.inside }, listen(pair.host)?));
        }
        for (variable, inside) in plan.services.iter().flat_map(ServicePlan::tcp_ports) {
            if let Some(pair) = pairs.iter().find(|pair| Some(pair.inside) == inside) {
                self.published.insert(variable, pair.host);
            } else if publishes_all {
                let route = add_route(&mut routes, inside.unwrap_or(0))?;
                self.published.insert(variable.clone(), route.from);
                self.followed.insert(variable, route);
            }
        }
        for port in plan.probed_ports() {
            if publishes_all && routes.iter().all(|(route, _)| route.to != port) {
                self.probed.insert(port, add_route(&mut routes, port)?.from);
            }
        }
        Ok(routes)
    }

    /// The run's variables for those outside. It first has the relay follow ports that have changed.
    pub fn publish(&mut self, plan: &Plan) -> BTreeMap<String, String> {
        for (variable, inside) in plan.services.iter().flat_map(ServicePlan::tcp_ports) {
            if let (Some(route), Some(channel), Some(to)) =
                (self.followed.get_mut(&variable), &self.inbound, inside)
                && std::mem::replace(&mut route.to, to) != to
            {
                // A relay that is gone shows as the end of its channel.
                let _ = route.send(channel, &[]);
            }
        }
        plan.exported_outside(&self.published, &self.probed)
    }

    /// Each becomes readable if its relay ends.
    pub fn channels(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.inbound.iter().chain(&self.outbound).map(AsFd::as_fd)
    }

    /// Tells of it once.
    pub fn lost_relay(&mut self) -> Option<Failure> {
        let channels: Vec<_> = self.channels().map(Some).collect();
        if channels.is_empty() || !readable_among(&channels, Some(Instant::now())).contains(&true) {
            return None;
        }
        (self.inbound, self.outbound) = (None, None);
        Some(Failure::setup("the run's relay was killed, so its ports lead nowhere"))
    }
}

/// From a free port of the host.
fn add_route(routes: &mut Vec<(Route, Vec<TcpListener>)>, to: u16) -> Result<Route, Failure> {
    let (from, _reservation) = sys::reserve_port(Protocol::Tcp, |_| false).map_err(no_free_port)?;
    routes.push((Route { from, to }, listen(from)?));
    Ok(Route { from, to })
}

fn no_free_port(cause: io::Error) -> Failure {
    Failure::setup(format!("cannot find a free port to publish on: {cause}"))
}

fn listen(port: u16) -> Result<Vec<TcpListener>, Failure> {
    sys::listen_on_loopback(port).map_err(|cause| {
        let failure = Failure::setup(format!("cannot publish on the host's port {port}: {cause}"));
        let holder = first_taken(&[Port::tcp(port).into()], true).and_then(|(_, holder)| holder);
        let failure = holder.iter().fold(failure, |failure, it| failure.detail("holder", describe_process(it)));
        failure.detail("next", "only one copy can have a port of `publish`; `up` publishes every service on a free one")
    })
}

/// For a failed run in a private network. `before` is the count when it began.
pub fn outside_attempts_since(before: u64) -> Option<String> {
    (sys::unrouted_attempts() > before).then(|| {
        "something in this isolated run tried to reach the outside, and could not; \
         name a port of this machine in `host_ports`, or pass --no-isolate"
            .to_owned()
    })
}
