//! What a launcher notes before each spawn, in the run's `sources` directory.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

use neo_harness_runstate::internal::model::{ServiceView, SpawnId};
use neo_harness_runstate::internal::store::RunDir;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::container::ContainerBaseline;
use super::named::Named;
use super::profile::{Class, Profile};
use super::setup::{Caller, Setup};
use super::snapshot::{Change, Snapshot};
use super::walk::Scope;
use crate::model::Job;
use crate::plan::{Words, matcher};

/// What holds for the whole run.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    /// Whoever has started it.
    pub caller: Caller,
    /// What the launcher's plan is made from by now.
    pub setup: Setup,
    /// Whether today's config can be compared with it.
    pub has_config: bool,
}

/// What one service's latest start was made from.
#[derive(Serialize, Deserialize)]
pub struct Baseline {
    pub settings: Vec<(String, u64)>,
    /// The id of the checkout's snapshot, or why there is none. A service may need none.
    pub checkout: Option<Result<u64, String>>,
    /// The files that its command names.
    pub named: Snapshot,
    /// Relative to the root: the directories that it names, and those where its files are and it runs.
    pub directories: Vec<PathBuf>,
    pub places: Vec<PathBuf>,
    /// The start of each service that it comes directly after.
    pub after: BTreeMap<String, Option<SpawnId>>,
    pub container: Option<ContainerBaseline>,
    /// Whether it has since been started from something else, on the data that these have made.
    pub is_mixed: bool,
}

impl Baseline {
    pub fn changes_of_named(&self, root: &Path) -> Vec<Change> {
        let mut named = self.named.clone();
        named.read_again(root);
        named.changes_since(&self.named)
    }
}

/// The files. Each is replaced at once, and only this release reads them.
pub struct Store(pub PathBuf);

impl Store {
    pub const ORIGIN: &str = "origin";
    /// The newest snapshot, which saves the next one most of its reading.
    pub const LATEST: &str = "latest";

    pub fn of_service(name: &str) -> String {
        format!("service-{name}")
    }

    pub fn of_snapshot(id: u64) -> String {
        format!("snapshot-{id:x}")
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        postcard::from_bytes(&fs::read(self.0.join(name)).ok()?).ok()
    }

    pub fn write(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let draft = self.0.join(format!("draft-{}", std::process::id()));
        let written = fs::write(&draft, postcard::to_stdvec(value).map_err(io::Error::other)?);
        written.and_then(|()| fs::rename(draft, self.0.join(name)))
    }

    /// The checkout as it is now.
    pub fn snapshot(&self, scope: &Scope) -> Result<Snapshot, String> {
        let mut snapshot: Snapshot = self.read(Self::LATEST).unwrap_or_default();
        if snapshot.update(scope)? {
            let _ = self.write(Self::LATEST, &snapshot);
        }
        Ok(snapshot)
    }
}

pub fn scope_of(run: &RunDir, root: &Path, setup: &Setup) -> Scope {
    let patterns = setup.profiles.iter().flat_map(|profile| profile.patterns.iter().flatten());
    let patterns = patterns.map(|(_, pattern)| pattern.clone()).collect();
    Scope { root: root.to_owned(), patterns, state: run.state().path().to_owned() }
}

pub struct Recorder {
    store: Store,
    run: RunDir,
    root: PathBuf,
    origin: Origin,
    /// It serves all services that start before the launcher next waits.
    snapshot: Option<Result<(u64, Snapshot), String>>,
    /// The snapshot of each service's latest start.
    in_use: HashMap<String, u64>,
}

impl Recorder {
    pub fn new(
        run: &RunDir,
        root: &Path,
        caller: Caller,
        setup: Setup,
        has_config: bool,
    ) -> io::Result<Self> {
        let (store, origin) = (Store(run.sources_path()), Origin { caller, setup, has_config });
        fs::create_dir(&store.0)?;
        store.write(Store::ORIGIN, &origin)?;
        let (run, root) = (run.clone(), root.to_owned());
        Ok(Self { store, run, root, origin, snapshot: None, in_use: HashMap::new() })
    }

    pub fn change_setup(&mut self, setup: Setup) -> io::Result<()> {
        (self.origin.setup, self.snapshot) = (setup, None);
        self.store.write(Store::ORIGIN, &self.origin)
    }

    pub fn forget_snapshot(&mut self) {
        self.snapshot = None;
    }

    /// Call it before the spawn. Returns warnings.
    pub fn record<'a>(
        &mut self,
        name: &str,
        commands: &[Words],
        job: &Job,
        views: impl Iterator<Item = &'a ServiceView>,
    ) -> io::Result<Vec<String>> {
        let profiles = &self.origin.setup.profiles;
        let Some(profile) = profiles.iter().find(|it| it.name == name).cloned() else {
            return Ok(Vec::new());
        };
        let Named { mut files, directories, places, .. } = Named::by(commands, job);
        let is_installed = matches!(profile.class, Class::InstalledServer | Class::Utility);
        let (state, users) = (self.run.state(), self.run.users_path());
        let is_transient = |file: &Path| {
            [state.path(), &users, Path::new("/proc"), Path::new("/sys")]
                .iter()
                .any(|dir| file.starts_with(dir))
        };
        files.retain(|file| {
            !is_transient(file)
                && (!is_installed || profile.is_container || file.starts_with(&self.root))
        });
        let relative = |path: &Path| Some(path.strip_prefix(&self.root).ok()?.to_owned());
        let directories: Vec<_> = directories.iter().filter_map(|dir| relative(dir)).collect();
        let homes = files.iter().filter_map(|file| file.parent());
        let places =
            homes.chain(places.iter().map(PathBuf::as_path)).filter_map(relative).collect();
        let needs_checkout = profile.class != Class::Outside
            && (!is_installed
                || profile.patterns.is_some()
                || !directories.is_empty()
                || job.container.iter().any(|it| it.build.is_some()));
        let checkout = needs_checkout.then(|| self.keep_snapshot(name)).transpose()?;
        let after = views.filter(|view| profile.after.contains(&view.name));
        let baseline = Baseline {
            after: after.map(|view| (view.name.clone(), view.spawn)).collect(),
            settings: profile.settings.clone(),
            named: Snapshot::of_files(files.into_iter()),
            container: job.container.as_ref().map(ContainerBaseline::of),
            is_mixed: false,
            checkout,
            directories,
            places,
        };
        self.store.write(&Store::of_service(name), &baseline)?;
        Ok(self.unmatched_patterns(&profile))
    }

    /// In place of `record`, for a container that starts on data which an earlier start has made.
    /// Its image and scripts count as of then.
    pub fn record_on_old_data(&self, name: &str) -> io::Result<()> {
        let file = Store::of_service(name);
        let Some(mut baseline) = self.store.read::<Baseline>(&file) else { return Ok(()) };
        let profile = self.origin.setup.profiles.iter().find(|it| it.name == name);
        baseline.is_mixed |= profile.is_none_or(|it| it.settings != baseline.settings)
            || !baseline.changes_of_named(&self.root).is_empty();
        self.store.write(&file, &baseline)
    }

    fn keep_snapshot(&mut self, service: &str) -> io::Result<Result<u64, String>> {
        let scope = scope_of(&self.run, &self.root, &self.origin.setup);
        let take = || self.store.snapshot(&scope).map(|snapshot| (snapshot.id(), snapshot));
        let (id, snapshot) = match self.snapshot.get_or_insert_with(take) {
            Ok((id, snapshot)) => (*id, snapshot),
            Err(why) => return Ok(Err(why.clone())),
        };
        if self.in_use.values().all(|&other| other != id) {
            self.store.write(&Store::of_snapshot(id), snapshot)?;
        }
        let earlier = self.in_use.insert(service.to_owned(), id);
        if let Some(unused) = earlier.filter(|id| self.in_use.values().all(|other| other != id)) {
            let _ = fs::remove_file(self.store.0.join(Store::of_snapshot(unused)));
        }
        Ok(Ok(id))
    }

    fn unmatched_patterns(&self, Profile { name, patterns, .. }: &Profile) -> Vec<String> {
        let Some(Ok((_, snapshot))) = &self.snapshot else { return Vec::new() };
        let matches_nothing = |(_, pattern): &&(String, String)| {
            !pattern.starts_with('!')
                && !snapshot.paths().any(matcher([pattern.as_str()].into_iter()))
        };
        let unmatched = patterns.iter().flatten().filter(matches_nothing);
        unmatched
            .map(|(written, _)| format!("`{written}` in the `sources` of {name} matches no file"))
            .collect()
    }
}
