//! Starting children, each below an anchor and behind its record.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use mio::Registry;
use neo_harness_runstate::TokenSource;
use neo_harness_runstate::internal::engine::Resources;
use neo_harness_runstate::internal::model::{Nonce, PidScope, RecordDetails, SpawnId, StopOutcome};
use neo_harness_runstate::internal::store::{LockedRun, times_path};
use neo_harness_runstate::internal::sys::{IgnoredSignals, SpawnError, SpawnStep};

use super::adoption::Adoption;
use super::anchors::{Anchors, Task};
use super::network::Network;
use super::relay::Relay;
use super::spawner::{AnchorSpec, Spawner};
use crate::anchor::Order;
use crate::config::{Wait, env_file};
use crate::model::{Capture, Failure, Job, Kind, StartId, Who, hide_secrets, shortened};
use crate::plan::{COMMAND, Plan, PreparedChild};
use crate::sys;

/// What a launcher needs beside one descriptor for each anchor and one for each reserved port.
const OTHER_DESCRIPTORS: usize = 256;

pub struct Children {
    pub plan: Plan,
    pub run: LockedRun,
    pub anchors: Anchors,
    pub spawner: Spawner,
    /// For an isolated run.
    pub network: Option<Network>,
    pub tokens: Box<dyn TokenSource>,
    /// Whether every piece of service output is an event.
    pub follow_output: bool,
    pub copies_test_output: bool,
    /// The services whose logs are to be cut down at the end.
    pub long_logs: BTreeSet<usize>,
    registry: Registry,
    ignored: IgnoredSignals,
    /// The name and file of each child's program, for the message if it cannot be executed.
    programs: HashMap<Task, (String, PathBuf)>,
    /// The children whose anchors make files beside their records.
    with_notes: HashSet<SpawnId>,
    /// Where descriptors are scarce: the services whose port only their anchor keeps reserved.
    lent_ports: Option<HashSet<usize>>,
}

impl Children {
    pub fn new(
        plan: Plan,
        run: LockedRun,
        adoption: Option<Adoption>,
        tokens: Box<dyn TokenSource>,
        registry: &Registry,
    ) -> io::Result<Self> {
        let is_scarce = !sys::can_have_descriptors(2 * plan.services.len() + OTHER_DESCRIPTORS);
        Ok(Self {
            anchors: Anchors::new(plan.spare.clone(), adoption),
            spawner: Spawner::new(run.dir.id())?,
            network: None,
            follow_output: false,
            copies_test_output: false,
            long_logs: BTreeSet::new(),
            registry: registry.try_clone()?,
            ignored: IgnoredSignals::own(),
            programs: HashMap::new(),
            with_notes: HashSet::new(),
            lent_ports: is_scarce.then(HashSet::new),
            plan,
            run,
            tokens,
        })
    }

    pub fn adopt_network(&mut self, network: Network, relays: Vec<Relay>) -> io::Result<()> {
        (self.network, self.anchors.relays) = (Some(network), relays);
        self.anchors.relays.iter().try_for_each(|relay| relay.write_record(&self.plan, &self.run))
    }

    pub fn end_relays(&mut self) {
        let spawns: Vec<_> = self.anchors.relays.drain(..).map(|relay| relay.spawn).collect();
        spawns.into_iter().for_each(|spawn| self.run.clear_record(spawn));
    }

    pub fn name(&self, who: Who) -> Option<&str> {
        match who {
            Who::Service(start) => Some(&self.plan.services[start.service].rules.name),
            Who::Test => None,
        }
    }

    /// Has the anchors of these services made together. A library's host executes each, since
    /// nothing there would reap a sibling that its forker did not live to name.
    pub fn expect<'a>(&mut self, services: impl Iterator<Item = (usize, &'a PreparedChild)>) {
        let spec = |(service, child): (usize, &'a PreparedChild)| {
            AnchorSpec::of(child, held_by_anchor(&self.plan, self.network.as_ref(), service))
        };
        if self.anchors.reaps_orphans() {
            self.spawner.expect(services.map(spec).collect());
        }
    }

    /// Returns its command, as it may be shown.
    pub fn spawn_test(&mut self, index: usize) -> io::Result<String> {
        let bin = self.run.dir.path().join("bin");
        let provide_command = || {
            if bin.is_dir() {
                return Some(bin);
            }
            std::fs::create_dir(&bin).ok()?;
            std::os::unix::fs::symlink(std::env::current_exe().ok()?, bin.join(COMMAND)).ok()?;
            Some(bin)
        };
        let child = self.plan.bind_test(index, self.tokens.next_token(), provide_command);
        let mut child = child.map_err(io::Error::other)?;
        let (log, dir) = self.plan.test_output(index);
        if self.copies_test_output && std::fs::create_dir_all(&dir).is_ok() {
            let times = times_path(&dir, &log).into();
            child.job.tee = Some(Capture { log: log.into(), times, ..Capture::default() });
        }
        let command = hide_secrets(&child.job.exec.to_shell_text());
        self.spawn(Task::Child(Who::Test), child).map(|()| command)
    }

    pub fn spawn_service(&mut self, start: StartId, child: PreparedChild) -> io::Result<()> {
        self.plan.make_exports_file(start.service)?;
        self.spawn(Task::Child(Who::Service(start)), child)?;
        if let Some(lent) = &mut self.lent_ports
            && self.plan.services[start.service].ports.reservation.take().is_some()
        {
            lent.insert(start.service);
        }
        if self.follow_output {
            self.ask_for_output(start);
        }
        Ok(())
    }

    pub fn spawn(&mut self, task: Task, mut child: PreparedChild) -> io::Result<()> {
        let Job { exec, cwd, ignored, .. } = &mut child.job;
        *ignored = self.ignored;
        let program = exec.argv.first().map(|name| hide_secrets(&name.to_string_lossy()));
        let file =
            [&*cwd, &exec.program].map(|part| OsStr::from_bytes(part.as_bytes())).iter().collect();
        let reservation = match task {
            Task::Child(Who::Service(start)) => {
                held_by_anchor(&self.plan, self.network.as_ref(), start.service)
            }
            Task::Child(Who::Test) | Task::Probe(_) => None,
        };
        let idle = self.spawner.take(&child, reservation)?;
        let details = RecordDetails {
            root: Some(self.plan.checkout.root.clone()),
            run: Some(self.run.dir.id()),
            spawn: Some(child.spawn),
            name: Some(child.name.clone()),
            spare: self.plan.spare.clone(),
            user_daemons: child.job.user_daemons(),
            born: Some(PidScope::here().clone()),
            mark_nonce: Nonce::mint(),
            stop_command: child
                .job
                .stop
                .command
                .as_ref()
                .map(|it| shortened(&hide_secrets(&it.to_shell_text()))),
            ..RecordDetails::default()
        };
        let has_socket = child.job.capture.as_ref().is_some_and(|it| it.notify_socket.is_some());
        self.with_notes.extend((has_socket || child.job.needs_notes()).then_some(child.spawn));
        self.anchors.start(idle, task, child, details, &self.run, &self.registry)?;
        self.programs.insert(task, (program.unwrap_or_default(), file));
        Ok(())
    }

    /// Call it once a task's anchor is gone.
    pub fn forget(&mut self, task: Task, spawn: SpawnId, outcome: &StopOutcome) {
        self.programs.remove(&task);
        if outcome.survivors.is_empty() {
            self.run.clear_record(spawn);
            if self.with_notes.remove(&spawn) || outcome.forced {
                self.run.clear_notes(spawn);
            }
        }
        if let (Task::Child(Who::Service(start)), Some(lent)) = (task, &mut self.lent_ports)
            && lent.remove(&start.service)
        {
            let ports = &mut self.plan.services[start.service].ports;
            ports.reservation = sys::claim_ports(ports.automatic.iter().copied());
        }
    }

    /// Call it once a service's anchor is gone, which has done this unless it was killed or the
    /// engine was lost. What is left is named at the run's end.
    pub fn clear_container(&self, service: usize) -> Option<Failure> {
        let record = self.plan.container_record(service).filter(|record| record.exists())?;
        let (container, why) = Resources::at(self.run.dir.path()).clear_all(&[record]).pop()?;
        let name = &container.owner.name;
        Some(Failure::new(
            Kind::Survivor,
            Some(name),
            format!("{name} could not be stopped: {why}"),
        ))
    }

    /// Call it once every anchor is gone.
    pub fn clear_resources(&self) -> Option<Failure> {
        self.plan.engine.as_ref()?;
        let resources = Resources::at(self.run.dir.path());
        Failure::left_at_engine(&resources.clear_all(&resources.paths()))
    }

    /// With `spare`, a sweep can stop only what began before the anchor last woke.
    pub fn wake_anchor(&mut self, start: StartId) {
        if !self.plan.spare.is_empty() {
            self.anchors.order(Task::Child(Who::Service(start)), &Order::Flush);
        }
    }

    pub fn ask_for_output(&mut self, start: StartId) {
        self.anchors.order(Task::Child(Who::Service(start)), &Order::ReportOutput);
    }

    pub fn take_exports(&mut self, service: usize, wait: Wait<'_>) -> Result<(), Failure> {
        let name = &self.plan.services[service].rules.name;
        let exports =
            env_file::read_exports(&self.plan.exports_path(service), wait).map_err(|error| {
                Failure::setup(format!("{name} exported something unreadable: {error}"))
            })?;
        let is_ours = |name: &str| name.starts_with("NEO_HARNESS_");
        self.plan.variables.export(exports.into_iter().filter(|(name, _)| !is_ours(name)));
        Ok(())
    }

    pub fn explain_spawn_error(&self, task: Task, error: SpawnError) -> String {
        let (program, file) = self.programs.get(&task).cloned().unwrap_or_default();
        let is_missing = error.errno == libc::ENOENT;
        let user = match task {
            Task::Child(Who::Service(start)) => self.plan.services[start.service].user_name(),
            Task::Child(Who::Test) | Task::Probe(_) => None,
        };
        let is_denied_to_user = user.is_some() && error.errno == libc::EACCES;
        let user = user.unwrap_or_default();
        match error.step {
            SpawnStep::SwitchUser => format!(
                "cannot become the user {user}: {error}; that takes CAP_SETUID and CAP_SETGID"
            ),
            SpawnStep::Execute if is_denied_to_user => format!(
                "the user {user} may not execute {}; check its mode, and that of each directory above it",
                file.display()
            ),
            SpawnStep::Prepare => error.to_string(),
            SpawnStep::EnterDirectory => format!("cannot enter its directory: {error}"),
            SpawnStep::Execute if is_missing && file.is_file() => format!(
                "the interpreter of `{program}` was not found; check its #! line, also for a CRLF line end"
            ),
            SpawnStep::Execute if is_missing && program.contains([' ', '=']) => format!(
                "`{program}` was not found; shell text goes in --test, --start or a `command` string"
            ),
            SpawnStep::Execute if is_missing => format!("`{program}` was not found"),
            SpawnStep::Execute if error.errno == libc::EACCES && file.is_file() => format!(
                "`{program}` cannot be executed: {error}; make it executable, or name its interpreter"
            ),
            SpawnStep::Execute => format!("`{program}` cannot be executed: {error}"),
        }
    }
}

/// What keeps a service's ports for it: the relays if there are any, and else the reservation.
fn held_by_anchor<'a>(
    plan: &'a Plan,
    network: Option<&'a Network>,
    service: usize,
) -> Option<BorrowedFd<'a>> {
    let lifeline = network.and_then(|network| network.lifeline.as_ref()).map(AsFd::as_fd);
    lifeline.or(plan.services[service].ports.reservation.as_ref().map(AsFd::as_fd))
}
