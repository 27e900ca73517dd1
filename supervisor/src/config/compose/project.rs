//! Having Compose read its files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Map, Value};

use super::composed::Composed;
use crate::config::error::ConfigError;
use crate::config::keys::{ComposeChoice, OneOrMore};
use crate::config::shape::{At, Loose, Text};
use crate::model::hide_passwords;

const INSTALL: &str = "install Docker's client and its Compose plugin, version 2 or later";

pub struct Project {
    /// With overrides merged, variables put in, and every key in its long form. A `$` is `$$`.
    pub model: Value,
    pub dir: PathBuf,
}

impl Project {
    /// `None` for `compose = false`.
    pub fn read(
        key: &At<Loose<Vec<Text>, ComposeChoice>>,
        dir: &Path,
        variables: Vec<(OsString, OsString)>,
    ) -> Result<Option<(Self, Composed)>, ConfigError> {
        let of_files =
            |files| ComposeChoice { files: Some(key.with(files)), ..ComposeChoice::default() };
        let choice = match key.value.clone() {
            Loose::Text(word) if word == "false" => return Ok(None),
            Loose::Text(word) if word == "true" => ComposeChoice::default(),
            Loose::Text(file) => of_files(Loose::Text(file)),
            Loose::List(files) => of_files(Loose::List(files)),
            Loose::Table(choice) => choice,
        };
        let texts = |list: &Option<OneOrMore>| {
            Vec::from_iter(list.iter().flat_map(At::items).map(|it| it.as_str().to_owned()))
        };
        let files = Vec::from_iter(texts(&choice.files).iter().map(|file| dir.join(file)));
        let mut command = Command::new("docker");
        command.arg("compose").args(files.iter().map(|file| format!("--file={}", file.display())));
        command.args(texts(&choice.profiles).iter().map(|name| format!("--profile={name}")));
        command.args(["config", "--format=json", "--"]).args(texts(&choice.services));
        let output =
            command.env_clear().envs(variables).current_dir(dir).stdin(Stdio::null()).output();
        let output = output.map_err(|cause| {
            ConfigError::new(format!("`compose` needs `docker`, which cannot be run: {cause}"))
                .help(INSTALL)
        })?;
        let said = hide_passwords(String::from_utf8_lossy(&output.stderr).trim());
        let model: Value = match serde_json::from_slice(&output.stdout) {
            Ok(model) if output.status.success() => model,
            _ if ["unknown flag", "unknown command", "not a docker command"]
                .iter()
                .any(|it| said.contains(it)) =>
            {
                return Err(
                    ConfigError::new("`compose` needs Compose, which `docker` lacks").help(INSTALL)
                );
            }
            _ => return Err(ConfigError::new(format!("Compose says: {said}"))),
        };
        let parents = files.iter().filter_map(|file| file.parent());
        let directories = Vec::from_iter([dir].into_iter().chain(parents).map(Path::to_owned));
        // A variable that is not set becomes empty, of which Compose only warns.
        let unset = said.lines().filter(|line| line.contains("is not set"));
        let text = |line: &str| {
            line.split_once("msg=").map_or(line, |it| it.1).replace("\\\"", "`").replace('"', "")
        };
        let mut notes = Vec::from_iter(unset.map(|line| format!("Compose says: {}", text(line))));
        notes.sort();
        notes.dedup();
        let project = Self { model, dir: dir.to_owned() };
        Ok(Some((project, Composed { notes, directories, moved_ports: Vec::new() })))
    }

    pub fn services(&self) -> Map<String, Value> {
        self.model["services"].as_object().cloned().unwrap_or_default()
    }
}

/// As the container is to get it.
pub fn unescaped(value: &Value) -> Value {
    match value {
        Value::String(text) => text.replace("$$", "$").into(),
        Value::Array(items) => items.iter().map(unescaped).collect(),
        Value::Object(table) => {
            Value::Object(table.iter().map(|(key, it)| (key.clone(), unescaped(it))).collect())
        }
        other => other.clone(),
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// Compose writes some numbers as strings, and some not.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// For what a run cannot take over, or cannot make its own.
pub fn refusal(service: &str, what: &str) -> ConfigError {
    ConfigError::new(format!("Compose's service {service} has {what}")).help(
        "leave the service out with `compose.services`, or add a file to `compose.files` that resets that key with `!reset`",
    )
}
