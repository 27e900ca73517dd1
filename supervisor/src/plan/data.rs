//! A service's `data`.

use std::path::{Component, PathBuf};

use neo_harness_runstate::internal::model::Role;

use super::stack::Plan;
use crate::config::ConfigError;
use crate::model::{Container, DataPlace, MountSource};

impl Plan {
    /// The service and its steps, in the order of their starts.
    pub fn data_members(&self, owner: usize) -> Vec<usize> {
        self.order
            .iter()
            .copied()
            .filter(|&it| self.services[it].rules.data_of == Some(owner))
            .collect()
    }

    pub fn caches_data(&self, owner: usize) -> bool {
        self.services[owner].config.data.as_ref().is_some_and(|data| data.cache == Some(true))
    }

    /// `None` for a service without `data`.
    pub fn data_place(&self, owner: usize) -> Result<Option<DataPlace>, ConfigError> {
        let service = &self.services[owner];
        let Some(written) = service.config.data.as_ref().map(|data| &data.dir) else {
            return Ok(None);
        };
        if service.rules.may_reuse() || service.config.external == Some(true) {
            return Err(
                ConfigError::new("`data` is for a server that is the run's own").at(written)
            );
        }
        if let Some(container) =
            service.config.image.as_ref().map(|_| self.sketch(owner)).transpose()?
        {
            return container
                .container
                .map(|it| volume_of(it).map_err(|error| error.at(written)))
                .transpose();
        }
        let (dir, tmp) = (
            PathBuf::from(self.variables.expand_early(written, &service.context)?),
            self.tmp_path(),
        );
        let is_below = |rest: &std::path::Path| {
            rest != "" && rest.components().all(|it| matches!(it, Component::Normal(_)))
        };
        if !dir.strip_prefix(&tmp).is_ok_and(is_below) {
            let error = ConfigError::new(
                "`dir` is replaced at each reset, so it must be below the run's own directory",
            );
            return Err(error.help("for example: dir = \"${NEO_HARNESS_TMP}/pg\"").at(written));
        }
        let is_step = |&it: &usize| self.services[it].rules.data_of == Some(owner);
        Ok(Some(DataPlace::Directory {
            user: service.context.user.as_ref().map(|it| (it.credentials.uid, it.credentials.gid)),
            is_made_by_a_step: service.rules.after.iter().any(is_step),
            dir: dir.components().collect(),
            tmp,
        }))
    }

    /// These services and all that they need, with the steps that fill those, in the order of their starts.
    pub fn made_from(&self, members: &[usize]) -> Vec<usize> {
        let (mut pending, mut is_seen) = (members.to_vec(), vec![false; self.services.len()]);
        while let Some(service) = pending.pop() {
            if !std::mem::replace(&mut is_seen[service], true) {
                pending.extend(&self.services[service].rules.after);
                pending.extend(self.data_members(service));
            }
        }
        self.order.iter().copied().filter(|&it| is_seen[it]).collect()
    }

    /// What earlier one-shots have exported to these services, without what differs in each run.
    pub fn given_to(&self, members: &[usize]) -> Vec<(String, String)> {
        let earlier = self.made_from(members).into_iter().filter(|it| !members.contains(it));
        let given = earlier.flat_map(|service| self.exports_of(service));
        let plain =
            |text: String| self.particulars().iter().fold(text, |text, it| text.replace(it, ""));
        given.map(|(name, value)| (name, plain(value))).collect()
    }

    /// Of a one-shot that has succeeded.
    pub fn exports_of(&self, service: usize) -> Vec<(String, String)> {
        let read = || {
            crate::config::env_file::read_exports(&self.exports_path(service), &mut |_| false).ok()
        };
        let all = (self.services[service].rules.role == Role::Oneshot).then(read).flatten();
        all.into_iter().flatten().filter(|(name, _)| !name.starts_with("NEO_HARNESS_")).collect()
    }

    /// The texts that mean something only in this run.
    pub fn particulars(&self) -> Vec<String> {
        let ports = self.services.iter().flat_map(|it| &it.ports.automatic).map(u16::to_string);
        let paths =
            [self.tmp_path(), self.checkout.root.clone()].map(|it| it.display().to_string());
        paths.into_iter().chain([self.dir.id().to_string()]).chain(ports).collect()
    }
}

fn volume_of(container: Container) -> Result<DataPlace, ConfigError> {
    let dir = container.data_dir.clone().unwrap_or_default();
    let mut mounts = container.mounts.iter();
    match mounts.rfind(|mount| mount.target == dir).map(|mount| mount.source.clone()) {
        Some(MountSource::Volume(name)) if dir.starts_with('/') => Ok(DataPlace::Volume { name, dir, container: container.into() }),
        _ => Err(ConfigError::new("`dir` is replaced at each reset, so it must be the path of a volume inside the container")
            .help("for example: dir = \"/var/lib/postgresql\"")),
    }
}
