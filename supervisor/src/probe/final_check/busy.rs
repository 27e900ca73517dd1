//! Whether a server that is silent may only be waiting for another client.

use neo_harness_runstate::internal::model::{ServiceKind, ServiceView};
use neo_harness_runstate::internal::sys::ProcessStatus;

use crate::model::Place;
use crate::probe::holder::{Listeners, find_holder, tree_of};
use crate::sys;

/// Only a server that takes one client at a time has that excuse, and only while the client lives.
/// One with its listener in an epoll set waits for all its clients at once.
pub fn is_busy_at(service: &ServiceView, place: &Place) -> bool {
    let (listeners, connections) = match place {
        Place::Tcp(at) => {
            (Listeners::default().at(place).unwrap_or_default(), sys::tcp_connections(at.port))
        }
        Place::Socket(path) => {
            let sys::UnixSockets { listeners, accepted, .. } = sys::unix_sockets(path);
            (listeners, sys::with_living_peers(accepted))
        }
        Place::Udp(_) => return false,
    };
    let servers = match service.kind {
        _ if connections.is_empty() => return false,
        ServiceKind::Tree => tree_of(service),
        ServiceKind::Container => return false,
        ServiceKind::External | ServiceKind::Reused => Vec::from_iter(find_holder(&connections)),
    };
    let is_waiting = |&pid: &i32| {
        ProcessStatus::of(pid).is_some_and(|status| !status.is_suspended())
            && sys::sockets_of(pid).is_ok_and(|held| held.iter().any(|it| connections.contains(it)))
            && !sys::polled_by(pid).iter().any(|inode| listeners.contains(inode))
    };
    servers.iter().any(is_waiting)
}
