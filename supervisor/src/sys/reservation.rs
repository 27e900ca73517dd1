//! Choosing free ports, and keeping other runs off them.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, UdpSocket};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;

use neo_harness_runstate::internal::model::Protocol;
use neo_harness_runstate::internal::sys::make_room_for;
use nix::fcntl::{FcntlArg, fcntl};

use super::messages::send_with;
use super::sockets::{can_bind, claim_name};

/// Below the kernel's ephemeral range, so that no outgoing connection takes a port between its
/// choice and its use, and above the last port that browsers refuse.
const AUTOMATIC: Range<u16> = 10240..32768;

/// Finds a free port, and keeps every other run off it while the descriptor is open.
pub fn reserve_port(
    protocol: Protocol,
    is_wanted_elsewhere: impl Fn(u16) -> bool,
) -> io::Result<(u16, OwnedFd)> {
    let start = rand::random_range(AUTOMATIC);
    for port in (start..AUTOMATIC.end).chain(AUTOMATIC.start..start) {
        if !is_wanted_elsewhere(port)
            && let Some(reservation) = claim_port(port)?
            && can_bind(port)?
            && (protocol == Protocol::Tcp || can_bind_udp(port))
        {
            make_room_for(&reservation);
            return Ok((port, reservation));
        }
    }
    Err(io::ErrorKind::AddrInUse.into())
}

fn can_bind_udp(port: u16) -> bool {
    let is_taken = |bound: io::Result<UdpSocket>| {
        bound.is_err_and(|cause| cause.kind() == io::ErrorKind::AddrInUse)
    };
    !is_taken(UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port)))
        && !is_taken(UdpSocket::bind((Ipv6Addr::UNSPECIFIED, port)))
}

/// `None` if a run has reserved it. A reservation holds for both protocols.
fn claim_port(port: u16) -> io::Result<Option<OwnedFd>> {
    match claim_name(&format!("neo-harness/port/{port}")) {
        Err(cause) if cause.kind() == io::ErrorKind::Unsupported => lock_port(port),
        claimed => claimed,
    }
}

/// Without Unix sockets: a lock on one byte of the network namespace's own file. That can only be
/// read, so the lock is a shared one, and counts if there is no other.
fn lock_port(port: u16) -> io::Result<Option<OwnedFd>> {
    let network = File::open("/proc/self/ns/net")?;
    let byte = |kind: i32| libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: port.into(),
        l_len: 1,
        l_pid: 0,
    };
    let mut other = byte(libc::F_WRLCK);
    fcntl(&network, FcntlArg::F_OFD_SETLK(&byte(libc::F_RDLCK)))?;
    fcntl(&network, FcntlArg::F_OFD_GETLK(&mut other))?;
    Ok((i32::from(other.l_type) == libc::F_UNLCK).then(|| network.into()))
}

/// Reserves those of the ports that no run has.
pub fn claim_ports(ports: impl Iterator<Item = u16>) -> Option<OwnedFd> {
    join_reservations(ports.filter_map(|port| claim_port(port).ok()?).collect()).ok()?
}

/// One descriptor that keeps all the others open, as a message that is never read.
pub fn join_reservations(mut reservations: Vec<OwnedFd>) -> io::Result<Option<OwnedFd>> {
    if reservations.len() < 2 {
        return Ok(reservations.pop());
    }
    let (sender, holder) = UnixDatagram::pair()?;
    send_with(sender, &[0], &reservations)?;
    Ok(Some(holder.into()))
}
