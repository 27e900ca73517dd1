//! One service's part of the plan.

use std::path::PathBuf;
use std::time::Duration;

use neo_harness_runstate::internal::model::{
    DEFAULT_GRACE, Protocol, Role, ServiceKind, ServiceState, ServiceView, StopPolicy,
};
use nix::sys::signal::Signal;

use super::child::{ChildContext, Program};
use super::durations::Durations;
use super::names::Captured;
use super::ports::{PortsPlan, written_ports};
use super::programs::Words;
use super::request::StackRequest;
use super::variables::port_variable;
use crate::config::values::{self, optional};
use crate::config::{
    At, CommandConfig, ConfigError, OneOrMore, PathBase, ProbeConfig, ProbeList, Reuse, ReuseScope,
    ServiceConfig, Text,
};

const EXTERNAL_GRACE: Duration = Duration::from_secs(30);
const DEFAULT_READY_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_STOP_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_LIVE_TIMEOUT: Duration = Duration::from_secs(5);

/// What the machine needs to know of a service.
#[derive(Clone, Debug)]
pub struct ServiceRules {
    pub name: String,
    pub role: Role,
    /// Indices into the plan's services.
    pub after: Vec<usize>,
    /// The service whose data it fills, or itself if it has `data`.
    pub data_of: Option<usize>,
    pub autostart: bool,
    pub may_exit: bool,
    /// Whether it counts as a one-shot once it has exited 0, as a Compose service that never served does.
    pub may_finish: bool,
    /// Whether each start gives the run new variables.
    pub captures: bool,
    /// What it is if the run starts it.
    pub kind: ServiceKind,
    pub reuse: ReuseRule,
    pub ready_timeout: Option<Duration>,
    pub live_timeout: Duration,
    pub stop: StopPolicy<CommandConfig>,
    pub stop_status: Option<Vec<i32>>,
}

/// Whose server may stand in for a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReuseRule {
    Never,
    NotOtherWorktrees,
    Anywhere,
}

#[derive(Debug)]
pub struct ServicePlan {
    pub rules: ServiceRules,
    pub ports: PortsPlan,
    pub log: PathBuf,
    pub(super) captures: Vec<Captured>,
    /// The ports at which the relay would answer a probe.
    pub(super) relayed_ports: Vec<u16>,
    pub(super) program: Program,
    pub(super) context: ChildContext,
    /// The keys that matter only to the spawn are read from here.
    pub(super) config: ServiceConfig,
}

impl ServiceRules {
    pub(super) fn read(
        name: &str,
        config: &ServiceConfig,
        program: &Program,
        after: Vec<usize>,
        request: &StackRequest,
        durations: Durations<'_>,
    ) -> Result<Self, ConfigError> {
        let is_on = |key: Option<bool>| key == Some(true);
        let role = match (is_on(config.oneshot), is_on(config.daemon)) {
            (true, true) => {
                return Err(ConfigError::new(format!("{name} cannot be a one-shot and a daemon"))
                    .help("a one-shot's descendants may run on anyway; keep one of the two"));
            }
            (true, false) => Role::Oneshot,
            (false, true) => Role::Daemon,
            (false, false) => Role::Server,
        };
        let own_ready_timeout = durations.short().own(&config.ready_timeout)?;
        let ready_timeout = durations.short().shared(&request.loaded.config.ready_timeout)?;
        let live_timeout = durations.short().shared(&request.loaded.config.live_timeout)?;
        if is_on(config.external) && request.is_isolated() {
            return Err(ConfigError::new(format!(
                "{name} is `external`, which cannot be isolated: its listener would be outside"
            ))
            .help("start it beforehand and name its port in `host_ports`, or pass --no-isolate"));
        }
        let may_finish = config.compose.as_ref().is_some_and(|it| it.may_finish);
        let default_grace = if is_on(config.external) { EXTERNAL_GRACE } else { DEFAULT_GRACE };
        Ok(Self {
            name: name.to_owned(),
            role,
            after,
            data_of: None,
            autostart: config.autostart != Some(false),
            may_exit: is_on(config.may_exit) || may_finish,
            may_finish,
            captures: false,
            kind: match program {
                Program::Image { .. } => ServiceKind::Container,
                _ if is_on(config.external) => ServiceKind::External,
                _ => ServiceKind::Tree,
            },
            reuse: match config.reuse.filter(|_| !request.is_strict() && !request.is_isolated()) {
                None | Some(Reuse::Switch(false)) => ReuseRule::Never,
                Some(Reuse::Switch(true)) => ReuseRule::NotOtherWorktrees,
                Some(Reuse::From(ReuseScope::Anywhere)) => ReuseRule::Anywhere,
            },
            ready_timeout: match (role, own_ready_timeout) {
                (Role::Oneshot, None) => None,
                (_, own) => (request.overrides.ready_timeout)
                    .or(own)
                    .or(ready_timeout)
                    .or(Some(DEFAULT_READY_TIMEOUT)),
            },
            live_timeout: durations
                .short()
                .own(&config.live_timeout)?
                .or(live_timeout)
                .unwrap_or(DEFAULT_LIVE_TIMEOUT),
            stop_status: config.stop_status.as_ref().map(exit_statuses).transpose()?,
            stop: StopPolicy {
                signal: optional(config.stop_signal.as_ref(), values::stop_signal)?
                    .or_else(|| program.stop_signal())
                    .unwrap_or(Signal::SIGINT),
                asks_group: config.stop_group != Some(false),
                grace: request.grace(&config.grace, durations)?.unwrap_or(default_grace),
                command: config.stop_command.clone(),
                timeout: durations.own(&config.stop_timeout)?.unwrap_or(DEFAULT_STOP_TIMEOUT),
            },
        })
    }

    pub fn may_reuse(&self) -> bool {
        self.reuse != ReuseRule::Never
    }

    /// The service before anything has happened to it.
    pub fn view(&self, log: PathBuf) -> ServiceView {
        ServiceView {
            name: self.name.clone(),
            role: self.role,
            state: if self.autostart { ServiceState::Waiting } else { ServiceState::Stopped },
            spawn: None,
            pgid: None,
            pid: None,
            port: None,
            protocol: Default::default(),
            ports: Default::default(),
            binds: Vec::new(),
            kind: self.kind,
            serves: Vec::new(),
            sockets: Vec::new(),
            log,
            log_start: 0,
            starts: 0,
            deaths: 0,
            may_exit: self.may_exit,
            has_exited: false,
            watcher_crash: None,
            start_error: None,
            live_timeout: Some(self.live_timeout),
            last_failure: serde_json::Value::Null,
            live: None,
        }
    }
}

fn exit_statuses(list: &OneOrMore) -> Result<Vec<i32>, ConfigError> {
    let read = |text: &Text| optional(Some(text), values::exit_status).transpose();
    let statuses: Vec<_> = list.items().iter().filter_map(read).collect::<Result<_, _>>()?;
    if statuses.is_empty() {
        return Err(ConfigError::new("an empty `stop_status` would fail every run")
            .help("for example: stop_status = [0]")
            .at(list));
    }
    Ok(statuses)
}

impl ServicePlan {
    pub fn view(&self) -> ServiceView {
        let mut view = self.rules.view(self.log.clone());
        view.set_ports(self.ports.known.clone());
        view
    }

    /// The variable of each port that is or may turn out to be TCP, with its number once known.
    pub fn tcp_ports(&self) -> Vec<(String, Option<u16>)> {
        let PortsPlan { known, late, .. } = &self.ports;
        let written =
            written_ports(&self.config).map(|(label, _)| label.map(|label| label.as_str()));
        let captured = self.captures.iter().filter(|it| it.is_port()).map(|_| None);
        let tcp = |label: Option<&str>| {
            let port = label.map_or(known.main, |label| known.labelled.get(label).copied());
            let may_change = late.iter().any(|(late, _)| late.as_deref() == label);
            let number = port.filter(|port| port.protocol == Protocol::Tcp).map(|port| port.number);
            (port.is_none() || number.is_some() || may_change)
                .then(|| (port_variable(&self.rules.name, label), number))
        };
        written.chain(captured).filter_map(tcp).collect()
    }

    pub fn commands(&self) -> Vec<Words> {
        self.program.commands()
    }

    /// The variable of its `port`, if it is the project's own server.
    pub(super) fn app_port(&self) -> Option<String> {
        let has_port = self.config.port.is_some() || self.captures.iter().any(Captured::is_port);
        let is_app = self.rules.role != Role::Oneshot
            && self.rules.kind != ServiceKind::Container
            && self.program.stop_signal().is_none();
        (has_port && is_app).then(|| port_variable(&self.rules.name, None))
    }

    /// Whom it runs as, if not as the launcher's user.
    pub fn user_name(&self) -> Option<&str> {
        self.context.user.as_ref().map(|user| user.name.as_str())
    }

    /// Whether its program gets the marker as an argument.
    pub fn passes_owner(&self) -> bool {
        matches!(self.program, Program::Entry { pass_owner: true, .. })
    }

    pub(super) fn port_probe(&self) -> ProbeConfig {
        let is_udp = self.ports.known.main.is_some_and(|port| port.protocol == Protocol::Udp);
        At::text(if is_udp { "udp" } else { "tcp" })
    }

    pub(super) fn ready(&self) -> Vec<ProbeConfig> {
        let is_implied = self.config.port.is_some()
            && self.rules.kind != ServiceKind::Container
            && self.rules.role != Role::Oneshot;
        self.config
            .ready
            .as_ref()
            .map(ProbeList::probes)
            .unwrap_or_else(|| is_implied.then(|| self.port_probe()).into_iter().collect())
    }
}

pub fn commands_of(
    name: &str,
    config: &ServiceConfig,
    base: &PathBase,
) -> Result<Vec<Words>, ConfigError> {
    Ok(program(name, config, base)?.commands())
}

pub(super) fn program(
    name: &str,
    config: &ServiceConfig,
    base: &PathBase,
) -> Result<Program, ConfigError> {
    refuse_misplaced_keys(name, config)?;
    if let Some(image) = &config.image {
        return Ok(Program::Image {
            name: image.clone(),
            args: config.args.clone().map(|args| args.value),
        });
    }
    let needs_entry = |key: &str| {
        ConfigError::new(format!("{name} has `{key}`, which goes with an `entry`"))
            .help("with `command`, write the whole command line there")
    };
    let needs_one =
        || ConfigError::new(format!("{name} needs exactly one of `command`, `entry` and `image`"));
    match (&config.command, &config.entry, &config.interpreter, &config.args) {
        (None, Some(path), interpreter, args) => Ok(Program::Entry {
            path: base.resolve(path),
            interpreter: interpreter.iter().flat_map(At::items).collect(),
            args: args.iter().flat_map(|args| args.value.clone()).collect(),
            pass_owner: config.pass_owner != Some(false),
        }),
        (Some(command), None, None, None) => Ok(Program::Command(command.clone())),
        (Some(_), None, Some(interpreter), _) => Err(needs_entry("interpreter").at(interpreter)),
        (Some(_), None, _, Some(args)) => Err(needs_entry("args").at(args)),
        (Some(command), Some(entry), ..) => {
            let later =
                [&command.span, &entry.span].into_iter().flatten().max_by_key(|at| at.start);
            Err(needs_one().help("keep one; `extends` cannot remove a key").span(later.cloned()))
        }
        (None, None, ..) => Err(needs_one().help("for example: command = \"npm start\"")),
    }
}

fn refuse_misplaced_keys(name: &str, config: &ServiceConfig) -> Result<(), ConfigError> {
    if config.image.is_none() {
        let misplaced = |it| {
            ConfigError::new(format!("{name} has `volumes`, which goes with an `image`")).at(it)
        };
        return config.volumes.as_ref().map_or(Ok(()), |volumes| Err(misplaced(volumes)));
    }
    let keys = [
        ("command", config.command.is_some()),
        ("entry", config.entry.is_some()),
        ("interpreter", config.interpreter.is_some()),
        ("pass_owner", config.pass_owner.is_some()),
        ("cwd", config.cwd.is_some()),
        ("path", config.path.is_some()),
        ("user", config.user.is_some()),
        ("daemon", config.daemon.is_some()),
        ("external", config.external.is_some()),
        ("reuse", config.reuse.is_some()),
        ("stop_command", config.stop_command.is_some()),
        ("stop_timeout", config.stop_timeout.is_some()),
        ("stop_group", config.stop_group.is_some()),
        ("tty", config.tty.is_some()),
        ("stdin", config.stdin.is_some()),
    ];
    let Some((key, _)) = keys.iter().find(|(_, is_set)| *is_set) else { return Ok(()) };
    let help = if *key == "command" { "a container's command goes in `args`" } else { "remove it" };
    Err(ConfigError::new(format!("{name} has `{key}`, which cannot apply to a container"))
        .help(help))
}
