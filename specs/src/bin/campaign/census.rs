//! Who is alive, and whose they are, by means that the product does not use.

use std::fs;

use anyhow::Result;
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};
use nix::unistd::Pid;
use procfs::FromRead;
use procfs::process::{Stat, Status};

use crate::part::Part;
use crate::request::{COMMANDS, NO_TEST};
use crate::sys;

/// The first argument of a job.
pub const JOB_MODE: &str = "job";
/// What precedes the token in a marker.
pub const OWNER_FLAG: &str = "--neo-harness-owner=";
/// An anchor's `argv[0]`.
pub const ANCHOR: &str = "nh-anchor";
/// A relay's `argv[0]`.
const RELAY: &str = "nh-relay";

/// Whose a process is: the ground truth against which the product's proof is judged.
///
/// It is kept in `RLIMIT_RSS`, which Linux does not enforce. Every descendant inherits it,
/// whatever becomes of its argv, environment, session or parent.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Tag(u64);

impl Tag {
    pub const BYSTANDER: Self = Self(100);
    /// A process with an exact identity, which a sweep must stop.
    pub const DECOY: Self = Self(101);
    pub const SWEEPER: Self = Self(102);
    pub const DOOMED_SWEEPER: Self = Self(103);

    pub const fn run(index: usize) -> Self {
        Self(index as u64)
    }

    pub fn of(pid: Pid) -> Option<Self> {
        sys::soft_limit(pid, Resource::RLIMIT_RSS).map(Self)
    }

    pub fn put_on_self(self) -> nix::Result<()> {
        setrlimit(Resource::RLIMIT_RSS, self.0, RLIM_INFINITY)
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Role {
    /// Any other command of the product, or a library's host.
    Launcher,
    Anchor,
    Relay,
    /// A command that controls a service.
    Requester,
    Actor(Part),
    /// It is exiting, or its exec is not done: it has no argv, or still the job's.
    InTransit,
}

impl Role {
    pub fn of(argv: &[String]) -> Self {
        match argv.first() {
            None => Self::InTransit,
            Some(_) if argv.get(1).is_some_and(|mode| mode == JOB_MODE) => Self::InTransit,
            Some(name) if name == ANCHOR => Self::Anchor,
            Some(name) if name == RELAY => Self::Relay,
            Some(_) if argv.get(1).is_some_and(|name| COMMANDS.contains(&name.as_str())) => {
                Self::Requester
            }
            Some(_) if argv.len() > 1 && argv.last().is_some_and(|it| it == NO_TEST) => {
                Self::Requester
            }
            Some(_) => Part::of(argv).map_or(Self::Launcher, Self::Actor),
        }
    }
}

/// A living process, as it was at one moment.
#[derive(Clone, Debug)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    pub stopped: bool,
    pub role: Role,
    pub argv: Vec<String>,
}

impl Process {
    /// Nothing for a zombie, unless some of its threads still run.
    pub fn living(pid: Pid) -> Option<Self> {
        let argv = argv(pid);
        let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
        let dead = matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1;
        (!dead).then(|| Self {
            pid,
            parent: Pid::from_raw(stat.ppid),
            group: Pid::from_raw(stat.pgrp),
            session: Pid::from_raw(stat.session),
            stopped: stat.state == 'T',
            role: Role::of(&argv),
            argv,
        })
    }

    pub fn part(&self) -> Option<Part> {
        match self.role {
            Role::Actor(part) => Some(part),
            _ => None,
        }
    }

    /// The entry and the token in its argv.
    pub fn marker(&self) -> Option<(&str, &str)> {
        let mut pairs = self.argv.windows(2);
        pairs.find_map(|pair| Some((pair[0].as_str(), pair[1].strip_prefix(OWNER_FLAG)?)))
    }

    /// Its inherited mark. It is only ever copied from a process, and never worked out.
    pub fn mark(&self) -> Option<u64> {
        sys::soft_limit(self.pid, Resource::RLIMIT_LOCKS).filter(|&limit| limit != RLIM_INFINITY)
    }

    /// The signals that wait for it, one bit each, from SIGHUP upward.
    pub fn pending_signals(&self) -> Option<u64> {
        status(self.pid).map(|status| status.sigpnd | status.shdpnd)
    }
}

pub fn status(pid: Pid) -> Option<Status> {
    Status::from_file(format!("/proc/{pid}/status")).ok()
}

pub fn argv(pid: Pid) -> Vec<String> {
    let raw = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&raw).split_terminator('\0').map(str::to_owned).collect()
}

/// The entries of a `/proc` directory that are process or thread ids.
pub fn ids_in(directory: &str) -> Result<Vec<Pid>> {
    let names = fs::read_dir(directory)?.flatten().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| name.to_str()?.parse().ok()).map(Pid::from_raw).collect())
}

/// The living processes with this tag.
pub fn tagged(tag: Tag) -> Result<Vec<Process>> {
    let ids = ids_in("/proc")?.into_iter();
    let theirs = ids.filter(|&pid| pid != sys::INIT && Tag::of(pid) == Some(tag));
    Ok(theirs.filter_map(Process::living).collect())
}
