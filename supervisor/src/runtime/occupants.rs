//! Finding out whose listener is where a service's would be.

use std::path::Path;

use neo_harness_runstate::internal::model::{
    Endpoint, Ports, RunInfo, ServiceKind, ServiceState, ServiceView,
};
use neo_harness_runstate::internal::runs::run_around;
use neo_harness_runstate::internal::store::RunDir;
use neo_harness_runstate::internal::sys::other_worktree;
use neo_harness_runstate::{Process, StateDir};

use super::children::Children;
use crate::model::{Occupant, Place, Worktrees};
use crate::probe::{Probe, first_taken};
use crate::sys;

/// Who is at the service's port, and at each local place that its probes have reached.
pub fn find_occupants(probes: &[Probe], ports: &Ports, children: &Children) -> Vec<Occupant> {
    let resolved = probes.iter().flat_map(|probe| probe.check.resolved_endpoints()).copied();
    let probed = probes.iter().filter_map(|probe| probe.check.place());
    let places = probed
        .chain(resolved.map(Place::Tcp))
        .chain(ports.all().map(Place::from))
        .flat_map(each_address);
    let mut occupants: Vec<Occupant> = Vec::new();
    for (place, process) in places.filter_map(|place| first_taken(&[place], true)) {
        let found = identify(&place, process, children);
        let key = |it: &Occupant| (it.process.clone(), it.run.as_ref().map(|run| run.id));
        if occupants.iter().all(|known| key(known) != key(&found)) {
            occupants.push(found);
        }
    }
    occupants
}

/// `localhost` is two addresses, and each can have a listener of its own.
fn each_address(place: Place) -> Vec<Place> {
    let Place::Tcp(at) = place else { return vec![place] };
    let addresses = sys::addresses_of(at).into_iter();
    addresses.map(|exact| Place::Tcp(Endpoint { address: Some(exact.ip()), ..at })).collect()
}

pub fn identify(place: &Place, process: Option<Process>, children: &Children) -> Occupant {
    let (state, ours) = (children.run.dir.state(), &children.plan.checkout.root);
    let pid = process.as_ref().map(|process| process.pid);
    let directory = pid.and_then(|pid| std::fs::read_link(format!("/proc/{pid}/cwd")).ok());
    let run = pid.and_then(|pid| run_around(state, pid)).or_else(|| run_served_at(state, place));
    let by_run = run.as_ref().filter(|run| run.is_of_other_worktree(ours)).map(|run| &*run.root);
    let worktrees = by_run
        .or_else(|| other_worktree(ours, directory.as_deref()?))
        .map(|theirs: &Path| Worktrees { ours: ours.clone(), theirs: theirs.to_owned() });
    Occupant { process, directory, run: run.map(Box::new), worktrees }
}

/// The listener of a container or an `external` service is below no anchor, so only the journal ties it to its run.
fn run_served_at(state: &StateDir, place: &Place) -> Option<RunInfo> {
    let is_there = |service: &ServiceView| {
        let is_same =
            |own: &Place| own == place || own.port().is_some() && own.port() == place.port();
        Place::all_of(service)
            .into_iter()
            .chain(service.all_ports().all().map(Place::from))
            .any(|own| is_same(&own))
    };
    let holds_it = |service: &ServiceView| {
        let is_started = matches!(
            service.state,
            ServiceState::Ready | ServiceState::Paused | ServiceState::Stopping
        ) || service.state == ServiceState::Starting && service.spawn.is_some();
        matches!(service.kind, ServiceKind::External | ServiceKind::Container)
            && is_started
            && is_there(service)
    };
    let mut views =
        state.runs().ok()?.into_iter().filter(RunDir::is_live).filter_map(|run| run.view());
    views.find(|view| view.services.iter().any(holds_it)).map(|view| view.info)
}
