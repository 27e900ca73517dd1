//! Acting as another user.

use std::os::unix::fs::MetadataExt;

#[cfg(not(any(target_arch = "x86", target_arch = "arm")))]
use libc::{SYS_setgroups, SYS_setresgid, SYS_setresuid};
#[cfg(any(target_arch = "x86", target_arch = "arm"))]
use libc::{
    SYS_setgroups32 as SYS_setgroups, SYS_setresgid32 as SYS_setresgid,
    SYS_setresuid32 as SYS_setresuid,
};
use nix::errno::Errno;
use nix::sys::prctl::{get_dumpable, set_dumpable};
use nix::unistd::{geteuid, setfsgid, setfsuid};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capability_is_in_ambient_set,
    configure_capability_in_ambient_set, set_capabilities, set_keep_capabilities,
};
use serde::{Deserialize, Serialize};

/// Who a child is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Credentials {
    /// Its user.
    pub uid: u32,
    /// Its primary group.
    pub gid: u32,
    /// All of its groups.
    pub groups: Vec<u32>,
}

impl Credentials {
    /// Gives up root for good, but for what `pass_on_low_ports` has given. The calls are raw,
    /// because glibc's would also change the threads of a parent whose memory this process shares.
    pub(super) fn assume(&self) -> Result<(), Errno> {
        let Self { uid, gid, ref groups } = *self;
        let keeps_low_ports = capability_is_in_ambient_set(LOW_PORTS) == Ok(true)
            && set_keep_capabilities(true).is_ok();
        // SAFETY: the list is as long as its length says, and the rest are numbers.
        unsafe {
            Errno::result(libc::syscall(SYS_setgroups, groups.len(), groups.as_ptr()))?;
            Errno::result(libc::syscall(SYS_setresgid, gid, gid, gid))?;
            Errno::result(libc::syscall(SYS_setresuid, uid, uid, uid))?;
        }
        if keeps_low_ports {
            keep_only(LOW_PORTS)?;
            pass_on_low_ports();
        }
        Ok(())
    }
}

const LOW_PORTS: CapabilitySet = CapabilitySet::NET_BIND_SERVICE;

/// Gives up every other capability.
pub fn keep_only(kept: CapabilitySet) -> Result<(), Errno> {
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: kept };
    set_capabilities(None, sets).map_err(|cause| Errno::from_raw(cause.raw_os_error()))
}

/// If this thread may listen on ports below 1024, so may all that it starts, as any user.
pub fn pass_on_low_ports() {
    let _ = rustix::thread::capabilities(None).and_then(|own| {
        set_capabilities(None, CapabilitySets { inheritable: own.inheritable | LOW_PORTS, ..own })?;
        configure_capability_in_ambient_set(LOW_PORTS, true)
    });
}

/// When anything that shares this process's memory changes its ids, the kernel closes the process
/// to inspection. This opens it again once `work` is over.
pub(super) fn keeping_dumpable<T>(work: impl FnOnce() -> T) -> T {
    let was_dumpable = get_dumpable() == Ok(true);
    let result = work();
    if was_dumpable {
        let _ = set_dumpable(true);
    }
    result
}

/// Reads `/proc` with the file permissions of a process's user. Root in a container has no
/// CAP_SYS_PTRACE, and sees another user's descriptors only so. `None` for anyone but root.
pub fn as_user_of<T: Send>(pid: i32, read: impl FnOnce() -> T + Send) -> Option<T> {
    let owner = std::fs::metadata(format!("/proc/{pid}")).ok()?;
    if !geteuid().is_root() || owner.uid() == 0 {
        return None;
    }
    // These ids are a thread's own, and end with it.
    let work = || {
        setfsgid(owner.gid().into());
        setfsuid(owner.uid().into());
        read()
    };
    keeping_dumpable(|| {
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, work).ok()?.join().ok()
        })
    })
}
