//! Ways in which a stack with containers could reach the developer's own.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use super::child::Program;
use super::programs::Words;
use super::scope::Scope;
use super::service::ServicePlan;
use super::stack::{OldAddress, Plan};
use super::variables::port_variable;
use crate::config::{Composed, ConfigError, MovedPort, SourceFile, env_file};
use crate::model::names::SCHEME_PORTS;

impl Plan {
    pub(super) fn find_old_addresses(&self, composed: &Composed) -> Vec<OldAddress> {
        if composed.moved_ports.is_empty() || self.network.is_some() {
            return Vec::new();
        }
        let mut scope = Scope::new(&self.variables, &self.test.context);
        scope.apply();
        let files: BTreeSet<_> = composed
            .directories
            .iter()
            .flat_map(std::fs::read_dir)
            .flatten()
            .flatten()
            .map(|it| it.path())
            .collect();
        let mut found = Vec::new();
        for file in files.iter().filter(|file| is_env_file(file)) {
            let values =
                SourceFile::read(file).and_then(|it| env_file::parse(&it)).unwrap_or_default();
            for (variable, value) in values {
                let value =
                    scope.get(&variable).map_or(value, |it| it.to_string_lossy().into_owned());
                let moved = composed
                    .moved_ports
                    .iter()
                    .filter(|it| names_port(&variable, &value, it.number));
                found.extend(moved.map(|MovedPort { number, service, label }| OldAddress {
                    port: *number,
                    variable: variable.clone(),
                    file: file.display().to_string(),
                    new_port: port_variable(service, label.as_deref()),
                }));
            }
        }
        found
    }

    /// For containers that a command starts, which escape the run.
    pub(super) fn note_unmanaged_containers(&mut self) {
        for service in self.services.iter().filter(|service| service.config.image.is_none()) {
            let commands = service.commands();
            let (what, key) = match commands.iter().find_map(|it| docker_action(it)) {
                Some((true, words)) if words.iter().any(|it| it == "up") => {
                    ("`compose up`", "compose")
                }
                Some((false, [first, ..])) if first == "run" => ("`docker run`", "image"),
                _ => continue,
            };
            self.notes.push(format!(
                "{} runs {what}, whose containers the run can neither watch nor remove; use `{key}` instead",
                service.rules.name
            ));
        }
    }
}

/// Compose names a project after its directory, so this would delete the developer's own volumes.
pub(super) fn refuse_volume_removal(
    service: &ServicePlan,
    scope: &Scope<'_>,
) -> Result<(), ConfigError> {
    let Some(written) = &service.config.stop_command else { return Ok(()) };
    let removes_volumes = |words: &Words| {
        let Some((true, words)) = docker_action(words) else { return false };
        let has = |short: &str, long: &str| {
            words.iter().any(|it| it.starts_with(short) || it.starts_with(long))
        };
        words.iter().any(|it| it == "down")
            && has("-v", "--volumes")
            && !has("-p", "--project-name")
    };
    let has_project = scope.get("COMPOSE_PROJECT_NAME").is_some()
        || format!("{written:?}").contains("COMPOSE_PROJECT_NAME");
    if has_project || !Program::Command(written.clone()).commands().iter().any(removes_volumes) {
        return Ok(());
    }
    let error = ConfigError::new(
        "this would delete the volumes of the Compose stack that you develop with",
    );
    Err(error.at(written).help("replace the service with `compose = true`, or give both of its commands `-p smoke-$NEO_HARNESS_RUN`"))
}

/// Whether it is Compose, and the words that follow.
fn docker_action(command: &Words) -> Option<(bool, &[String])> {
    match (command.program(), &command.0[1..]) {
        ("docker-compose" | "podman-compose", words) => Some((true, words)),
        ("docker" | "podman", [first, words @ ..]) if first == "compose" => Some((true, words)),
        ("docker" | "podman", words) => Some((false, words)),
        _ => None,
    }
}

/// An example is read by no program.
fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(".env")
        && !["example", "sample", "template"].iter().any(|it| name.contains(it))
        && path.is_file()
}

fn names_port(variable: &str, value: &str, port: u16) -> bool {
    let local = r"(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])";
    let schemes = Vec::from_iter(SCHEME_PORTS.iter().filter(|it| it.1 == port).map(|it| it.0));
    let implied = format!(r"\b({})(\+\w+)?://([^/@]*@)?{local}([/?]|$)", schemes.join("|"));
    let matches = |pattern: &str| Regex::new(pattern).is_ok_and(|it| it.is_match(value));
    variable.ends_with("PORT") && value == port.to_string()
        || matches(&format!(r"(?i)({local}:|port=){port}(\D|$)"))
        || !schemes.is_empty() && matches(&implied)
}
