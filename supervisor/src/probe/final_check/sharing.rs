//! Ports that a service shares with a stranger, as `SO_REUSEADDR` and `SO_REUSEPORT` allow.

use std::collections::BTreeSet;
use std::net::IpAddr;

use neo_harness_runstate::Process;
use neo_harness_runstate::internal::model::{Protocol, Role, ServiceKind, ServiceView};

use crate::model::{Failure, Place};
use crate::probe::holder::{find_holder, tree_of};
use crate::sys::{self, Listener};

/// A failure for each service that has a stranger beside one of its sockets on one of its ports.
pub fn shared_ports(services: &[(usize, &ServiceView)]) -> Vec<(usize, Failure)> {
    let services: Vec<_> = services
        .iter()
        .filter(|(_, it)| it.kind == ServiceKind::Tree && it.role != Role::Oneshot)
        .collect();
    let mut failures = Vec::new();
    for (protocol, word) in [(Protocol::Tcp, "TCP"), (Protocol::Udp, "UDP")] {
        let mut all = None;
        for (index, service) in &services {
            let (served, own) = (Place::all_of(service), service.all_ports());
            let ports = served.iter().filter_map(Place::port).chain(own.all());
            let ports: BTreeSet<_> = ports.map(|port| port.number).collect();
            for port in ports {
                let all = all.get_or_insert_with(|| sys::listeners(protocol).unwrap_or_default());
                let at_port: Vec<_> = all.iter().filter(|socket| socket.port == port).collect();
                if let Some(holder) = stranger_among(&at_port, service, protocol) {
                    failures.push((
                        *index,
                        Failure::shared_port(
                            &service.name,
                            &format!("{word} port {port}"),
                            holder.as_ref(),
                        ),
                    ));
                }
            }
        }
    }
    failures
}

/// The inner `None` is a stranger whose process cannot be seen.
fn stranger_among(
    sockets: &[&Listener],
    service: &ServiceView,
    protocol: Protocol,
) -> Option<Option<Process>> {
    if sockets.len() < 2 {
        return None;
    }
    let held: Vec<_> = tree_of(service).into_iter().map(sys::sockets_of).collect();
    let (own, others): (Vec<&Listener>, Vec<_>) = sockets
        .iter()
        .partition(|socket| held.iter().flatten().any(|inodes| inodes.contains(&socket.inode)));
    let is_shared = |other: &&Listener| own.iter().any(|own| overlap(own, other));
    let shared: Vec<_> = others.into_iter().filter(is_shared).map(|socket| socket.inode).collect();
    if shared.is_empty() {
        return None;
    }
    match find_holder(&shared) {
        Some(pid) => (!tree_of(service).contains(&pid)).then(|| Some(Process::describe(pid))),
        // It may be in a part of the tree that cannot be read, or have closed meanwhile.
        None => {
            let is_open =
                sys::listeners(protocol).ok()?.iter().any(|socket| shared.contains(&socket.inode));
            (is_open && held.iter().all(Result::is_ok)).then_some(None)
        }
    }
}

/// An IPv6 socket beside an IPv4 one is most likely IPv6-only, where the kernel does not say.
fn overlap(one: &Listener, other: &Listener) -> bool {
    let covers = |wide: &Listener, narrow: &Listener| match wide.address {
        IpAddr::V4(any) if any.is_unspecified() => narrow.address.is_ipv4(),
        IpAddr::V6(any) if any.is_unspecified() => {
            narrow.address.is_ipv6() || wide.only_v6 == Some(false)
        }
        exact => exact == narrow.address,
    };
    covers(one, other) || covers(other, one)
}
