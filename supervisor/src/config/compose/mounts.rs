//! A Compose service's mounts, made so that none leads to the developer's data.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::project::{Project, entries, items, refusal, text, unescaped};
use crate::config::error::ConfigError;
use crate::config::keys::ServiceConfig;
use crate::config::shape::At;
use crate::model::names::{PLACEHOLDERS, TOOL_DIRECTORIES};
use crate::model::{Mount, MountSource};
use crate::sys::tracked_files;

/// Those at a place that smoke.toml's own `volumes` has are left out.
pub fn read_mounts(
    name: &str,
    theirs: &Value,
    ours: &ServiceConfig,
    project: &Project,
    notes: &mut Vec<String>,
) -> Result<Vec<Mount>, ConfigError> {
    let listed = Vec::from_iter(ours.volumes.iter().flat_map(At::items));
    let is_listed = |target: &str| {
        let places =
            listed.iter().map(|it| it.as_str().trim_end_matches(":ro").trim_end_matches(":rw"));
        places.filter_map(|it| it.rsplit(':').next()).any(|it| it.trim_end_matches('/') == target)
    };
    // By any service, since one that only reads must see what that writes.
    let is_written = |source: &str| {
        let mut all = entries(&project.model["services"]).flat_map(|(_, it)| items(&it["volumes"]));
        all.any(|it| text(&unescaped(&it["source"])) == source && it["read_only"] != true)
    };
    let mut mounts = Vec::new();
    for mount in items(&theirs["volumes"]).filter(|mount| mount["type"] != "tmpfs") {
        let (source, target) =
            (text(&mount["source"]), text(&mount["target"]).trim_end_matches('/').to_owned());
        let refuse = |what: String| {
            let help = format!(
                "to mount it all the same, or a volume of the run's in its place, list it under [services.{name}]: volumes = [\"{source}:{target}\"]"
            );
            Err(ConfigError::new(format!("Compose's service {name} mounts {what}")).help(help))
        };
        let (declared, path) = (&project.model["volumes"][&source], Path::new(&source));
        let mut is_read_only = mount["read_only"] == true;
        let source = match text(&mount["type"]).as_str() {
            _ if is_listed(&target) => continue,
            "volume" if declared["external"] == true => {
                return refuse(format!(
                    "the external volume {source}, which cannot be made private"
                ));
            }
            "volume" if entries(&mount["volume"]).next().is_some() => {
                return Err(refusal(name, "`subpath` or `nocopy`, which a run cannot honour"));
            }
            "volume" => {
                if entries(&declared["driver_opts"]).next().is_some() {
                    notes.push(format!("{name} gets a new, plain volume for {source}, whose `driver_opts` have no effect"));
                }
                MountSource::Volume(if source.is_empty() {
                    digest(&format!("{name}:{target}"))
                } else {
                    source
                })
            }
            "bind" if leads_to_a_socket(path) => {
                return refuse(format!("{source}, through which it could start what no run owns"));
            }
            "bind"
                if !path.exists()
                    || is_written(&source) && path.is_dir() && !has_tracked_file(path) =>
            {
                let shown = path.strip_prefix(&project.dir).unwrap_or(path).display();
                notes.extend(path.exists().then(|| {
                    format!("{name} gets a new volume for {shown}, which holds data, since git tracks no file there; to mount it, list it in `volumes`")
                }));
                MountSource::Volume(digest(&source))
            }
            "bind" => {
                if let Some(file) = (!is_read_only).then(|| database_in(path)).flatten() {
                    return refuse(format!(
                        "{} for writing, which holds your own data",
                        file.display()
                    ));
                }
                // A file that git does not track cannot be had back.
                is_read_only |= path.is_file() && !has_tracked_file(path);
                MountSource::Path(path.to_owned())
            }
            other => {
                return Err(refusal(
                    name,
                    &format!("a mount of the type `{other}`, which a run cannot honour"),
                ));
            }
        };
        mounts.push(Mount { source, target, is_read_only });
    }
    for (key, home) in [("secrets", "/run/secrets"), ("configs", "/")] {
        for used in items(&theirs[key]) {
            let source = text(&used["source"]);
            let target = Path::new(home)
                .join(used["target"].as_str().unwrap_or(&source))
                .to_string_lossy()
                .into_owned();
            match project.model[key][&source]["file"].as_str().map(PathBuf::from) {
                _ if is_listed(&target) => {}
                Some(file) => mounts.push(Mount {
                    source: MountSource::Path(file),
                    target,
                    is_read_only: true,
                }),
                None => {
                    let error = format!(
                        "Compose's service {name} has {source} among its `{key}`, which is no `file`"
                    );
                    let help = format!(
                        "put it in a file, and list that under [services.{name}]: volumes = [\"./FILE:{target}:ro\"]"
                    );
                    return Err(ConfigError::new(error).help(help));
                }
            }
        }
    }
    Ok(mounts)
}

fn digest(text: &str) -> String {
    format!("{:08x}", xxh3_64(text.as_bytes()) as u32)
}

/// The engine's, above all, which need not exist on the machine that checks a config.
fn leads_to_a_socket(path: &Path) -> bool {
    let is_socket = path.metadata().is_ok_and(|it| it.file_type().is_socket());
    let is_above = ["/", "/run", "/var", "/var/run"].iter().any(|dir| path == Path::new(dir));
    is_socket || is_above || path.extension().is_some_and(|it| it == "sock")
}

/// The path itself, or a file near the top of that directory.
fn database_in(path: &Path) -> Option<PathBuf> {
    let is_tools = |it: &DirEntry| {
        it.file_name().to_str().is_some_and(|it| it == ".git" || TOOL_DIRECTORIES.contains(it))
    };
    let mut walk = WalkBuilder::new(path);
    let walk = walk
        .standard_filters(false)
        .max_depth(Some(3))
        .filter_entry(move |it| !is_tools(it))
        .build();
    let is_database = |it: &PathBuf| {
        it.extension()
            .is_some_and(|it| ["db", "sqlite", "sqlite3"].iter().any(|known| it == *known))
    };
    walk.flatten()
        .map(DirEntry::into_path)
        .find(|it| is_database(it) && it.is_file() && (it == path || !has_tracked_file(it)))
}

fn has_tracked_file(path: &Path) -> bool {
    let is_placeholder = |file: &PathBuf| {
        file.file_name().and_then(|it| it.to_str()).is_some_and(|it| PLACEHOLDERS.contains(it))
    };
    // From above, since a database's directory is often closed to its developer.
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return false };
    let files = tracked_files(parent, name.as_ref())
        .filter(|it| !it.is_empty())
        .or_else(|| tracked_files(path, ".".as_ref()));
    files.is_some_and(|files| !files.iter().all(is_placeholder))
}
