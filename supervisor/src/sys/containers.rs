//! What `/proc` shows any user of a container.

use std::net::SocketAddr;

use neo_harness_runstate::internal::model::Protocol;
use procfs::net::{TcpState, UdpState};
use procfs::process::Process;

/// The id of a container's first process, if that id means the same process here. With an engine
/// in a virtual machine or another PID namespace, it may be anyone's.
pub fn visible_pid(pid: Option<i64>, container_id: &str) -> Option<i32> {
    let pid = i32::try_from(pid?).ok()?;
    let groups = std::fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    groups.contains(container_id).then_some(pid)
}

pub struct InnerSocket {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub is_listener: bool,
    /// A connection is held by no process until it is accepted.
    pub is_held: bool,
}

/// Those in the network of a process. A kernel may lack IPv6.
pub fn sockets_around(pid: i32, protocol: Protocol) -> Vec<InnerSocket> {
    let Ok(process) = Process::new(pid) else { return Vec::new() };
    let socket = |local, remote, is_listener, inode: u64| InnerSocket {
        local,
        remote,
        is_listener,
        is_held: inode != 0,
    };
    match protocol {
        Protocol::Tcp => ([process.tcp(), process.tcp6()].into_iter().flatten().flatten())
            .map(|it| {
                socket(it.local_address, it.remote_address, it.state == TcpState::Listen, it.inode)
            })
            .collect(),
        Protocol::Udp => ([process.udp(), process.udp6()].into_iter().flatten().flatten())
            .map(|it| {
                socket(it.local_address, it.remote_address, it.state == UdpState::Close, it.inode)
            })
            .collect(),
    }
}
