//! Facts about this machine, and whether a proof is possible on it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use rand::TryRng;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::pin::Pin;
use super::process::{ProcessStatus, read_proc};

/// Fails unless `/proc` describes this PID namespace and processes can be pinned.
pub fn check_support() -> io::Result<()> {
    let pid = std::process::id();
    // NSpid has one id for each namespace from that of /proc down to ours.
    if own_status_field(&["NSpid:", "Pid:"]) != Some(pid.to_string()) {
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

/// The first of these lines that `/proc/self/status` has.
pub(super) fn own_status_field(names: &[&str]) -> Option<String> {
    let status = read_proc("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |name: &&str| status.lines().find_map(|line| line.strip_prefix(name));
    Some(names.iter().find_map(field)?.trim().to_owned())
}

/// It tries a file without a name, since `access` knows nothing of Landlock.
pub(crate) fn forbids_writing(dir: &Path) -> bool {
    let trial =
        rustix::fs::open(dir, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty());
    matches!(trial, Err(Errno::ROFS | Errno::ACCESS | Errno::PERM))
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

/// The network namespace that this process is in now.
pub fn network_namespace() -> Option<u64> {
    Some(fs::metadata("/proc/self/ns/net").ok()?.ino())
}

/// `None` where `hidepid` hides PID 1.
pub(crate) fn init_start_time() -> Option<u64> {
    Some(ProcessStatus::of(1)?.start_time)
}

/// A generator in memory would repeat itself after a fork, so every call asks the kernel.
pub(crate) fn random_bits() -> u128 {
    let mut bytes = [0; 16];
    rand::rngs::SysRng.try_fill_bytes(&mut bytes).expect("the kernel provides random bytes");
    u128::from_le_bytes(bytes)
}
