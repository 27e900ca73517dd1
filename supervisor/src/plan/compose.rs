//! Ways in which a stack with containers could reach the developer's own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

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
        let processes =
            self.services.iter().filter(|it| it.config.image.is_none()).map(|it| &it.context);
        let contexts = Vec::from_iter(self.test_contexts().chain(processes));
        let homes =
            contexts.iter().map(|it| it.cwd.as_ref().map_or(&it.default_cwd, |cwd| &cwd.value));
        let values = values_in_env_files(composed.directories.iter().chain(homes).collect());
        let mut found = Vec::new();
        for context in contexts {
            let mut scope = Scope::new(&self.variables, context);
            scope.apply();
            for (file, variable, value) in &values {
                let value = scope.get(variable).map_or(value.into(), |it| it.to_string_lossy());
                let moved = composed
                    .moved_ports
                    .iter()
                    .filter(|it| names_port(variable, &value, it.number));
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

/// In these directories, and in those directly below, which a command may enter. The lines are read
/// loosely, since the app's own reader may take more than ours.
fn values_in_env_files(directories: BTreeSet<&PathBuf>) -> Vec<(PathBuf, String, String)> {
    let entries =
        |dir: &PathBuf| std::fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
    let near = Vec::from_iter(directories.into_iter().flat_map(entries));
    let files = BTreeSet::from_iter(
        near.iter().flat_map(entries).chain(near.clone()).filter(|it| is_env_file(it)),
    );
    let mut values = Vec::new();
    for file in files.into_iter().flat_map(|file| SourceFile::read(&file)) {
        for (name, value) in file.text.lines().filter_map(|line| line.trim().split_once('=')) {
            let (name, value) = (
                name.trim_start_matches("export ").trim(),
                value.split(" #").next().unwrap_or_default(),
            );
            let value = value.trim().trim_matches(['"', '\'']).to_owned();
            values.extend(
                env_file::is_name(name).then(|| (file.path.clone(), name.to_owned(), value)),
            );
        }
    }
    values
}

/// An example is read by no program.
fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(".env")
        && !["example", "sample", "template"].iter().any(|it| name.contains(it))
        && path.is_file()
}

fn names_port(variable: &str, value: &str, port: u16) -> bool {
    static WRITTEN: LazyLock<Regex> = LazyLock::new(|| {
        let local = r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])";
        Regex::new(&format!(r"(?i)(?:{local}:|port=)([0-9]+)|([a-z0-9]+)(?:\+[a-z0-9]+)?://(?:[^/@]*@)?{local}(?:[/?]|$)")).expect("it is valid")
    });
    let is_it = |found: Captures<'_>| match (found.get(1), found.get(2)) {
        (Some(number), _) => number.as_str().parse() == Ok(port),
        (None, scheme) => scheme.is_some_and(|it| SCHEME_PORTS.contains(&(it.as_str(), port))),
    };
    variable.ends_with("PORT") && value.parse() == Ok(port)
        || WRITTEN.captures_iter(value).any(is_it)
}
