//! Asking the kernel about sockets. The layouts are those of netlink(7) and sock_diag(7).

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const HEADER: usize = 16;
const REQUEST: usize = HEADER + 56;
const DIAG_MESSAGE: usize = 72;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_SKV6ONLY: u16 = 11;
const UDIAG_SHOW_PEER: u32 = 4;
const UNIX_DIAG_PEER: u16 = 2;
pub const TCP_LISTEN: u8 = 10;

/// One socket, as the kernel describes it.
pub struct Description {
    pub state: u8,
    pub local: SocketAddr,
    pub only_v6: bool,
    /// 0 for a connection that no process has accepted.
    pub inode: u64,
}

pub struct SockDiag(OwnedFd);

impl SockDiag {
    pub fn open() -> io::Result<Self> {
        let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
        Ok(Self(rustix::net::socket_with(
            family,
            SocketType::DGRAM,
            SocketFlags::CLOEXEC,
            protocol,
        )?))
    }

    /// Every socket of the protocol whose state has its bit set in `states`.
    pub fn list(&self, protocol: i32, states: u32) -> io::Result<Vec<Description>> {
        let mut found = Vec::new();
        for family in [libc::AF_INET, libc::AF_INET6] {
            self.send(&request(libc::NLM_F_DUMP, family, protocol, states))?;
            while self.receive(&mut found)? {}
        }
        Ok(found)
    }

    /// The TCP socket that a packet from `remote` to `local` would reach, which may be a listener.
    pub fn find(&self, local: SocketAddr, remote: SocketAddr) -> io::Result<Description> {
        let family = if local.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let mut request = request(0, family, libc::IPPROTO_TCP, u32::MAX);
        for (end, port_at, address_at) in [(local, 24, 28), (remote, 26, 44)] {
            request[port_at..][..2].copy_from_slice(&end.port().to_be_bytes());
            match end.ip() {
                IpAddr::V4(ip) => request[address_at..][..4].copy_from_slice(&ip.octets()),
                IpAddr::V6(ip) => request[address_at..][..16].copy_from_slice(&ip.octets()),
            }
        }
        // INET_DIAG_NOCOOKIE
        request[64..].fill(0xff);
        let mut found = Vec::new();
        self.send(&request).and_then(|()| self.receive(&mut found))?;
        found.pop().ok_or(io::ErrorKind::NotFound.into())
    }

    /// The inode of a Unix socket's other end, which is 0 once that is closed.
    pub fn unix_peer(&self, inode: u64) -> Option<u64> {
        let mut request = request(0, libc::AF_UNIX, 0, u32::MAX);
        request[24..28].copy_from_slice(&u32::try_from(inode).ok()?.to_ne_bytes());
        request[28..32].copy_from_slice(&UDIAG_SHOW_PEER.to_ne_bytes());
        request[32..40].fill(0xff);
        let mut buffer = [0; 256];
        self.send(&request).ok()?;
        let (length, _) = rustix::net::recv(&self.0, &mut buffer, RecvFlags::empty()).ok()?;
        let (kind, body) = take_message(&mut &buffer[..length])?;
        // The first attribute follows 16 bytes, and has 4 of its own before its value.
        let is_peer =
            kind == SOCK_DIAG_BY_FAMILY && u16::from_ne_bytes(field(body, 18)?) == UNIX_DIAG_PEER;
        field(body, 20).filter(|_| is_peer).map(|peer| u32::from_ne_bytes(peer).into())
    }

    fn send(&self, request: &[u8]) -> io::Result<()> {
        Ok(rustix::net::send(&self.0, request, SendFlags::empty()).map(drop)?)
    }

    /// False once a list is complete.
    fn receive(&self, found: &mut Vec<Description>) -> io::Result<bool> {
        let mut buffer = Vec::with_capacity(32 << 10);
        rustix::net::recv(
            &self.0,
            rustix::buffer::spare_capacity(&mut buffer),
            RecvFlags::empty(),
        )?;
        let mut rest = buffer.as_slice();
        while !rest.is_empty() {
            let (kind, body) = take_message(&mut rest).ok_or(io::ErrorKind::InvalidData)?;
            match i32::from(kind) {
                libc::NLMSG_DONE if field(body, 0) == Some([0; 4]) => return Ok(false),
                libc::NLMSG_DONE | libc::NLMSG_ERROR => {
                    return Err(io::ErrorKind::Unsupported.into());
                }
                _ => found.push(parse(body).ok_or(io::ErrorKind::InvalidData)?),
            }
        }
        Ok(true)
    }
}

fn request(flags: i32, family: i32, protocol: i32, states: u32) -> [u8; REQUEST] {
    let mut request = [0; REQUEST];
    request[..4].copy_from_slice(&(REQUEST as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes());
    request[16..18].copy_from_slice(&[family as u8, protocol as u8]);
    request[20..24].copy_from_slice(&states.to_ne_bytes());
    request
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

fn parse(body: &[u8]) -> Option<Description> {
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
    Some(Description {
        state: *body.get(1)?,
        local: SocketAddr::new(address, u16::from_be_bytes(field(body, 4)?)),
        only_v6,
        inode: u32::from_ne_bytes(field(body, 68)?).into(),
    })
}
