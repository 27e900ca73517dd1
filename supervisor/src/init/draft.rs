//! The smoke.toml that is being put together.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::databases::Database;
use super::text::address;

/// Variables, with values in smoke.toml's own syntax: see `literal`.
pub type Env = IndexMap<String, String>;

#[derive(Default)]
pub struct Draft {
    pub sources: Vec<String>,
    pub env: Env,
    pub env_files: Vec<String>,
    pub path: Vec<String>,
    /// The value of the `compose` key.
    pub compose: Option<String>,
    /// The services that it takes by name.
    pub containers: Vec<Container>,
    pub compose_ports: Vec<u16>,
    pub services: Vec<Service>,
    /// Services that are written as comments.
    pub choices: Vec<Service>,
    /// The `<NAME>_PORT` of each name that is given out, with the last number that was put after it.
    pub names: HashMap<String, usize>,
    pub test: Option<Test>,
    /// Comments on the whole file.
    pub notes: Vec<String>,
    /// What the user must do before the first run.
    pub user_steps: Vec<String>,
    /// What `init` does not know, or has left out.
    pub doubts: Vec<String>,
}

/// A service of the Compose file.
pub struct Container {
    pub name: String,
    pub database: Option<&'static Database>,
    /// Its first port on the host.
    pub port: Option<u16>,
    /// A port that the draft publishes, since the file has none.
    pub opened: Option<u16>,
    /// Whether the draft's variables lead the app to it.
    pub is_addressed: bool,
}

#[derive(Default)]
pub struct Service {
    pub name: String,
    pub command: String,
    pub image: Option<&'static str>,
    pub cwd: PathBuf,
    pub env: Env,
    pub port: Port,
    pub ready: Vec<String>,
    /// The status that its HTTP probes expect, if not the usual ones.
    pub status: Option<u16>,
    pub after: Vec<String>,
    pub oneshot: bool,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Port {
    #[default]
    None,
    /// It is a server, and `ports::settle` will choose.
    Undecided,
    Auto,
    Fixed(u16),
    /// A free one, which leads to this port of a container.
    Inside(u16),
}

#[derive(Default)]
pub struct Test {
    pub command: String,
    /// Another command, which is written as a comment.
    pub choice: Option<String>,
    pub env: Env,
    pub notes: Vec<String>,
}

/// Text for a key in which `${VAR}` would be expanded.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

impl Draft {
    /// Gives out a valid name, close to `wish`, whose `<NAME>_PORT` no service has yet.
    pub fn free_name(&mut self, wish: &str) -> String {
        let words = wish.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        let mut base = words.collect::<Vec<_>>().join("-");
        if !base.starts_with(|c: char| c.is_ascii_alphabetic()) {
            base.insert_str(0, "app");
        }
        base.truncate(48);
        let mut name = base.clone();
        while self.names.contains_key(&port_variable(&name)) {
            let number =
                self.names.entry(port_variable(&base)).and_modify(|it| *it += 1).or_default();
            name = format!("{base}-{number}");
        }
        self.names.insert(port_variable(&name), 1);
        name
    }

    /// Adds a service under a free name, which it returns.
    pub fn add(&mut self, service: Service) -> String {
        let name = self.free_name(&service.name);
        self.services.push(Service { name: name.clone(), ..service });
        name
    }

    /// Adds a service as a commented choice, and tells the user why it is no more.
    pub fn offer(&mut self, doubt: String, service: Service) {
        self.doubts.push(format!("{doubt}; see the commented [services.{}]", service.name));
        self.choices.push(service);
    }

    pub fn has_server(&self) -> bool {
        self.services.iter().any(|service| !service.oneshot)
    }

    pub fn credit(&mut self, source: &str) {
        if !self.sources.iter().any(|known| known.contains(source)) {
            self.sources.push(source.to_owned());
        }
    }

    /// The server that a test most likely means.
    pub fn main_server(&self) -> Option<&Service> {
        let servers = || self.services.iter().filter(|it| !it.oneshot && it.port != Port::None);
        servers().find(|server| server.name == "web").or_else(|| servers().next())
    }
}

impl Service {
    pub fn new(name: &str, command: &str, cwd: &Path) -> Self {
        Self { name: name.into(), command: command.into(), cwd: cwd.into(), ..Self::default() }
    }

    pub fn step(name: &str, command: &str, cwd: &Path) -> Self {
        Self { oneshot: true, ..Self::new(name, command, cwd) }
    }

    /// The fixed ports on which a run makes sure that no stranger answers for this service.
    pub fn checked_ports(&self) -> Vec<u16> {
        let mut ports: Vec<_> = self.ready.iter().filter_map(|it| address::port_of(it)).collect();
        if let Port::Fixed(port) = self.port {
            ports.push(port);
        }
        ports.sort_unstable();
        ports.dedup();
        ports
    }
}

impl Test {
    pub fn new(command: &str) -> Self {
        Self { command: command.into(), ..Self::default() }
    }
}

pub fn port_variable(service: &str) -> String {
    service.to_ascii_uppercase().replace('-', "_") + "_PORT"
}
