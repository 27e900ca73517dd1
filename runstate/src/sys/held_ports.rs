//! Whether a process listens on one of some ports.

use std::fs;
use std::os::unix::fs::MetadataExt;

use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};

/// The processes among `pids` that are in `network`, and have a socket there which listens on one
/// of the `tcp` ports, or is bound to one of the `udp` ports.
pub(crate) fn port_holders(
    pids: &[i32],
    network: Option<u64>,
    tcp: &[u16],
    udp: &[u16],
) -> Vec<i32> {
    let is_inside = |pid: &&i32| {
        let own = fs::metadata(format!("/proc/{pid}/ns/net"));
        network.is_none_or(|network| own.is_ok_and(|own| own.ino() == network))
    };
    let open = |&pid: &i32| Process::new(pid).ok();
    let inside = || pids.iter().filter(is_inside).filter_map(open);
    let inodes = inside().find_map(|process| sockets_at(&process, tcp, udp)).unwrap_or_default();
    let holds = |process: &Process| {
        let mut descriptors = process.fd().into_iter().flatten().flatten();
        descriptors.any(|it| matches!(it.target, FDTarget::Socket(at) if inodes.contains(&at)))
    };
    inside().filter(holds).map(|process| process.pid).collect()
}

/// As this process sees its network. `None` if it is gone.
fn sockets_at(process: &Process, tcp: &[u16], udp: &[u16]) -> Option<Vec<u64>> {
    let mut inodes = Vec::new();
    if !tcp.is_empty() {
        let all = process.tcp().ok()?.into_iter().chain(process.tcp6().unwrap_or_default());
        let listening = all.filter(|it| it.state == TcpState::Listen);
        inodes.extend(
            listening.filter(|it| tcp.contains(&it.local_address.port())).map(|it| it.inode),
        );
    }
    if !udp.is_empty() {
        let all = process.udp().ok()?.into_iter().chain(process.udp6().unwrap_or_default());
        inodes.extend(all.filter(|it| udp.contains(&it.local_address.port())).map(|it| it.inode));
    }
    Some(inodes)
}
