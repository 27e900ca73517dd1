//! What a run has started for all of its user's programs, such as tmux's server, and so must leave.
//!
//! This only takes processes out of what a proof covers. It never adds one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::model::{Mark, Protocol, ServicePorts, UserDaemon};
use crate::sys::{self, ProcessStatus};

/// Whose a member is. It only ever rises, so a parent's death changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Belonging {
    Run,
    /// A per-user daemon, or below one.
    User,
    /// Such a process that holds a service's port, or is below that. It is stopped after all.
    Service,
}

type Member<'a> = (&'a ProcessStatus, &'a mut Belonging);

/// A record's path, and how to get from there to its run's ports. Most stops never ask.
pub(crate) type PortSource = (PathBuf, fn(&Path) -> ServicePorts);

#[derive(Debug, Default)]
pub(crate) struct UserDaemons {
    pub(super) known: Vec<UserDaemon>,
    /// The mark of a service whose daemons are its own.
    pub(super) except: Option<Mark>,
    /// Nothing else was left at some look, so every later process comes from them.
    pub(super) are_alone: bool,
    pub(crate) ports: Option<PortSource>,
}

impl UserDaemons {
    /// For the living members that have left the anchor's session. All others are the run's.
    pub(super) fn decide(&self, mut detached: Vec<Member<'_>>) {
        for (process, belonging) in &mut detached {
            if **belonging == Belonging::Run && (self.are_alone || self.recognise(process)) {
                **belonging = Belonging::User;
            }
        }
        pass_down(&mut detached);
        let left = detached.iter().filter(|(_, belonging)| **belonging == Belonging::User);
        let holders = self.port_holders(&left.map(|(process, _)| process.pid).collect::<Vec<_>>());
        for (_, belonging) in detached.iter_mut().filter(|(it, _)| holders.contains(&it.pid)) {
            **belonging = Belonging::Service;
        }
        pass_down(&mut detached);
    }

    fn recognise(&self, process: &ProcessStatus) -> bool {
        let has_arguments = |daemon: &UserDaemon| match sys::argv(process.pid) {
            // One that is exiting has none.
            Ok(argv) => !argv.is_empty() && daemon.has_arguments(&argv),
            // In doubt, as when the pins have taken every descriptor, it is left.
            Err(cause) => !matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)),
        };
        let has = |mark: Mark| {
            sys::lock_limit(process.pid).is_ok_and(|it| it.is_some_and(|it| mark.matches(it)))
        };
        self.known.iter().any(|daemon| daemon.name == process.name && has_arguments(daemon))
            // Its clients have the same name, but stay in their parent's session.
            && ProcessStatus::of(process.parent).is_none_or(|it| it.session != process.session)
            && !self.except.is_some_and(has)
    }

    fn port_holders(&self, pids: &[i32]) -> Vec<i32> {
        let Some((record, read)) = self.ports.as_ref().filter(|_| !pids.is_empty()) else {
            return Vec::new();
        };
        let ServicePorts { network, ports } = read(record);
        let [tcp, udp]: [Vec<u16>; 2] = [Protocol::Tcp, Protocol::Udp].map(|protocol| {
            ports.iter().filter(|it| it.protocol == protocol).map(|it| it.number).collect()
        });
        sys::port_holders(pids, network, &tcp, &udp)
    }
}

/// From a parent to its child, and from a session's leader to the orphans in that session.
fn pass_down(members: &mut [Member<'_>]) {
    let mut known: HashMap<_, _> = members.iter().map(|(it, whose)| (it.pid, **whose)).collect();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (process, belonging) in &mut *members {
            let above = known.get(&process.parent).max(known.get(&process.session));
            if let Some(&above) = above.filter(|&&above| above > **belonging) {
                (**belonging, has_changed) = (above, true);
                known.insert(process.pid, above);
            }
        }
    }
}
