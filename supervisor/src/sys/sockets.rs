//! Socket operations that the standard library lacks.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::PeerCredentials;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, bind, socket_with};

fn stream_socket(family: AddressFamily) -> Result<OwnedFd, Errno> {
    socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)
}

/// Fails in a sandbox that allows Unix sockets only in pairs, as those of coding agents do.
pub fn check_unix_sockets() -> io::Result<()> {
    unix_socket().map(drop)
}

fn unix_socket() -> io::Result<OwnedFd> {
    stream_socket(AddressFamily::UNIX).map_err(|cause| match cause {
        Errno::PERM | Errno::ACCESS | Errno::AFNOSUPPORT => {
            io::Error::new(io::ErrorKind::Unsupported, "this sandbox forbids Unix sockets")
        }
        other => other.into(),
    })
}

/// Takes a name that all users of this network namespace share, as they share its ports. It is
/// given up with the descriptor, however its holder ends. `None` if it is taken.
pub fn claim_name(name: &str) -> io::Result<Option<OwnedFd>> {
    let socket = unix_socket()?;
    match bind(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?) {
        Ok(()) => Ok(Some(socket)),
        Err(Errno::ADDRINUSE) => Ok(None),
        Err(other) => Err(other.into()),
    }
}

/// Whether the port is free on every address, even for a server that does not set SO_REUSEADDR.
pub fn can_bind(port: u16) -> io::Result<bool> {
    Ok(try_bind(port, false)?.is_some())
}

/// False only if nothing listens on the port. Connections in TIME_WAIT rarely count.
pub fn may_have_listener(port: u16) -> bool {
    !matches!(try_bind(port, true), Ok(Some(_)))
}

fn try_bind(port: u16, reuse_address: bool) -> io::Result<Option<OwnedFd>> {
    let (socket, everywhere) = match stream_socket(AddressFamily::INET6) {
        Ok(socket) => {
            rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
            (socket, IpAddr::from(Ipv6Addr::UNSPECIFIED))
        }
        Err(_) => (stream_socket(AddressFamily::INET)?, Ipv4Addr::UNSPECIFIED.into()),
    };
    rustix::net::sockopt::set_socket_reuseaddr(&socket, reuse_address)?;
    let is_bound = bind(&socket, &SocketAddr::new(everywhere, port)).is_ok();
    // If another thread has just forked, its copy outlives ours, and must not block the server.
    rustix::net::sockopt::set_socket_reuseaddr(&socket, true)?;
    Ok(is_bound.then_some(socket))
}

/// Whether the address is one of this machine's.
pub fn is_own_address(address: IpAddr) -> bool {
    let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
    address.is_loopback()
        || interfaces.filter_map(|interface| interface.address).any(|own| match address {
            IpAddr::V4(wanted) => own.as_sockaddr_in().is_some_and(|own| own.ip() == wanted),
            IpAddr::V6(wanted) => own.as_sockaddr_in6().is_some_and(|own| own.ip() == wanted),
        })
}

/// Connects to a Unix socket, and says which process began to listen on it. That is 0 for one in
/// another PID namespace.
pub fn unix_listener_pid(path: &Path) -> io::Result<i32> {
    Ok(getsockopt(&connect_unix(path)?, PeerCredentials)?.pid())
}

/// It never blocks, and nor does the socket.
pub fn connect_unix(path: &Path) -> io::Result<UnixStream> {
    let (_file, name) = short_name(path)?;
    let socket = unix_socket()?;
    rustix::net::connect(&socket, &SocketAddrUnix::new(name)?)?;
    Ok(socket.into())
}

/// Whether a server has this socket. It does not notice, since the wrong type cannot connect.
pub fn is_served(path: &Path) -> bool {
    let trial = UnixDatagram::unbound().and_then(|socket| socket.connect(path));
    trial.is_err_and(|cause| cause.raw_os_error() == Some(libc::EPROTOTYPE))
}

/// The listener never blocks.
pub fn listen_unix(path: &Path) -> io::Result<UnixListener> {
    let (dir, file) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let (_dir, name) = short_name(dir)?;
    let listener = UnixListener::bind(name.join(file))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// An address holds only 107 bytes. This name is always short, and lasts as long as the descriptor.
fn short_name(path: &Path) -> io::Result<(OwnedFd, PathBuf)> {
    let file = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let name = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok((file, name.into()))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_that_outlives_its_listener_takes_the_port_but_is_no_listener() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let _ends = (TcpStream::connect(address).unwrap(), listener.accept().unwrap());
        assert!(may_have_listener(address.port()));
        drop(listener);
        assert!(!may_have_listener(address.port()));
        assert!(!can_bind(address.port()).unwrap());
    }

    #[test]
    fn a_copy_of_the_trial_socket_does_not_block_the_server() {
        let free = |port| Some((port, try_bind(port, false).unwrap()?));
        let (port, _copy) = (20_000..30_000).find_map(free).unwrap();
        TcpListener::bind(("127.0.0.1", port)).unwrap();
    }
}
