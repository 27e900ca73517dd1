//! A child's environment, in layers. Weakest first: env files, the caller's, the harness's, `env`.
//! A file's value that names the run beats the caller's, which could only lead somewhere else.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::child::ChildContext;
use super::expand::{ExpandError, MOST_EXPANDED, bare_references, expand, references};
use super::shell::find_program;
use super::variables::Variables;
use crate::config::env_file::Assignment;
use crate::config::{At, ConfigError, PatternBudget, Text, suggest};

/// The name by which a test calls the harness.
pub const COMMAND: &str = "neo-harness";
/// After so many lines that fail, the rest of the env files is not read.
const MOST_ERRORS: usize = 100;
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Linux executes nothing with a longer argument or `KEY=VALUE`.
pub(super) const LONGEST_STRING: usize = (128 << 10) - 1;

impl Variables {
    /// Expands a text that the plan needs. Values that need a port cannot be had yet, and are skipped.
    pub(super) fn expand_early(
        &self,
        text: &Text,
        context: &ChildContext,
    ) -> Result<String, ConfigError> {
        let mut scope = Scope::new(self, context);
        if text.as_str().contains("${") {
            scope.apply();
        }
        scope.expand(text.as_str(), text)
    }
}

/// One child's view.
pub struct Scope<'a> {
    shared: &'a Variables,
    context: &'a ChildContext,
    /// The top-level files' variables, and then the child's own.
    env_files: [Cow<'a, BTreeMap<String, String>>; 2],
    own: BTreeMap<String, OsString>,
    /// The caller's variables that give way to the env files.
    pub(super) overruled: BTreeSet<&'a str>,
    /// How many bytes `expand` has returned.
    expanded: Cell<usize>,
    pub(super) patterns: PatternBudget,
    /// Its own variables have been through `env` already.
    pub(super) is_applied: bool,
    /// While set, an unset variable gets a stand-in value, and the cell says so.
    pub(super) guessed: Option<Cell<bool>>,
    /// Makes a directory that holds `neo-harness`, for a child that must be able to call it.
    pub(super) provide_command: Option<Box<dyn FnOnce() -> Option<PathBuf> + 'a>>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(shared: &'a Variables, context: &'a ChildContext) -> Self {
        Self {
            shared,
            context,
            env_files: [&shared.env_files, &context.env_files].map(|it| Cow::Borrowed(&it.literal)),
            own: BTreeMap::new(),
            overruled: BTreeSet::new(),
            expanded: Cell::new(0),
            patterns: PatternBudget::default(),
            is_applied: false,
            guessed: None,
            provide_command: None,
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        let from_files = || self.env_files.iter().rev().find_map(|files| files.get(name));
        self.get_above_files(name).or_else(|| from_files().map(OsStr::new))
    }

    fn get_above_files(&self, name: &str) -> Option<&OsStr> {
        (self.own.get(name).map(OsString::as_os_str))
            .or_else(|| self.shared.harness.get(name).map(OsStr::new))
            .or_else(|| self.callers(name))
    }

    fn callers(&self, name: &str) -> Option<&OsStr> {
        let value = self.shared.caller.get(OsStr::new(name));
        value.filter(|_| !self.overruled.contains(name)).map(OsString::as_os_str)
    }

    /// Whether the run decides this variable, and not the user.
    fn is_the_runs(&self, name: &str) -> bool {
        self.shared.harness.contains_key(name)
            || self.shared.captured.contains(name)
            || matches!(name, "PORT" | "NEO_HARNESS_SPAWN") && self.own.contains_key(name)
    }

    /// A line that names its own variable has said what is to become of the caller's value.
    fn overrule_caller(&mut self) {
        let mut naming_the_run = BTreeSet::new();
        for (name, value) in self.shared.env_files.lines().chain(self.context.env_files.lines()) {
            let names_it = |other: &str| self.is_the_runs(other) || naming_the_run.contains(other);
            match references(value).any(names_it) {
                true if references(value).any(|other| other == name) => false,
                true => naming_the_run.insert(name),
                false => naming_the_run.remove(name),
            };
        }
        naming_the_run.retain(|name| self.callers(name).is_some());
        self.overruled = naming_the_run;
    }

    /// `$API_PORT` is a habit from the shell, and would stay as it is.
    pub(super) fn refuse_bare_variable<T>(
        &self,
        text: &str,
        place: &At<T>,
    ) -> Result<(), ConfigError> {
        let is_ours = |name: &&str| {
            (name.ends_with("PORT") || name.starts_with("NEO_HARNESS_")) && self.is_the_runs(name)
        };
        bare_references(text).find(is_ours).map_or(Ok(()), |name| {
            let help =
                format!("write ${{{name}}}; or $${{{name}}}, if the program is to expand it");
            Err(ConfigError::new(format!("`${name}` is not expanded here")).help(help).at(place))
        })
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.own.insert(name.to_owned(), value.into());
    }

    /// For checking a child before the variable has been captured.
    pub(super) fn stand_in_for(&mut self, name: &str) {
        self.set(name, "1");
    }

    /// Whether an error may be due to a value that is not the real one.
    pub(super) fn is_guessing(&self) -> bool {
        self.guessed.as_ref().is_some_and(Cell::get)
    }

    pub(super) fn path(&self) -> &OsStr {
        self.get("PATH").filter(|path| !path.is_empty()).unwrap_or(OsStr::new(DEFAULT_PATH))
    }

    /// Sets `PWD`, and puts each `node_modules/.bin` up to the root on `PATH`, as npm does.
    pub(super) fn enter(&mut self, cwd: &Path, root: &Path) {
        let bins = cwd.ancestors().take_while(|dir| dir.starts_with(root));
        let mut path =
            std::env::join_paths(bins.map(|dir| dir.join("node_modules/.bin"))).unwrap_or_default();
        if !path.is_empty() {
            path.push(":");
        }
        path.push(self.path());
        self.set("PATH", path);
        self.set("PWD", cwd);
    }

    /// The directories of the child's `path`, and then of the top-level one.
    pub(super) fn path_directories(&self) -> Result<Vec<String>, ConfigError> {
        let read = |text: &Text| {
            let written = self.expand(text.as_str(), text)?;
            let dir: PathBuf = self.context.base.dir_of(text).join(&written).components().collect();
            match dir.to_string_lossy().into_owned() {
                _ if written.is_empty() => Err(ConfigError::new("this directory is empty text")
                    .help("write \".\" for the directory of this file")),
                dir if dir.contains(':') => {
                    Err(ConfigError::new(format!("`{dir}` cannot be on PATH, since it holds `:`"))
                        .help("write several directories as a list"))
                }
                _ if written.starts_with("~/") => {
                    Err(ConfigError::new("`~` is not expanded here").help("write ${HOME}"))
                }
                dir => Ok(dir),
            }
            .map_err(|error| error.at(text))
        };
        self.context.path.iter().chain(&self.shared.path).map(read).collect()
    }

    /// Puts those first on `PATH`, whatever `env` has made of it.
    pub(super) fn extend_path(&mut self) -> Result<(), ConfigError> {
        let Some(first) = self.context.path.iter().chain(&self.shared.path).next() else {
            return Ok(());
        };
        let mut path = OsString::from(self.path_directories()?.join(":") + ":");
        path.push(self.path());
        if !fits("PATH", &path.to_string_lossy()) {
            return Err(too_long("PATH").help("name fewer directories").at(first));
        }
        self.set("PATH", path);
        Ok(())
    }

    /// Call it once `PATH` is final. The directory comes last, so that it hides nothing.
    pub(super) fn ensure_command(&mut self, cwd: &Path) {
        if let Some(provide) = self.provide_command.take()
            && find_program(COMMAND.as_ref(), self.path(), cwd).is_none()
            && let Some(dir) = provide()
        {
            self.set("PATH", [self.path(), dir.as_os_str()].join(OsStr::new(":")));
        }
    }

    /// Expands the env files that ask for it. A line sees only those before it.
    fn apply_env_files(&mut self, left_out: &BTreeSet<&str>) -> Vec<(String, ConfigError)> {
        let mut errors = Vec::new();
        self.env_files[1] = Cow::default();
        for (layer, files) in [&self.shared.env_files, &self.context.env_files].iter().enumerate() {
            self.env_files[layer] = Cow::Borrowed(&files.literal);
            for line in &files.ordered {
                // Nobody would get this value, so it cannot be an error either.
                if self.get_above_files(&line.name).is_some() {
                    continue;
                }
                match self.value_of(line) {
                    Ok(value) => {
                        drop(self.env_files[layer].to_mut().insert(line.name.clone(), value))
                    }
                    Err(_) if layer == 0 && left_out.contains(&*line.name) => {
                        self.env_files[layer].to_mut().remove(&line.name);
                    }
                    // Each of the lines that follow could take as long to fail.
                    Err(error) if errors.len() == MOST_ERRORS => {
                        errors.push((line.name.clone(), error));
                        return errors;
                    }
                    Err(error) => errors.push((line.name.clone(), error)),
                }
            }
        }
        errors
    }

    fn value_of(
        &self,
        Assignment { name, value, expand_in }: &Assignment,
    ) -> Result<String, ConfigError> {
        let Some(file) = expand_in else { return Ok(value.value.clone()) };
        let expanded = self.expand_for(Some(name), value, value).and_then(|text| {
            if fits(name, &text) { Ok(text) } else { Err(too_long(name).at(value)) }
        });
        expanded.map_err(|error| error.in_env_file(file))
    }

    /// Applies the env files, the top-level `env` and then the child's. Each value sees those
    /// before it. Returns those that cannot be had, by name.
    pub(super) fn apply(&mut self) -> Vec<(String, ConfigError)> {
        if let (true, [only]) = (self.context.is_test, self.shared.app_ports.as_slice())
            && let Some(port) = self.shared.harness.get(only)
        {
            self.set("PORT", port);
        }
        self.overrule_caller();
        let left_out = self.awaiting_a_capture();
        let mut errors = self.apply_env_files(&left_out);
        let shared = self.shared.env.iter().filter(|(name, _)| !left_out.contains(name.as_str()));
        for (name, text) in shared.chain(&self.context.env) {
            match self.expand_for(Some(name), text.as_str(), text) {
                _ if name.is_empty() || name.contains(['=', '\0']) => {
                    let error = ConfigError::new(format!("`{name}` is no variable name"));
                    errors.push((name.clone(), error.at(text)));
                }
                Ok(value) if !fits(name, &value) => {
                    errors.push((name.clone(), too_long(name).at(text)))
                }
                Ok(value) => self.set(name, value),
                Err(error) => errors.push((name.clone(), error)),
            }
        }
        errors
    }

    /// The top-level values that name what has not been captured yet.
    fn awaiting_a_capture(&self) -> BTreeSet<&'a str> {
        let mut names = BTreeSet::new();
        if self.shared.captured.is_empty() {
            return names;
        }
        let lines = self.shared.env_files.ordered.iter();
        let lines = lines.filter(|line| self.get_above_files(&line.name).is_none());
        let from_files = lines.map(|line| {
            (&line.name, if line.expand_in.is_some() { line.value.as_str() } else { "" })
        });
        let from_env = self.shared.env.iter().map(|(name, text)| (name, text.as_str()));
        for (name, text) in from_files.chain(from_env) {
            let lookup = |name: &str| {
                let is_awaited = self.shared.is_awaited(name) && !self.own.contains_key(name);
                (!is_awaited && !names.contains(name)).then(|| "1".to_owned())
            };
            match expand(text, &lookup) {
                Err(ExpandError::Unset(_)) => names.insert(name.as_str()),
                _ => names.remove(name.as_str()),
            };
        }
        names
    }

    /// Refuses what an env file or a one-shot has made too long. `apply` sees to `env`.
    pub(super) fn check_lengths(&self) -> Result<(), ConfigError> {
        let layers = [&self.shared.harness, &*self.env_files[1], &*self.env_files[0]];
        let is_in_use = |name: &str, value: &str| self.get(name) == Some(OsStr::new(value));
        let mut variables = layers.into_iter().flatten();
        let culprit = variables.find(|(name, value)| !fits(name, value) && is_in_use(name, value));
        culprit.map_or(Ok(()), |(name, _)| Err(too_long(name)))
    }

    pub(super) fn expand<T>(&self, text: &str, place: &At<T>) -> Result<String, ConfigError> {
        self.expand_for(None, text, place)
    }

    /// `variable` is the one that is to have the result as its value.
    fn expand_for<T>(
        &self,
        variable: Option<&str>,
        text: &str,
        place: &At<T>,
    ) -> Result<String, ConfigError> {
        variable.map_or(Ok(()), |_| self.refuse_bare_variable(text, place))?;
        let lookup = |name: &str| self.get(name).map(|value| value.to_string_lossy().into_owned());
        let expanded = match (expand(text, &lookup), &self.guessed) {
            (Err(ExpandError::Unset(_)), Some(guessed)) => {
                guessed.set(true);
                expand(text, &|name| lookup(name).or_else(|| Some("1".to_owned())))
            }
            (expanded, _) => expanded,
        };
        let counted = expanded.and_then(|text| {
            let total = self.expanded.get() + text.len();
            (total <= MOST_EXPANDED)
                .then(|| self.expanded.set(total))
                .ok_or(ExpandError::TooLong)?;
            Ok(text)
        });
        match counted {
            Ok(text) if text.contains('\0') => Err(ConfigError::new("this holds a NUL character")),
            Ok(text) => Ok(text),
            Err(error @ ExpandError::TooLong) => {
                let culprit = variable.map_or("this".to_owned(), |name| format!("`{name}`"));
                Err(ConfigError::new(format!("with {culprit}, {error}")).help(USE_A_FILE))
            }
            Err(error) => Err(ConfigError::new(error.to_string()).help(self.advice(&error))),
        }
        .map_err(|error| error.at(place))
    }

    fn advice(&self, error: &ExpandError) -> String {
        let escape = "write $${ for a literal ${";
        let ExpandError::Unset(name) = error else { return escape.to_owned() };
        let from_files = self.env_files.iter().flat_map(|files| files.keys()).take(1000);
        let known = self.shared.harness.keys().chain(self.own.keys()).chain(from_files);
        let known = known.map(String::as_str);
        match suggest(name, known) {
            _ if self.shared.withheld.contains(name) => {
                "`needs` or --only leaves its service out".to_owned()
            }
            _ if self.shared.captured.contains(name) => {
                "only a child that comes `after` the service that captures it has it".to_owned()
            }
            _ if name == "PORT" => "`PORT` is set for a service that has a `port`".to_owned(),
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("set it, give a default as ${{{name}:-value}}, or {escape}"),
        }
    }

    /// `KEY=VALUE`, each ended by a NUL.
    pub(super) fn to_block(&self) -> Vec<u8> {
        fn texts(layer: &BTreeMap<String, String>) -> impl Iterator<Item = (&OsStr, &OsStr)> {
            layer.iter().map(|(name, value)| (OsStr::new(name), OsStr::new(value)))
        }
        let mut others: Vec<_> =
            (self.own.iter()).map(|(name, value)| (OsStr::new(name), value.as_os_str())).collect();
        let is_ours =
            |name: &OsStr| name.to_str().is_some_and(|name| self.shared.harness.contains_key(name));
        let weaker = self
            .shared
            .caller
            .iter()
            .map(|(name, value)| (&**name, &**value))
            .filter(|(name, _)| name.to_str().is_none_or(|name| !self.overruled.contains(name)))
            .chain(self.env_files.iter().rev().flat_map(|files| texts(files)));
        others.extend(weaker.filter(|(name, _)| !is_ours(name)));
        // Each layer is in order already, and a stable sort keeps the stronger ones in front.
        others.sort_by_key(|&(name, _)| name);
        others.dedup_by_key(|&mut (name, _)| name);
        // The harness has a variable for each service, so its layer is not sorted again for each.
        let mut overridden = self.own.keys().filter(|name| is_ours(name.as_ref())).peekable();
        let harness = (self.shared.harness.iter())
            .filter(|(name, _)| overridden.next_if_eq(name).is_none())
            .map(|(name, value)| (OsStr::new(name), OsStr::new(value)));
        let mut block = Vec::with_capacity(64 * others.len() + 24 * self.shared.harness.len());
        for (name, value) in others.into_iter().chain(harness) {
            for part in [name.as_encoded_bytes(), b"=", value.as_encoded_bytes(), b"\0"] {
                block.extend_from_slice(part);
            }
        }
        block
    }

    /// The child's own `env` and env files, which is all that a container gets.
    pub(super) fn own_only(&self) -> Vec<(String, String)> {
        let value = |name: &str| Some(self.get(name)?.to_string_lossy().into_owned());
        let in_file =
            |(name, _)| Some((name, self.env_files[1].get(name).cloned().or_else(|| value(name))?));
        let in_env = self.context.env.keys().filter_map(|name| Some((name.as_str(), value(name)?)));
        let all: BTreeMap<&str, _> =
            self.context.env_files.lines().filter_map(in_file).chain(in_env).collect();
        all.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// Whether the value is an env file's.
    pub(super) fn is_from_a_file(&self, name: &str) -> bool {
        self.get_above_files(name).is_none() && self.get(name).is_some()
    }

    /// Whether it is that or the caller's.
    pub(super) fn is_inherited(&self, name: &str) -> bool {
        !self.own.contains_key(name) && !self.shared.harness.contains_key(name)
    }

    /// The same, without the env files.
    pub(super) fn own_and_harness(&self) -> BTreeMap<String, String> {
        let mut additions = self.additions();
        additions.retain(|name, _| {
            self.own.contains_key(name) || self.shared.harness.contains_key(name)
        });
        additions
    }

    /// What the run adds to its caller's variables.
    pub(super) fn additions(&self) -> BTreeMap<String, String> {
        let from_files = self.env_files.iter().flat_map(|files| files.keys());
        let from_files = from_files.filter(|name| self.callers(name).is_none());
        let names = self.own.keys().chain(self.shared.harness.keys()).chain(from_files);
        names
            .filter_map(|name| Some((name.clone(), self.get(name)?.to_str()?.to_owned())))
            .collect()
    }
}

pub(super) const USE_A_FILE: &str = "put the text in a file, and pass its path";

fn fits(name: &str, value: &str) -> bool {
    name.len() + "=".len() + value.len() <= LONGEST_STRING
}

fn too_long(name: &str) -> ConfigError {
    ConfigError::new(format!("the variable `{name}` is over the limit of 128 KiB")).help(USE_A_FILE)
}
