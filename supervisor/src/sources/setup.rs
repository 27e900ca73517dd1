//! A config with its env files and its caller's variables, as digests that can be compared.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use neo_harness_runstate::internal::store::RunView;
use serde::{Deserialize, Serialize};

use super::profile::{Class, Profile};
use super::snapshot::digest;
use crate::config::{
    At, Config, ConfigError, DataConfig, EnvFileList, PathBase, ServiceConfig, SourceFile, env_file,
};
use crate::model::names::SHELL_VARIABLES;
use crate::plan::{
    StackRequest, bare_references, commands_of, port_variable, references, source_patterns,
};
use crate::sys::is_stream;

/// A digest of each variable that a service would get from whoever has started the run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Caller(BTreeMap<String, u64>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub profiles: Vec<Profile>,
    /// What a live run cannot take a change of.
    shape: Vec<(String, u64)>,
    /// Of all that the run's plan is made from.
    pub digest: u64,
    /// The config's own files. What they say of a service is in its settings.
    pub(super) config_files: Vec<PathBuf>,
    /// The caller's variables that the config names.
    named: Vec<String>,
}

fn own_variables() -> impl Iterator<Item = (String, String)> {
    let all = std::env::vars_os();
    all.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

impl Caller {
    /// This process's.
    pub fn of(request: &StackRequest) -> Self {
        let is_own = |(name, _): &(String, _)| {
            request.overrides.withheld.iter().all(|it| it != name.as_str())
        };
        Self::default().with(&own_variables().filter(is_own).collect())
    }

    pub fn with(&self, changed: &BTreeMap<String, String>) -> Self {
        let changed = changed.iter().map(|(name, value)| (name.clone(), digest(value)));
        Self(self.0.clone().into_iter().chain(changed).collect())
    }

    /// This process's variables that differ. What the run has exported is not this process's own.
    pub fn changes_here(&self, run: &RunView) -> BTreeMap<String, String> {
        let is_changed = |(name, value): &(String, String)| {
            self.0.get(name) != Some(&digest(value))
                && !run.has_exported(name.as_ref(), value.as_ref())
        };
        own_variables().filter(is_changed).collect()
    }
}

/// Whether the config, or one of its env files, is a pipe.
pub fn is_read_only_once(request: &StackRequest) -> bool {
    let (config, base) = (&request.loaded.config, request.loaded.path_base(&request.checkout));
    let services = config.services.iter().flatten().map(|(_, service)| &service.env_file);
    let tests = config.test.iter().chain(config.tests.iter().flat_map(|all| all.values()));
    let lists =
        services.chain(tests.map(|test| &test.env_file)).chain([&config.env_file]).flatten();
    let env_files = lists.flat_map(EnvFileList::files).map(|file| base.resolve(&file.path).value);
    let mut paths = env_files.chain(request.loaded.files().map(|file| file.path.clone()));
    paths.any(|path| is_stream(&path))
}

struct Reader<'a> {
    config: &'a Config,
    base: PathBase,
    caller: &'a Caller,
    /// A digest of each env file's values, and the variables that it sets or names.
    env_files: HashMap<PathBuf, (u64, Vec<String>)>,
    named: Vec<String>,
    /// The variables that the run gives its children, whatever the caller has.
    ports: Vec<String>,
}

impl Setup {
    pub fn read(request: &StackRequest, caller: &Caller) -> Result<Self, ConfigError> {
        let StackRequest { checkout, loaded, .. } = request;
        let (config, base) = (&loaded.config, loaded.path_base(checkout));
        let services = || config.services.iter().flatten();
        let ports = services().map(|(name, _)| port_variable(name, None)).collect();
        let mut reader =
            Reader { config, base, caller, env_files: HashMap::new(), named: Vec::new(), ports };
        let network =
            format!("{:?}", (config.isolate == Some(true), &config.publish, &config.host_ports));
        let mut shape =
            vec![("`isolate` or its ports".to_owned(), reader.with_variables(&network))];
        let mut profiles = Vec::new();
        for (name, service) in services() {
            let ServiceConfig { port, ports, oneshot, daemon, external, reuse, user, .. } = service;
            let mut fixed = |what: &str, value: String| {
                shape.push((format!("{what} {}", **name), reader.with_variables(&value)))
            };
            fixed("the service", String::new());
            fixed("the `data` of", format!("{:?}", service.data));
            fixed("a port of", format!("{:?}", (port, ports)));
            fixed(
                "the kind or user of",
                format!(
                    "{:?}",
                    (
                        [oneshot, daemon, external].map(|it| *it == Some(true)),
                        reuse,
                        user,
                        service.image.is_some()
                    )
                ),
            );
            let profile = reader.profile(name, service, &checkout.root);
            profiles.push(profile.map_err(|error| error.within(loaded.source.as_ref()))?);
        }
        let of_test = config
            .test
            .as_ref()
            .map(|test| reader.settings(format!("{test:?}"), &test.env_file, true));
        let of_all = reader.settings(format!("{config:?}"), &None, true);
        let digest = digest((&profiles, of_test.transpose()?, of_all?));
        let config_files = loaded.files().map(|file| file.path.clone()).collect();
        reader.named.sort();
        reader.named.dedup();
        Ok(Self { profiles, shape, digest, config_files, named: reader.named })
    }

    pub fn names(&self, variable: &str) -> bool {
        self.named.binary_search_by(|it| it.as_str().cmp(variable)).is_ok()
    }

    /// Says what has changed since `first` that a live run cannot take.
    pub fn misfit(&self, first: &Self) -> Option<String> {
        first_difference(&first.shape, &self.shape)
    }
}

pub(super) fn first_difference(old: &[(String, u64)], new: &[(String, u64)]) -> Option<String> {
    let [before, now] = [old, new].map(|all| all.iter().cloned().collect::<HashMap<_, _>>());
    let changed =
        new.iter().find(|(name, digest)| before.get(name).is_some_and(|old| old != digest));
    let added = || new.iter().find(|(name, _)| !before.contains_key(name));
    let removed = || old.iter().find(|(name, _)| !now.contains_key(name));
    (changed.map(|(name, _)| format!("{name} has changed")))
        .or_else(|| added().map(|(name, _)| format!("{name} was added")))
        .or_else(|| removed().map(|(name, _)| format!("{name} was removed")))
}

impl Reader<'_> {
    fn profile(
        &mut self,
        name: &str,
        service: &ServiceConfig,
        root: &Path,
    ) -> Result<Profile, ConfigError> {
        let Config { env, path, grace, ready_timeout, live_timeout, spare, on_crash, .. } =
            self.config;
        let is_oneshot = service.oneshot == Some(true);
        let class = match service.external {
            Some(true) => Class::Outside,
            _ if service.image.is_some() && !is_oneshot => Class::InstalledServer,
            _ => Class::of(
                name,
                &commands_of(name, service, &self.base)?,
                is_oneshot,
                self.follows_server(service),
            ),
        };
        // These three say only when it starts.
        let mut own =
            ServiceConfig { sources: None, rerun: None, autostart: None, ..service.clone() };
        own.grace = own.grace.or(grace.clone());
        own.live_timeout = own.live_timeout.or(live_timeout.clone()).filter(|_| !is_oneshot);
        own.ready_timeout = own.ready_timeout.or(ready_timeout.clone().filter(|_| !is_oneshot));
        let is_filled_by_it = |data: &At<DataConfig>| {
            data.filled_by.iter().flat_map(At::items).any(|it| it.as_str() == name)
        };
        let owner = self
            .config
            .services
            .iter()
            .flatten()
            .find(|(_, it)| it.data.as_ref().is_some_and(is_filled_by_it));
        let data_of = owner
            .map(|(owner, _)| owner.value.clone())
            .or(service.data.as_ref().map(|_| name.to_owned()));
        Ok(Profile {
            name: name.to_owned(),
            may_repeat: service.rerun.unwrap_or(class.may_repeat() || data_of.is_some()),
            data_of,
            after: needs(service).collect(),
            patterns: source_patterns(service, &self.base, root)?,
            settings: self.settings(
                format!(
                    "{:?}",
                    (own, env, Vec::from_iter(path.iter().flat_map(At::items)), spare, on_crash)
                ),
                &service.env_file,
                service.port.is_some(),
            )?,
            is_container: service.image.is_some(),
            is_oneshot,
            class,
        })
    }

    fn follows_server(&self, service: &ServiceConfig) -> bool {
        let (mut pending, mut seen): (Vec<_>, _) = (needs(service).collect(), Vec::new());
        while let Some(name) = pending.pop() {
            let mut all = self.config.services.iter().flatten();
            match all.find(|(known, _)| ***known == name).filter(|_| !seen.contains(&name)) {
                Some((_, needed)) if needed.oneshot != Some(true) => return true,
                Some((_, needed)) => pending.extend(needs(needed)),
                None => continue,
            }
            seen.push(name);
        }
        false
    }

    /// `keys` is the text of the keys that reach a child.
    fn settings(
        &mut self,
        keys: String,
        own_files: &Option<EnvFileList>,
        has_port: bool,
    ) -> Result<Vec<(String, u64)>, ConfigError> {
        let mut names = variables_in(&keys);
        let mut settings = vec![("its config".to_owned(), digest(&keys))];
        for file in self.config.env_file.iter().chain(own_files).flat_map(EnvFileList::files) {
            let (values, named) = self.env_file(self.base.resolve(&file.path).value)?;
            settings.push((file.path.value.clone(), digest((values, file.expand))));
            names.extend(named);
        }
        names.retain(|name| self.is_callers(name));
        names.sort();
        names.dedup();
        // A service with a port has its own `PORT`.
        names.retain(|name| name != "PORT" || !has_port);
        settings
            .extend(names.iter().map(|name| (format!("the variable {name}"), self.caller.0[name])));
        self.named.extend(names);
        Ok(settings)
    }

    fn is_callers(&self, name: &str) -> bool {
        self.caller.0.contains_key(name)
            && !SHELL_VARIABLES.contains(name)
            && !name.starts_with("NEO_HARNESS_")
            && !self.ports.iter().any(|port| port == name)
    }

    fn with_variables(&mut self, text: &str) -> u64 {
        let mut names = variables_in(text);
        names.retain(|name| self.is_callers(name));
        self.named.extend(names.iter().cloned());
        digest((text, Vec::from_iter(names.iter().map(|name| self.caller.0.get(name)))))
    }

    /// A file that is missing, or a pipe, has no values here. The plan says whether that is right.
    fn env_file(&mut self, path: PathBuf) -> Result<(u64, Vec<String>), ConfigError> {
        if !self.env_files.contains_key(&path) {
            let values = match path.is_file() && !is_stream(&path) {
                true => env_file::parse(&SourceFile::read(&path)?)?,
                false => BTreeMap::new(),
            };
            let named = values.values().flat_map(|value| references(value));
            let names =
                values.keys().map(String::as_str).chain(named).filter(|name| self.is_callers(name));
            let names = names.map(str::to_owned).collect();
            self.env_files.insert(path.clone(), (digest(&values), names));
        }
        Ok(self.env_files[&path].clone())
    }
}

fn needs(service: &ServiceConfig) -> impl Iterator<Item = String> {
    service.after.iter().flat_map(At::items).map(|name| name.as_str().to_owned())
}

fn variables_in(text: &str) -> Vec<String> {
    references(text).chain(bare_references(text)).map(str::to_owned).collect()
}
