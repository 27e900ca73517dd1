//! What makes a container stale, beside its files and settings.

use std::path::{Path, PathBuf};

use neo_harness_runstate::internal::engine::{Resources, image_id};
use neo_harness_runstate::internal::model::ResourceKind;
use neo_harness_runstate::internal::store::RunDir;
use serde::{Deserialize, Serialize};

use super::named::normal;
use crate::model::Container;

#[derive(Serialize, Deserialize)]
pub struct ContainerBaseline {
    name: String,
    engine: PathBuf,
    image: String,
    /// `None` if it had yet to be pulled.
    image_id: Option<String>,
    has_listed_volume: bool,
    /// What it mounts where database images look for scripts to run on empty data.
    init_scripts: Vec<PathBuf>,
    /// Of its image's build.
    pub context: Option<PathBuf>,
}

impl ContainerBaseline {
    pub fn of(container: &Container) -> Self {
        let scripts = container.bound_paths().filter(|(_, target)| target.contains("initdb"));
        Self {
            name: container.name.clone(),
            engine: container.owner.engine.clone(),
            image: container.image.clone(),
            image_id: image_id(&container.owner.engine, &container.image),
            context: container.build.as_ref().map(|build| normal(&build.context)),
            has_listed_volume: container.volumes().next().is_some(),
            init_scripts: scripts.map(|(path, _)| normal(path)).collect(),
        }
    }

    /// Whether a pull or a build has given its image's name to another image.
    pub fn has_new_image(&self, run: &RunDir) -> bool {
        let recorded = || {
            let path = Resources::at(run.path()).path(ResourceKind::Container, &self.name);
            Resources::read(&path).ok()?.image
        };
        let compare = || {
            Some(image_id(&self.engine, &self.image)? != self.image_id.clone().or_else(recorded)?)
        };
        // A build's tag is shared by the checkout's runs, and its sources say more.
        self.context.is_none() && compare() == Some(true)
    }

    pub fn is_built_from(&self, path: &Path) -> bool {
        self.context.as_ref().is_some_and(|dir| path.starts_with(dir))
    }

    pub fn is_init_script(&self, path: &Path) -> bool {
        self.init_scripts.iter().any(|script| path.starts_with(script))
    }

    /// Only its records tell of the volumes that its image has asked for.
    pub fn has_volume(&self, run: &RunDir) -> bool {
        let own = format!("{}.", self.name);
        let records =
            Resources::at(run.path()).paths().into_iter().flat_map(|it| Resources::read(&it));
        self.has_listed_volume
            || records
                .into_iter()
                .any(|it| it.kind == ResourceKind::Volume && it.name.starts_with(&own))
    }
}
