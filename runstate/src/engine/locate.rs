//! Where the engine's socket is.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const USUAL_SOCKET: &str = "/var/run/docker.sock";

/// From `DOCKER_HOST`, else the client's current context, else the usual places.
pub fn locate() -> Result<PathBuf, String> {
    let host = match variable("DOCKER_HOST") {
        Some(host) => host,
        None if has_context() => host_of_context()?,
        None => return Ok(usual_socket()),
    };
    let remote = || {
        format!(
            "the container engine is at {host}, and only a Unix socket will do; \
             set DOCKER_HOST to one, as in unix://{USUAL_SOCKET}"
        )
    };
    let path = host.strip_prefix("unix://").ok_or_else(remote)?;
    std::path::absolute(path).map_err(|cause| format!("`{host}` names no socket: {cause}"))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The client takes 50 ms to start, so it is asked only where it has something to say.
fn has_context() -> bool {
    let configured = || {
        let dir = variable("DOCKER_CONFIG").or_else(|| Some(variable("HOME")? + "/.docker"))?;
        let json = std::fs::read(Path::new(&dir).join("config.json")).ok()?;
        let config: serde_json::Value = serde_json::from_slice(&json).ok()?;
        config["currentContext"].as_str().map(str::to_owned)
    };
    let context = variable("DOCKER_CONTEXT").or_else(configured);
    context.is_some_and(|name| !matches!(&*name, "" | "default"))
}

fn host_of_context() -> Result<String, String> {
    let unknown = |why: &str| format!("cannot read Docker's context: {why}; set DOCKER_HOST");
    let mut client = Command::new("docker");
    client.args(["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]);
    let output = client.stdin(Stdio::null()).output().map_err(|it| unknown(&it.to_string()))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        false => Err(unknown(String::from_utf8_lossy(&output.stderr).trim())),
    }
}

fn usual_socket() -> PathBuf {
    let own = variable("XDG_RUNTIME_DIR").into_iter();
    let own =
        own.flat_map(|dir| ["docker.sock", "podman/podman.sock"].map(|it| format!("{dir}/{it}")));
    let mut all =
        [USUAL_SOCKET.into()].into_iter().chain(own).chain(["/run/podman/podman.sock".into()]);
    all.find(|path: &String| Path::new(path).exists()).unwrap_or(USUAL_SOCKET.into()).into()
}
