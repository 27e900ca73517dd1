//! Whether the server inside a container serves. A published port cannot tell: the engine's proxy
//! accepts connections before the server listens, and after its death.

use std::io::Read;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use neo_harness_runstate::internal::engine::{Engine, EngineError, Resources};
use neo_harness_runstate::internal::model::{Port, Protocol};
use neo_harness_runstate::internal::sys::readable_among;
use neo_harness_runstate::internal::tree::OwnedResource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::address::{Complaint, ProbeResult};
use crate::model::names::{SCHEME_PORTS, SERVERS};
use crate::model::{Heard, read_frames, single_line};
use crate::sys::{self, InnerSocket};

/// By then, a proxy with no server behind it has closed the connection.
const PROXY_DELAY: Duration = Duration::from_millis(100);
const NEXT_LOOK: Duration = Duration::from_millis(2);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContainerCheck {
    pub record: PathBuf,
    pub awaited: Awaited,
    /// In the final check, the server must also take a connection.
    pub must_accept: bool,
    /// One check for each container runs its healthcheck.
    pub is_main: bool,
}

/// Where the server must listen.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Awaited {
    Nowhere,
    /// On any port that its image exposes, if it runs the image's own server.
    Exposed,
    /// Behind this port of the engine's, which this process reaches at `reached_at`.
    Published {
        host: Port,
        reached_at: u16,
    },
}

fn complaint(error: impl ToString) -> Complaint {
    format!("cannot be examined: {}", error.to_string()).into()
}

impl ContainerCheck {
    pub fn attempt(&self, limit: Duration) -> ProbeResult {
        let record = Resources::read(&self.record).map_err(complaint)?;
        let engine = Engine::connect(&record.owner.engine).map_err(complaint)?;
        let container = Resources::find(&engine, &record).map_err(complaint)?;
        let (description, state) = (&container.description, &container.description["State"]);
        if state["Running"] != true || state["Paused"] == true {
            return Err(format!("is {}", state["Status"].as_str().unwrap_or("not running")).into());
        }
        let pid = sys::visible_pid(state["Pid"].as_i64(), container.id());
        match (self.awaited, pid) {
            (Awaited::Published { host, reached_at }, _) => {
                let unpublished = || format!("has not published the port {host}");
                let inside = port_behind(description, host).ok_or_else(unpublished)?;
                pid.map_or(Ok(()), |pid| listens(pid, &[inside]))?;
                if host.protocol == Protocol::Tcp {
                    self.visit(reached_at, pid, inside, limit)?;
                }
            }
            (Awaited::Exposed, Some(pid)) => {
                listens(pid, &expected_ports(&engine, description).map_err(complaint)?)?
            }
            (Awaited::Exposed, None) | (Awaited::Nowhere, _) => {}
        }
        if self.is_main { check_health(&engine, &container) } else { Ok(()) }
    }

    fn visit(&self, port: u16, pid: Option<i32>, inside: Port, limit: Duration) -> ProbeResult {
        let before = pid.filter(|_| self.must_accept).map(|pid| (pid, clients(pid, inside)));
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let mut stream = TcpStream::connect_timeout(&address, limit).map_err(|cause| {
            format!("cannot be reached at port {port}: {cause}; is the engine in another network?")
        })?;
        let has_news = |stream: &TcpStream, wait| {
            readable_among(&[Some(stream.as_fd())], Some(Instant::now() + wait))[0]
        };
        if pid.is_none()
            && has_news(&stream, PROXY_DELAY)
            && !matches!(stream.read(&mut [0]), Ok(1))
        {
            return Err(not_listening(&[inside]));
        }
        if !self.must_accept {
            return Ok(());
        }
        // Most servers close a connection that has ended, which is the quickest proof.
        let (_, deadline) = (stream.shutdown(Shutdown::Write), Instant::now() + limit);
        while Instant::now() < deadline {
            let has_new_client = |(pid, before): &(i32, Vec<_>)| {
                clients(*pid, inside).iter().any(|it| !before.contains(it))
            };
            if has_news(&stream, NEXT_LOOK) || before.as_ref().is_some_and(has_new_client) {
                // The proxy also closes it if the server has gone meanwhile.
                return pid.map_or(Ok(()), |pid| listens(pid, &[inside]));
            }
        }
        Err(Complaint::silence())
    }
}

/// The engine writes a port as `5432/tcp`.
pub fn read_port(text: &str) -> Option<Port> {
    let (number, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
    let protocol = if protocol == "udp" { Protocol::Udp } else { Protocol::Tcp };
    Some(Port { number: number.parse().ok()?, protocol })
}

/// Of an image or a container.
pub fn exposed_ports(description: &Value) -> Vec<Port> {
    let exposed = description["Config"]["ExposedPorts"].as_object().into_iter().flatten();
    exposed.filter_map(|(port, _)| read_port(port)).collect()
}

fn port_behind(description: &Value, host: Port) -> Option<Port> {
    let number = host.number.to_string();
    let bindings = description["HostConfig"]["PortBindings"].as_object()?.iter();
    let has_it =
        |all: &Value| all.as_array().into_iter().flatten().any(|it| it["HostPort"] == number);
    let inside = bindings.filter(|(_, all)| has_it(all)).filter_map(|(port, _)| read_port(port));
    inside.into_iter().find(|port| port.protocol == host.protocol)
}

/// A worker often runs in its web server's image, and never opens the port that this exposes.
pub fn expected_ports(engine: &Engine, container: &Value) -> Result<Vec<Port>, EngineError> {
    let id = container["Image"].as_str().unwrap_or_default();
    let image = engine.get(&format!("/images/{id}/json"))?.unwrap_or_default();
    let words = |of: &Value, key: &str| of["Config"][key].as_array().cloned().unwrap_or_default();
    let is_same = |key| words(container, key) == words(&image, key);
    let first = container["Config"]["Cmd"][0].as_str().unwrap_or_default();
    let is_server = SERVERS.iter().any(|(name, _)| first.rsplit('/').next() == Some(name));
    let runs_its_server =
        is_server || is_same("Entrypoint") && (is_same("Cmd") || first.starts_with('-'));
    let exposed = if runs_its_server { exposed_ports(container) } else { Vec::new() };
    // RabbitMQ, for one, opens a port for its cluster long before that for its clients.
    let is_for_clients = |port: &Port| SCHEME_PORTS.iter().any(|(_, usual)| *usual == port.number);
    let (usual, others): (Vec<_>, _) = exposed.into_iter().partition(is_for_clients);
    Ok(if usual.is_empty() { others } else { usual })
}

/// On any of these, if there are any.
fn listens(pid: i32, ports: &[Port]) -> ProbeResult {
    let at = |port: &Port| {
        let (all, number) = (sys::sockets_around(pid, port.protocol).into_iter(), port.number);
        all.filter(move |it| it.is_listener && it.local.port() == number).map(|it| it.local)
    };
    let found: Vec<_> = ports.iter().flat_map(at).collect();
    match found.first() {
        _ if ports.is_empty() || found.iter().any(|it| !it.ip().to_canonical().is_loopback()) => {
            Ok(())
        }
        Some(only) => Err(format!(
            "listens only on {only} inside, which nothing else can reach; make it 0.0.0.0"
        )
        .into()),
        None => Err(not_listening(ports)),
    }
}

fn not_listening(ports: &[Port]) -> Complaint {
    let ports = Vec::from_iter(ports.iter().map(Port::to_string)).join(" or ");
    Complaint { heard: Heard::Nobody, text: format!("has no server on its port {ports}") }
}

/// Those whose connections the server has accepted.
fn clients(pid: i32, port: Port) -> Vec<SocketAddr> {
    let is_accepted =
        |it: &InnerSocket| it.is_held && !it.is_listener && it.local.port() == port.number;
    sys::sockets_around(pid, Protocol::Tcp)
        .into_iter()
        .filter(is_accepted)
        .map(|it| it.remote)
        .collect()
}

/// The engine tries it only at its own interval, which is often 30 s.
fn check_health(engine: &Engine, container: &OwnedResource) -> ProbeResult {
    let test = container.description["Config"]["Healthcheck"]["Test"].as_array();
    let command = match test.map(Vec::as_slice).unwrap_or_default() {
        [kind, words @ ..] if kind == "CMD" => json!(words),
        [kind, text] if kind == "CMD-SHELL" => {
            let shell = container.description["Config"]["Shell"].as_array().cloned();
            json!(
                [shell.unwrap_or(vec!["/bin/sh".into(), "-c".into()]), vec![text.clone()]].concat()
            )
        }
        _ => return Ok(()),
    };
    let request = json!({"Cmd": command, "AttachStdout": true, "AttachStderr": true});
    let made = engine.call("POST", &(container.path() + "/exec"), &request).map_err(complaint)?;
    let path = format!("/exec/{}", made["Id"].as_str().unwrap_or_default());
    let stream = engine.open("POST", &format!("{path}/start"), &json!({})).map_err(complaint)?;
    let mut frames = Vec::new();
    stream.take(1 << 20).read_to_end(&mut frames).map_err(|_| Complaint::silence())?;
    let ended = engine.get(&format!("{path}/json")).map_err(complaint)?.unwrap_or_default();
    if ended["Running"] == false && ended["ExitCode"] == 0 {
        return Ok(());
    }
    let output = read_frames(&mut frames);
    let last = output.trim_ascii().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    let text =
        format!("fails its healthcheck with status {}: {}", ended["ExitCode"], single_line(last));
    Err(Complaint { heard: Heard::ServerError, text: text.trim_end_matches([':', ' ']).to_owned() })
}
