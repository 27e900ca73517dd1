//! The variables that all children of a run share, and the names of those that it gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;

use neo_harness_runstate::StateDir;
use neo_harness_runstate::internal::model::RunId;
use neo_harness_runstate::internal::store::RunDir;

use super::env_files::EnvFiles;
use super::expand::{ExpandError, expand};
use crate::config::{EnvTable, Text};
use crate::model::{is_secret_name, note_secret};

/// The layers that all children share.
#[derive(Clone, Debug)]
pub struct Variables {
    pub(super) dir: RunDir,
    pub(super) env_files: EnvFiles,
    pub(super) env: EnvTable,
    pub(super) path: Vec<Text>,
    pub(super) caller: BTreeMap<OsString, OsString>,
    pub(super) harness: BTreeMap<String, String>,
    /// The ports of the services that were left out, and the values that name those.
    pub(super) withheld: Vec<String>,
    /// The variables that services capture from their output.
    pub(super) captured: BTreeSet<String>,
    /// The variables that name the ports of the services which are no installed servers.
    pub(super) app_ports: Vec<String>,
}

impl Variables {
    pub fn new(state: &StateDir, run: RunId) -> Self {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let harness = [
            ("NEO_HARNESS_RUN", run.to_string()),
            ("NEO_HARNESS_STATE_DIR", text(state.path())),
            ("NEO_HARNESS_TMP", text(&state.run(run).tmp_path())),
        ];
        let mut caller: BTreeMap<_, _> = std::env::vars_os().collect();
        // An outer run's file is not this run's.
        caller.remove(OsStr::new("NEO_HARNESS_ENV"));
        let texts = caller.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
        texts.filter(|(name, _)| is_secret_name(name)).for_each(|(name, it)| note_secret(name, it));
        Self {
            app_ports: Vec::new(),
            dir: state.run(run),
            env_files: EnvFiles::default(),
            path: Vec::new(),
            env: EnvTable::new(),
            caller,
            withheld: Vec::new(),
            captured: BTreeSet::new(),
            harness: harness.map(|(key, value)| (key.to_owned(), value)).into(),
        }
    }

    /// Adds to the harness's layer.
    pub fn export(&mut self, variables: impl IntoIterator<Item = (String, String)>) {
        self.harness.extend(variables);
    }

    /// Until it is exported, no other value may stand in for it.
    pub(super) fn unset_until_known(&mut self, name: &str) {
        self.caller.remove(OsStr::new(name));
        self.env_files.remove(&[name.to_owned()]);
        self.harness.remove(name);
        self.captured.insert(name.to_owned());
    }

    pub(super) fn is_awaited(&self, name: &str) -> bool {
        self.captured.contains(name) && !self.harness.contains_key(name)
    }

    /// A top-level value that names a port which is left out is left out too.
    pub(super) fn withhold_what_depends_on_the_withheld(&mut self) {
        for line in std::mem::take(&mut self.env_files.ordered) {
            if line.expand_in.is_none() || !self.needs_the_withheld(&line.value) {
                self.env_files.ordered.push(line);
            } else {
                self.withhold(&line.name);
            }
        }
        for (name, text) in std::mem::take(&mut self.env) {
            match self.needs_the_withheld(text.as_str()) {
                true => self.withhold(&name),
                false => drop(self.env.insert(name, text)),
            }
        }
    }

    fn needs_the_withheld(&self, text: &str) -> bool {
        let lookup = |name: &str| self.withheld.iter().all(|it| it != name).then(String::new);
        matches!(expand(text, &lookup), Err(ExpandError::Unset(_)))
    }

    /// Removes a variable that would point at something that this run did not start.
    pub fn withhold(&mut self, name: &str) {
        self.caller.remove(OsStr::new(name));
        self.env_files.remove(&[name.to_owned()]);
        self.withheld.push(name.to_owned());
    }
}

/// `api-v2` and `url` give `API_V2_URL`.
pub(super) fn service_variable(service: &str, suffix: &str) -> String {
    format!("{service}_{suffix}").to_ascii_uppercase().replace('-', "_")
}

pub fn port_variable(service: &str, label: Option<&str>) -> String {
    service_variable(service, &label.map_or("PORT".to_owned(), |label| format!("{label}_PORT")))
}
