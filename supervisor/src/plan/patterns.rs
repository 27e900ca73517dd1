//! A service's `sources`, as patterns that count from the checkout's root.

use std::path::{Component, Path};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::config::{At, ConfigError, MOST_PATTERNS, PathBase, ServiceConfig, Text};

const LONGEST: usize = 1024;

/// Each as it is written, and as it counts from the root.
pub fn source_patterns(
    config: &ServiceConfig,
    base: &PathBase,
    root: &Path,
) -> Result<Option<Vec<(String, String)>>, ConfigError> {
    let Some(written) = config.sources.as_ref().map(At::items) else { return Ok(None) };
    if let Some(excess) = written.get(MOST_PATTERNS) {
        return Err(ConfigError::new("`sources` is over the limit of 1,000 patterns").at(excess));
    }
    let read = |text: &Text| {
        let refuse = |why: &str| {
            ConfigError::new(format!("`{}` is no pattern: {why}", text.as_str())).at(text)
        };
        let dir = base.dir_of(text).strip_prefix(root).ok();
        let pattern = dir.and_then(|dir| from_root(text.as_str(), dir));
        let pattern = pattern.ok_or_else(|| refuse("it leads out of the checkout"))?;
        match builder().add_line(None, &pattern) {
            _ if text.as_str().trim_matches(['!', ' ']).is_empty() => Err(refuse("it is empty")),
            _ if pattern.len() > LONGEST => Err(refuse("it is over the limit of 1 KiB")),
            Err(ignore::Error::Glob { err, .. }) => Err(refuse(&err)),
            _ => Ok((text.as_str().to_owned(), pattern)),
        }
    };
    written.iter().map(read).collect::<Result<_, _>>().map(Some)
}

/// As in a .gitignore, a pattern with no slash before its end matches at any depth.
fn from_root(pattern: &str, dir: &Path) -> Option<String> {
    let (negation, pattern) = pattern.split_at(pattern.starts_with('!').into());
    let is_anchored =
        pattern.trim_end_matches('/').contains('/') || pattern.starts_with("./") || pattern == ".";
    let escape = |c: char| if r"\*?[]{}!".contains(c) { format!("\\{c}") } else { c.to_string() };
    let name =
        |part: Component<'_>| part.as_os_str().to_string_lossy().chars().map(escape).collect();
    let mut parts: Vec<String> = dir.components().map(name).collect();
    parts.extend((!is_anchored).then(|| "**".to_owned()));
    for part in pattern.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part.to_owned()),
        }
    }
    let end = if parts.is_empty() {
        "**"
    } else if pattern.ends_with('/') {
        "/"
    } else {
        ""
    };
    Some(format!("{negation}/{}{end}", parts.join("/")))
}

fn builder() -> GitignoreBuilder {
    let mut builder = GitignoreBuilder::new("");
    builder.allow_unclosed_class(false);
    builder
}

/// Says whether a relative path, or a directory above it, matches the valid patterns.
pub fn matcher<'a>(patterns: impl Iterator<Item = &'a str>) -> Box<dyn Fn(&Path) -> bool> {
    let mut builder = builder();
    patterns.for_each(|pattern| drop(builder.add_line(None, pattern)));
    let all = builder.build().unwrap_or_else(|_| Gitignore::empty());
    Box::new(move |path| all.matched_path_or_any_parents(path, false).is_ignore())
}
