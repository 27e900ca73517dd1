//! The keys of smoke.toml. These doc comments are the descriptions in `neo-harness schema`.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::error::ConfigError;
use super::schema;
use super::shape::{At, Loose, Never, Text};
use crate::model::{Build, Mount};

/// Shell text, or a program and its arguments.
pub type CommandConfig = At<Loose<Vec<Text>>>;
/// One value, or a list of them.
pub type OneOrMore = At<Loose<Vec<Text>>>;
pub type EnvTable = IndexMap<String, Text>;
pub type EnvFileConfig = At<Loose<Never, EnvFileOptions>>;
/// One env file, or a list of them.
pub type EnvFileList = At<Loose<Vec<EnvFileConfig>, EnvFileOptions>>;
pub type ProbeConfig = At<Loose<Never, Box<ProbeTable>>>;
/// One probe, or a list of them.
pub type ProbeList = At<Loose<Vec<ProbeConfig>, Box<ProbeTable>>>;

/// The services of a smoke run, and its test.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "smoke.toml", transform = schema::config)]
pub struct Config {
    /// A file, or a list of files, that come first. Tables merge key by key, and other values
    /// replace. Paths count from the file that holds them.
    #[schemars(transform = schema::paths)]
    pub extends: Option<OneOrMore>,
    /// Run the services of Compose files: true for those that `docker compose` would read here.
    pub compose: Option<At<Loose<Vec<Text>, ComposeChoice>>>,
    /// The time between the stop signal and SIGKILL, such as "250ms" or "5s". Default: 5s.
    #[schemars(transform = schema::short_duration)]
    pub grace: Option<Text>,
    /// How long a service may take to become ready, from its spawn. Default: 5m.
    #[schemars(transform = schema::short_duration)]
    pub ready_timeout: Option<Text>,
    /// How long a service may take to pass the check after the test. Default: 5s.
    #[schemars(transform = schema::short_duration)]
    pub live_timeout: Option<Text>,
    /// How long the test may run. Default: no limit.
    #[schemars(transform = schema::duration)]
    pub timeout: Option<Text>,
    /// How long the whole run may take, one-shots included. It then ends with 124. Default: no limit.
    #[schemars(transform = schema::duration)]
    pub deadline: Option<Text>,
    /// What happens to the children when the launcher is killed. Default: stop.
    pub on_crash: Option<OnCrash>,
    /// Fail a passing run that needed SIGKILL or whose test leaked a process, and reuse nothing.
    pub strict: Option<bool>,
    /// Give the run a network of its own, so that any number of copies can use the same ports.
    pub isolate: Option<bool>,
    /// With `isolate`: ports inside to reach from the host's loopback, as PORT or "HOST:INSIDE".
    #[schemars(transform = schema::routes)]
    pub publish: Option<OneOrMore>,
    /// With `isolate`: ports on the host's loopback to reach from inside, written the same way.
    #[schemars(transform = schema::routes)]
    pub host_ports: Option<OneOrMore>,
    /// Variables for every child. `${VAR}` is expanded.
    #[schemars(transform = schema::env)]
    pub env: Option<EnvTable>,
    /// Files of variables for every child. The caller's own variables beat them.
    #[schemars(transform = schema::paths)]
    pub env_file: Option<EnvFileList>,
    /// Directories that come first on every child's `PATH`. `${VAR}` is expanded.
    #[schemars(transform = schema::paths)]
    pub path: Option<OneOrMore>,
    /// Files, directories, or prefixes ending in /**, that no other live run may own.
    #[schemars(transform = schema::claims)]
    pub owns: Option<Vec<At<String>>>,
    /// Lanes whose run must be live in this checkout.
    pub requires: Option<Vec<String>>,
    /// Detached descendants with one of these texts in their command line are left running.
    #[schemars(transform = schema::spare)]
    pub spare: Option<Vec<At<String>>>,
    /// The services, by name.
    #[schemars(with = "Option<IndexMap<String, ServiceConfig>>")]
    #[schemars(transform = schema::services)]
    pub services: Option<IndexMap<At<String>, ServiceConfig>>,
    /// What runs once every service is ready.
    pub test: Option<TestConfig>,
    /// More tests, by name, for `neo-harness test NAME`.
    #[schemars(with = "Option<IndexMap<String, TestConfig>>")]
    #[schemars(transform = schema::services)]
    pub tests: Option<IndexMap<At<String>, TestConfig>>,
}

/// What happens to the children when the launcher is killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum OnCrash {
    /// They stop by themselves.
    Stop,
    /// They run on until a sweep.
    Leave,
}

/// What a service reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stdin {
    /// A pipe that stays open and empty.
    Pipe,
    /// /dev/null.
    Null,
}

/// Whether a service that is running already is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`reuse` is true, false or \"anywhere\"")]
pub enum Reuse {
    /// True for any but another worktree's.
    Switch(bool),
    /// Where else it may come from.
    From(ReuseScope),
}

/// Where a reused service may come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReuseScope {
    /// Another worktree too.
    Anywhere,
}

/// One service. It needs either `command` or `entry`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = schema::service)]
pub struct ServiceConfig {
    /// A string goes to /bin/sh. An array runs as it is, after `${VAR}` is expanded.
    #[schemars(transform = schema::command)]
    pub command: Option<CommandConfig>,
    /// A script or program inside the checkout, which gets the ownership marker in its own argv.
    pub entry: Option<At<String>>,
    /// The image of a container, which is pulled if it is missing. `${VAR}` is expanded.
    #[schemars(with = "Option<String>")]
    pub image: Option<Text>,
    /// A container's mounts: "./PATH:/INSIDE", "NAME:/INSIDE" or "/INSIDE", perhaps with ":ro".
    /// A volume is the run's own.
    #[schemars(transform = schema::paths)]
    pub volumes: Option<OneOrMore>,
    /// What runs the entry: a program, or an array with its options.
    pub interpreter: Option<CommandConfig>,
    /// The arguments of an entry, or the command of a container.
    pub args: Option<At<Vec<Text>>>,
    /// Set to false for an entry that rejects the marker as an unknown argument.
    pub pass_owner: Option<bool>,
    /// A number or "auto", with "/udp" after it for UDP. It is `PORT` for this service and
    /// `<NAME>_PORT` for every child. For a container, "HOST:INSIDE" too.
    #[schemars(transform = schema::port)]
    pub port: Option<Text>,
    /// More ports, by label, written as `port` is. Each is `<NAME>_<LABEL>_PORT` for every child.
    #[schemars(with = "Option<IndexMap<String, Text>>")]
    #[schemars(transform = schema::ports)]
    pub ports: Option<IndexMap<At<String>, Text>>,
    /// A probe, or a list of probes that must all pass. Default: "tcp" or "udp" if there is a `port`.
    #[schemars(transform = schema::probes)]
    pub ready: Option<ProbeList>,
    /// Probes that must pass after the test, in place of the default check that it still serves.
    /// `false` drops that check.
    #[schemars(transform = schema::live)]
    pub live: Option<ProbeList>,
    /// How long it may take to pass the check after the test.
    #[schemars(transform = schema::short_duration)]
    pub live_timeout: Option<Text>,
    /// A regular expression, or a list. A line of its output that matches fails the run at once.
    pub fail_on: Option<OneOrMore>,
    /// The exit statuses that are allowed when it is asked to stop. Any other fails the run.
    #[schemars(transform = schema::exit_statuses)]
    pub stop_status: Option<OneOrMore>,
    /// The services that must be ready first. This one stops before them.
    pub after: Option<OneOrMore>,
    /// It is a step, which is ready when it exits 0.
    pub oneshot: Option<bool>,
    /// The program may exit 0 while its descendants serve.
    pub daemon: Option<bool>,
    /// Someone else, such as systemd, holds the listener. The grace period defaults to 30s.
    pub external: Option<bool>,
    /// If its probes pass already, it is neither started nor signalled. Only "anywhere" accepts
    /// what another worktree of this repository serves.
    pub reuse: Option<Reuse>,
    /// Set to false to start it only on `neo-harness start`, or when a starting service needs it.
    pub autostart: Option<bool>,
    /// Once it is ready, it may exit with status 0. It is then stopped, and has not died.
    pub may_exit: Option<bool>,
    /// The files whose change makes it stale in a live run, in gitignore's syntax. The default
    /// depends on its command, and is most often the checkout.
    #[schemars(transform = schema::paths)]
    pub sources: Option<OneOrMore>,
    /// Whether a one-shot that is stale may run again unasked. By default, a build may.
    pub rerun: Option<bool>,
    /// Where its whole state is, so that `neo-harness reset` can put the seeded data back.
    pub data: Option<At<DataConfig>>,
    /// Its directory. Default: that of the file which sets `command` or `entry`.
    pub cwd: Option<At<String>>,
    /// Its variables. `${VAR}` is expanded.
    #[schemars(transform = schema::env)]
    pub env: Option<EnvTable>,
    /// Files of variables.
    #[schemars(transform = schema::paths)]
    pub env_file: Option<EnvFileList>,
    /// Directories that come first on its `PATH`. `${VAR}` is expanded.
    #[schemars(transform = schema::paths)]
    pub path: Option<OneOrMore>,
    /// When the harness is root, it runs as this user: a name in /etc/passwd, or a number.
    /// Otherwise this has no effect.
    #[schemars(transform = schema::user)]
    pub user: Option<Text>,
    /// The time between the stop signal and SIGKILL.
    #[schemars(transform = schema::short_duration)]
    pub grace: Option<Text>,
    /// How long it may take to become ready. A one-shot has no limit unless this is set.
    #[schemars(transform = schema::short_duration)]
    pub ready_timeout: Option<Text>,
    /// The signal that asks it to stop. Default: SIGINT.
    #[schemars(transform = schema::stop_signal)]
    pub stop_signal: Option<Text>,
    /// With false, only the program gets the stop signal, and stops its own workers. Default: true.
    pub stop_group: Option<bool>,
    /// Runs before the stop signal, also after a failed start or a crash of the launcher.
    #[schemars(transform = schema::command)]
    pub stop_command: Option<CommandConfig>,
    /// How long the stop command may run. Default: 60s.
    #[schemars(transform = schema::duration)]
    pub stop_timeout: Option<Text>,
    /// Give it a terminal for its output, so that it does not buffer.
    pub tty: Option<bool>,
    /// Default: a pipe that is held open, or /dev/null for a one-shot.
    pub stdin: Option<Stdin>,
    /// What a Compose file says of it, beside the keys above.
    #[serde(skip)]
    pub compose: Option<Box<ComposeService>>,
}

/// A service's state.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DataConfig {
    /// It holds all of it once the service has stopped: a directory below `${NEO_HARNESS_TMP}`, or
    /// the path of a volume inside a container.
    #[schemars(with = "String")]
    pub dir: Text,
    /// The one-shots that fill it, and write nothing else.
    pub filled_by: Option<OneOrMore>,
    /// Keep the filled data for a day, for all worktrees of this repository.
    pub cache: Option<bool>,
}

/// Which part of a Compose project is run.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ComposeChoice {
    /// Later ones override earlier ones. Default: those that `docker compose` would read here.
    pub files: Option<OneOrMore>,
    /// Only these, and what they depend on.
    pub services: Option<OneOrMore>,
    /// The profiles that are active.
    pub profiles: Option<OneOrMore>,
}

/// Its values are final, so nothing in them is expanded.
#[derive(Clone, Debug, Default)]
pub struct ComposeService {
    pub env: Vec<(String, String)>,
    pub mounts: Vec<Mount>,
    pub aliases: Vec<String>,
    pub platform: Option<String>,
    pub build: Option<Build>,
    /// A part of the engine's request to create it.
    pub settings: serde_json::Value,
    /// Nothing says that it serves, so it may turn out to be a step.
    pub may_finish: bool,
}

/// A test.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestConfig {
    /// The services that it needs. Default: all that start by themselves.
    pub needs: Option<OneOrMore>,
    /// A string goes to /bin/sh. An array runs as it is, after `${VAR}` is expanded.
    #[schemars(transform = schema::command)]
    pub command: Option<CommandConfig>,
    /// Its directory. Default: that of the file which sets `command`.
    pub cwd: Option<At<String>>,
    /// Its variables. `${VAR}` is expanded.
    #[schemars(transform = schema::env)]
    pub env: Option<EnvTable>,
    /// Files of variables.
    #[schemars(transform = schema::paths)]
    pub env_file: Option<EnvFileList>,
    /// Directories that come first on its `PATH`. `${VAR}` is expanded.
    #[schemars(transform = schema::paths)]
    pub path: Option<OneOrMore>,
    /// How long it may run.
    #[schemars(transform = schema::duration)]
    pub timeout: Option<Text>,
}

/// A file of variables, with options.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnvFileOptions {
    /// The file.
    #[schemars(transform = schema::paths)]
    pub path: At<String>,
    /// It may be missing.
    pub optional: Option<bool>,
    /// Expand `${VAR}` in its values, from earlier lines too. Any other `$` stays.
    pub expand: Option<bool>,
}

impl EnvFileOptions {
    pub fn of(path: At<String>) -> Self {
        Self { path, optional: None, expand: None }
    }
}

impl EnvFileList {
    /// One file counts as a list of one.
    pub fn files(&self) -> Vec<EnvFileOptions> {
        let options = |file: &EnvFileConfig| match &file.value {
            Loose::Text(path) => EnvFileOptions::of(file.with(path.clone())),
            Loose::Table(options) => options.clone(),
            Loose::List(never) => match *never {},
        };
        match &self.value {
            Loose::Text(path) => vec![EnvFileOptions::of(self.with(path.clone()))],
            Loose::Table(options) => vec![options.clone()],
            Loose::List(files) => files.iter().map(options).collect(),
        }
    }

    pub fn add_file(list: &mut Option<Self>, file: EnvFileOptions) {
        let files = list.iter().flat_map(Self::files).chain([file]);
        *list = Some(Loose::List(files.map(|file| Loose::Table(file).into()).collect()).into());
    }
}

/// A probe with options. It needs one of `http`, `log` and `file`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = schema::probe_table)]
pub struct ProbeTable {
    /// The URL.
    #[schemars(transform = schema::url)]
    pub http: Option<String>,
    /// A Unix socket to send the request to.
    pub socket: Option<At<String>>,
    /// Default: GET.
    pub method: Option<String>,
    /// Request headers.
    pub headers: Option<IndexMap<String, String>>,
    /// The request's body.
    pub body: Option<String>,
    /// The statuses that pass. Default: 200 to 399.
    #[schemars(transform = schema::statuses)]
    pub status: Option<OneOrMore>,
    /// Text that the answer's body must hold.
    pub contains: Option<String>,
    /// Accept any TLS certificate.
    pub insecure: Option<bool>,
    /// A PEM file of certificates to trust instead of the system's.
    pub ca: Option<At<String>>,
    /// A regular expression that a line of the output must match.
    pub log: Option<String>,
    /// How many lines must match. Default: 1.
    #[schemars(range(min = 1))]
    pub count: Option<u32>,
    /// Each named group becomes `<NAME>_<GROUP>` for later children. `PORT` becomes its port.
    pub capture: Option<bool>,
    /// A file that the service makes.
    pub file: Option<At<String>>,
    /// How long the file must stay unchanged.
    #[schemars(transform = schema::duration)]
    pub stable: Option<Text>,
}

impl ProbeList {
    /// One probe counts as a list of one.
    pub fn probes(&self) -> Vec<ProbeConfig> {
        match &self.value {
            Loose::Text(text) => vec![self.with(Loose::Text(text.clone()))],
            Loose::Table(options) => vec![self.with(Loose::Table(options.clone()))],
            Loose::List(probes) => probes.clone(),
        }
    }

    pub fn add_to(list: &mut Option<Self>, probe: String) {
        Self::push(list, ProbeConfig::text(probe));
    }

    pub fn push(list: &mut Option<Self>, probe: ProbeConfig) {
        let mut probes = list.as_ref().map(Self::probes).unwrap_or_default();
        probes.push(probe);
        *list = Some(Loose::List(probes).into());
    }
}

impl Config {
    /// Adds a service that does not come from the file.
    pub fn add_service(&mut self, name: String, service: ServiceConfig) -> Result<(), ConfigError> {
        match self.services.get_or_insert_default().insert(name.clone().into(), service) {
            Some(_) => Err(ConfigError::new(format!("two services are named {name}"))),
            None => Ok(()),
        }
    }
}
