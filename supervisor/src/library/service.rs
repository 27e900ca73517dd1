//! One service, described in Rust.

use std::path::Path;
use std::time::Duration;

use super::env_file::EnvFile;
use crate::config::{
    At, CommandConfig, DataConfig, EnvFileList, Loose, OneOrMore, ProbeList, ProbeTable, Reuse,
    ReuseScope, ServiceConfig, Text,
};

/// One service. Each method is the smoke.toml key of the same name, and paths are read from the
/// working directory. Mistakes are reported by [`Builder::start`](crate::Builder::start).
#[derive(Clone, Debug)]
#[must_use]
pub struct Service {
    pub(super) name: String,
    pub(super) config: ServiceConfig,
}

fn texts(words: impl IntoIterator<Item = impl Into<String>>) -> Vec<Text> {
    words.into_iter().map(Text::text).collect()
}

fn path_text(path: impl AsRef<Path>) -> At<String> {
    path.as_ref().to_string_lossy().into_owned().into()
}

fn seconds(time: Duration) -> Option<Text> {
    Some(Text::text(time.as_secs_f64().min(u32::MAX.into()).to_string()))
}

impl Service {
    fn with(mut self, change: impl FnOnce(&mut ServiceConfig)) -> Self {
        change(&mut self.config);
        self
    }

    fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), config: ServiceConfig::default() }
    }

    /// A program and its arguments, in which `${VAR}` is expanded.
    pub fn command(
        name: impl Into<String>,
        argv: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::named(name).with(|config| config.command = Some(Loose::List(texts(argv)).into()))
    }

    /// Text for `/bin/sh`.
    pub fn shell(name: impl Into<String>, script: impl Into<String>) -> Self {
        Self::named(name).with(|config| config.command = Some(CommandConfig::text(script)))
    }

    /// A script or program in the checkout, which gets the ownership marker in its own argv.
    pub fn entry(name: impl Into<String>, path: impl AsRef<Path>) -> Self {
        Self::named(name).with(|config| config.entry = Some(path_text(path)))
    }

    /// A container of this image.
    pub fn image(name: impl Into<String>, image: impl Into<String>) -> Self {
        Self::named(name).with(|config| config.image = Some(Text::text(image)))
    }

    /// A container's mounts, such as `./schema.sql:/schema.sql:ro`.
    pub fn volumes(self, mounts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|config| config.volumes = Some(Loose::List(texts(mounts)).into()))
    }

    /// Where its whole state is, the one-shots that fill that, and whether later runs may use a copy.
    pub fn data(
        self,
        dir: impl Into<String>,
        filled_by: impl IntoIterator<Item = impl Into<String>>,
        cache: bool,
    ) -> Self {
        let filled_by = Some(Loose::List(texts(filled_by)).into());
        let data = DataConfig { dir: Text::text(dir), filled_by, cache: Some(cache) };
        self.with(|config| config.data = Some(data.into()))
    }

    /// What runs the entry.
    pub fn interpreter(self, argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|config| config.interpreter = Some(Loose::List(texts(argv)).into()))
    }

    /// The entry's arguments, or a container's command.
    pub fn args(self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|config| config.args = Some(texts(args).into()))
    }

    /// A fixed port, given to the service as `PORT`.
    pub fn port(self, port: u16) -> Self {
        self.with(|config| config.port = Some(Text::text(port.to_string())))
    }

    /// A free port that no other stack gets, given to the service as `PORT`.
    pub fn auto_port(self) -> Self {
        self.with(|config| config.port = Some(Text::text("auto")))
    }

    /// Its port as smoke.toml writes it, such as `"5353/udp"` or `"auto/udp"`.
    pub fn port_as(self, port: impl Into<String>) -> Self {
        self.with(|config| config.port = Some(Text::text(port)))
    }

    /// Adds one of its `ports`, such as `"auto"` or `"5353/udp"`, as `<NAME>_<LABEL>_PORT`.
    pub fn labelled_port(self, label: impl Into<String>, port: impl Into<String>) -> Self {
        self.with(|config| {
            config.ports.get_or_insert_default().insert(label.into().into(), Text::text(port));
        })
    }

    fn ready_table(self, table: ProbeTable) -> Self {
        self.with(|config| ProbeList::push(&mut config.ready, Loose::Table(table.into()).into()))
    }

    /// Adds the probe `{ log = pattern, capture = true }`, whose named groups become variables.
    pub fn ready_capture(self, pattern: impl Into<String>) -> Self {
        let (log, capture) = (Some(pattern.into()), Some(true));
        self.ready_table(ProbeTable { log, capture, ..ProbeTable::default() })
    }

    /// Adds the probe `{ log = pattern, count = count }`.
    pub fn ready_log_count(self, pattern: impl Into<String>, count: u32) -> Self {
        let (log, count) = (Some(pattern.into()), Some(count));
        self.ready_table(ProbeTable { log, count, ..ProbeTable::default() })
    }

    /// Adds the probe `{ file = path, stable = stable }`.
    pub fn ready_stable_file(self, path: impl AsRef<Path>, stable: Duration) -> Self {
        let (file, stable) = (Some(path_text(path)), seconds(stable));
        self.ready_table(ProbeTable { file, stable, ..ProbeTable::default() })
    }

    /// Adds the probe `{ http = url, socket = socket }`.
    pub fn ready_http_socket(self, url: impl Into<String>, socket: impl AsRef<Path>) -> Self {
        let (http, socket) = (Some(url.into()), Some(path_text(socket)));
        self.ready_table(ProbeTable { http, socket, ..ProbeTable::default() })
    }

    /// Adds a probe, such as `http://localhost:${PORT}/health` or `log:listening`.
    pub fn ready(self, probe: impl Into<String>) -> Self {
        self.with(|config| ProbeList::add_to(&mut config.ready, probe.into()))
    }

    /// Adds a probe that must pass at [`Stack::stop`](crate::Stack::stop), in place of the default
    /// check that it still serves. `"false"` drops that check.
    pub fn live(self, probe: impl Into<String>) -> Self {
        self.with(|config| ProbeList::add_to(&mut config.live, probe.into()))
    }

    /// How long it may take to pass that check.
    pub fn live_timeout(self, timeout: Duration) -> Self {
        self.with(|config| config.live_timeout = seconds(timeout))
    }

    /// Adds a regular expression that no line of its output may match.
    pub fn fail_on(self, pattern: impl Into<String>) -> Self {
        self.with(|config| OneOrMore::add_to(&mut config.fail_on, pattern.into()))
    }

    /// The exit statuses that are allowed when it is asked to stop.
    pub fn stop_status(self, allowed: impl IntoIterator<Item = u8>) -> Self {
        let allowed = texts(allowed.into_iter().map(|status| status.to_string()));
        self.with(|config| config.stop_status = Some(Loose::List(allowed).into()))
    }

    /// Starts only once that service is ready, and stops before it.
    pub fn after(self, service: impl Into<String>) -> Self {
        self.with(|config| OneOrMore::add_to(&mut config.after, service.into()))
    }

    /// Sets a variable. `${VAR}` in the value is expanded.
    pub fn env(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|config| {
            drop(config.env.get_or_insert_default().insert(name.into(), Text::text(value)))
        })
    }

    /// Adds a file of variables: a path, or an [`EnvFile`] with options. Later files win.
    pub fn env_file(self, file: impl Into<EnvFile>) -> Self {
        self.with(|config| EnvFileList::add_file(&mut config.env_file, file.into().0))
    }

    /// Adds a directory to those that come first on its `PATH`.
    pub fn path(self, dir: impl AsRef<Path>) -> Self {
        self.with(|config| OneOrMore::add_to(&mut config.path, path_text(dir).value))
    }

    /// When the host is root, it runs as this user: a name in `/etc/passwd`, or a number.
    pub fn user(self, user: impl Into<String>) -> Self {
        self.with(|config| config.user = Some(Text::text(user)))
    }

    /// Its directory.
    pub fn cwd(self, dir: impl AsRef<Path>) -> Self {
        self.with(|config| config.cwd = Some(path_text(dir)))
    }

    /// Makes it a step, which is ready when it exits 0.
    pub fn oneshot(self) -> Self {
        self.with(|config| config.oneshot = Some(true))
    }

    /// Lets the program exit 0 while its descendants serve.
    pub fn daemon(self) -> Self {
        self.with(|config| config.daemon = Some(true))
    }

    /// Says that someone else, such as systemd, holds the listener.
    pub fn external(self) -> Self {
        self.with(|config| config.external = Some(true))
    }

    /// If its probes pass already, it is neither started nor signalled. The start fails if what
    /// answers belongs to another worktree of this repository.
    pub fn reuse(self) -> Self {
        self.with(|config| config.reuse = Some(Reuse::Switch(true)))
    }

    /// Like [`reuse`](Self::reuse), but it accepts another worktree's too: `reuse = "anywhere"`.
    pub fn reuse_anywhere(self) -> Self {
        self.with(|config| config.reuse = Some(Reuse::From(ReuseScope::Anywhere)))
    }

    /// With `false`, it starts only on [`Stack::start_service`](crate::Stack::start_service), or
    /// when a starting service needs it.
    pub fn autostart(self, autostart: bool) -> Self {
        self.with(|config| config.autostart = Some(autostart))
    }

    /// Lets it exit with status 0 once it is ready.
    pub fn may_exit(self) -> Self {
        self.with(|config| config.may_exit = Some(true))
    }

    /// Gives it a terminal for its output, so that it does not buffer.
    pub fn tty(self) -> Self {
        self.with(|config| config.tty = Some(true))
    }

    /// The signal that asks it to stop, such as `SIGTERM`.
    pub fn stop_signal(self, signal: impl Into<String>) -> Self {
        self.with(|config| config.stop_signal = Some(Text::text(signal)))
    }

    /// With false, only the program gets the stop signal, and stops its own workers.
    pub fn stop_group(self, asks_group: bool) -> Self {
        self.with(|config| config.stop_group = Some(asks_group))
    }

    /// Text for `/bin/sh` that runs before the stop signal.
    pub fn stop_command(self, script: impl Into<String>) -> Self {
        self.with(|config| config.stop_command = Some(CommandConfig::text(script)))
    }

    /// How long it may take to become ready.
    pub fn ready_timeout(self, timeout: Duration) -> Self {
        self.with(|config| config.ready_timeout = seconds(timeout))
    }
}
