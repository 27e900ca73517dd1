//! Facts about this machine, and whether a proof is possible on it.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use super::{Pin, Status};

/// Fails unless `/proc` describes this PID namespace and processes can be pinned.
pub fn check_support() -> io::Result<()> {
    let pid = std::process::id();
    let status = super::process::read_proc("/proc/self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
    // NSpid has one id for each namespace from that of /proc down to ours.
    if field("NSpid:").or_else(|| field("Pid:")).map(str::trim) != Some(&pid.to_string()) {
        return Err(io::Error::other(
            "/proc is missing or belongs to another PID namespace; mount one for this namespace",
        ));
    }
    Pin::open(pid.cast_signed()).map(drop).map_err(|error| {
        io::Error::other(format!(
            "pidfd_open failed: {error}; it needs Linux 5.3, and a sandbox that allows the call"
        ))
    })
}

pub(crate) fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn boot_id() -> Option<String> {
    Some(procfs::sys::kernel::random::boot_id().ok()?.trim().to_owned())
}

pub(crate) fn pid_namespace() -> Option<u64> {
    Some(fs::metadata("/proc/self/ns/pid").ok()?.ino())
}

/// `None` where `hidepid` hides PID 1.
pub(crate) fn init_start_time() -> Option<u64> {
    Some(Status::of(1)?.start_time)
}
