//! A run's journal: what other commands need to know about it, one JSON object a line.
//!
//! Appending costs one write however large the run is, and needs no help from the launcher.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::birthplace::Birthplace;
use crate::claim::Claim;
use crate::id::{RunId, SpawnId};
use crate::record::FORMAT_VERSION;

const JOURNAL_LIMIT: u64 = 64 << 20;

/// The spawn inside which a run was started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    /// The outer run.
    pub run: RunId,
    /// The id that the outer run minted for its child.
    pub spawn: SpawnId,
}

/// What is fixed when a run begins.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunInfo {
    /// The journal's format.
    pub version: u32,
    /// The run.
    pub id: RunId,
    /// Its checkout.
    pub root: PathBuf,
    /// Its lane.
    pub lane: Option<String>,
    /// Where it was started, if inside another run.
    pub parent: Option<Parent>,
    /// For the command of an `exec`, the run that it visits. A guest is no run of its own.
    pub guest_of: Option<RunId>,
    /// Whether `up` started it.
    pub detached: bool,
    /// What it owns.
    pub claims: Vec<Claim>,
    /// Its launcher's pid. It names the process for people, and is never signalled.
    pub launcher: i32,
    /// Where the journal's pids have their meaning.
    pub born: Birthplace,
}

impl RunInfo {
    /// A new foreground run of this process, with no lane, parent or claim.
    pub fn new(root: PathBuf) -> Self {
        Self {
            version: FORMAT_VERSION,
            id: RunId::mint(),
            root,
            lane: None,
            parent: None,
            guest_of: None,
            detached: false,
            claims: Vec::new(),
            launcher: std::process::id().cast_signed(),
            born: Birthplace::here().clone(),
        }
    }

    /// `run <id>`, with the lane if there is one.
    pub fn title(&self) -> String {
        match &self.lane {
            Some(lane) => format!("run {} (lane {lane})", self.id),
            None => format!("run {}", self.id),
        }
    }
}

/// What it means for a service to be alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// Its program runs until it is stopped.
    Server,
    /// Its program may exit 0 while its descendants serve.
    Daemon,
    /// Its program does a job and exits 0.
    Oneshot,
}

/// How far a service has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ServiceState {
    /// Not started yet.
    Waiting,
    /// Started, but not ready.
    Starting,
    /// Ready. For a one-shot: done.
    Ready,
    /// Someone else's was there already.
    Reused,
    /// It ended before it was asked to.
    Died,
    /// It was stopped.
    Stopped,
}

/// A TCP port on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// `None` means either of 127.0.0.1 and ::1.
    pub address: Option<IpAddr>,
    /// The port.
    pub port: u16,
}

/// One service, as last noted.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceView {
    /// Its name.
    pub name: String,
    /// What alive means for it.
    pub role: Role,
    /// How far it has come.
    pub state: ServiceState,
    /// Its spawn, once started.
    pub spawn: Option<SpawnId>,
    /// Its anchor.
    pub pgid: Option<i32>,
    /// Its program.
    pub pid: Option<i32>,
    /// Its port.
    pub port: Option<u16>,
    /// Whether its listeners are someone else's by design.
    pub external: bool,
    /// Where it listened when it became ready, and so must go on listening.
    pub serves: Vec<Endpoint>,
    /// The same for Unix sockets.
    pub sockets: Vec<PathBuf>,
    /// Its log, which is made at its first output.
    pub log: PathBuf,
}

/// The run's settings that also hold for the command of an `exec`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TestTerms {
    /// The grace period.
    pub grace: Option<Duration>,
    /// The time limit.
    pub timeout: Option<Duration>,
    /// Whether a leak or SIGKILL fails a pass.
    pub strict: bool,
    /// What is left running.
    pub spare: Vec<String>,
    /// Variables for which the run has no value, and the caller's would point elsewhere.
    #[serde(default)]
    pub unset: Vec<String>,
}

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
        terms: TestTerms,
    },
    /// What the run is for.
    Task(String),
    /// The run is over.
    Ended {
        /// What went wrong, as text for people.
        failures: Vec<String>,
        /// What was forced or left running, likewise.
        #[serde(default)]
        warnings: Vec<String>,
    },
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
    pub terms: TestTerms,
    /// The newest task.
    pub task: Option<String>,
    /// What went wrong, once the run is over.
    pub ended: Option<Vec<String>>,
    /// What was forced or left running, once the run is over.
    pub warnings: Vec<String>,
}

impl RunView {
    /// `None` unless the first line describes a run. Other lines that make no sense are skipped.
    pub fn read(journal: impl Read) -> Option<Self> {
        let lines = BufReader::new(journal.take(JOURNAL_LIMIT)).split(b'\n').map_while(Result::ok);
        let mut entries = lines.map(|line| serde_json::from_slice(&line).ok());
        let info = match entries.next()?? {
            JournalEntry::Run(info) if info.version <= FORMAT_VERSION => *info,
            _ => return None,
        };
        let mut view = Self {
            info,
            services: Vec::new(),
            env: None,
            terms: TestTerms::default(),
            task: None,
            ended: None,
            warnings: Vec::new(),
        };
        let mut places = HashMap::new();
        for entry in entries.flatten() {
            match entry {
                JournalEntry::Service(service) => {
                    let place = *places.entry(service.name.clone()).or_insert(view.services.len());
                    match view.services.get_mut(place) {
                        Some(known) => *known = service,
                        None => view.services.push(service),
                    }
                }
                JournalEntry::Ready { env, terms } => (view.env, view.terms) = (Some(env), terms),
                JournalEntry::Task(task) => view.task = Some(task).filter(|task| !task.is_empty()),
                JournalEntry::Ended { failures, warnings } => {
                    (view.ended, view.warnings) = (Some(failures), warnings)
                }
                JournalEntry::Run(_) => {}
            }
        }
        Some(view)
    }
}
