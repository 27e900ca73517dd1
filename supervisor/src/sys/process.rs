//! This process: its signals, its children and its end.

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::{SigHandler, SigSet, Signal, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, Pid};

/// Works even after the file was replaced or deleted.
pub fn own_executable() -> &'static CStr {
    c"/proc/self/exe"
}

/// Sets the name that `ps` shows and `killall` matches.
pub fn set_name(name: &str) -> io::Result<()> {
    Ok(nix::sys::prctl::set_name(&std::ffi::CString::new(name)?)?)
}

/// Makes this process the parent of every orphan below it.
pub fn adopt_orphans() -> io::Result<()> {
    nix::sys::prctl::set_child_subreaper(true).map_err(|cause| {
        io::Error::other(format!(
            "this system lacks subreapers, without which a service's orphans would be lost \
             (PR_SET_CHILD_SUBREAPER: {}); under gVisor, use a newer runsc",
            cause.desc()
        ))
    })
}

/// This process's group, if it has a controlling terminal and the group can be named here.
pub fn terminal_group() -> Option<i32> {
    use rustix::fs::{Mode, OFlags};
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(c"/dev/tty", flags, Mode::empty()).ok()?;
    Some(nix::unistd::getpgrp().as_raw()).filter(|&group| group > 0)
}

/// Blocked signals, read as data.
pub struct SignalQueue(SignalFd);

impl SignalQueue {
    /// The signals must be blocked already.
    pub fn open(signals: &[Signal]) -> io::Result<Self> {
        // An inherited "ignore" for SIGCHLD would have the kernel reap our children.
        signals.iter().copied().for_each(restore_default);
        let set = signals.iter().copied().collect::<SigSet>();
        Ok(Self(SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?))
    }

    pub fn next(&self) -> Option<Signal> {
        Signal::try_from(self.0.read_signal().ok()??.ssi_signo.cast_signed()).ok()
    }
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn restore_default(which: Signal) {
    // SAFETY: the default action is no handler of ours.
    let _ = unsafe { signal(which, SigHandler::SigDfl) };
}

pub fn is_ignored(which: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only reads the action, into memory that is valid as zeroes too.
    unsafe {
        libc::sigaction(which as i32, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// A terminal signals its whole foreground group, so the test has had this one too.
pub fn sent_by_terminal(info: &libc::siginfo_t) -> bool {
    info.si_code == libc::SI_KERNEL
}

/// Dies of a signal, so that a calling shell stops too. PID 1 cannot, and exits with 128+n.
pub fn die_by(which: Signal) -> ! {
    restore_default(which);
    let _ = SigSet::from(which).thread_unblock();
    let _ = raise(which);
    exit_now(128 + which as i32)
}

/// Exits without running the exit handlers of a library's host.
pub fn exit_now(code: i32) -> ! {
    // SAFETY: it takes no pointer and does not return.
    unsafe { libc::_exit(code) }
}

/// The child's id in the parent, and `None` in the child.
///
/// # Safety
///
/// The process must have one thread.
pub unsafe fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, no lock can be held by a thread that the child lacks.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// What a child has to report.
#[derive(Clone, Copy, Debug)]
pub enum ChildEvent {
    /// It is still unreaped.
    Exited(i32),
    Stopped(i32),
}

/// A stop is reported once. An exit is reported until the child is reaped.
pub fn next_child_event() -> Option<ChildEvent> {
    let stopped = wait_for_any(libc::WSTOPPED).ok().flatten().map(ChildEvent::Stopped);
    stopped.or_else(|| wait_for_any(libc::WEXITED | libc::WNOWAIT).ok()?.map(ChildEvent::Exited))
}

pub fn has_children() -> bool {
    wait_for_any(libc::WEXITED | libc::WNOWAIT | libc::__WALL).is_ok()
}

fn wait_for_any(options: i32) -> nix::Result<Option<i32>> {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: the kernel fills in the structure, whose pid stays zero if there is no news.
    let pid = unsafe {
        nix::errno::Errno::result(libc::waitid(
            libc::P_ALL,
            0,
            info.as_mut_ptr(),
            options | libc::WNOHANG,
        ))?;
        info.assume_init().si_pid()
    };
    Ok((pid != 0).then_some(pid))
}

pub fn reap_orphan(pid: i32) {
    let _ = nix::sys::wait::waitpid(Pid::from_raw(pid), None);
}

/// Whether the hard limit allows so many.
pub fn can_have_descriptors(count: usize) -> bool {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    limit.maximum.is_none_or(|most| most >= count as u64)
}
