//! The server's ends of connections: which still wait in a listener's queue, and which are accepted.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;

use procfs::net::{TcpNetEntry, TcpState, UnixNetEntry, UnixState};

use super::listeners::sockets_of;
use super::sock_diag::{SockDiag, TCP_LISTEN};

/// Whether the server has accepted the connection. `None` if its end cannot be seen.
pub fn is_accepted(connection: &TcpStream) -> Option<bool> {
    let (ours, theirs) = (connection.local_addr().ok()?, connection.peer_addr().ok()?);
    match SockDiag::open().and_then(|diag| diag.find(theirs, ours)) {
        // A listener whose queue is full may not have taken note of the connection at all.
        Ok(found) => Some(found.state != TCP_LISTEN && found.inode != 0),
        Err(_) => {
            let is_it = |entry: &TcpNetEntry| {
                [entry.local_address, entry.remote_address].map(canonical) == [theirs, ours]
            };
            tcp_sockets().into_iter().find(is_it).map(|entry| entry.inode != 0)
        }
    }
}

/// The inodes of the connections to this port that other processes than this one have open.
pub fn tcp_connections(port: u16) -> Vec<u64> {
    let (all, own) =
        (tcp_sockets(), sockets_of(std::process::id().cast_signed()).unwrap_or_default());
    let own_ends: Vec<_> = all
        .iter()
        .filter(|it| own.contains(&it.inode))
        .map(|it| canonical(it.local_address))
        .collect();
    let counts = |entry: &&TcpNetEntry| {
        entry.local_address.port() == port
            && !own_ends.contains(&canonical(entry.remote_address))
            && entry.state == TcpState::Established
            && entry.inode != 0
    };
    all.iter().filter(counts).map(|entry| entry.inode).collect()
}

/// Those of these Unix sockets whose other end another process than this one has open.
pub fn with_living_peers(mut sockets: Vec<u64>) -> Vec<u64> {
    let own = sockets_of(std::process::id().cast_signed()).unwrap_or_default();
    let peer = |inode| SockDiag::open().ok()?.unix_peer(inode);
    sockets.retain(|&inode| peer(inode).is_some_and(|peer| peer != 0 && !own.contains(&peer)));
    sockets
}

/// The inodes of all that is in a process's epoll sets.
pub fn polled_by(pid: i32) -> Vec<u64> {
    let entries = fs::read_dir(format!("/proc/{pid}/fdinfo")).into_iter().flatten().flatten();
    let infos: String = entries.filter_map(|entry| fs::read_to_string(entry.path()).ok()).collect();
    let inode = |line: &str| {
        let hex = line.strip_prefix("tfd:")?.split_once(" ino:")?.1.split(' ').next()?;
        u64::from_str_radix(hex, 16).ok()
    };
    infos.lines().filter_map(inode).collect()
}

fn tcp_sockets() -> Vec<TcpNetEntry> {
    [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten().collect()
}

fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// The server's sockets for a Unix socket's path.
#[derive(Default)]
pub struct UnixSockets {
    pub listeners: Vec<u64>,
    pub accepted: Vec<u64>,
    pub queued: usize,
}

/// The kernel keeps a path as the server spelled it, so only the file's name can be compared.
pub fn unix_sockets(path: &Path) -> UnixSockets {
    let has_name = |entry: &UnixNetEntry| {
        entry.path.as_ref().is_some_and(|bound| bound.file_name() == path.file_name())
    };
    let mut found = UnixSockets::default();
    for entry in procfs::net::unix().into_iter().flatten().filter(has_name) {
        match (entry.inode, entry.state) {
            (0, _) => found.queued += 1,
            (inode, UnixState::CONNECTED) => found.accepted.push(inode),
            (inode, _) => found.listeners.push(inode),
        }
    }
    found
}
