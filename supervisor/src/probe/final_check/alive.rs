//! The first stage: is a service that has been ready still alive, and still at its listeners?

use neo_harness_runstate::internal::model::{Role, ServiceKind, ServiceState, ServiceView};
use neo_harness_runstate::internal::sys::{
    Activity, ProcessStatus, ancestors, children, descendants,
};

use crate::model::{Failure, Holder, Place, When};
use crate::probe::holder::{Listeners, first_taken, is_open, is_there, unvisited_ports};
use crate::probe::settling::await_all_settled;

/// Whether the program, or for a daemon anything that it started, is running.
pub fn is_running(service: &ServiceView) -> bool {
    let (Some(anchor), Some(program)) = (service.pgid, service.pid) else { return false };
    let lives =
        |pid| ProcessStatus::of(pid).map_or_else(|| is_there(pid), |status| !status.is_ending());
    match (service.role, ProcessStatus::of(program)) {
        _ if service.kind == ServiceKind::Container => lives(anchor) && lives(program),
        (Role::Daemon, _) => descendants(anchor).into_iter().any(lives),
        (_, Some(status)) => status.parent == anchor && !status.is_ending(),
        (_, None) => children(anchor).contains(&program) && is_there(program),
    }
}

/// What is wrong with a service that should be running, if anything.
pub fn examine(service: &ServiceView, listeners: &mut Listeners, when: When) -> Option<Failure> {
    let name = &service.name;
    let is_ours = service.kind == ServiceKind::Tree;
    match service.state {
        ServiceState::Ready | ServiceState::Paused
            if service.role != Role::Oneshot && !is_running(service) =>
        {
            return Some(Failure::died(name, None, when));
        }
        ServiceState::Ready | ServiceState::Reused => {}
        // What is frozen holds its ports, but its queue may be too full for a connection.
        ServiceState::Paused if is_ours => {}
        ServiceState::Waiting
        | ServiceState::Starting
        | ServiceState::Paused
        | ServiceState::Died
        | ServiceState::Stopping
        | ServiceState::Stopped => return None,
    }
    let served = Place::all_of(service);
    let unvisited = if is_ours { unvisited_ports(service, &served) } else { Vec::new() };
    let open_or_not = |is_open| if is_open { Holder::Unknown } else { Holder::Nobody };
    let of_listeners = served.iter().chain(&unvisited).find_map(|place| {
        let holder = match place {
            Place::Socket(_) if service.state == ServiceState::Paused => return None,
            _ if service.kind == ServiceKind::Container => return None,
            Place::Tcp(at) if !is_ours => open_or_not(is_open(*at)),
            Place::Udp(at) if !is_ours => open_or_not(listeners.is_bound(*at)),
            _ => listeners.holder(service, place),
        };
        match holder {
            Holder::Nobody => served.contains(place).then(|| Failure::lost_listener(name, place)),
            Holder::Stranger(holder) if is_ours => {
                Some(Failure::foreign_listener(name, place, holder.as_ref()))
            }
            Holder::Service | Holder::Stranger(_) | Holder::Unknown => None,
        }
    });
    of_listeners.or_else(|| crash_under_watcher(service))
}

/// Only its anchor can see this, so it is as old as the view.
pub fn crash_under_watcher(service: &ServiceView) -> Option<Failure> {
    Some(Failure::crashed_under_watcher(&service.name, service.watcher_crash.as_ref()?))
}

/// Examines every service, once none of them may be in the middle of dying.
pub fn examine_all(services: &[ServiceView], when: When) -> Vec<Failure> {
    let mut listeners = Listeners::default();
    let doubtful: Vec<_> =
        services.iter().filter(|service| !is_plainly_well(service, &mut listeners)).collect();
    let ready = doubtful.iter().filter(|service| service.state == ServiceState::Ready);
    await_all_settled(ready.filter_map(|service| service.pgid).collect());
    let mut listeners = Listeners::default();
    doubtful.into_iter().filter_map(|service| examine(service, &mut listeners, when)).collect()
}

/// A failure for each stopped service on whose port a stranger could have answered the tests.
/// `launchers` are those of the run and of the tests, which may stand in for the service themselves.
pub fn taken_ports(services: &[ServiceView], launchers: &[i32], is_isolated: bool) -> Vec<Failure> {
    let is_involved = |pid| {
        ancestors(pid).iter().any(|it| launchers.contains(it))
            || launchers.iter().any(|&launcher| ancestors(launcher).contains(&pid))
    };
    let taken = |service: &ServiceView| {
        let (place, holder) =
            first_taken(&unvisited_ports(service, &[]), service.kind == ServiceKind::Container)?;
        let is_stranger = holder.as_ref().is_none_or(|holder| !is_involved(holder.pid));
        is_stranger.then(|| Failure::taken_while_stopped(&service.name, &place, holder.as_ref()))
    };
    // In a private network, the run's relay stays on a container's ports.
    let is_ours =
        |kind| kind == ServiceKind::Tree || kind == ServiceKind::Container && !is_isolated;
    let is_stopped = |it: &&ServiceView| it.state == ServiceState::Stopped && is_ours(it.kind);
    services.iter().filter(is_stopped).filter_map(taken).collect()
}

/// The program itself is asleep, and holds all the service's listeners.
fn is_plainly_well(service: &ServiceView, listeners: &mut Listeners) -> bool {
    let is_asleep = |status: ProcessStatus| {
        status.activity == Activity::Asleep && Some(status.parent) == service.pgid
    };
    let served = Place::all_of(service);
    service.state == ServiceState::Ready
        && service.watcher_crash.is_none()
        && !served.is_empty()
        && unvisited_ports(service, &served).is_empty()
        && service.pid.and_then(ProcessStatus::with_threads).is_some_and(is_asleep)
        && served.iter().all(|place| listeners.is_held_by_program(service, place))
}
