//! Moving a launcher into a private network: a new one, or that of a live run.

use std::io;

use neo_harness_runstate::internal::model::{Port, RunInfo};
use neo_harness_runstate::internal::sys::network_namespace;

use super::database_sockets;
use crate::model::{Failure, describe_process};
use crate::plan::Plan;
use crate::probe::first_taken;
use crate::sys::{self, Privileges};

/// This process must have one thread.
pub(super) fn enter(plan: &Plan) -> Result<(), Failure> {
    let own = Privileges::own();
    let denied = |cause| denied(&cause, own);
    let has_own_users = !(own.makes_namespaces && own.configures_networks);
    let maps_all = !has_own_users || sys::enter_new_users(own.maps_other_users).map_err(denied)?;
    sys::enter_new_network().and_then(|()| sys::set_up_network()).map_err(denied)?;
    if let Some(service) = plan.services.iter().find(|it| !maps_all && it.user_name().is_some()) {
        let name = &service.rules.name;
        let refusal = format!(
            "{name} has a `user`, which the user namespace that --isolate needs here cannot map"
        );
        let cure =
            "run as an ordinary user, give root CAP_SETUID and CAP_SETGID, or pass --no-isolate";
        return Err(Failure::setup(refusal).next(cure));
    }
    let pairs = plan.network.iter().flat_map(|network| &network.host_ports);
    let wanted: Vec<_> = pairs.filter(|it| it.host == it.inside).map(|it| it.host).collect();
    database_sockets::hide(&wanted)?;
    sys::settle_capabilities(has_own_users).map_err(denied)
}

fn denied(cause: &io::Error, own: Privileges) -> Failure {
    let (why, cure) = match cause.raw_os_error() {
        _ if own.makes_namespaces && !own.configures_networks => (
            "CAP_NET_ADMIN is lacking, and no user namespace can stand in for it",
            "start the container with `--cap-add NET_ADMIN` too",
        ),
        Some(libc::ENOSPC | libc::EUSERS) => (
            "the limit on namespaces is 0, or has been reached",
            "raise the sysctls user.max_user_namespaces and user.max_net_namespaces",
        ),
        Some(libc::EPERM | libc::EACCES) if sys::apparmor_restricts_namespaces() => (
            "AppArmor restricts user namespaces, as on Ubuntu 24.04",
            "run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
        ),
        // Whoever is left unmapped in a user namespace has made one.
        Some(libc::EPERM) if !own.maps_root && !sys::has_mapped_users() => (
            "root cannot map itself into a user namespace without CAP_SETFCAP",
            "run as an ordinary user, start the container with `--cap-add SETFCAP`",
        ),
        Some(libc::EROFS) => (
            "/proc is read-only, so no user can be mapped into a user namespace",
            "mount it for writing",
        ),
        Some(libc::EPERM | libc::EACCES | libc::ENOSYS) => (
            "namespaces are denied here, most likely by a container's seccomp filter",
            "start the container with `--security-opt seccomp=unconfined`",
        ),
        _ => ("the kernel made no namespace", "use a kernel that has user and network namespaces"),
    };
    Failure::setup(format!("cannot isolate the run: {cause}"))
        .detail("cause", why)
        .next(format!("{cure}, or pass --no-isolate"))
}

/// Moves this process to a run in another network. Only a private one can be entered.
pub(super) fn join(run: &RunInfo) -> Result<(), Failure> {
    let Some(network) = run.network.filter(|_| run.is_isolated || run.parent.is_some()) else {
        let title = run.title();
        let refusal = format!("{title} is in another network, so its ports lead elsewhere here");
        return Err(Failure::setup(refusal)
            .next("run this where that run was started, and not inside an isolated run"));
    };
    let joined = sys::join_network(run.launcher, network).and_then(|has_own_users| {
        database_sockets::join(run.launcher)?;
        sys::settle_capabilities(has_own_users)
    });
    joined.map_err(|cause| {
        Failure::setup(format!("cannot enter the network of {}: {cause}", run.title()))
    })
}

/// For a client that has not asked for isolation itself. Its tests stay outside, and may well
/// know a fixed port by heart.
pub fn refuse_strangers(run: &RunInfo) -> Result<(), Failure> {
    if run.outer_network != network_namespace() {
        return Ok(());
    }
    let places: Vec<_> = run.private_ports.iter().map(|&port| Port::tcp(port).into()).collect();
    let Some((place, holder)) = first_taken(&places, true) else { return Ok(()) };
    let failure = Failure::setup(format!(
        "the stack is isolated, but these tests are outside it, where {place} is a stranger's"
    ));
    let failure = holder.iter().fold(failure, |all, it| all.detail("holder", describe_process(it)));
    Err(failure.next(
        "run them inside, with `neo-harness test`; if they use only the ports that the client \
         gives them, set its own `isolate` option",
    ))
}
