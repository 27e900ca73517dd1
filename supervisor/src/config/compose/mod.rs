//! The services of a project's Compose files, as services of the run. Compose only reads the files
//! and builds images, so it never meets the developer's own stack.

mod composed;
mod mounts;
mod project;
mod service;
mod settings;

use std::ffi::OsString;
use std::path::Path;

use super::error::ConfigError;
use super::keys::Config;
pub use composed::{Composed, MovedPort};
use project::Project;
pub use project::{entries, items, text};
pub use service::our_name;

/// `dir` is that of the file which has the key. A service of that file adds to Compose's.
pub(super) fn add_services(
    config: &mut Config,
    dir: &Path,
    variables: Vec<(OsString, OsString)>,
) -> Result<Composed, ConfigError> {
    let Some(key) = &config.compose else { return Ok(Composed::default()) };
    let Some((project, mut composed)) = Project::read(key, dir, variables)? else {
        return Ok(Composed::default());
    };
    let services = config.services.get_or_insert_default();
    for name in project.services().keys() {
        let ours = service::our_name(name);
        let known = services.keys().find(|it| ***it == ours).cloned();
        let service = services.entry(known.unwrap_or(key.with(ours))).or_default();
        service::fill_in(service, name, &project, key, &mut composed)?;
    }
    Ok(composed)
}
