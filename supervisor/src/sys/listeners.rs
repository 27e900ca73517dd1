//! Who listens on which TCP port.

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;

use procfs::net::TcpState;
use rustix::fs::{Mode, OFlags, RawDir};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

/// A listening socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listener {
    pub address: IpAddr,
    pub port: u16,
    /// Whether an IPv6 socket refuses IPv4.
    pub only_v6: bool,
    pub inode: u64,
}

/// Every listener in this network namespace. sock_diag takes 0.1 ms; `/proc/net/tcp` takes 14 ms,
/// but is there in sandboxes that lack it.
pub fn listeners() -> io::Result<Vec<Listener>> {
    from_sock_diag().or_else(|_| from_proc())
}

fn from_proc() -> io::Result<Vec<Listener>> {
    let entries = procfs::net::tcp().map_err(io::Error::other)?.into_iter();
    Ok(entries
        .chain(procfs::net::tcp6().unwrap_or_default())
        .filter(|entry| entry.state == TcpState::Listen)
        .map(|entry| Listener {
            address: entry.local_address.ip().to_canonical(),
            port: entry.local_address.port(),
            only_v6: false,
            inode: entry.inode,
        })
        .collect())
}

// The layouts are those of netlink(7) and sock_diag(7).
const HEADER: usize = 16;
const DIAG_MESSAGE: usize = 72;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_SKV6ONLY: u16 = 11;
const TCP_LISTEN: u32 = 10;

fn from_sock_diag() -> io::Result<Vec<Listener>> {
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    let socket =
        rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)?;
    let mut found = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        dump(&socket, family as u8, &mut found)?;
    }
    Ok(found)
}

fn dump(socket: &OwnedFd, family: u8, found: &mut Vec<Listener>) -> io::Result<()> {
    let mut request = [0; HEADER + 56];
    request[..4].copy_from_slice(&(HEADER as u32 + 56).to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request[16..18].copy_from_slice(&[family, libc::IPPROTO_TCP as u8]);
    request[20..24].copy_from_slice(&(1_u32 << TCP_LISTEN).to_ne_bytes());
    rustix::net::send(socket, &request, SendFlags::empty())?;
    let mut buffer = Vec::with_capacity(32 << 10);
    loop {
        buffer.clear();
        rustix::net::recv(socket, rustix::buffer::spare_capacity(&mut buffer), RecvFlags::empty())?;
        let mut rest = buffer.as_slice();
        while !rest.is_empty() {
            let (kind, body) = take_message(&mut rest).ok_or(io::ErrorKind::InvalidData)?;
            match i32::from(kind) {
                libc::NLMSG_DONE if field(body, 0) == Some([0; 4]) => return Ok(()),
                libc::NLMSG_DONE | libc::NLMSG_ERROR => {
                    return Err(io::ErrorKind::Unsupported.into());
                }
                _ => found.push(parse_listener(body).ok_or(io::ErrorKind::InvalidData)?),
            }
        }
    }
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn take_message<'a>(rest: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
    let length = u32::from_ne_bytes(field(rest, 0)?) as usize;
    let message = (u16::from_ne_bytes(field(rest, 4)?), rest.get(HEADER..length)?);
    *rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
    Some(message)
}

fn parse_listener(body: &[u8]) -> Option<Listener> {
    let address = match i32::from(*body.first()?) {
        libc::AF_INET => IpAddr::from(field::<4>(body, 8)?),
        _ => IpAddr::from(field::<16>(body, 8)?).to_canonical(),
    };
    let mut only_v6 = false;
    let mut at = DIAG_MESSAGE;
    while let (Some(length), Some(kind)) = (field(body, at), field(body, at + 2)) {
        only_v6 |= u16::from_ne_bytes(kind) == INET_DIAG_SKV6ONLY && body.get(at + 4) == Some(&1);
        at += usize::from(u16::from_ne_bytes(length)).max(4).next_multiple_of(4);
    }
    let port = u16::from_be_bytes(field(body, 4)?);
    Some(Listener { address, port, only_v6, inode: u32::from_ne_bytes(field(body, 68)?).into() })
}

/// The inodes of a process's sockets. It fails for one that has become another user.
pub fn sockets_of(pid: i32) -> io::Result<Vec<u64>> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let dir = rustix::fs::open(format!("/proc/{pid}/fd"), flags, Mode::empty())?;
    let mut buffer = [std::mem::MaybeUninit::uninit(); 2048];
    let mut entries = RawDir::new(&dir, &mut buffer);
    let mut inodes = Vec::new();
    while let Some(entry) = entries.next() {
        let entry = entry?;
        if entry.file_name().to_bytes().starts_with(b".") {
            continue;
        }
        match rustix::fs::readlinkat(&dir, entry.file_name(), Vec::new()) {
            Ok(target) => inodes.extend(socket_inode(&target.to_string_lossy())),
            Err(rustix::io::Errno::NOENT) => {}
            Err(other) => return Err(other.into()),
        }
    }
    Ok(inodes)
}

/// A guess that saves listing the descriptors: a simple server's listener is among its first.
pub fn holds_among_first(pid: i32, inode: u64) -> bool {
    let targets = (3..8).map_while(|fd| std::fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok());
    targets.filter_map(|target| socket_inode(target.to_str()?)).any(|held| held == inode)
}

fn socket_inode(target: &str) -> Option<u64> {
    target.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sources_find_a_listener_that_this_process_holds() {
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let bound = socket.local_addr().unwrap();
        let find = |all: Vec<Listener>| {
            all.into_iter().find(|found| (found.address, found.port) == (bound.ip(), bound.port()))
        };
        let listener = find(from_proc().unwrap()).unwrap();
        assert_eq!(find(from_sock_diag().unwrap()), Some(listener));
        assert!(sockets_of(std::process::id().cast_signed()).unwrap().contains(&listener.inode));
    }
}
