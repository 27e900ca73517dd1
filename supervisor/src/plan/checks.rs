//! Reading `ready`, `live` and `fail_on`.

use std::path::Path;

use neo_harness_runstate::internal::model::{Role, ServiceKind};

use super::probes::read_probe;
use super::scope::Scope;
use super::service::ServicePlan;
use crate::config::{At, ConfigError, Loose, ProbeConfig, ProbeList, Text};
use crate::probe::final_check::{CheckPlan, CommandContext};
use crate::probe::{Check, Probe};

/// What a service's output and listeners are checked against.
#[derive(Default)]
pub struct Checks {
    pub ready: Vec<Probe>,
    pub live: CheckPlan,
    pub fail_on: Vec<String>,
}

/// A probe may name what its own service captures, and is then read only once that is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Spawn,
    Captured,
}

impl Checks {
    pub(super) fn read(
        service: &ServicePlan,
        scope: &mut Scope<'_>,
        cwd: &Path,
        stage: Stage,
    ) -> Result<Self, ConfigError> {
        let mut ready = service.ready();
        ready.retain(|probe| needs_a_capture(service, probe) == (stage == Stage::Captured));
        if let Some(port) =
            service.captures.iter().find(|it| it.is_port() && stage == Stage::Captured)
        {
            // It beats the `PORT = 0` that has made the service choose.
            let number = scope.get(&port.variable).unwrap_or_default().to_owned();
            scope.set("PORT", number);
            ready.extend((service.rules.role != Role::Oneshot).then(|| service.port_probe()));
        }
        let mut checks = Self { ready: read_ready(service, &ready, scope)?, ..Self::default() };
        if stage == Stage::Captured || service.captures.is_empty() {
            checks.live = CheckPlan::new(read_live(service, scope)?, service.rules.live_timeout);
        }
        // Someone else's server has only its probes to show that it still serves.
        let may_be_anothers =
            service.rules.kind == ServiceKind::External || service.rules.may_reuse();
        let is_command = |probe: &Probe| matches!(probe.check, Check::Command(_));
        if checks.live.has_command() || may_be_anothers && checks.ready.iter().any(is_command) {
            let user = service.context.user.as_ref().map(|user| user.credentials.clone());
            checks.live.command_context =
                Some(CommandContext { cwd: cwd.to_owned(), env: scope.additions(), user });
        }
        if service.rules.kind == ServiceKind::Container
            && let Some((list, _)) = service
                .config
                .ready
                .as_ref()
                .zip(checks.ready.iter().find(|it| matches!(it.check, Check::Notify)))
        {
            return Err(ConfigError::new("`notify` cannot reach out of a container").at(list));
        }
        if stage == Stage::Spawn {
            checks.ready.extend(port_check(service, &checks.ready));
            let patterns = service.config.fail_on.iter().flat_map(At::items);
            checks.fail_on =
                patterns.map(|text| read_fail_on(&text, scope)).collect::<Result<_, _>>()?;
        }
        Ok(checks)
    }
}

/// Without it, a bystander could answer a `command:` probe for a server that never listens.
fn port_check(service: &ServicePlan, ready: &[Probe]) -> Option<Probe> {
    let is_server = service.rules.kind == ServiceKind::Tree && service.rules.role != Role::Oneshot;
    let port =
        service.ports.known.main.filter(|_| is_server && service.config.port.is_some())?.number;
    let visits_it = |Probe { check, .. }: &Probe| {
        check.port().or(check.place().and_then(|place| Some(place.port()?.number))) == Some(port)
    };
    let hint = Some(
        "a service is ready only once it listens on its `port`; one that it need not open goes in `ports`",
    );
    let probe = Probe { label: format!("port {port}"), check: Check::Bound(port), hint };
    Some(probe).filter(|_| !ready.iter().any(visits_it))
}

/// The anchor is told of `log` and `notify` probes at the spawn, and a file from before the spawn
/// must not pass, so those wait only if they must.
fn needs_a_capture(service: &ServicePlan, probe: &ProbeConfig) -> bool {
    let file = match &probe.value {
        _ if service.captures.is_empty() => return false,
        Loose::Text(text) => match text.split_once(':').unwrap_or((text, "")) {
            ("log" | "text" | "notify", _) => return false,
            ("file", path) => Some(path),
            _ => None,
        },
        Loose::Table(table) if table.log.is_some() => return false,
        Loose::Table(table) => table.file.as_ref().map(|path| path.as_str()),
        Loose::List(never) => match *never {},
    };
    file.is_none_or(|path| {
        service
            .captures
            .iter()
            .any(|it| path.contains(&it.variable) || it.is_port() && path.contains("${PORT"))
    })
}

fn read_fail_on(text: &Text, scope: &Scope<'_>) -> Result<String, ConfigError> {
    let pattern = scope.expand(text.as_str(), text)?;
    match scope.patterns.admit(&pattern) {
        Ok(()) if regex::bytes::Regex::new(&pattern).is_ok_and(|regex| regex.is_match(b"")) => {
            Err(ConfigError::new(format!("`{pattern}` matches even an empty line"))
                .help("check it for a stray `|`, `*` or `?`"))
        }
        Ok(()) => Ok(pattern),
        Err(why) => Err(ConfigError::new(why)),
    }
    .map_err(|error| error.at(text))
}

/// `None` for the default check.
fn read_live(service: &ServicePlan, scope: &Scope<'_>) -> Result<Option<Vec<Probe>>, ConfigError> {
    let Some(list) = service.config.live.as_ref().map(ProbeList::probes) else { return Ok(None) };
    match list.as_slice() {
        [At { value: Loose::Text(word), .. }] if word == "true" => return Ok(None),
        [At { value: Loose::Text(word), .. }] if word == "false" => return Ok(Some(Vec::new())),
        _ => {}
    }
    let mut probes = Vec::new();
    for written in &list {
        match read_probe(service, scope, written) {
            Ok(Probe { label, check: Check::Log(_) | Check::Notify, .. }) => {
                let message = format!("`{label}` cannot tell whether a service still serves");
                let help = "in `live`, use tcp, http, socket, file or command probes; `fail_on` watches the log";
                return Err(ConfigError::new(message).help(help).at(written));
            }
            Ok(probe) => probes.push(probe),
            Err(_) if scope.is_guessing() => {}
            Err(error) => return Err(error.at(written)),
        }
    }
    Ok(Some(probes))
}

fn read_ready(
    service: &ServicePlan,
    ready: &[ProbeConfig],
    scope: &Scope<'_>,
) -> Result<Vec<Probe>, ConfigError> {
    let mut probes = Vec::new();
    for written in ready {
        match read_probe(service, scope, written) {
            Ok(probe) if service.rules.may_reuse() && probe.check.needs_a_spawn() => {
                let message =
                    format!("`{}` cannot tell whether there is something to reuse", probe.label);
                let help = "with `reuse`, use tcp, http, socket or command probes";
                return Err(ConfigError::new(message).help(help).at(written));
            }
            Ok(probe) => probes.push(probe),
            Err(_) if scope.is_guessing() => {}
            Err(error) => return Err(error.at(written)),
        }
    }
    if service.rules.may_reuse() && ready.is_empty() {
        return Err(ConfigError::new(format!("{} has `reuse`, but no probe", service.rules.name))
            .help("give it a `port` or a `ready`"));
    }
    Ok(probes)
}
