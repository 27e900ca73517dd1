//! The interfaces of a private network.

use std::ffi::CStr;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::{fs, io};

use nix::errno::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use super::privileges::FIRST_OPEN_PORT;

const SIOCBRADDBR: libc::c_ulong = 0x89a0;
const LOOPBACK_INDEX: i32 = 1;
const BRIDGE: &CStr = c"offline0";
/// Both are reserved for documentation, so they stand for no real host.
const IPV4_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const IPV6_ADDRESS: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1);
/// One below IPv6's least, so that no address comes up later. Chromium would take that for a change
/// of network, and drop its requests.
const BRIDGE_MTU: i32 = 1279;

/// Makes this process's new network usable. Only loopback must work.
pub fn set_up_network() -> io::Result<()> {
    let socket = control_socket(AddressFamily::INET)?;
    bring_up(&socket, c"lo")?;
    // With loopback addresses alone, Chromium thinks itself offline and AI_ADDRCONFIG finds nothing.
    let _ = add_ipv6_address();
    // In a kernel without bridges, an alias of loopback is enough for AI_ADDRCONFIG.
    let _ = add_bridge(&socket).or_else(|_| add_ipv4_address(&socket, c"lo:offline"));
    let _ = fs::write(FIRST_OPEN_PORT, "0");
    Ok(())
}

fn control_socket(family: AddressFamily) -> io::Result<OwnedFd> {
    Ok(socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?)
}

/// Each of the requests that are used here reads at most an `ifreq`, which begins with a name.
fn configure(
    socket: &OwnedFd,
    request: libc::c_ulong,
    name: &CStr,
    fill: impl FnOnce(&mut libc::ifreq),
) -> io::Result<()> {
    // SAFETY: all zeroes are a valid `ifreq`.
    let mut settings: libc::ifreq = unsafe { std::mem::zeroed() };
    for (to, &from) in settings.ifr_name.iter_mut().zip(name.to_bytes()) {
        *to = from as libc::c_char;
    }
    fill(&mut settings);
    // SAFETY: the descriptor is open, and `settings` outlives the call.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), request as _, &raw mut settings) })?;
    Ok(())
}

fn bring_up(socket: &OwnedFd, name: &CStr) -> io::Result<()> {
    configure(socket, libc::SIOCSIFFLAGS, name, |it| it.ifr_ifru.ifru_flags = libc::IFF_UP as _)
}

fn add_bridge(socket: &OwnedFd) -> io::Result<()> {
    configure(socket, SIOCBRADDBR, BRIDGE, |_| {})?;
    configure(socket, libc::SIOCSIFMTU, BRIDGE, |it| it.ifr_ifru.ifru_mtu = BRIDGE_MTU)?;
    add_ipv4_address(socket, BRIDGE)?;
    bring_up(socket, BRIDGE)
}

fn add_ipv4_address(socket: &OwnedFd, interface: &CStr) -> io::Result<()> {
    for (request, address) in
        [(libc::SIOCSIFADDR, IPV4_ADDRESS), (libc::SIOCSIFNETMASK, Ipv4Addr::BROADCAST)]
    {
        // In a `sockaddr_in`, two bytes of port come first.
        let mut sa_data = [0; 14];
        sa_data[2..6].copy_from_slice(&address.octets().map(|octet| octet as libc::c_char));
        let address = libc::sockaddr { sa_family: libc::AF_INET as _, sa_data };
        configure(socket, request, interface, |it| it.ifr_ifru.ifru_addr = address)?;
    }
    Ok(())
}

fn add_ipv6_address() -> io::Result<()> {
    let socket = control_socket(AddressFamily::INET6)?;
    let settings = libc::in6_ifreq {
        ifr6_addr: libc::in6_addr { s6_addr: IPV6_ADDRESS.octets() },
        ifr6_prefixlen: 128,
        ifr6_ifindex: LOOPBACK_INDEX,
    };
    // SAFETY: the descriptor is open, and on an IPv6 socket the request reads an `in6_ifreq`.
    Errno::result(unsafe {
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFADDR as _, &raw const settings)
    })?;
    Ok(())
}

/// How often a process in this network has tried to reach an address that has no route.
pub fn unrouted_attempts() -> u64 {
    let read = |name| fs::read_to_string(format!("/proc/self/net/{name}")).unwrap_or_default();
    let (snmp, snmp6) = (read("snmp"), read("snmp6"));
    let mut rows = snmp.lines().map(str::split_whitespace);
    let ipv4 = rows.next().into_iter().flatten().zip(rows.next().into_iter().flatten());
    let ipv6 = snmp6.lines().filter_map(|line| line.split_once(char::is_whitespace));
    let counters =
        ipv4.chain(ipv6).filter(|(name, _)| ["OutNoRoutes", "Ip6OutNoRoutes"].contains(name));
    counters.filter_map(|(_, count)| count.trim().parse::<u64>().ok()).sum()
}
