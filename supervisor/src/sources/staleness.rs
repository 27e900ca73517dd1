//! Comparing a live run's baselines with the checkout and the config as they are now.

use std::cell::{LazyCell, OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use neo_harness_runstate::internal::model::{Role, ServiceState, ServiceView};
use neo_harness_runstate::internal::store::{RunDir, RunView};

use super::baseline::{Baseline, Origin, Store, scope_of};
use super::choice::{Candidate, Choice, choose};
use super::profile::{Class, Profile};
use super::setup::{Setup, first_difference};
use super::snapshot::{Change, Snapshot};
use super::walk::Kind;
use crate::config::{Checkout, ConfigError, Loaded};
use crate::model::names::{DATA_PATHS, LOCKFILES, PROSE, TESTS};
use crate::model::{is_report, shortened};
use crate::plan::{Overrides, StackRequest, matcher};

pub struct Comparison<'a> {
    dir: &'a RunDir,
    run: &'a RunView,
    store: Store,
    /// Today's, with this process's variables.
    setup: Setup,
    /// Those that the config names, and that differ from the ones at the run's start.
    pub variables: BTreeMap<String, String>,
    /// Whether the launcher's plan is from another config, env file or variable.
    pub is_plan_old: bool,
    /// What has changed that a live run cannot take.
    pub misfit: Option<String>,
    /// The caller's own report files, which are empty as yet.
    pub reports: Vec<PathBuf>,
    now: OnceCell<Result<(u64, Snapshot), String>>,
    /// Since each snapshot that some service was started from.
    changes: RefCell<HashMap<u64, Rc<[Change]>>>,
}

impl<'a> Comparison<'a> {
    /// `None` for a run that notes no sources.
    pub fn new(dir: &'a RunDir, run: &'a RunView) -> Result<Option<Self>, ConfigError> {
        let store = Store(dir.sources_path());
        let Some(Origin { caller, setup: planned, has_config }) = store.read(Store::ORIGIN) else {
            return Ok(None);
        };
        let (mut variables, mut has_compose) = (caller.changes_here(run), false);
        let setup = match run.info.config_path().filter(|_| has_config) {
            Some(path) => {
                let (root, config) = (run.info.root.clone(), Some(path.to_owned()));
                let checkout = Checkout { cwd: root.clone(), root, config };
                let changed = variables.iter().map(|(name, value)| (name.into(), value.into()));
                let all = || variables_of(run.info.launcher).into_iter().chain(changed).collect();
                let loaded = Loaded::with_variables(&checkout, &mut |_| false, all)?;
                has_compose = loaded.config.compose.is_some();
                let request = StackRequest { checkout, loaded, overrides: Overrides::default() };
                Setup::read(&request, &caller.with(&variables))?
            }
            None => planned.clone(),
        };
        // Only Compose knows which of them its files name.
        variables.retain(|name, _| has_compose || has_config && setup.names(name));
        Ok(Some(Self {
            is_plan_old: setup.digest != planned.digest,
            misfit: setup.misfit(&planned),
            reports: Vec::new(),
            now: OnceCell::new(),
            changes: RefCell::default(),
            dir,
            run,
            store,
            setup,
            variables,
        }))
    }

    pub fn profile(&self, service: &str) -> Option<&Profile> {
        self.setup.profiles.iter().find(|profile| profile.name == service)
    }

    /// The run's services, each with why it is stale by itself. Only those that are `needed`, with
    /// all that they need, are looked at.
    pub fn candidates(&self, needed: Option<&[String]>) -> Vec<Candidate> {
        let index: HashMap<_, _> =
            self.run.services.iter().zip(0..).map(|(it, at)| (&it.name, at)).collect();
        let candidate = |service: &ServiceView| {
            let profile = self.profile(&service.name);
            Candidate {
                name: service.name.clone(),
                after: profile
                    .iter()
                    .flat_map(|it| &it.after)
                    .filter_map(|it| index.get(it).copied())
                    .collect(),
                class: profile.map_or(Class::Outside, |it| it.class),
                is_oneshot: service.role == Role::Oneshot,
                may_repeat: profile.is_some_and(|it| it.may_repeat),
                fills: profile
                    .filter(|it| it.is_oneshot)
                    .and_then(|it| index.get(it.data_of.as_ref()?).copied()),
                is_in_use: false,
                reason: None,
            }
        };
        let mut candidates: Vec<_> = self.run.services.iter().map(candidate).collect();
        let mut pending: Vec<usize> = match needed {
            Some(names) => names.iter().filter_map(|name| index.get(name).copied()).collect(),
            None => (0..candidates.len()).collect(),
        };
        let fills = Vec::from_iter(candidates.iter().map(|it| it.fills));
        let mut is_seen = vec![false; candidates.len()];
        while let Some(at) = pending.pop() {
            if !std::mem::replace(&mut is_seen[at], true) {
                let (candidate, service) = (&mut candidates[at], &self.run.services[at]);
                pending.extend(&candidate.after);
                pending.extend(
                    (0..fills.len()).filter(|&step| fills[step] == Some(at)).chain(fills[at]),
                );
                // A container that is about to be started again still has its volumes.
                let has_volumes = || {
                    needed.is_some_and(|names| names.contains(&service.name))
                        && service.starts > 0
                        && self.profile(&service.name).is_some_and(|it| it.is_container)
                };
                candidate.is_in_use = match service.state {
                    ServiceState::Reused => false,
                    ServiceState::Stopped => has_volumes(),
                    _ => candidate.class != Class::Outside,
                };
                if candidate.is_in_use {
                    self.judge(service, candidate);
                }
            }
        }
        candidates
    }

    /// What it takes to bring the data of these services, or of all, up to date.
    pub fn choose_for_data(&self, owners: Option<&[String]>) -> Choice {
        let is_meant = |owner: &String| owners.is_none_or(|all| all.contains(owner));
        // A container may fill its own data, with its init scripts.
        let makers = (self.setup.profiles.iter())
            .filter(|it| it.is_oneshot || it.is_container)
            .filter(|it| it.data_of.as_ref().is_some_and(is_meant));
        let makers = Vec::from_iter(makers.map(|it| it.name.clone()));
        let choice = choose(&self.candidates(Some(&makers)));
        let is_stale = choice.repeat.iter().chain(&choice.refuse).any(|it| makers.contains(&it.0));
        if is_stale { choice } else { Choice::default() }
    }

    fn judge(&self, service: &ServiceView, candidate: &mut Candidate) {
        let Some(profile) = self.profile(&service.name) else { return };
        let failed = service.start_error.as_ref().map(|_| "its last start failed".to_owned());
        let Some(baseline) = self.store.read::<Baseline>(&Store::of_service(&service.name)) else {
            let unknown = service.spawn.map(|_| "what it was started from is not known".to_owned());
            candidate.reason = failed.or(unknown);
            return;
        };
        let mut basic = first_difference(&baseline.settings, &profile.settings);
        if let Some(container) = baseline.container.as_ref().filter(|_| !profile.is_oneshot) {
            let new_image =
                || container.has_new_image(self.dir).then(|| "its image has changed".to_owned());
            // A volume would cover the packages of the new image with the old ones.
            let is_lockfile = matcher(LOCKFILES.iter().chain(["*Dockerfile*"]));
            let shapes_image =
                |path: &Path| path.file_name().is_some_and(|it| is_lockfile(it.as_ref()));
            let is_mounted = |path: &Path| {
                baseline
                    .directories
                    .iter()
                    .any(|dir| path.starts_with(self.run.info.root.join(dir)))
            };
            let is_script = |path: &Path| {
                container.is_init_script(path)
                    || container.is_built_from(path) && (!is_mounted(path) || shapes_image(path))
            };
            basic = basic
                .or_else(new_image)
                .or_else(|| self.changed_source(profile, &baseline, is_script))
                .or_else(|| baseline.is_mixed.then(|| "a change was undone".to_owned()));
            // An image makes its data only once, and a new one may be unable to read it.
            if basic.is_some() {
                candidate.may_repeat = failed.is_some()
                    || profile.data_of.is_some()
                    || !container.has_volume(self.dir);
            }
            // What runs the checkout's code is an app, whose memory no step has filled.
            if container.context.is_some() || basic.is_none() && !baseline.directories.is_empty() {
                candidate.class = Class::App;
            }
        }
        // It has turned out to be a step, and nothing says that it may run twice.
        candidate.may_repeat &= profile.is_oneshot || service.role != Role::Oneshot;
        let has_run_again = |step: &&ServiceView| {
            self.profile(&step.name).is_some_and(|it| it.is_oneshot)
                && baseline.after.get(&step.name).is_some_and(|&spawn| spawn != step.spawn)
        };
        let step = || self.run.services.iter().find(has_run_again);
        candidate.reason = basic
            .or_else(|| self.changed_source(profile, &baseline, |_| true))
            .or_else(|| step().map(|step| format!("{} has run again", step.name)))
            .or(failed);
    }

    /// Only among the paths that `is_meant`.
    fn changed_source(
        &self,
        profile: &Profile,
        baseline: &Baseline,
        is_meant: impl Fn(&Path) -> bool,
    ) -> Option<String> {
        let root = &self.run.info.root;
        let describe = |Change { path, how, .. }: &Change| {
            shortened(&format!("{} {how}", path.strip_prefix(root).unwrap_or(path).display()))
        };
        if let Some(change) = baseline.changes_of_named(root).iter().find(|it| is_meant(&it.path)) {
            return Some(describe(change));
        }
        let changes = match baseline.checkout.clone() {
            Some(id) => id.and_then(|id| self.changes_since(id)),
            None => return profile.patterns.as_ref().map(|_| "its `sources` are new".to_owned()),
        };
        let changes = match changes {
            Ok(changes) => changes,
            Err(why) => return Some(why),
        };
        let counts = LazyCell::new(|| selection(profile, baseline, root));
        let is_source = |change: &&Change| {
            let path = root.join(&change.path);
            let is_own = self.setup.config_files.contains(&path) || self.reports.contains(&path);
            is_meant(&path) && counts(change) && !is_own && !is_written_report(&path)
        };
        changes.iter().find(is_source).map(describe)
    }

    fn changes_since(&self, id: u64) -> Result<Rc<[Change]>, String> {
        let scope = scope_of(self.dir, &self.run.info.root, &self.setup);
        let take = || self.store.snapshot(&scope).map(|snapshot| (snapshot.id(), snapshot));
        let (current, now) = self.now.get_or_init(take).as_ref().map_err(String::clone)?;
        if *current != id && !self.changes.borrow().contains_key(&id) {
            let then = self.store.read(&Store::of_snapshot(id));
            let changes = now.changes_since(&then.ok_or("what it was started from is not known")?);
            self.changes.borrow_mut().insert(id, changes.into());
        }
        Ok(self.changes.borrow().get(&id).cloned().unwrap_or_default())
    }

    /// Why the checkout cannot be read, if that has been tried.
    pub fn obstacle(&self) -> Option<&String> {
        self.now.get()?.as_ref().err()
    }
}

/// Says whether a change in the checkout is one of a service's sources.
fn selection<'a>(
    profile: &'a Profile,
    baseline: &'a Baseline,
    root: &'a Path,
) -> impl Fn(&Change) -> bool + 'a {
    let own = profile.patterns.as_ref().map(|all| matcher(all.iter().map(|(_, it)| it.as_str())));
    let is_data = LazyCell::new(|| matcher(DATA_PATHS.iter()));
    let (is_test, is_prose) = (matcher(TESTS.iter()), matcher(PROSE.iter()));
    // What lives in a test folder brings that folder.
    let test_folder =
        |place: &'a Path| place.ancestors().filter(|dir| is_test(&dir.join("x"))).last();
    let places = baseline.places.iter().chain(&baseline.directories);
    let folders: Vec<_> = places.filter_map(|place| test_folder(place)).collect();
    move |Change { path, kind, .. }| {
        let is_named = baseline.directories.iter().any(|dir| path.starts_with(dir));
        let is_in_folder = folders.iter().any(|folder| path.starts_with(folder));
        let is_code = *kind != Kind::Listed && !is_prose(path) && (is_in_folder || !is_test(path));
        // A build's output is not its source.
        let is_in_checkout = is_code && (*kind == Kind::Source || !profile.is_oneshot);
        match (&own, profile.class) {
            (Some(is_listed), _) => is_listed(path),
            (None, class) if profile.is_container => {
                let is_built_in =
                    baseline.container.iter().any(|it| it.is_built_from(&root.join(path)));
                is_code && is_named
                    || is_in_checkout && is_built_in && (class != Class::DataStep || is_data(path))
            }
            (None, Class::App | Class::Build | Class::OtherStep) => is_in_checkout,
            (None, Class::DataStep) => is_code && is_named || is_in_checkout && is_data(path),
            (None, Class::InstalledServer | Class::Utility) => is_code && is_named,
            (None, Class::Outside) => false,
        }
    }
}

pub(super) fn is_written_report(path: &Path) -> bool {
    let mut head = Vec::new();
    let is_read = path.is_file()
        && File::open(path).and_then(|it| it.take(256).read_to_end(&mut head)).is_ok();
    is_read && is_report(&String::from_utf8_lossy(&head))
}

/// Those that a process was started with, or else this one's.
fn variables_of(pid: i32) -> Vec<(OsString, OsString)> {
    let theirs = procfs::process::Process::new(pid).and_then(|process| process.environ());
    theirs.map_or_else(|_| std::env::vars_os().collect(), Vec::from_iter)
}
