//! A run's journal: what other commands need to know about it, one JSON object a line.
//!
//! Appending costs one write however large the run is, and needs no help from the launcher.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};

use serde::{Deserialize, Serialize};

use crate::model::{FORMAT_VERSION, RunInfo, ServiceView, SpawnId, TestSettings};

const LINE_LIMIT: usize = 64 << 20;

/// One line of the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum JournalEntry {
    /// Always the first.
    Run(Box<RunInfo>),
    /// Replaces what was known of the service with this name.
    Service(ServiceView),
    /// Every service is ready.
    Ready {
        /// The variables that the run gives its test.
        env: BTreeMap<String, String>,
        /// How it supervises a test.
        #[serde(default)]
        terms: TestSettings,
    },
    /// A command is about to ask the run for something.
    Asked(Asked),
    /// What the run is for.
    Task(String),
    /// Its logs are to stay, even if it passes.
    KeepLogs {},
    /// Its teardown has begun.
    Stopping {},
    /// The run is over, and this is how it went, in the supervisor's terms.
    Ended(serde_json::Value),
}

/// A request, as a test that it disturbs is told of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asked {
    /// Such as `restart api`.
    pub what: String,
    /// The spawn from inside which it was made.
    pub by: Option<SpawnId>,
    /// Whether it brings stale services up to date.
    pub is_refresh: bool,
}

/// A journal that is open for appending.
#[derive(Debug)]
pub struct Journal(File);

impl Journal {
    pub(crate) fn new(file: File) -> Self {
        Self(file)
    }

    /// Adds the lines in one write, so that writers do not interleave.
    pub fn append(&self, entries: &[JournalEntry]) -> io::Result<()> {
        let mut lines = Vec::new();
        // A full disk may have cut the last write short. Readers skip that line, and an empty one.
        if !matches!(entries, [] | [JournalEntry::Run(_), ..]) {
            lines.push(b'\n');
        }
        for entry in entries {
            serde_json::to_writer(&mut lines, entry)?;
            lines.push(b'\n');
        }
        (&self.0).write_all(&lines)
    }
}

/// A journal, folded.
#[derive(Clone, Debug)]
pub struct RunView {
    /// The first line.
    pub info: RunInfo,
    /// In the order of the config.
    pub services: Vec<ServiceView>,
    /// The run's variables, once it is ready.
    pub env: Option<BTreeMap<String, String>>,
    /// How it supervises a test, once it is ready.
    pub terms: TestSettings,
    /// Oldest first.
    pub requests: Vec<Asked>,
    /// Each variable with every value that the run has made for it.
    exported: HashSet<(OsString, OsString)>,
    /// The newest task.
    pub task: Option<String>,
    /// Whether its logs are to stay, even if it passes.
    pub keeps_logs: bool,
    /// Whether its teardown has begun.
    pub is_stopping: bool,
    /// How it went, once it is over.
    pub ended: Option<serde_json::Value>,
}

impl RunView {
    /// Whether a variable of the caller's may only be the run's own, by way of `eval`. A `PATH`
    /// that the run has extended is still the caller's.
    pub fn has_exported(&self, name: &OsStr, value: &OsStr) -> bool {
        name != "PATH" && self.exported.contains(&(name.to_owned(), value.to_owned()))
    }

    /// `None` unless the first line describes a run. Other lines that make no sense are skipped.
    pub fn read(journal: impl Read) -> Option<Self> {
        JournalReader::open(journal).map(|reader| reader.view)
    }
}

/// Folds a journal as it grows.
#[derive(Debug)]
pub struct JournalReader<R = File> {
    lines: Lines<R>,
    places: HashMap<String, usize>,
    view: RunView,
}

impl<R: Read> JournalReader<R> {
    /// Reads all that is there. `None` unless the first line describes a run.
    pub fn open(journal: R) -> Option<Self> {
        let mut lines = Lines { journal: BufReader::new(journal), unfinished: Vec::new() };
        let info = match serde_json::from_slice(&lines.next()?).ok()? {
            JournalEntry::Run(info) if info.version <= FORMAT_VERSION => *info,
            _ => return None,
        };
        let view = RunView {
            info,
            services: Vec::new(),
            env: None,
            terms: TestSettings::default(),
            requests: Vec::new(),
            exported: HashSet::new(),
            task: None,
            keeps_logs: false,
            is_stopping: false,
            ended: None,
        };
        let mut reader = Self { lines, places: HashMap::new(), view };
        reader.refresh();
        Some(reader)
    }

    /// The run as it was at the last reading.
    pub fn view(&self) -> &RunView {
        &self.view
    }

    /// The journal itself.
    pub fn source(&self) -> &R {
        self.lines.journal.get_ref()
    }

    /// Reads what is new.
    pub fn refresh(&mut self) -> &RunView {
        while let Some(line) = self.lines.next() {
            let view = &mut self.view;
            match serde_json::from_slice(&line) {
                Ok(JournalEntry::Service(service)) => self.replace(service),
                Ok(JournalEntry::Ready { env, terms }) => {
                    let all = env.iter().chain(terms.outside_env.iter().flatten());
                    let own = all.filter(|(name, _)| !terms.passed_on.contains(*name));
                    view.exported.extend(own.map(|(name, value)| (name.into(), value.into())));
                    (view.env, view.terms) = (Some(env), terms)
                }
                Ok(JournalEntry::Task(task)) => {
                    view.task = Some(task).filter(|task| !task.is_empty())
                }
                Ok(JournalEntry::Asked(request)) => view.requests.push(request),
                Ok(JournalEntry::KeepLogs {}) => view.keeps_logs = true,
                Ok(JournalEntry::Stopping {}) => view.is_stopping = true,
                Ok(JournalEntry::Ended(end)) => (view.is_stopping, view.ended) = (true, Some(end)),
                Ok(JournalEntry::Run(_)) | Err(_) => {}
            }
        }
        &self.view
    }

    fn replace(&mut self, service: ServiceView) {
        let services = &mut self.view.services;
        let place = *self.places.entry(service.name.clone()).or_insert(services.len());
        match services.get_mut(place) {
            Some(known) => *known = service,
            None => services.push(service),
        }
    }
}

/// The finished lines of a file that may grow. One that is over the limit is the end.
#[derive(Debug)]
struct Lines<R> {
    journal: BufReader<R>,
    unfinished: Vec<u8>,
}

impl<R: Read> Iterator for Lines<R> {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let room = (LINE_LIMIT - self.unfinished.len()) as u64;
        (&mut self.journal).take(room).read_until(b'\n', &mut self.unfinished).ok()?;
        self.unfinished.ends_with(b"\n").then(|| std::mem::take(&mut self.unfinished))
    }
}
