//! Which package manager the project uses, and how it is called.

use std::path::{Path, PathBuf};

use super::package::Package;
use crate::init::text::shell;

const LOCKFILES: [(&str, &str); 7] = [
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
    ("package-lock.json", "npm"),
    ("npm-shrinkwrap.json", "npm"),
    ("pnpm-workspace.yaml", "pnpm"),
];

#[derive(Clone, Copy)]
pub struct Manager {
    pub name: &'static str,
}

impl Manager {
    /// The nearest directory that names one decides.
    pub fn find(homes: &[PathBuf]) -> Self {
        let locked = |dir: &Path| LOCKFILES.iter().find(|(file, _)| dir.join(file).exists());
        let named = |dir: &PathBuf| declared(dir).or_else(|| Some(locked(dir)?.1));
        Self { name: homes.iter().find_map(named).unwrap_or("npm") }
    }

    pub fn run(self, script: &str) -> String {
        match (self.name, script) {
            ("npm", "start" | "test") => format!("npm {script}"),
            (name, _) => format!("{name} run {}", shell::quote(script)),
        }
    }

    /// A command that runs a dependency's program. It never downloads one.
    pub fn exec(self, command: &str) -> String {
        match self.name {
            // It may have no node_modules, whose `.bin` is on every child's PATH.
            "yarn" => format!("yarn {command}"),
            _ => command.to_owned(),
        }
    }

    /// The same for the user's own shell.
    pub fn exec_by_hand(self, command: &str) -> String {
        match self.name {
            "npm" => format!("npx {command}"),
            "bun" => format!("bunx {command}"),
            name => format!("{name} exec {command}"),
        }
    }
}

fn declared(dir: &Path) -> Option<&'static str> {
    let package = Package::read(dir).ok()??;
    let manifest = &package.manifest;
    let field = manifest["packageManager"].as_str();
    let field = field.or(manifest["devEngines"]["packageManager"]["name"].as_str())?;
    ["npm", "pnpm", "yarn", "bun"].into_iter().find(|&name| field.split('@').next() == Some(name))
}
