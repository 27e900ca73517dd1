//! The key under which a service's filled data is cached: a digest of all that could shape it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use neo_harness_runstate::internal::sys::repository_of;

use super::baseline::scope_of;
use super::named::Named;
use super::profile::Class;
use super::setup::Setup;
use super::snapshot::{Snapshot, digest};
use super::staleness::is_written_report;
use super::walk::{Kind, list};
use crate::model::names::{DATA_PATHS, DATABASE_TOOLS, LOCKFILES, PROSE, TESTS, UTILITIES};
use crate::plan::{Plan, Words, matcher};

const MOST_IN_A_DIRECTORY: usize = 10_000;

/// `members` are the service and its steps. `started_at` is for data that they have just made, and
/// has each service's latest start. The error says why there is no key.
pub fn data_key(
    plan: &Plan,
    setup: &Setup,
    members: &[usize],
    started_at: Option<&HashMap<usize, SystemTime>>,
) -> Result<u64, String> {
    let root = &plan.checkout.root;
    let mut listed = list(&scope_of(&plan.dir, root, setup))?;
    listed.retain(|_, kind| *kind != Kind::Guide);
    let [is_data, is_lockfile, is_prose, is_test] =
        [DATA_PATHS, LOCKFILES, PROSE, TESTS].map(|it| matcher(it.iter()));
    let (mut files, mut settings) = (Vec::new(), Vec::new());
    let profile_of = |it: usize| {
        setup.profiles.iter().find(|profile| profile.name == plan.services[it].rules.name)
    };
    // Its steps may copy from what comes before them.
    let fills_data = |it: &usize| {
        profile_of(*it).is_some_and(|it| it.data_of.is_some() || it.class == Class::DataStep)
    };
    let is_build =
        |it: &usize| !fills_data(it) && profile_of(*it).is_some_and(|it| it.class == Class::Build);
    let made_from = plan.made_from(members);
    let builds = made_from.iter().copied().filter(is_build);
    let built_at = builds.filter_map(|it| started_at?.get(&it)).max();
    for member in made_from.into_iter().filter(fills_data) {
        let (service, job) =
            (&plan.services[member], plan.sketch(member).map_err(|it| it.to_string())?);
        let (name, commands) = (&service.rules.name, service.commands());
        let profile = profile_of(member).ok_or("its config has changed")?;
        if service.rules.captures && profile.is_oneshot {
            return Err(format!("{name} captures a value"));
        }
        if job.container.iter().any(|it| it.build.is_some()) {
            return Err(format!("the image of {name} is built at each start"));
        }
        settings.push((name, &profile.settings, &profile.patterns));
        let Named { files: named, directories, outputs, .. } = Named::by(&commands, &job);
        let names_a_test = named.iter().any(|it| it.strip_prefix(root).is_ok_and(&is_test));
        let is_transient = |path: &PathBuf| {
            path.starts_with(plan.dir.path()) || path.starts_with(plan.dir.users_path())
        };
        files.extend(
            named
                .into_iter()
                .chain(outputs.into_iter().filter(|_| profile.is_oneshot))
                .filter(|it| !is_transient(it)),
        );
        let own =
            profile.patterns.as_ref().map(|all| matcher(all.iter().map(|(_, it)| it.as_str())));
        let is_input = |dir: &&PathBuf| {
            own.is_none() && !is_transient(dir) && (profile.is_container || dir.starts_with(root))
        };
        for dir in directories.iter().filter(is_input) {
            files.extend(files_in(dir)?);
        }
        let runs_code = !profile.is_container && !commands.iter().all(is_installed);
        let counts = |(path, kind): &(&PathBuf, &Kind)| match &own {
            _ if **kind == Kind::Source && is_lockfile(path) => true,
            Some(is_listed) => is_listed(path),
            None if **kind == Kind::Listed => false,
            None => {
                profile.is_oneshot && is_data(path)
                    || runs_code && !is_prose(path) && (names_a_test || !is_test(path))
            }
        };
        // The step may have run what was built from them, which is in no key.
        let is_unbuilt = |it @ (path, kind): &(&PathBuf, &Kind)| {
            let written_at = || root.join(path).metadata().and_then(|it| it.modified()).ok();
            built_at
                .is_some_and(|&at| **kind == Kind::Source && counts(it) && written_at() > Some(at))
        };
        if let Some((path, _)) = listed.iter().filter(|_| own.is_some()).find(is_unbuilt) {
            return Err(format!("{} is newer than the build before {name}", path.display()));
        }
        files.extend(listed.iter().filter(counts).map(|(path, _)| root.join(path)));
    }
    let may_be_report = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == "json" || it == "xml" || it == "html")
    };
    files.retain(|path| !(may_be_report(path) && is_written_report(path)));
    let place = (repository_of(root).unwrap_or(root.clone()), env!("CARGO_PKG_VERSION"));
    Ok(digest((
        place,
        settings,
        plan.given_to(members),
        Snapshot::digest_of(root, files.into_iter()),
    )))
}

fn is_installed(command: &Words) -> bool {
    command.stop_signal().is_some()
        || [UTILITIES, DATABASE_TOOLS].iter().any(|it| it.contains(command.program()))
}

/// All of them, since a command that names a directory may read what git ignores.
fn files_in(dir: &Path) -> Result<Vec<PathBuf>, String> {
    let walk = ignore::WalkBuilder::new(dir)
        .standard_filters(false)
        .filter_entry(|it| it.file_name() != ".git")
        .build();
    let files = Vec::from_iter(
        walk.flatten().take(MOST_IN_A_DIRECTORY + 1).map(ignore::DirEntry::into_path),
    );
    match files.len() > MOST_IN_A_DIRECTORY {
        true => {
            Err(format!("{} has over 10,000 files; list what counts in `sources`", dir.display()))
        }
        false => Ok(files),
    }
}
