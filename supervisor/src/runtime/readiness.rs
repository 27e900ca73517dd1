//! Preparing services, and looking whether they are ready. The machine decides what that means.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Instant;

use mio::Waker;
use neo_harness_runstate::internal::model::{Port, Role, ServiceKind, ServiceView};

use super::children::Children;
use super::inbox::Inbox;
use super::occupants::{find_occupants, identify};
use super::probe_commands::ProbeCommands;
use crate::logs::log_length;
use crate::machine::{Input, Machine, Probing, Progress, ServiceInput};
use crate::model::{Failure, Groups, Holder, Job, Place, StartId, Who};
use crate::plan::{Checks, PreparedChild};
use crate::probe::final_check::CheckPlan;
use crate::probe::{
    Listeners, Probe, ProbeEvent, Round, bound_port, first_taken, listening_addresses,
    unvisited_ports,
};

use crate::sys;

const SPAWN_BATCH: usize = 64;

/// A service between its turn and its readiness.
struct Candidate {
    start: StartId,
    /// Taken at the spawn.
    child: Option<PreparedChild>,
    probes: Vec<Probe>,
    live: CheckPlan,
    round: Option<Round>,
}

pub struct Readiness {
    /// By service.
    candidates: BTreeMap<usize, Candidate>,
    pub commands: ProbeCommands,
    /// Starts whose ports are free. They are told in batches, so that anchors are heard in between.
    startable: VecDeque<StartId>,
    pub waker: Arc<Waker>,
}

impl Readiness {
    pub fn new(waker: Waker) -> Self {
        Self {
            candidates: BTreeMap::new(),
            commands: ProbeCommands::default(),
            startable: VecDeque::new(),
            waker: Arc::new(waker),
        }
    }

    fn candidate(&mut self, start: StartId) -> Option<&mut Candidate> {
        self.candidates.get_mut(&start.service).filter(|candidate| candidate.start == start)
    }

    pub fn round(&mut self, start: StartId) -> Option<&mut Round> {
        self.candidate(start)?.round.as_mut()
    }

    /// Of a start that is prepared, and not spawned yet.
    pub fn job(&mut self, start: StartId) -> Option<&Job> {
        Some(&self.candidate(start)?.child.as_ref()?.job)
    }

    pub fn prepare(
        &mut self,
        start: StartId,
        children: &mut Children,
    ) -> Result<Progress, Failure> {
        let (plan, mut log_start) = (&mut children.plan, 0);
        if start.generation > 1 {
            let _ = std::fs::remove_file(plan.exports_path(start.service));
            log_start = log_length(&plan.services[start.service].log);
        }
        let bound = plan.settle_ports(start.service).and_then(|ports| {
            Ok((ports, plan.bind_service(start.service, children.tokens.next_token())?))
        });
        let (ports, (child, Checks { ready: probes, live, .. })) = bound
            .map_err(|error| Failure::not_started(children.name(Who::Service(start)), error))?;
        self.candidates.insert(
            start.service,
            Candidate { start, child: Some(child), probes, live, round: None },
        );
        Ok(Progress::Prepared { ports, log_start })
    }

    /// Takes the groups that a `log` probe has matched. With the last of them, the probes that
    /// need them begin.
    pub fn capture(
        &mut self,
        start: StartId,
        groups: &Groups,
        children: &mut Children,
    ) -> Option<ServiceInput> {
        let (candidate, plan) = (self.candidate(start)?, &mut children.plan);
        let checks = plan
            .capture(start.service, groups, bound_port)
            .and_then(|is_all| is_all.then(|| plan.bind_captured(start.service)).transpose());
        match checks {
            Ok(Some(Checks { mut ready, live, .. })) => {
                ready.dedup_by(|one, other| one.label == other.label);
                for probe in ready {
                    candidate.round.iter_mut().for_each(|round| round.add(&probe));
                    candidate.probes.push(probe);
                }
                candidate.live = live;
                let ports = plan.services[start.service].ports.known.clone();
                Some(ServiceInput::Progress(Progress::Captured(ports)))
            }
            Ok(None) => None,
            Err(error) => {
                candidate.round = None;
                Some(ServiceInput::Failed(Failure::not_started(
                    children.name(Who::Service(start)),
                    error,
                )))
            }
        }
    }

    /// `None` if they are free, which `take_batch` tells later.
    pub fn check_ports(
        &mut self,
        start: StartId,
        trusts_reservation: bool,
        children: &mut Children,
    ) -> Option<Progress> {
        self.stop_commands(start, children);
        let (plan, candidate) = (&children.plan.services[start.service], self.candidate(start)?);
        candidate.round = None;
        let mut places = candidate.places();
        let unvisited = |port: &Port| places.iter().all(|place| place.port() != Some(*port));
        let own: Vec<_> = plan.ports.known.all().filter(unvisited).map(Place::from).collect();
        places.extend(own);
        if trusts_reservation && plan.ports.reservation.is_some() {
            places.retain(|place| {
                place.port().is_none_or(|port| !plan.ports.automatic.contains(&port.number))
            });
        }
        // The run's own relay stands in for a container in a private network.
        places.retain(|place| {
            place.port().is_none_or(|it| !plan.ports.relayed.contains_key(&it.number))
        });
        let taken = first_taken(&places, plan.rules.kind != ServiceKind::Tree);
        self.startable.extend(taken.is_none().then_some(start));
        taken.map(|(place, holder)| {
            Progress::PortTaken(place.clone(), identify(&place, holder, children))
        })
    }

    pub fn find_occupants(&mut self, start: StartId, children: &Children) -> Progress {
        let probes = self.candidate(start).map_or(&[][..], |candidate| &candidate.probes);
        let ports = &children.plan.services[start.service].ports.known;
        Progress::Occupied(find_occupants(probes, ports, children))
    }

    /// The next starts whose ports are free. Their anchors are made together.
    pub fn take_batch(&mut self, children: &mut Children) -> Vec<StartId> {
        let batch: Vec<_> = self.startable.drain(..self.startable.len().min(SPAWN_BATCH)).collect();
        let child = |start: &StartId| {
            Some((start.service, self.candidates.get(&start.service)?.child.as_ref()?))
        };
        children.expect(batch.iter().filter_map(child));
        batch
    }

    pub fn spawn(&mut self, start: StartId, children: &mut Children) -> io::Result<()> {
        let unprepared = || io::Error::other("it was never prepared");
        let candidate = self.candidate(start).ok_or_else(unprepared)?;
        candidate.round = Some(Round::new(&candidate.probes));
        children.spawn_service(start, candidate.child.take().ok_or_else(unprepared)?)
    }

    pub fn probe(&mut self, start: StartId, probing: Probing) {
        let Some(Candidate { probes, round, .. }) = self.candidate(start) else { return };
        if probing != Probing::ForReadiness {
            *round = Some(Round::new(probes.iter().filter(|probe| !probe.check.needs_a_spawn())));
        }
        round.iter_mut().for_each(Round::begin);
    }

    pub fn end(&mut self, start: StartId, children: &mut Children) {
        if self.candidate(start).is_some() {
            self.candidates.remove(&start.service);
            children.wake_anchor(start);
        }
        self.startable.retain(|&other| other != start);
        self.stop_commands(start, children);
    }

    fn stop_commands(&self, start: StartId, children: &mut Children) {
        let name = &children.plan.services[start.service].rules.name;
        self.commands.stop_those_of(name, &mut children.anchors);
    }

    pub fn deadline(&self) -> Option<Instant> {
        let rounds =
            self.candidates.values().filter_map(|candidate| candidate.round.as_ref()?.deadline());
        let commands = self.commands.deadline();
        rounds.chain(commands).chain(self.startable.front().map(|_| Instant::now())).min()
    }

    /// Makes the tries that are due.
    pub fn turn(&mut self, machine: &Machine, children: &mut Children, inbox: &mut Inbox) {
        self.commands.stop_the_overdue(&mut children.anchors);
        let mut passed = Vec::new();
        for candidate in self.candidates.values_mut() {
            let start = candidate.start;
            let events = candidate.round.as_mut().map(|round| round.turn(&self.waker));
            for event in events.into_iter().flatten() {
                match event {
                    ProbeEvent::Passed => {
                        let slowest = candidate.round.take().map(|round| round.slowest_pass());
                        candidate.live.allow_for(slowest.unwrap_or_default());
                        passed.push(start.service);
                    }
                    ProbeEvent::Unready(answers) => {
                        inbox.progress(start, Progress::Unready(answers));
                        children.ask_for_output(start);
                    }
                    ProbeEvent::RunCommand(text, limit, reply) => {
                        let (plan, token) = (&children.plan, children.tokens.next_token());
                        let name = plan.services[start.service].rules.name.clone();
                        self.commands.run(
                            name,
                            plan.bind_probe(start.service, &text, token),
                            limit,
                            reply,
                            children,
                        );
                    }
                }
            }
        }
        // The one look at the listeners must come after every probe that it is to vouch for.
        let mut listeners = Listeners::default();
        for candidate in passed.iter().map(|service| &self.candidates[service]) {
            let view = machine.view(candidate.start.service);
            let found = candidate.holders(view, &mut listeners);
            inbox.push(Input::Service(candidate.start, candidate.check_plan(view, &found)));
            inbox.progress(candidate.start, Progress::ProbesPassed(found));
        }
    }

    /// A service that ignores its `PORT` is the commonest reason for a probe that never passes.
    pub fn find_listeners(&mut self, start: StartId, view: &ServiceView) -> Progress {
        let probed = self.candidate(start).map(|candidate| candidate.places()).unwrap_or_default();
        let is_closed =
            |place: &Place| matches!(place, Place::Tcp(at) if sys::connect(*at).is_err());
        Progress::ListensOn(if probed.iter().any(is_closed) {
            listening_addresses(view)
        } else {
            Vec::new()
        })
    }
}

impl Candidate {
    fn check_plan(&self, view: &ServiceView, found: &[(Place, Holder)]) -> ServiceInput {
        let mut plan = self.live.clone();
        if view.role != Role::Oneshot {
            let visited: Vec<_> = found.iter().map(|(place, _)| place.clone()).collect();
            plan.add_defaults(&self.probes, &visited, self.kind(view));
        }
        ServiceInput::CheckPlan(serde_json::value::to_raw_value(&plan).ok())
    }

    /// What has answered its probes. Before its spawn, that is someone else's.
    fn kind(&self, view: &ServiceView) -> ServiceKind {
        if self.child.is_some() { ServiceKind::Reused } else { view.kind }
    }

    /// The local places that its probes visit.
    fn places(&self) -> Vec<Place> {
        let mut places: Vec<_> =
            self.probes.iter().filter_map(|probe| probe.check.place()).collect();
        places.dedup();
        places
    }

    /// Who is at each place that has answered. Nobody can know that for another's listeners.
    fn holders(&self, view: &ServiceView, listeners: &mut Listeners) -> Vec<(Place, Holder)> {
        let mut places = self.places();
        if self.kind(view) != ServiceKind::Tree {
            return places.into_iter().map(|place| (place, Holder::Unknown)).collect();
        }
        for probe in &self.probes {
            // Of a name's addresses, only the one with a listener can have answered.
            let local = probe.check.resolved_endpoints().iter().copied();
            places.extend(
                local
                    .min_by_key(|&at| listeners.holder(view, &Place::Tcp(at)) == Holder::Nobody)
                    .map(Place::Tcp),
            );
        }
        let mut unprobed = unvisited_ports(view, &places);
        unprobed.retain(|place| listeners.holder(view, place) != Holder::Nobody);
        let holder = |place: Place| (place.clone(), listeners.holder(view, &place));
        places.into_iter().chain(unprobed).map(holder).collect()
    }
}
