//! Listing the files of a checkout that could be some service's sources.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use crate::model::names::{
    BUILT_DIRECTORIES, CODE_EXTENSIONS, OUTPUT_EXTENSIONS, TOOL_DIRECTORIES,
};
use crate::plan::matcher;
use crate::sys::tracked_files;

const MOST_FILES: usize = 1_000_000;
/// All of `.next` changes while its dev server runs, but this only with a build.
const BUILD_ID: (&str, &str) = (".next", "BUILD_ID");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Part of the checkout.
    Source,
    /// Built output, which is that too for a long-running service.
    Built,
    /// Only a pattern of `sources` names it.
    Listed,
    /// A directory, a file of ignore rules or git's index. If one changes, so may the list.
    Guide,
}

/// What a listing depends on, beside the files.
#[derive(Debug)]
pub struct Scope {
    pub root: PathBuf,
    /// Those of all services.
    pub patterns: Vec<String>,
    /// It may be inside the checkout.
    pub state: PathBuf,
}

struct Walk<'a> {
    scope: &'a Scope,
    is_listed: Box<dyn Fn(&Path) -> bool>,
    tracked: HashSet<PathBuf>,
    /// Where git cannot say what it tracks, all that it does not ignore is taken for that.
    may_be_tracked: bool,
    has_git: bool,
    /// From the root down to the directory that is being read.
    rules: Vec<Gitignore>,
    found: BTreeMap<PathBuf, Kind>,
    seen: usize,
    /// The directories outside the checkout that links have led to.
    followed: Vec<PathBuf>,
}

/// The paths count from the root.
pub fn list(scope: &Scope) -> Result<BTreeMap<PathBuf, Kind>, String> {
    let git = git_directory(&scope.root);
    let index = git.as_ref().map(|git| git.join("index")).filter(|index| index.exists());
    let tracked = index.as_ref().and_then(|_| tracked_files(&scope.root, ".".as_ref()));
    let wanted = scope.patterns.iter().map(String::as_str).filter(|it| !it.starts_with('!'));
    let mut walk = Walk {
        scope,
        is_listed: matcher(wanted),
        may_be_tracked: index.is_some() && tracked.is_none(),
        has_git: index.is_some(),
        tracked: tracked.unwrap_or_default(),
        rules: vec![GitignoreBuilder::new("").build_global().0],
        found: BTreeMap::new(),
        seen: 0,
        followed: Vec::new(),
    };
    if let Some(git) = git {
        walk.found
            .extend([git.join("index"), git.join("info/exclude")].map(|it| (it, Kind::Guide)));
        walk.add_rules(Path::new(""), &git.join("info/exclude"));
    }
    walk.read(Path::new(""), Kind::Source)?;
    let Walk { mut found, tracked, .. } = walk;
    for path in tracked.into_iter().filter(|path| !is_output(path)) {
        found.entry(path).and_modify(Kind::track).or_insert(Kind::Source);
    }
    Ok(found)
}

impl Kind {
    fn track(&mut self) {
        *self = if *self == Self::Guide { Self::Guide } else { Self::Source };
    }
}

/// A log or a database, by its name.
pub fn is_output(path: &Path) -> bool {
    path.extension().and_then(OsStr::to_str).is_some_and(|it| OUTPUT_EXTENSIONS.contains(it))
}

/// In a worktree or a submodule, `.git` is a file that names the directory.
fn git_directory(root: &Path) -> Option<PathBuf> {
    let git = root.join(".git");
    match git.is_file() {
        true => Some(root.join(fs::read_to_string(git).ok()?.strip_prefix("gitdir:")?.trim())),
        false => git.is_dir().then_some(git),
    }
}

impl Walk<'_> {
    fn add_rules(&mut self, dir: &Path, file: &Path) {
        let mut builder = GitignoreBuilder::new(dir);
        if file.is_file() {
            builder.add(file);
        }
        self.rules.push(builder.build().unwrap_or_else(|_| Gitignore::empty()));
    }

    fn is_ignored(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.rules.iter().rev().map(|rules| rules.matched(path, is_dir));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    /// `kind` is what code is in this directory.
    fn read(&mut self, dir: &Path, mut kind: Kind) -> Result<(), String> {
        let entries: Vec<_> =
            fs::read_dir(self.scope.root.join(dir)).into_iter().flatten().flatten().collect();
        self.seen += entries.len();
        if self.seen > MOST_FILES {
            return Err("the checkout is over the limit of 1,000,000 files".to_owned());
        }
        self.found.insert(Path::new(".").join(dir), Kind::Guide);
        let (depth, mut names) = (self.rules.len(), Vec::new());
        for entry in entries {
            match entry.file_name().to_str() {
                Some(".git") if dir != "" && is_worktree(&entry.path()) => return Ok(()),
                Some(".git") => {}
                Some("pyvenv.cfg" | "CACHEDIR.TAG") if dir != "" => kind = Kind::Listed,
                _ => names.extend(entry.file_type().map(|it| (entry.file_name(), it))),
            }
        }
        if kind == Kind::Listed && !self.is_named_by_a_pattern(dir) {
            return Ok(());
        }
        if names.iter().any(|(name, _)| name == ".gitignore") {
            self.found.insert(dir.join(".gitignore"), Kind::Guide);
            self.add_rules(dir, &self.scope.root.join(dir).join(".gitignore"));
        }
        for (name, file_type) in names {
            let (path, name) = (dir.join(&name), name.to_string_lossy());
            match file_type.is_dir() || file_type.is_symlink() && self.follows(&path) {
                true => self.enter(&path, &name, kind)?,
                false => self.note(path, &name, kind),
            }
        }
        self.rules.truncate(depth);
        Ok(())
    }

    /// A link is followed to a directory that is not read in any other way, so there is no loop.
    fn follows(&mut self, link: &Path) -> bool {
        let target = fs::canonicalize(self.scope.root.join(link)).ok().filter(|it| it.is_dir());
        let is_new = |target: &PathBuf| {
            let mut known = self.followed.iter().chain([&self.scope.root]);
            !known.any(|dir| target.starts_with(dir) || dir.starts_with(target))
        };
        target.filter(is_new).map(|target| self.followed.push(target)).is_some()
    }

    fn enter(&mut self, dir: &Path, name: &str, outer: Kind) -> Result<(), String> {
        let is_ignored = outer == Kind::Source && self.is_ignored(dir, true);
        if name == BUILD_ID.0 && outer == Kind::Source {
            self.found.insert(dir.join(BUILD_ID.1), Kind::Built);
        }
        let kind = match outer {
            _ if self.scope.root.join(dir) == self.scope.state => return Ok(()),
            _ if TOOL_DIRECTORIES.contains(name) => Kind::Listed,
            Kind::Source if BUILT_DIRECTORIES.contains(name) && (is_ignored || !self.has_git) => {
                Kind::Built
            }
            _ if is_ignored => Kind::Listed,
            _ => outer,
        };
        match kind == Kind::Listed && !self.is_named_by_a_pattern(dir) {
            true => Ok(()),
            false => self.read(dir, kind),
        }
    }

    /// Only then is an ignored directory read, since `*.js` cannot mean all of `node_modules`.
    fn is_named_by_a_pattern(&self, dir: &Path) -> bool {
        let names_it = |pattern: &String, name: &OsStr| pattern.split('/').any(|part| name == part);
        let is_tools = |name: &OsStr| name.to_str().is_some_and(|it| TOOL_DIRECTORIES.contains(it));
        let is_named = |name| self.scope.patterns.iter().any(|pattern| names_it(pattern, name));
        let is_cut_off =
            |dir: &&Path| dir.file_name().is_some_and(is_tools) || self.is_ignored(dir, true);
        let last = dir.ancestors().find(is_cut_off).unwrap_or(dir);
        last.file_name().is_some_and(is_named)
    }

    fn note(&mut self, path: PathBuf, name: &str, outer: Kind) {
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let kind = match outer {
            _ if self.tracked.contains(&path) || is_output(&path) => return,
            Kind::Source if name.starts_with(".env") => Kind::Source,
            Kind::Source if self.is_ignored(&path, false) => Kind::Listed,
            Kind::Source if self.may_be_tracked => Kind::Source,
            _ if CODE_EXTENSIONS.contains(extension) => outer,
            _ => Kind::Listed,
        };
        if kind != Kind::Listed || (self.is_listed)(&path) {
            self.found.entry(path).or_insert(kind);
        }
    }
}

fn is_worktree(git: &Path) -> bool {
    git.is_file()
        && fs::read_to_string(git)
            .is_ok_and(|text| text.contains("/worktrees/") && !text.contains("/modules/"))
}
