//! A service that has an `image`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use neo_harness_runstate::Token;
use neo_harness_runstate::internal::engine::Resources;
use neo_harness_runstate::internal::model::{
    Port, Protocol, ResourceKind, ResourceOwner, Role, RunId, ServiceKind,
};

use super::checks::Checks;
use super::scope::Scope;
use super::service::ServicePlan;
use super::stack::Plan;
use super::variables::service_variable;
use crate::config::{At, ConfigError, Text};
use crate::model::{Container, Mount, MountSource, Publication};
use crate::probe::{Awaited, Check, ContainerCheck, Probe};

/// The beginning of the name of all that a run has at an engine.
fn prefix(run: RunId) -> String {
    format!("neo-harness-{run}")
}

fn container_name(run: RunId, service: &str) -> String {
    format!("{}-{service}", prefix(run))
}

fn volume_name(run: RunId, name: &str) -> String {
    format!("{}.{name}", prefix(run))
}

impl ServicePlan {
    /// `<NAME>_CONTAINER`, with its value.
    pub(super) fn container_variable(&self, run: RunId) -> Option<(String, String)> {
        let name = &self.rules.name;
        self.config
            .image
            .as_ref()
            .map(|_| (service_variable(name, "CONTAINER"), container_name(run, name)))
    }

    /// The port of the host on which the engine publishes this one.
    fn at_engine(&self, port: Port) -> Port {
        Port {
            number: self.ports.relayed.get(&port.number).copied().unwrap_or(port.number),
            ..port
        }
    }
}

impl Plan {
    /// `None` for a service that is no container.
    pub fn container_record(&self, service: usize) -> Option<PathBuf> {
        self.record_of(&self.services[service])
    }

    fn record_of(&self, service: &ServicePlan) -> Option<PathBuf> {
        let (_, name) = service.container_variable(self.dir.id())?;
        Some(Resources::at(self.dir.path()).path(ResourceKind::Container, &name))
    }

    /// What a long-running container must pass beside its own probes, which only reach a proxy.
    pub(super) fn container_probes(&self, service: &ServicePlan, checks: &Checks) -> Vec<Probe> {
        let record = self.record_of(service).filter(|_| service.rules.role != Role::Oneshot);
        let Some(record) = record else { return Vec::new() };
        let behind = |port: Port| Awaited::Published {
            host: service.at_engine(port),
            reached_at: port.number,
        };
        let main = match (service.ports.known.main, &service.config.ready) {
            (Some(port), _) => behind(port),
            (None, Some(_)) => Awaited::Nowhere,
            (None, None) => Awaited::Exposed,
        };
        let probed = checks.ready.iter().filter_map(|probe| probe.check.place());
        let visited = Vec::from_iter(probed.chain(checks.live.places()).filter_map(|it| it.port()));
        let others = service.ports.known.labelled.values().filter(|port| visited.contains(port));
        let probe = |(index, awaited)| {
            Probe {
            label: "the container".to_owned(),
            hint: matches!(awaited, Awaited::Exposed).then_some(
                "without `port` or `ready`, a container must listen on a port that its image exposes; `ready = []` drops that",
            ),
            check: Check::Container(ContainerCheck { record: record.clone(), awaited, must_accept: false, is_main: index == 0 }),
        }
        };
        [main].into_iter().chain(others.copied().map(behind)).enumerate().map(probe).collect()
    }

    pub(super) fn bind_container(
        &self,
        service: &ServicePlan,
        scope: &Scope<'_>,
        token: &Token,
    ) -> Result<Option<Container>, ConfigError> {
        let ServicePlan { rules, config, ports, .. } = service;
        let Some(written) = &config.image else { return Ok(None) };
        let expand = |text: &Text| scope.expand(text.as_str(), text);
        let (image, run) = (expand(written)?, self.dir.id());
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-/:@".contains(c);
        if !image.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !image.chars().all(is_plain)
            || image.contains("..")
        {
            let error = ConfigError::new(format!("`{image}` is no name of an image"));
            return Err(error.help("for example: \"postgres:18\"").at(written));
        }
        if self.network.is_some() && ports.known.all().any(|port| port.protocol == Protocol::Udp) {
            let error =
                format!("{} has a UDP port, which cannot lead into an isolated run", rules.name);
            return Err(ConfigError::new(error).help("pass --no-isolate").at(written));
        }
        let name = container_name(run, &rules.name);
        let volumes = config.volumes.iter().flat_map(At::items);
        let mounts =
            volumes.map(|text| self.mount(service, &name, &text, scope).map_err(|it| it.at(&text)));
        let publication = |port| Publication {
            host: service.at_engine(port),
            inside: ports.inside.get(&port).copied(),
        };
        let compose = config.compose.as_deref().cloned().unwrap_or_default();
        let private = |mut mount: Mount| {
            if let MountSource::Volume(name) = &mut mount.source {
                *name = volume_name(run, name);
            }
            Ok(mount)
        };
        let mounts = compose.mounts.into_iter().map(private).chain(mounts);
        let mut mounts: Vec<_> = mounts.collect::<Result<_, _>>()?;
        let data_dir = config.data.as_ref().map(|data| expand(&data.dir)).transpose()?;
        let data_dir = data_dir.map(|dir| dir.trim_end_matches('/').to_owned());
        if let Some(target) =
            data_dir.clone().filter(|dir| mounts.iter().all(|it| it.target != *dir))
        {
            mounts.push(Mount {
                source: MountSource::Volume(Container::own_volume(&name, &target)),
                target,
                is_read_only: false,
            });
        }
        let env: BTreeMap<_, _> = compose.env.into_iter().chain(scope.own_only()).collect();
        let mut containers =
            self.services.iter().filter(|it| it.rules.kind == ServiceKind::Container);
        Ok(Some(Container {
            owner: ResourceOwner {
                entry: self.entry.as_str().to_owned(),
                ownership_token: token.as_str().to_owned(),
                engine: self.engine.clone().unwrap_or_default(),
                root: self.checkout.root.clone(),
                run,
                name: rules.name.clone(),
            },
            args: config.args.as_ref().map(|args| args.iter().map(expand).collect()).transpose()?,
            env: env.into_iter().collect(),
            aliases: [rules.name.clone()]
                .into_iter()
                .chain(compose.aliases)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            platform: compose.platform,
            build: compose.build,
            settings: compose.settings.to_string(),
            may_finish: compose.may_finish,
            ports: ports.known.all().map(publication).collect(),
            mounts,
            data_dir,
            // An engine has addresses for only some 30 networks, so a lone container gets none.
            network: (config.compose.is_some() || containers.nth(1).is_some()).then(|| prefix(run)),
            knows_host: self.network.is_none(),
            stop_signal: config.stop_signal.as_ref().map(|_| rules.stop.signal as i32),
            name,
            image,
        }))
    }

    fn mount(
        &self,
        service: &ServicePlan,
        container: &str,
        written: &Text,
        scope: &Scope<'_>,
    ) -> Result<Mount, ConfigError> {
        let text = scope.expand(written.as_str(), written)?;
        let refuse = |why: &str| {
            ConfigError::new(format!("`{text}` is no mount: {why}")).help(
                "write \"./PATH:/INSIDE\", \"NAME:/INSIDE\" or \"/INSIDE\", perhaps with \":ro\"",
            )
        };
        let (places, is_read_only) = match text.rsplit_once(':') {
            Some((places, mode @ ("ro" | "rw"))) => (places, mode == "ro"),
            _ => (text.as_str(), false),
        };
        let (source, target) =
            places.rsplit_once(':').map_or((None, places), |it| (Some(it.0), it.1));
        let target = target.trim_end_matches('/').to_owned();
        if !target.starts_with('/') {
            return Err(refuse("the path inside must be absolute"));
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        };
        let source = match source {
            None => MountSource::Volume(Container::own_volume(container, &target)),
            Some(path) if path.starts_with(['.', '/']) => {
                let path: PathBuf =
                    service.context.base.dir_of(written).join(path).components().collect();
                let is_made_later = scope.guessed.is_some()
                    || path.starts_with(self.tmp_path()) && self.engine.is_none();
                if !is_made_later && !path.exists() {
                    return Err(ConfigError::new(format!("{} does not exist", path.display())));
                }
                MountSource::Path(path)
            }
            Some(name) if is_name(name) => MountSource::Volume(volume_name(self.dir.id(), name)),
            Some(_) => return Err(refuse("a path on this machine begins with `.` or `/`")),
        };
        Ok(Mount { source, target, is_read_only })
    }
}
