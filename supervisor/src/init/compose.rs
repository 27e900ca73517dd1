//! Taking the services that the app depends on from the project's Compose file.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::databases::{self, Database};
use super::draft::{Container, Draft, Env, port_variable};
use super::project::{files, here};
use super::text::{is_identifier, pattern, shell};
use crate::config::compose::{entries, items, our_name, text};
use crate::model::hide_passwords;
use crate::model::names::SERVERS;

pub fn add(draft: &mut Draft) {
    let is_default = |it: &&String| pattern!(r"^(?:docker-)?compose\.ya?ml$").is_match(it);
    let is_compose = pattern!(r"^(?:[^/]+/)?(?:docker-)?compose(?:[.-][\w.-]+)?\.ya?ml$");
    let paths = files::below(here()).into_iter().map(|path| path.display().to_string());
    let found = Vec::from_iter(paths.filter(|path| is_compose.is_match(path)));
    let Some(file) = found.iter().find(is_default) else {
        if let Some(file) = found.first() {
            offer(draft, file, "it is not the file that Compose reads by default");
        }
        return;
    };
    let services = match ask_compose(&[]) {
        Ok(services) => services,
        Err(why) => return offer(draft, file, &why),
    };
    let all = Vec::from_iter(entries(&services).map(|(name, _)| name.as_str()));
    if !draft.has_server() && all.iter().any(|name| is_built(&services[name])) {
        draft.compose = Some("true".to_owned());
        draft.compose_ports =
            all.iter().flat_map(|it| ports(&services[it])).map(|it| it.0).collect();
        return draft.credit(file);
    }
    let mut taken = needed(&services);
    taken.retain(|name| !draft.names.contains_key(&port_variable(&our_name(name))));
    if taken.is_empty() {
        return offer(draft, file, "the app is not known to need any of its services");
    }
    draft.credit(file);
    draft.compose = Some(format!("{{ services = {} }}", toml::Value::from(taken.clone())));
    let rest = Vec::from_iter(all.into_iter().filter(|name| !taken.contains(name)));
    if !rest.is_empty() {
        draft.notes.push(format!("guess: the tests need no container of {}", rest.join(", ")));
    }
    draft.notes.push("To run beside your own stack, on the same ports, add: isolate = true".into());
    let env = variables_of_the_app(&services, &taken);
    for name in taken {
        take(draft, name, &services[name], &env);
    }
}

fn offer(draft: &mut Draft, file: &str, why: &str) {
    draft.doubts.push(format!("{file} is only a commented choice, since {why}"));
    let file = toml::Value::from(file);
    draft.notes.push(format!("compose = {{ files = {file}, services = [\"db\"] }}"));
}

/// Compose only reads its files for this, and needs no engine.
fn ask_compose(options: &[&str]) -> Result<Value, String> {
    let mut command = Command::new("docker");
    command.args(["compose", "config", "--format=json"]).args(options).stdin(Stdio::null());
    let output = command.output().map_err(|_| "`docker` cannot be run")?;
    let model = serde_json::from_slice::<Value>(&output.stdout).ok();
    model.filter(|_| output.status.success()).map(|mut it| it["services"].take()).ok_or_else(|| {
        let said = String::from_utf8_lossy(&output.stderr);
        let line = said.lines().find(|line| !line.contains("level=warning")).unwrap_or("");
        format!("`docker compose config` failed: {}", hide_passwords(line))
    })
}

/// What the services that are built here depend on, or else the servers that are known by name.
fn needed(services: &Value) -> Vec<&str> {
    let is_needed = |name: &str| {
        entries(services).any(|(_, it)| is_built(it) && it["depends_on"].get(name).is_some())
    };
    let is_known = |name: &str| {
        let image = image_name(&services[name]);
        let is_proxy = ["caddy", "envoy", "haproxy", "nginx", "traefik"].contains(&image);
        databases::of_image(image).is_some()
            || (!is_proxy && SERVERS.iter().any(|(server, _)| *server == image))
    };
    let pulled = || entries(services).filter(|it| !is_built(it.1)).map(|it| it.0.as_str());
    let needed = Vec::from_iter(pulled().filter(|name| is_needed(name)));
    if needed.is_empty() { pulled().filter(|name| is_known(name)).collect() } else { needed }
}

/// As they are written, so that no secret of an env file is copied into the draft.
fn variables_of_the_app(services: &Value, taken: &[&str]) -> Env {
    let uses_them = |it: &Value| taken.iter().any(|name| it["depends_on"].get(name).is_some());
    let app = entries(services).find(|(_, it)| is_built(it) && uses_them(it));
    let Some((app, written)) =
        app.and_then(|(app, _)| Some((app, ask_compose(&["--no-interpolate"]).ok()?)))
    else {
        return Env::new();
    };
    let env = &written[app]["environment"];
    let listed = items(env).filter_map(|it| it.as_str()?.split_once('='));
    let listed = listed.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let mapped =
        entries(env).filter(|it| !it.1.is_null()).map(|(name, it)| (name.clone(), text(it)));
    let in_our_syntax = |value: &str| {
        let value = pattern!(r"(\$\{\w+):?\?[^}]*").replace_all(value, "$1");
        let braced =
            |name: &str, default: Option<&str>| format!("${{{name}:-{}}}", default.unwrap_or(""));
        Vec::from_iter(value.split("$$").map(|part| shell::substitute(part, braced))).join("$")
    };
    let valid = listed.chain(mapped).filter(|(name, _)| is_identifier(name));
    valid.map(|(name, value)| (name, in_our_syntax(&value))).collect()
}

fn take(draft: &mut Draft, name: &str, service: &Value, env: &Env) {
    let database = databases::of_image(image_name(service));
    let mut ports = ports(service);
    // Not a free port: an app that fell back on the usual one would meet the user's own server.
    let opened = database.map(|it| it.port).filter(|_| service.get("ports").is_none());
    ports.extend(opened.map(|port| (port, port)));
    let found = addresses(name, &ports, database, env);
    // Compose fills in its variables from this file.
    let needs_dotenv = found.values().any(|it| it.contains(":-")) && Path::new(".env").is_file();
    if needs_dotenv && !draft.env_files.iter().any(|it| it == ".env") {
        draft.env_files.insert(0, ".env".to_owned());
    }
    let (name, is_addressed) = (our_name(name), !found.is_empty());
    draft.env.extend(found);
    draft.compose_ports.extend(ports.iter().map(|it| it.0));
    draft.services.iter_mut().for_each(|it| it.after.push(name.clone()));
    draft.names.insert(port_variable(&name), 1);
    let port = ports.first().map(|it| it.0);
    draft.containers.push(Container { name, database, port, opened, is_addressed });
}

/// The app's variables that lead to this service, as they must be outside Compose's network.
fn addresses(name: &str, ports: &[(u16, u16)], database: Option<&Database>, env: &Env) -> Env {
    let outside = |inside: Option<&str>| {
        let inside = inside.map_or(database.map(|it| it.port), |it| it.parse().ok())?;
        let at = ports.iter().position(|it| it.1 == inside)?;
        let first = format!("${{{}}}", port_variable(&our_name(name)));
        Some(if at == 0 { first } else { ports[at].0.to_string() })
    };
    let mut found = Env::new();
    for (variable, value) in env {
        let url = pattern!(r"^(.*://(?:.*@)?)([\w.-]+)(?::(\d+))?([/?].*)?$").captures(value);
        let prefix = variable.strip_suffix("HOST").or(variable.strip_suffix("SERVER"));
        if let Some(url) = url.filter(|url| &url[2] == name) {
            let part = |at| url.get(at).map(|it| it.as_str());
            let moved = |port| format!("{}localhost:{port}{}", &url[1], part(4).unwrap_or(""));
            found.extend(outside(part(3)).map(|port| (variable.clone(), moved(port))));
        } else if let Some(prefix) = prefix.filter(|prefix| value == name && !prefix.is_empty()) {
            let port_name = format!("{prefix}PORT");
            let inside = env.get(&port_name).map(String::as_str);
            // With no variable for its port, the app cannot follow one that Compose has moved.
            let can_follow = inside.is_some() || ports.iter().all(|it| it.0 == it.1);
            let Some(port) = outside(inside).filter(|_| can_follow) else { continue };
            let related = env.iter().filter(|it| it.0.starts_with(prefix) && *it.0 != port_name);
            for (name, value) in related {
                found.entry(name.clone()).or_insert_with(|| value.clone());
            }
            found.insert(variable.clone(), "localhost".to_owned());
            // The harness itself sets `DB_PORT` for a service `db`.
            if port != format!("${{{port_name}}}") {
                found.insert(port_name, port);
            }
        }
    }
    found
}

/// Each fixed port of the host, and the one inside.
fn ports(service: &Value) -> Vec<(u16, u16)> {
    let pair =
        |it: &Value| text(&it["published"]).parse().ok().zip(text(&it["target"]).parse().ok());
    items(&service["ports"]).map_while(pair).collect()
}

fn is_built(service: &Value) -> bool {
    service.get("build").is_some()
}

fn image_name(service: &Value) -> &str {
    let last = service["image"].as_str().and_then(|image| image.rsplit('/').next());
    last.and_then(|it| it.split([':', '@']).next()).unwrap_or("")
}
