//! What the project in the working directory holds. Paths are relative to it.

mod calls;
pub mod files;
mod manager;
mod package;
mod python;
mod runner_config;

use std::cell::Cell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub use calls::{Call, Program};
pub use files::here;
pub use manager::Manager;
pub use package::Package;
pub use python::PythonApp;
pub use runner_config::{PlaywrightConfig, cypress_config};

use crate::config::ConfigError;

/// Scripts that call each other multiply the work. A unit is about one byte of a script's text.
const MOST_WORK: usize = 8_000_000;

pub struct Project {
    /// The package here, if any, and then the members of its workspace.
    pub packages: Vec<Package>,
    pub manager: Manager,
    pub python: Option<PythonApp>,
    /// The working directory and those above it that may belong to the same workspace.
    pub homes: Vec<PathBuf>,
    /// Where each directory's package is in `packages`.
    index: HashMap<PathBuf, usize>,
    work: Cell<usize>,
}

impl Project {
    pub fn read() -> Result<Self, ConfigError> {
        let mut packages = Vec::from_iter(Package::read(here())?);
        let members = package::members(packages.first());
        packages.extend(members);
        let homes = homes();
        let index = packages.iter().map(|package| package.dir.clone()).zip(0..).collect();
        let (manager, python) = (Manager::find(&homes), PythonApp::find());
        Ok(Self { packages, manager, python, homes, index, work: Cell::new(0) })
    }

    /// Counts work that is about to be done. After a no, answers are incomplete.
    pub fn affords(&self, work: usize) -> bool {
        self.work.set(self.work.get().saturating_add(work));
        self.work.get() <= MOST_WORK
    }

    pub fn root(&self) -> Option<&Package> {
        self.packages.first().filter(|package| package.dir == here())
    }

    pub fn depends_on(&self, name: &str) -> bool {
        let lists = |it: &Package| {
            ["dependencies", "devDependencies"]
                .iter()
                .any(|key| it.manifest[key].get(name).is_some())
        };
        self.packages.iter().any(lists)
            || self.python.as_ref().is_some_and(|it| it.depends_on(name))
    }

    pub fn members(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.dir != here())
    }

    /// The package in `dir`, which need not be a member.
    pub fn package(&self, dir: &Path) -> Option<Package> {
        let known = self.index.get(dir).map(|&at| self.packages[at].clone());
        known.or_else(|| Package::read(dir).ok()?)
    }
}

/// A stray lockfile further up, as in a home directory, says nothing about this project.
fn homes() -> Vec<PathBuf> {
    let cwd = std::env::current_dir().unwrap_or_default();
    let mut homes = Vec::new();
    for dir in cwd.ancestors() {
        let is_workspace = dir.join("pnpm-workspace.yaml").is_file()
            || matches!(Package::read(dir), Ok(Some(it)) if !it.manifest["workspaces"].is_null());
        let is_checkout = dir.join(".git").exists();
        if dir == cwd || is_workspace || is_checkout {
            homes.push(dir.to_owned());
        }
        if is_workspace || is_checkout {
            break;
        }
    }
    homes
}
