//! What is known of a run and its services.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::claim::Claim;
use super::id::{RunId, SpawnId};
use super::pid_scope::PidScope;
use super::port::{Port, Ports, Protocol};
use super::record::FORMAT_VERSION;
use crate::sys::{network_namespace, other_worktree, repository_of};

/// The spawn inside which a run was started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    /// The outer run.
    pub run: RunId,
    /// The id that the outer run minted for its child.
    pub spawn: SpawnId,
}

/// Who can stop and start a run's services.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Controller {
    /// The process that started it, through the library.
    Host,
    /// Any command, through the run's control socket.
    #[default]
    Commands,
}

/// A run's config file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigFile {
    /// Absolute, with symlinked directories resolved.
    pub path: String,
}

/// What is fixed when a run begins.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunInfo {
    /// The journal's format.
    pub version: u32,
    /// The run.
    pub id: RunId,
    /// Its checkout.
    pub root: PathBuf,
    /// Its repository, which still tells its fellow worktrees once the checkout is removed.
    #[serde(default)]
    pub repository: Option<PathBuf>,
    /// Its lane.
    pub lane: Option<String>,
    /// Where it was started, if inside another run.
    pub parent: Option<Parent>,
    /// For an `exec`, which is not listed as a run, the run that it is attached to.
    #[serde(rename = "guestOf")]
    pub attached_to: Option<RunId>,
    /// Whether `up` started it.
    pub detached: bool,
    /// Who can control its services.
    #[serde(default)]
    pub controller: Controller,
    /// Whether a sandbox has denied its launcher the socket for requests.
    #[serde(default)]
    pub lacks_socket: bool,
    /// The version of what its launcher says to other commands.
    #[serde(default)]
    pub protocol: u32,
    /// The config file that it was started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<ConfigFile>,
    /// Whether it holds its config's services for others to use, with no test of its own.
    #[serde(default)]
    pub is_shared: bool,
    /// The network namespace in which its ports have their meaning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<u64>,
    /// Whether it has made that namespace for itself.
    #[serde(default)]
    pub is_isolated: bool,
    /// If it has, the namespace that it has left, in which it publishes its ports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outer_network: Option<u64>,
    /// Its services' fixed TCP ports whose numbers do not lead to them out there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub private_ports: Vec<u16>,
    /// What it owns.
    pub claims: Vec<Claim>,
    /// Its launcher's pid. It names the process for people, and is never signalled.
    pub launcher: i32,
    /// Where the journal's pids have their meaning.
    pub born: PidScope,
}

impl RunInfo {
    /// A new foreground run of this process, with no lane, parent or claim.
    pub fn new(root: PathBuf) -> Self {
        Self {
            version: FORMAT_VERSION,
            id: RunId::mint(),
            repository: repository_of(&root).filter(|path| path.to_str().is_some()),
            root,
            lane: None,
            parent: None,
            attached_to: None,
            detached: false,
            controller: Controller::Host,
            lacks_socket: false,
            protocol: 0,
            config: None,
            is_shared: false,
            network: network_namespace(),
            is_isolated: false,
            outer_network: None,
            private_ports: Vec::new(),
            claims: Vec::new(),
            launcher: std::process::id().cast_signed(),
            born: PidScope::here().clone(),
        }
    }

    /// Whether its checkout is another worktree of the repository at `root`.
    pub fn is_of_other_worktree(&self, root: &Path) -> bool {
        self.root != root
            && (self.repository.is_some() && self.repository == repository_of(root)
                || other_worktree(root, &self.root).is_some())
    }

    /// Whether its ports are those that this process can reach.
    pub fn shares_network(&self) -> bool {
        self.network.is_none_or(|network| Some(network) == network_namespace())
    }

    /// The path of its config file.
    pub fn config_path(&self) -> Option<&Path> {
        self.config.as_ref().map(|config| Path::new(&config.path))
    }

    /// `run <id>`, with the lane if there is one.
    pub fn title(&self) -> String {
        match &self.lane {
            Some(lane) => format!("run {} (lane {lane})", self.id),
            None => format!("run {}", self.id),
        }
    }
}

/// What it means for a service to be alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// Its program runs until it is stopped.
    Server,
    /// Its program may exit 0 while its descendants serve.
    Daemon,
    /// Its program does a job and exits 0.
    Oneshot,
}

/// What a service is, which decides how it can be checked and controlled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ServiceKind {
    /// A tree of the run's processes, which holds its own listeners.
    #[default]
    Tree,
    /// Such a tree, whose listeners someone else holds by design.
    External,
    /// Someone else's server, which was there already.
    Reused,
    /// A container of the run's, whose published ports the engine holds.
    Container,
}

/// How far a service has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ServiceState {
    /// Not started yet.
    Waiting,
    /// Started, but not ready.
    Starting,
    /// Ready. For a one-shot: done.
    Ready,
    /// Someone else's was there already.
    Reused,
    /// Frozen, as was asked.
    Paused,
    /// It ended before it was asked to, or did not start when it was.
    Died,
    /// On its way out.
    Stopping,
    /// Not running, and not meant to be.
    Stopped,
}

/// A port at an address of this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// `None` means either of 127.0.0.1 and ::1.
    pub address: Option<IpAddr>,
    /// The port.
    pub port: u16,
}

/// One service, as last noted.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceView {
    /// Its name.
    pub name: String,
    /// What alive means for it.
    pub role: Role,
    /// How far it has come.
    pub state: ServiceState,
    /// Its spawn, once started.
    pub spawn: Option<SpawnId>,
    /// Its anchor.
    pub pgid: Option<i32>,
    /// Its program.
    pub pid: Option<i32>,
    /// Its port.
    pub port: Option<u16>,
    /// The protocol of that port.
    #[serde(default)]
    pub protocol: Protocol,
    /// Its other ports, by label.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ports: BTreeMap<String, Port>,
    /// What it is.
    #[serde(default)]
    pub kind: ServiceKind,
    /// Where it listened when it became ready, and so must go on listening.
    pub serves: Vec<Endpoint>,
    /// The same for Unix sockets.
    pub sockets: Vec<PathBuf>,
    /// The same for UDP.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub binds: Vec<Endpoint>,
    /// Its log, which is made at its first output.
    pub log: PathBuf,
    /// The offset in the log at which its latest start began.
    #[serde(default)]
    pub log_start: u64,
    /// How often its program has been spawned.
    #[serde(default)]
    pub starts: u32,
    /// How often it has failed unasked. A later start does not take that back.
    #[serde(default)]
    pub deaths: u32,
    /// Whether it may exit 0 by itself.
    #[serde(default)]
    pub may_exit: bool,
    /// Whether its latest start has done so.
    #[serde(default)]
    pub has_exited: bool,
    /// The line with which a watcher of its own has told of a crash that no restart has followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watcher_crash: Option<String>,
    /// Why it is not running, although that was asked.
    #[serde(default)]
    pub start_error: Option<String>,
    /// How long it may take to serve again.
    #[serde(default)]
    pub live_timeout: Option<Duration>,
    /// Its latest death, as the supervisor tells it.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub last_failure: serde_json::Value,
    /// How the supervisor checks that it still serves, once it is ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live: Option<Box<RawValue>>,
}

impl ServiceView {
    /// Its port and its other ports.
    pub fn all_ports(&self) -> Ports {
        let main = self.port.map(|number| Port { number, protocol: self.protocol });
        Ports { main, labelled: self.ports.clone() }
    }

    /// Replaces them.
    pub fn set_ports(&mut self, Ports { main, labelled }: Ports) {
        self.port = main.map(|port| port.number);
        self.protocol = main.map(|port| port.protocol).unwrap_or_default();
        self.ports = labelled;
    }

    /// Its state, in the words of `status`.
    pub fn state_name(&self) -> &'static str {
        match self.state {
            ServiceState::Waiting => "waiting",
            ServiceState::Starting => "starting",
            ServiceState::Ready if self.role == Role::Oneshot => "done",
            ServiceState::Ready => "ready",
            ServiceState::Reused => "reused",
            ServiceState::Paused => "paused",
            ServiceState::Died => "died",
            ServiceState::Stopping => "stopping",
            ServiceState::Stopped => "stopped",
        }
    }
}

/// The run's settings that also hold for the command of an `exec`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TestSettings {
    /// The grace period.
    pub grace: Option<Duration>,
    /// The time limit.
    pub timeout: Option<Duration>,
    /// Whether a leak or SIGKILL fails a pass.
    pub strict: bool,
    /// What is left running.
    pub spare: Vec<String>,
    /// Variables for which the run has no value, and the caller's would point elsewhere.
    #[serde(default)]
    pub unset: Vec<String>,
    /// The limit on the whole command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Duration>,
    /// The harness's variables and the top-level `env`, which every suite starts from.
    #[serde(default)]
    pub shared_env: BTreeMap<String, String>,
    /// The variables that name the ports of the project's own servers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub app_ports: Vec<String>,
    /// A `PORT` of the tests that is none of the run's, and what to set it to instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stray_port: Option<(u16, String)>,
    /// The variables that hold a value of an env file, or another secret.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub secrets: BTreeSet<String>,
    /// The exported variables that have the value which the run was given.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub passed_on: BTreeSet<String>,
    /// The directories that come first on `PATH`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    /// Whether the run exports `PATH` only for those, so that the rest is the caller's to give.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_extends_path: bool,
    /// The variables of an isolated run for those outside it, which name the published ports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outside_env: Option<BTreeMap<String, String>>,
}
