//! Whose listener is it?
//!
//! Nothing here sends a signal, so a recycled id can at worst spoil a verdict towards failure.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use neo_harness_runstate::Process;
use neo_harness_runstate::internal::model::{Endpoint, Port, Protocol, Role, ServiceView};
use neo_harness_runstate::internal::sys::{
    Activity, ExitWatch, ProcessStatus, all_pids, descendants,
};

use super::settling::await_settled;
use crate::model::{Holder, Place};
use crate::sys::{self, Listener};

/// One look at the machine's listeners, shared by many questions.
#[derive(Default)]
pub struct Listeners {
    tcp: Option<io::Result<Vec<Listener>>>,
    udp: Option<io::Result<Vec<Listener>>>,
}

impl Listeners {
    /// For a run in another network, whose listeners cannot be seen from here.
    pub fn out_of_sight() -> Self {
        let unknown = || Some(Err(io::ErrorKind::Unsupported.into()));
        Self { tcp: unknown(), udp: unknown() }
    }

    /// The inodes of all listeners that a connection or a datagram to that port could reach.
    pub(super) fn at(&mut self, place: &Place) -> Option<Vec<u64>> {
        let (known, protocol, endpoint) = match *place {
            Place::Tcp(endpoint) => (&mut self.tcp, Protocol::Tcp, endpoint),
            Place::Udp(endpoint) => (&mut self.udp, Protocol::Udp, endpoint),
            Place::Socket(_) => return None,
        };
        let all = known.get_or_insert_with(|| sys::listeners(protocol)).as_ref().ok()?;
        // Where the kernel does not say, an IPv6 socket has IPv4 if nothing else explains an answer.
        let takes_v4 = |listener: &Listener, target| {
            listener.only_v6.map(|only_v6| !only_v6).unwrap_or_else(|| {
                !all.iter().any(|other| other.port == endpoint.port && other.address.is_ipv4())
                    && (protocol == Protocol::Udp
                        || is_open(Endpoint { address: Some(target), ..endpoint }))
            })
        };
        let accepts = |listener: &&Listener| {
            let takes = |target: IpAddr| match listener.address {
                IpAddr::V4(any) if any.is_unspecified() => target.is_ipv4(),
                IpAddr::V6(any) if any.is_unspecified() => {
                    target.is_ipv6() || takes_v4(listener, target)
                }
                exact => exact == target,
            };
            listener.port == endpoint.port
                && sys::addresses_of(endpoint).iter().rev().any(|address| takes(address.ip()))
        };
        Some(all.iter().filter(accepts).map(|listener| listener.inode).collect())
    }

    /// Whoever holds the port, for a message.
    fn process_at(&mut self, place: &Place) -> Option<Process> {
        find_holder(&self.at(place)?).map(Process::describe)
    }

    /// Whether any UDP socket is bound there.
    pub(super) fn is_bound(&mut self, endpoint: Endpoint) -> bool {
        self.at(&Place::Udp(endpoint)).is_some_and(|inodes| !inodes.is_empty())
    }

    /// The common case, which needs no walk through the tree.
    pub(super) fn is_held_by_program(&mut self, service: &ServiceView, place: &Place) -> bool {
        let program = service.pid.filter(|_| service.role == Role::Server);
        match (program, self.at(place).as_deref()) {
            (Some(program), Some(&[inode])) => sys::holds_among_first(program, inode),
            _ => false,
        }
    }

    /// Every listener there must be the service's: a client may reach any of them.
    pub fn holder(&mut self, service: &ServiceView, place: &Place) -> Holder {
        if let Place::Socket(path) = place {
            return socket_holder(service, path);
        }
        if self.is_held_by_program(service, place) {
            return Holder::Service;
        }
        let mut verdict = Holder::Unknown;
        // A socket can close, or pass to a new child, between the list and the search.
        for _ in 0..3 {
            let Some(mut inodes) = self.at(place) else { return Holder::Unknown };
            if inodes.is_empty() {
                return Holder::Nobody;
            }
            let mut is_all_readable = true;
            for pid in tree_of(service) {
                match sys::sockets_of(pid) {
                    Ok(held) => inodes.retain(|inode| !held.contains(inode)),
                    Err(_) => is_all_readable &= !is_there(pid),
                }
                if inodes.is_empty() {
                    return Holder::Service;
                }
            }
            verdict = match find_holder(&inodes) {
                Some(pid) if tree_of(service).contains(&pid) => Holder::Unknown,
                None if !is_all_readable && !is_any_ending(service) => return Holder::Unknown,
                stranger => Holder::Stranger(stranger.map(Process::describe)),
            };
            // A process that is exiting gives up its descriptors before its sockets close.
            if verdict == Holder::Stranger(None) {
                service.pgid.into_iter().for_each(await_settled);
            }
            *self = Self::default();
        }
        verdict
    }
}

pub(super) fn tree_of(service: &ServiceView) -> Vec<i32> {
    service.pgid.map(descendants).unwrap_or_default()
}

fn is_any_ending(service: &ServiceView) -> bool {
    let mut statuses = tree_of(service).into_iter().filter_map(ProcessStatus::of);
    statuses.any(|status| status.activity == Activity::Dying)
}

/// Whether something listens there, however busy it is.
pub(super) fn is_open(endpoint: Endpoint) -> bool {
    sys::connect(endpoint).map_or_else(|cause| sys::is_full_queue(&cause), |()| true)
}

/// True also where the sockets cannot be listed.
pub(super) fn is_port_bound(port: u16) -> bool {
    let has_it = |all: Vec<Listener>| all.iter().any(|socket| socket.port == port);
    [Protocol::Tcp, Protocol::Udp].into_iter().any(|it| sys::listeners(it).map_or(true, has_it))
}

/// True also for a process that `/proc` hides.
pub(super) fn is_there(pid: i32) -> bool {
    ExitWatch::open(pid).is_ok_and(|watch| watch.is_some())
}

pub(super) fn find_holder(inodes: &[u64]) -> Option<i32> {
    let holds = |held: Vec<u64>| held.iter().any(|inode| inodes.contains(inode));
    all_pids().into_iter().find(|&pid| sys::sockets_of(pid).is_ok_and(holds))
}

fn socket_holder(service: &ServiceView, path: &Path) -> Holder {
    match sys::unix_listener_pid(path) {
        Err(cause) if sys::is_full_queue(&cause) => {
            let listeners = sys::unix_sockets(path).listeners;
            let mut held = tree_of(service).into_iter().flat_map(sys::sockets_of).flatten();
            if held.any(|inode| listeners.contains(&inode)) {
                Holder::Service
            } else {
                Holder::Unknown
            }
        }
        Err(_) => Holder::Nobody,
        Ok(0) => Holder::Stranger(None),
        Ok(pid) if tree_of(service).contains(&pid) => Holder::Service,
        Ok(pid) if is_there(pid) => Holder::Stranger(Some(Process::describe(pid))),
        // The process that began to listen has forked and gone.
        Ok(_) => Holder::Unknown,
    }
}

/// A service's ports that are none of the visited places. They need not be open, but must not be a
/// stranger's. A one-shot's are for others to serve.
pub fn unvisited_ports(service: &ServiceView, visited: &[Place]) -> Vec<Place> {
    let is_unvisited = |port: &_| {
        service.role != Role::Oneshot && visited.iter().all(|place| place.port() != Some(*port))
    };
    service.all_ports().all().filter(is_unvisited).map(Place::from).collect()
}

/// The port that a service means by a bare number: TCP, unless only UDP has a socket there.
pub fn bound_port(number: u16) -> Port {
    let endpoint = Endpoint { address: None, port: number };
    let is_udp = Listeners::default().is_bound(endpoint) && !is_open(endpoint);
    Port { number, protocol: if is_udp { Protocol::Udp } else { Protocol::Tcp } }
}

/// Where a service's tree does listen, for the message when it is not where it was expected.
pub fn listening_addresses(service: &ServiceView) -> Vec<SocketAddr> {
    let held: Vec<u64> = tree_of(service).into_iter().flat_map(sys::sockets_of).flatten().collect();
    let own = sys::listeners(Protocol::Tcp)
        .into_iter()
        .flatten()
        .filter(|listener| held.contains(&listener.inode));
    own.map(|listener| SocketAddr::new(listener.address, listener.port)).collect()
}

/// The first of these places at which something listens already, with its holder if that is known.
pub fn first_taken(places: &[Place], is_external: bool) -> Option<(Place, Option<Process>)> {
    places.iter().find_map(|place| {
        let holder = match place {
            // Binding is cheaper than connecting, but blind to Docker's address translation.
            Place::Tcp(at) if !is_external && !sys::may_have_listener(at.port) => return None,
            Place::Tcp(at) => is_open(*at).then(|| Listeners::default().process_at(place))?,
            Place::Udp(at) => {
                let mut listeners = Listeners::default();
                listeners.is_bound(*at).then(|| listeners.process_at(place))?
            }
            Place::Socket(path) => match sys::unix_listener_pid(path) {
                Ok(pid) => (pid != 0).then(|| Process::describe(pid)),
                Err(cause) => sys::is_full_queue(&cause).then_some(None)?,
            },
        };
        Some((place.clone(), holder))
    })
}
