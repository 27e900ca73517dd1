//! Watching the run that a launcher is attached to.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use mio::Registry;
use mio::Token;
use neo_harness_runstate::internal::model::{Role, ServiceState, ServiceView, SpawnId};
use neo_harness_runstate::internal::store::{Asked, JournalReader, RunView};
use neo_harness_runstate::internal::sys::{Activity, ExitWatch, readable_among};

use crate::machine::{Observation, Purpose, Stage};
use crate::model::{Failure, When};
use crate::probe::final_check::{crash_under_watcher, examine, examine_all, taken_ports};
use crate::probe::{Listeners, await_rest};
use crate::{control, sys};

/// Closing a watch on a file takes 10 ms or more, which a quick command is spared.
const QUICK_COMMAND: Duration = Duration::from_millis(250);
/// How often the journal is read where it cannot be watched.
const NEXT_READING: Duration = Duration::from_millis(50);

pub struct AttachedRun {
    pub(super) purpose: Purpose,
    /// Those of this launcher's tests.
    pub(super) own_spawns: Vec<SpawnId>,
    /// How many requests the run had had when this launcher came to it.
    earlier_requests: usize,
    journal: JournalReader,
    /// `None` if it is gone.
    launcher: Option<ExitWatch>,
    /// For each service that was running, a process that lasts as long as it does.
    exit_watches: Vec<(ExitWatch, ServiceView)>,
    /// When to begin watching the journal, which tells of the deaths that no exit shows.
    watch_journal_at: Option<Instant>,
    journal_writes: Option<OwnedFd>,
}

impl AttachedRun {
    /// The watches come before the first look, which shows that each is on the right process.
    pub fn new(journal: JournalReader, purpose: Purpose) -> Result<Self, Failure> {
        let RunView { info, services, .. } = journal.view();
        control::check_release(info).map_err(Failure::setup)?;
        if !info.born.is_here() {
            let place = "another PID namespace, where its services cannot be watched";
            return Err(Failure::setup(format!("{} is in {place}", info.title())));
        }
        let mut exit_watches = Vec::new();
        for service in services {
            let pid = match service.role {
                Role::Server => service.pid,
                // An anchor ends with the last of its tree, unless a stop command is still to run.
                Role::Daemon => service.pgid,
                Role::Oneshot => None,
            };
            let pid =
                pid.filter(|_| matches!(service.state, ServiceState::Ready | ServiceState::Paused));
            let watch = pid.map(ExitWatch::open).transpose().map_err(Failure::setup)?.flatten();
            exit_watches.extend(watch.map(|watch| (watch, service.clone())));
        }
        let is_covered = |service: &ServiceView| {
            service.role != Role::Daemon && service.state == ServiceState::Ready
        };
        Ok(Self {
            launcher: ExitWatch::open(info.launcher).map_err(Failure::setup)?,
            watch_journal_at: match purpose {
                Purpose::Tests if services.iter().all(is_covered) => None,
                Purpose::Tests => Some(Instant::now() + QUICK_COMMAND),
                Purpose::Client | Purpose::Worker => Some(Instant::now()),
            },
            purpose,
            own_spawns: Vec::new(),
            earlier_requests: journal.view().requests.len(),
            journal_writes: None,
            exit_watches,
            journal,
        })
    }

    pub fn view(&self) -> &RunView {
        self.journal.view()
    }

    pub(super) fn register(&self, registry: &Registry, token: Token) -> io::Result<()> {
        let mut watches = self.exit_watches.iter().map(|(watch, _)| watch).chain(&self.launcher);
        watches.try_for_each(|watch| sys::register(registry, watch, token))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.watch_journal_at
    }

    /// Call it when the poll names its token, and at its deadline.
    pub(super) fn listen(&mut self, registry: &Registry, token: Token) -> Observation {
        let now = Instant::now();
        match &self.journal_writes {
            Some(writes) => while rustix::io::read(writes, &mut [0; 256]).is_ok() {},
            None if self.watch_journal_at.take_if(|at| *at <= now).is_some() => {
                // A user has only so many of these watches.
                let writes = sys::watch_writes(self.journal.source()).ok();
                self.journal_writes =
                    writes.filter(|writes| sys::register(registry, writes, token).is_ok());
                self.watch_journal_at = self.journal_writes.is_none().then(|| now + NEXT_READING);
            }
            // A service has ended, and may be started again.
            None => drop(self.watch_journal_at.get_or_insert(now + QUICK_COMMAND)),
        }
        self.observe(Stage::Journal)
    }

    /// The requests of others that may explain a failed test. A runner's own have no spawn to
    /// show for them, so for a client only a refresh counts.
    pub(super) fn disturbances(&mut self) -> Vec<String> {
        let is_anothers = |request: &&Asked| match self.purpose {
            Purpose::Tests => request.by.is_none_or(|spawn| !self.own_spawns.contains(&spawn)),
            Purpose::Client => request.is_refresh,
            Purpose::Worker => false,
        };
        let requests = self.journal.refresh().requests[self.earlier_requests..].iter();
        let explain = |Asked { what, .. }: &Asked| {
            format!("during the test, another command asked to {what}")
        };
        requests.filter(is_anothers).take(10).map(explain).collect()
    }

    /// The journal as it is now.
    pub(super) fn refresh(&mut self) -> &RunView {
        self.journal.refresh()
    }

    /// With `Stage::Serving`, the caller adds what its check has found.
    pub(super) fn observe(&mut self, stage: Stage) -> Observation {
        let when = if stage == Stage::BeforeTest { When::BeforeCommand } else { When::DuringTest };
        let RunView { info, services, .. } = self.journal.refresh();
        let mut listeners = Listeners::default();
        let mut failures = match stage {
            Stage::Journal | Stage::Serving => Vec::new(),
            Stage::BeforeTest => services
                .iter()
                .filter_map(|service| examine(service, &mut listeners, when))
                .collect(),
            Stage::Alive => examine_all(services, when),
        };
        if matches!(stage, Stage::BeforeTest | Stage::Alive) {
            failures.extend(taken_ports(
                services,
                &[info.launcher, std::process::id().cast_signed()],
                info.is_isolated,
            ));
        }
        let spawn_of = |failure: &Failure| {
            services.iter().find(|it| failure.service.as_ref() == Some(&it.name))?.spawn
        };
        let mut findings: Vec<_> =
            failures.into_iter().map(|failure| (spawn_of(&failure), failure)).collect();
        let has_exited =
            |watch: &ExitWatch| readable_among(&[Some(watch.as_fd())], Some(Instant::now()))[0];
        for (_, service) in self.exit_watches.extract_if(.., |(watch, _)| has_exited(watch)) {
            findings.push((service.spawn, Failure::died(&service.name, None, when)));
        }
        let mut own = Vec::new();
        if stage != Stage::Journal || !findings.is_empty() {
            own = await_rest(services.iter().filter_map(|it| it.pgid).chain([info.launcher]));
        }
        let ending = Vec::from_iter(own.iter().filter(|it| it.is_ending()).map(|it| it.pid));
        let suspended = own.iter().find(|it| it.activity == Activity::Frozen).map(|it| it.pid);
        let has_lost_its_anchor = |service: &&ServiceView| {
            service.role != Role::Oneshot && service.pgid.is_some_and(|it| ending.contains(&it))
        };
        for service in services.iter().filter(has_lost_its_anchor) {
            findings.push((service.spawn, Failure::died(&service.name, None, when)));
        }
        let has_launcher_ended =
            ending.contains(&info.launcher) || self.launcher.as_ref().is_none_or(has_exited);
        let view = self.journal.refresh().clone();
        // The anchors may have told of one only now. During the test, a watcher may yet mend it.
        let checked = view.services.iter().filter(|_| stage != Stage::Journal);
        findings.extend(checked.filter_map(|it| Some((it.spawn, crash_under_watcher(it)?))));
        Observation { stage, view, findings, serving: Vec::new(), has_launcher_ended, suspended }
    }
}
