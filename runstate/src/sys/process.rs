//! What `/proc` says about processes. An id may change hands at any moment, so nothing here is
//! a reason to signal until a pin confirms it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgid, getsid};
use procfs::FromRead;
use procfs::process::{Stat, StatFlags, Status};

/// What a process is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Running, runnable, or in an uninterruptible wait.
    Busy,
    /// Waiting for something to happen.
    Asleep,
    /// Stopped by a signal.
    Frozen,
    /// Held by a tracer, which may let it go on at any moment.
    Traced,
    /// Past the point of no return, but not yet a zombie.
    Dying,
    /// A zombie with no thread left.
    Dead,
}

/// One process at one moment.
#[derive(Clone, Debug)]
pub struct ProcessStatus {
    /// Its id.
    pub pid: i32,
    /// Its parent's id.
    pub parent: i32,
    /// Its process group.
    pub group: i32,
    /// Its Unix session.
    pub session: i32,
    /// What it is doing.
    pub activity: Activity,
    /// The processor time that it has used.
    pub ticks: u64,
    pub(crate) name: String,
    pub(crate) start_time: u64,
    is_kernel_thread: bool,
    has_more_threads: bool,
    ignored_signals: u64,
}

impl ProcessStatus {
    /// `None` if the process is gone, or hidden.
    pub fn of(pid: i32) -> Option<Self> {
        Self::read(pid, format!("/proc/{pid}/stat"))
    }

    /// As `of`, but busy if any of its threads is.
    pub fn with_threads(pid: i32) -> Option<Self> {
        let mut status = Self::of(pid)?;
        if status.activity == Activity::Asleep && status.has_more_threads {
            let thread = |id| Self::read(id, format!("/proc/{pid}/task/{id}/stat"));
            let mut threads = numbered_entries(format!("/proc/{pid}/task")).into_iter().map(thread);
            if threads.any(|thread| thread.is_none_or(|thread| thread.activity != Activity::Asleep))
            {
                status.activity = Activity::Busy;
            }
        }
        Some(status)
    }

    fn read(pid: i32, path: String) -> Option<Self> {
        let stat = Stat::from_read(&*read_proc(path).ok()?).ok()?;
        let flags = StatFlags::from_bits_retain(stat.flags);
        let doomed = flags.intersects(StatFlags::PF_EXITING | StatFlags::PF_SIGNALED)
            || stat.signal & mask_of(Signal::SIGKILL) != 0;
        let activity = match stat.state {
            'Z' | 'X' if stat.num_threads <= 1 => Activity::Dead,
            // The first thread has ended. Without a signal, the others may go on for ever.
            'Z' if !flags.contains(StatFlags::PF_SIGNALED) => Activity::Busy,
            _ if doomed => Activity::Dying,
            'R' | 'D' => Activity::Busy,
            'T' => Activity::Frozen,
            't' => Activity::Traced,
            _ => Activity::Asleep,
        };
        Some(Self {
            pid,
            parent: stat.ppid,
            group: stat.pgrp,
            session: stat.session,
            activity,
            ticks: stat.utime + stat.stime,
            name: stat.comm,
            start_time: stat.starttime,
            is_kernel_thread: flags.contains(StatFlags::PF_KTHREAD),
            has_more_threads: stat.num_threads > 1,
            ignored_signals: stat.sigignore,
        })
    }

    /// All that can be known of a child that `hidepid` hides.
    pub(crate) fn hidden(pid: i32, parent: i32) -> Self {
        let (group, session) = group_and_session(pid).unwrap_or((pid, pid));
        Self {
            pid,
            parent,
            group,
            session,
            activity: Activity::Asleep,
            ticks: 0,
            name: String::new(),
            start_time: 0,
            is_kernel_thread: false,
            has_more_threads: false,
            ignored_signals: 0,
        }
    }

    /// Whether a signal has suspended it, or is about to: it stops only once it gets to run.
    pub fn is_suspended(&self) -> bool {
        let Self { pid, activity, .. } = *self;
        let is_frozen = |id| {
            let thread = Self::read(id, format!("/proc/{pid}/task/{id}/stat"));
            thread.is_some_and(|thread| thread.activity == Activity::Frozen)
        };
        let has_stop_pending = || {
            let status =
                Status::from_read(&*read_proc(format!("/proc/{pid}/status")).ok()?).ok()?;
            Some(status.shdpnd & mask_of(Signal::SIGSTOP) != 0)
        };
        activity == Activity::Frozen
            || activity == Activity::Busy
                && (has_stop_pending() == Some(true)
                    || numbered_entries(format!("/proc/{pid}/task")).into_iter().any(is_frozen))
    }

    /// Whether it is dead, or about to be.
    pub fn is_ending(&self) -> bool {
        matches!(self.activity, Activity::Dying | Activity::Dead)
    }

    pub(crate) fn ignores(&self, signal: Signal) -> bool {
        self.ignored_signals & mask_of(signal) != 0
    }
}

fn mask_of(signal: Signal) -> u64 {
    1 << (signal as i32 - 1)
}

/// `fs::read` would ask for a size that `/proc` does not know, and then read in tiny steps.
pub(super) fn read_proc(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(2048);
    File::open(path)?.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn numbered_entries(dir: impl AsRef<Path>) -> Vec<i32> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Every visible process.
pub fn all_pids() -> Vec<i32> {
    numbered_entries("/proc")
}

/// A process's arguments as raw bytes, empty ones included. None for a zombie or kernel thread.
pub fn argv(pid: i32) -> io::Result<Vec<Vec<u8>>> {
    // The file is empty for a moment during exec: up to 10 ms, and longer under load.
    let give_up = Instant::now() + Duration::from_millis(250);
    loop {
        let mut bytes = read_proc(format!("/proc/{pid}/cmdline"))?;
        if bytes.is_empty() {
            // When the first thread has ended, only the others still show the arguments.
            let threads = numbered_entries(format!("/proc/{pid}/task")).into_iter();
            bytes = threads
                .filter_map(|thread| read_proc(format!("/proc/{pid}/task/{thread}/cmdline")).ok())
                .find(|bytes| !bytes.is_empty())
                .unwrap_or_default();
        }
        if !bytes.is_empty() {
            let bytes = bytes.strip_suffix(b"\0").unwrap_or(&bytes);
            return Ok(bytes.split(|&byte| byte == 0).map(<[u8]>::to_vec).collect());
        }
        let may_get_arguments = ProcessStatus::of(pid)
            .is_some_and(|status| !status.is_kernel_thread && !status.is_ending());
        if !may_get_arguments {
            return Ok(Vec::new());
        }
        if Instant::now() >= give_up {
            return Err(io::Error::other("its command line stays empty"));
        }
        std::thread::sleep(Duration::from_micros(500));
    }
}

/// The children of all of a process's threads, zombies included.
pub fn children(pid: i32) -> Vec<i32> {
    static KERNEL_LISTS_CHILDREN: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    if !*KERNEL_LISTS_CHILDREN {
        let is_child =
            |&other: &i32| ProcessStatus::of(other).is_some_and(|status| status.parent == pid);
        return all_pids().into_iter().filter(is_child).collect();
    }
    let mut found = Vec::new();
    for thread in numbered_entries(format!("/proc/{pid}/task")) {
        let list = read_proc(format!("/proc/{pid}/task/{thread}/children")).unwrap_or_default();
        let list = String::from_utf8_lossy(&list);
        found.extend(list.split_whitespace().filter_map(|child| child.parse::<i32>().ok()));
    }
    found
}

/// Everything below a process, parents before their children.
pub fn descendants(pid: i32) -> Vec<i32> {
    let mut found = children(pid);
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(children(parent));
        next += 1;
    }
    found
}

/// A process, its parent, and so on, as far as they are visible.
pub fn ancestors(pid: i32) -> Vec<i32> {
    let parent_of = |&pid: &i32| Some(ProcessStatus::of(pid)?.parent).filter(|&parent| parent > 0);
    std::iter::successors(Some(pid), parent_of).collect()
}

pub(super) fn group_and_session(pid: i32) -> Option<(i32, i32)> {
    let pid = Some(Pid::from_raw(pid));
    Some((getpgid(pid).ok()?.as_raw(), getsid(pid).ok()?.as_raw()))
}

/// Whether any process or thread has this id, visible or not.
pub(crate) fn id_is_taken(pid: i32) -> bool {
    getpgid(Some(Pid::from_raw(pid))) != Err(Errno::ESRCH)
}

/// Whether the group has a member, visible or not. Neither way of asking sends a signal.
pub(crate) fn group_exists(group: i32) -> bool {
    use rustix::process::{Pid, getpriority_pgrp, test_kill_process_group};
    const ABSENT: rustix::io::Errno = rustix::io::Errno::SRCH;
    // No group can have this id, yet gVisor gives a priority for any.
    static PRIORITY_TELLS: LazyLock<bool> =
        LazyLock::new(|| getpriority_pgrp(Pid::from_raw(i32::MAX)) == Err(ABSENT));
    match Pid::from_raw(group) {
        Some(group) if !*PRIORITY_TELLS => test_kill_process_group(group) != Err(ABSENT),
        group => getpriority_pgrp(group) != Err(ABSENT),
    }
}
