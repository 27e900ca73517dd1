//! The capabilities that a private network takes, and those that stay afterwards.

use std::{fs, io};

use neo_harness_runstate::internal::sys::{keep_only, pass_on_low_ports};
use rustix::thread::{CapabilitySet, capabilities};

pub(super) const FIRST_OPEN_PORT: &str = "/proc/sys/net/ipv4/ip_unprivileged_port_start";

/// What this process may do as it is. Root in a container has only some of it.
#[derive(Clone, Copy)]
pub struct Privileges {
    pub makes_namespaces: bool,
    pub configures_networks: bool,
    pub maps_other_users: bool,
    /// Since Linux 5.12, even root's own id takes a capability.
    pub maps_root: bool,
}

impl Privileges {
    pub fn own() -> Self {
        let own = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
        Self {
            makes_namespaces: own.contains(CapabilitySet::SYS_ADMIN),
            configures_networks: own.contains(CapabilitySet::NET_ADMIN),
            maps_other_users: own.contains(CapabilitySet::SETUID | CapabilitySet::SETGID),
            maps_root: own.contains(CapabilitySet::SETFCAP),
        }
    }
}

/// Drops what a user namespace has given, once the private network is entered. Root keeps it,
/// since its children get it back and could then not be looked at.
pub fn settle_capabilities(has_own_users: bool) -> io::Result<()> {
    // A container's /proc/sys is read-only, so a capability must open the low ports.
    let are_closed = fs::read_to_string(FIRST_OPEN_PORT).is_ok_and(|first| first.trim() != "0");
    if has_own_users && !nix::unistd::geteuid().is_root() {
        keep_only(if are_closed {
            CapabilitySet::NET_BIND_SERVICE
        } else {
            CapabilitySet::empty()
        })?;
    }
    if are_closed {
        pass_on_low_ports();
    }
    Ok(())
}
