//! The files and directories that a service's command names, its executables among them.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::walk::is_output;
use crate::model::names::{COPIERS, WRITERS};
use crate::model::{Container, Job};
use crate::plan::{Words, find_program};

/// Absolute. A path that does not exist before the spawn is taken for an output.
#[derive(Default)]
pub struct Named {
    pub files: BTreeSet<PathBuf>,
    pub directories: BTreeSet<PathBuf>,
    /// Where its commands run.
    pub places: BTreeSet<PathBuf>,
    /// Logs and databases, which it may write as well as read.
    pub outputs: BTreeSet<PathBuf>,
}

impl Named {
    /// `job` has the variables and the directory of this start.
    pub fn by(commands: &[Words], job: &Job) -> Self {
        job.container.as_ref().map_or_else(|| Self::by_commands(commands, job), Self::by_container)
    }

    fn by_container(container: &Container) -> Self {
        let dockerfile =
            container.build.iter().map(|build| &build.dockerfile).filter(|it| it.is_file());
        let paths =
            container.bound_paths().map(|(path, _)| path).chain(dockerfile).map(|it| normal(it));
        let (directories, files) =
            paths.filter(|path| !is_output(path)).partition(|path| path.is_dir());
        Self { files, directories, ..Self::default() }
    }

    fn by_commands(commands: &[Words], job: &Job) -> Self {
        let env: HashMap<_, _> = job.variables().collect();
        let mut cwd = PathBuf::from(OsStr::from_bytes(job.cwd.as_bytes()));
        let (mut named, path) = (Self::default(), env.get("PATH").copied().unwrap_or_default());
        for command in commands {
            let (program, words) =
                (command.program(), Vec::from_iter(command.0.iter().map(|it| expand(it, &env))));
            named.places.insert(cwd.clone());
            let inputs = match &words[1..] {
                [dir] if program == "cd" => {
                    cwd = normal(&cwd.join(dir));
                    continue;
                }
                _ if WRITERS.contains(program) => &[],
                [inputs @ .., _] if COPIERS.contains(program) => inputs,
                inputs => inputs,
            };
            let executable = find_program(words[0].as_ref(), path.as_ref(), &cwd);
            for path in executable.into_iter().chain(paths_among(inputs)) {
                match normal(&cwd.join(path)) {
                    file if file.is_file() && !is_output(&file) => named.files.insert(file),
                    file if file.is_file() => named.outputs.insert(file),
                    dir if dir.is_dir() && !cwd.starts_with(&dir) => named.directories.insert(dir),
                    _ => false,
                };
            }
        }
        named
    }
}

/// Also the value of `--flag=PATH`, and the module of `python -m a.b` or `uvicorn a.b:app`.
fn paths_among(words: &[String]) -> Vec<PathBuf> {
    let is_output_flag = |word: &str| word == "-o" || word.starts_with("--out");
    let previous = [""].into_iter().chain(words.iter().map(String::as_str));
    let inputs = words.iter().zip(previous).filter(|(word, before)| {
        !is_output_flag(word) && (!is_output_flag(before) || before.contains('='))
    });
    let values = inputs.filter_map(|(word, _)| word.rsplit('=').next()).filter(|it| !it.is_empty());
    let module = |word: &str| word.split(':').next().unwrap_or_default().replace('.', "/") + ".py";
    values.flat_map(|word| [word.into(), module(word).into()]).collect()
}

fn expand(word: &str, env: &HashMap<&str, &str>) -> String {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\{([[:word:]]+)(?::-([^}]*))?\}|\$([[:word:]]+)").expect("it is valid")
    });
    let value = |found: &Captures<'_>| {
        let name = found.get(1).or(found.get(3)).map_or("", |name| name.as_str());
        let default = found.get(2).map_or("", |default| default.as_str());
        env.get(name).copied().unwrap_or(default).to_owned()
    };
    if word.contains('$') {
        VARIABLE.replace_all(word, value).into_owned()
    } else {
        word.to_owned()
    }
}

/// Links stay, since one that is made to lead elsewhere is a change.
pub(super) fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            part => normal.push(part),
        }
    }
    normal
}
