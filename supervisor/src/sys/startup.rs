//! What happens before `main`.
//!
//! A library's host has no `neo-harness` to execute, so it executes itself, and this hook turns
//! the new process into an anchor before any of the host's code runs.

use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};

static HOOK_SAW_ARGUMENTS: AtomicBool = AtomicBool::new(false);

// The standard library takes the arguments from glibc at priority 99.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    HOOK_SAW_ARGUMENTS.store(std::env::args_os().next().is_some(), Ordering::Relaxed);
    crate::anchor::enter_if_asked();
}

/// Whether executing this process's own file reaches the hook. From a shared library it would
/// run the host's `main` with an anchor's arguments.
pub fn can_reenter() -> bool {
    let hook = std::hint::black_box(BEFORE_MAIN) as usize as u64;
    let own = procfs::process::Process::myself().and_then(|process| process.stat());
    HOOK_SAW_ARGUMENTS.load(Ordering::Relaxed)
        && own.is_ok_and(|stat| (stat.startcode..stat.endcode).contains(&hook))
}

/// Takes the descriptor that the parent left at this number. Call it once, before opening anything.
pub fn inherited(fd: RawFd) -> Option<OwnedFd> {
    // SAFETY: the descriptor is open, and nothing else in this new process knows of it.
    unsafe { (libc::fcntl(fd, libc::F_GETFD) != -1).then(|| OwnedFd::from_raw_fd(fd)) }
}

/// Static glibc crashes in some NSS modules, so keep it to the two that it has built in.
pub fn use_plain_resolver() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| {
            // SAFETY: both are static C strings, and no lookup of ours has begun.
            unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
        });
    }
}
