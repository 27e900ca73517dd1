//! Copying services' data as the machine asks, on threads, so that the loop goes on.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Instant, SystemTime};

use mio::Waker;
use neo_harness_runstate::internal::engine::image_id;
use neo_harness_runstate::internal::model::Role;
use xxhash_rust::xxh3::xxh3_64;

use super::inbox::Inbox;
use crate::data::{self, Archive, Cache, Notes, Stamp};
use crate::machine::{DataOutcome, Input};
use crate::model::{DataPlace, DataTask, Event, Failure, Request, brief_duration};
use crate::plan::Plan;
use crate::sources::{Setup, data_key};

/// What is known of one service's data.
#[derive(Default)]
struct Known {
    copy: Option<Arc<Archive>>,
    /// From before its steps ran.
    key: Option<u64>,
    server: Option<Stamp>,
    /// Someone has asked for one of its steps to run.
    skips_cache: bool,
    /// The service has yet to start on what was last fetched.
    is_new: bool,
}

/// What a thread has come to.
struct Finished {
    owner: usize,
    task: DataTask,
    began: Instant,
    copy: io::Result<Option<Arc<Archive>>>,
    warning: Option<String>,
}

pub struct DataCopies {
    /// Only if some data is cached.
    pub setup: Option<Setup>,
    /// Of each service's latest start.
    pub started_at: HashMap<usize, SystemTime>,
    known: HashMap<usize, Known>,
    threads: Vec<JoinHandle<()>>,
    results: (Sender<Finished>, Receiver<Finished>),
    is_cancelled: Arc<AtomicBool>,
}

/// One copy's part of the plan.
struct Work {
    place: DataPlace,
    run_dir: PathBuf,
    is_cancelled: Arc<AtomicBool>,
    /// With the entry's key.
    cache: Option<(Cache, u64)>,
}

impl DataCopies {
    pub fn new() -> Self {
        Self {
            setup: None,
            started_at: HashMap::new(),
            known: HashMap::new(),
            threads: Vec::new(),
            results: channel(),
            is_cancelled: Arc::default(),
        }
    }

    pub fn hear(&mut self, request: &Request, plan: &Plan) {
        let is_by_hand = request.action.starts() && request.variables.is_none();
        let named = plan
            .services
            .iter()
            .map(|it| &it.rules)
            .filter(|it| is_by_hand && request.services.contains(&it.name));
        for owner in named.filter(|it| it.role == Role::Oneshot).filter_map(|it| it.data_of) {
            self.known.entry(owner).or_default().skips_cache = true;
        }
    }

    /// True once after each fetch.
    pub fn take_novelty(&mut self, owner: usize) -> bool {
        std::mem::take(&mut self.known.entry(owner).or_default().is_new)
    }

    pub fn note_server(&mut self, owner: usize, pid: Option<i32>, plan: &Plan) {
        let program = pid.filter(|_| plan.container_record(owner).is_none());
        let path = program.and_then(|pid| std::fs::read_link(format!("/proc/{pid}/exe")).ok());
        // One in the checkout is in the key, and each worktree has its own.
        let installed = path.filter(|path| !path.starts_with(&plan.checkout.root));
        self.known.entry(owner).or_default().server = installed.and_then(Stamp::of);
    }

    pub fn begin(
        &mut self,
        owner: usize,
        task: DataTask,
        plan: &Plan,
        waker: Arc<Waker>,
        inbox: &mut Inbox,
    ) {
        let (began, name) = (Instant::now(), &plan.services[owner].rules.name);
        let fail = |cause: &dyn std::fmt::Display| {
            Input::Data(owner, DataOutcome::Failed(Failure::not_started(Some(name), cause)))
        };
        let place = match plan.data_place(owner) {
            Ok(Some(place)) => place,
            Ok(None) => return inbox.push(fail(&"it has no `data`")),
            Err(error) => return inbox.push(fail(&error)),
        };
        let steps = plan.data_members(owner).into_iter().filter(|_| task == DataTask::Save);
        let exports = steps.flat_map(|step| plan.exports_of(step)).collect();
        let notes = Notes { exports, server: self.known.entry(owner).or_default().server.clone() };
        let cache = self.cache_for(owner, task, plan, &notes).unwrap_or_else(|why| {
            let warning = format!("the data of {name} is not cached: {why}");
            inbox.remarks.extend((task == DataTask::Save).then_some(Event::Warning(warning)));
            None
        });
        let (known, is_fetch) =
            (self.known.entry(owner).or_default(), matches!(task, DataTask::Fetch { .. }));
        let cache = cache.filter(|_| !(is_fetch && known.skips_cache));
        (known.is_new, known.skips_cache) = (is_fetch, known.skips_cache && !is_fetch);
        let work = Work {
            place,
            run_dir: plan.dir.path().into(),
            is_cancelled: self.is_cancelled.clone(),
            cache,
        };
        let (saved, results) = (self.known[&owner].copy.clone(), self.results.0.clone());
        let thread = std::thread::Builder::new().spawn(move || {
            let mut warning = None;
            let copy = match task {
                DataTask::Fetch { is_first } => work.fetch(is_first),
                DataTask::Save => work.save(&notes, &mut warning),
                DataTask::Restore => Ok(saved.filter(|it| {
                    work.restore(it)
                        .map_err(|cause| warning = Some(format!("is made anew: {cause}")))
                        .is_ok()
                })),
            };
            let _ = results.send(Finished { owner, task, began, copy, warning });
            let _ = waker.wake();
        });
        self.threads.retain(|thread| !thread.is_finished());
        thread.map_or_else(|cause| inbox.push(fail(&cause)), |thread| self.threads.push(thread));
    }

    /// The error says why data that should be cached is not.
    fn cache_for(
        &mut self,
        owner: usize,
        task: DataTask,
        plan: &Plan,
        notes: &Notes,
    ) -> Result<Option<(Cache, u64)>, String> {
        if !plan.caches_data(owner) || task == DataTask::Restore {
            return Ok(None);
        }
        let (members, known) = (plan.data_members(owner), self.known.entry(owner).or_default());
        let started_at = (task == DataTask::Save).then_some(&self.started_at);
        let key = self
            .setup
            .as_ref()
            .ok_or("its config cannot be read".to_owned())
            .and_then(|it| data_key(plan, it, &members, started_at));
        let before = std::mem::replace(&mut known.key, key.as_ref().ok().copied());
        let (key, particulars) = (key?, plan.particulars());
        if task == DataTask::Save && before != Some(key) {
            return Err("what it is made from has changed while its steps ran".to_owned());
        }
        if let Some((name, _)) =
            notes.exports.iter().find(|(_, value)| particulars.iter().any(|it| value.contains(it)))
        {
            return Err(format!("a step exports {name}, which names a port or a path of this run"));
        }
        // An image may have been pulled since the steps began.
        let containers = members
            .iter()
            .filter_map(|&it| plan.container_record(it).and(plan.sketch(it).ok()?.container));
        let images: Option<String> =
            containers.map(|it| image_id(&it.owner.engine, &it.image)).collect();
        let key = key ^ xxh3_64(images.ok_or("an image is missing")?.as_bytes());
        let cache = Cache::open().map_err(|cause| cause.to_string())?;
        Ok((task == DataTask::Save || plan.reads_cache).then_some((cache, key)))
    }

    /// Tells of the copies that have ended.
    pub fn turn(&mut self, plan: &mut Plan, inbox: &mut Inbox) {
        while let Ok(Finished { owner, task, began, copy, warning }) = self.results.1.try_recv() {
            let (name, took) =
                (plan.services[owner].rules.name.clone(), brief_duration(began.elapsed()));
            inbox
                .remarks
                .extend(warning.map(|text| Event::Warning(format!("the data of {name} {text}"))));
            let outcome = match (&copy, task) {
                (Err(cause), _) => DataOutcome::Failed(Failure::not_started(
                    Some(&name),
                    format!("its `data` cannot be used: {cause}"),
                )),
                (Ok(None), _) => DataOutcome::NoCopy,
                (Ok(Some(copy)), DataTask::Fetch { .. }) => {
                    plan.variables.export(copy.notes.exports.clone());
                    let steps = plan.data_members(owner).into_iter().filter(|&it| it != owner);
                    let steps =
                        Vec::from_iter(steps.map(|it| plan.services[it].rules.name.as_str()))
                            .join(", ");
                    let skipped =
                        if steps.is_empty() { steps } else { format!(", and skipped {steps}") };
                    inbox.remarks.push(Event::Data(
                        "restored",
                        format!("the data of {name} from the cache in {took}{skipped}"),
                    ));
                    DataOutcome::Copied
                }
                (Ok(Some(_)), _) => {
                    let verb = if task == DataTask::Save { "saved" } else { "restored" };
                    inbox.remarks.push(Event::Data(verb, format!("the data of {name} in {took}")));
                    DataOutcome::Copied
                }
            };
            self.known.entry(owner).or_default().copy = copy.ok().flatten();
            inbox.push(Input::Data(owner, outcome));
        }
    }

    /// Returns once nothing is being copied.
    pub fn cancel(&mut self) {
        self.is_cancelled.store(true, Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Work {
    fn restore(&self, copy: &Archive) -> io::Result<()> {
        data::restore(&self.place, copy, &self.run_dir, &self.is_cancelled)
    }

    fn fetch(&self, is_first: bool) -> io::Result<Option<Arc<Archive>>> {
        match self.cache.as_ref().and_then(|(cache, key)| cache.find(*key)) {
            Some(copy) if self.restore(&copy).is_ok() => Ok(Some(copy.into())),
            tried => {
                data::clear(&self.place, is_first && tried.is_none(), &self.run_dir).map(|()| None)
            }
        }
    }

    fn save(
        &self,
        notes: &Notes,
        warning: &mut Option<String>,
    ) -> io::Result<Option<Arc<Archive>>> {
        let into =
            |file| data::save(&self.place, notes.clone(), file, &self.run_dir, &self.is_cancelled);
        if let Some((cache, key)) = &self.cache {
            match cache
                .draft()
                .and_then(into)
                .and_then(|copy| cache.publish(*key, &copy).map(|()| copy))
            {
                Ok(copy) => return Ok(Some(copy.into())),
                Err(cause) => *warning = Some(format!("is not cached: {cause}")),
            }
        }
        match tempfile::tempfile_in(&self.run_dir).and_then(into) {
            Ok(copy) => Ok(Some(copy.into())),
            Err(cause)
                if matches!(
                    cause.kind(),
                    io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
                ) =>
            {
                *warning =
                    Some(format!("was not saved: {cause}; `reset` will run its steps again"));
                Ok(None)
            }
            Err(cause) => {
                *warning = None;
                Err(cause)
            }
        }
    }
}
