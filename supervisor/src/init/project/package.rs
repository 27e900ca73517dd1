//! A package.json, and the members of its workspace.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use regex::Regex;
use serde_json::Value;

use super::files::{self, here};
use crate::config::{ConfigError, SourceFile};
use crate::init::text::pattern;

/// How many are searched.
const MOST_SCRIPTS: usize = 500;

#[derive(Clone)]
pub struct Package {
    pub dir: PathBuf,
    pub manifest: Rc<Value>,
}

impl Package {
    pub fn read(dir: &Path) -> Result<Option<Self>, ConfigError> {
        let path = dir.join("package.json");
        if !path.is_file() {
            return Ok(None);
        }
        let manifest = serde_json::from_str(&SourceFile::read(&path)?.text)
            .map_err(|why| ConfigError::new(format!("cannot read {}: {why}", path.display())))?;
        Ok(Some(Self { dir: dir.to_owned(), manifest: Rc::new(manifest) }))
    }

    pub fn script(&self, name: &str) -> Option<&str> {
        self.manifest["scripts"][name].as_str().filter(|text| !text.trim().is_empty())
    }

    pub fn script_names(&self) -> impl Iterator<Item = &str> {
        let scripts = self.manifest["scripts"].as_object().into_iter().flatten();
        scripts
            .map(|(name, _)| name.as_str())
            .take(MOST_SCRIPTS)
            .filter(|name| self.script(name).is_some())
    }

    /// The last part of its directory's name.
    pub fn short_name(&self) -> &str {
        self.dir.file_name().and_then(|name| name.to_str()).unwrap_or("web")
    }

    pub fn has_dependencies(&self) -> bool {
        let count = |key: &str| self.manifest[key].as_object().map_or(0, serde_json::Map::len);
        count("dependencies") + count("devDependencies") > 0
    }

    /// Whether a workspace filter, which is a name or a path, means this package.
    pub fn is_selected_by(&self, filter: &Regex) -> bool {
        let name = self.manifest["name"].as_str().unwrap_or("");
        let names = [name, name.rsplit('/').next().unwrap_or(name), &self.dir.to_string_lossy()];
        names.iter().any(|name| filter.is_match(name))
    }

    /// The value of a variable that npm sets for a script, such as `npm_package_config_port`.
    pub fn variable(&self, name: &str) -> Option<String> {
        let key = name.strip_prefix("npm_package_")?;
        match key
            .strip_prefix("config_")
            .map_or(&self.manifest[key], |it| &self.manifest["config"][it])
        {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }
}

/// The packages of the workspace whose root is the working directory.
pub fn members(root: Option<&Package>) -> Vec<Package> {
    let listed = root.map_or(&Value::Null, |root| &root.manifest["workspaces"]);
    let listed = listed.as_array().or(listed["packages"].as_array()).into_iter().flatten();
    let mut patterns: Vec<_> = listed.filter_map(Value::as_str).collect();
    let yaml = files::read(Path::new("pnpm-workspace.yaml")).unwrap_or_default();
    if let Some(list) = pattern!(r"(?m)^packages:(.*(?:\n(?:[ \t#-].*)?)*)").captures(&yaml) {
        let lines = list.get(1).into_iter().flat_map(|list| list.as_str().lines());
        let items = lines.filter_map(|line| line.split('#').next()).flat_map(|it| it.split(','));
        patterns.extend(items.map(|item| item.trim_matches([' ', '\t', '-', '[', ']', '"', '\''])));
    }
    if patterns.is_empty() {
        return Vec::new();
    }
    let globs = |excluding: bool| -> (HashSet<_>, Vec<_>) {
        let chosen = patterns.iter().filter(|pattern| pattern.starts_with('!') == excluding);
        let bare = chosen.map(|it| it.trim_start_matches(['!', '.', '/']).trim_end_matches('/'));
        let (wild, plain): (HashSet<_>, _) = bare.partition(|pattern| pattern.contains('*'));
        (plain, wild.into_iter().filter_map(|pattern| glob(pattern, '/')).collect())
    };
    let (included, excluded) = (globs(false), globs(true));
    let is_in = |(plain, globs): &(HashSet<&str>, Vec<Regex>), dir: &Path| {
        let dir = dir.to_string_lossy();
        plain.contains(&*dir) || globs.iter().any(|it| it.is_match(&dir))
    };
    let files = files::below(here());
    let dirs = files.iter().filter(|it| it.ends_with("package.json")).filter_map(|it| it.parent());
    dirs.filter(|dir| *dir != here() && is_in(&included, dir) && !is_in(&excluded, dir))
        .filter_map(|dir| Package::read(dir).ok()?)
        .collect()
}

/// `*` stops at the separator, and `**` does not.
pub fn glob(pattern: &str, separator: char) -> Option<Regex> {
    let pattern = regex::escape(pattern).replace(r"\*\*", ".*");
    Regex::new(&format!("^{}$", pattern.replace(r"\*", &format!("[^{separator}]*")))).ok()
}
