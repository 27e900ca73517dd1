//! What a sweep says about each record.

use std::fmt;
use std::path::PathBuf;

use serde::{Serialize, Serializer};

use crate::model::{FORMAT_VERSION, Process, RawRecord, Record, Refusal, Resource, StopOutcome};

/// What a sweep made of a record. Only `Stopped` involves a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It was proven, and got the ladder.
    Stopped,
    /// It was proven, in a dry run.
    Owned,
    /// See [`Refusal::Mismatch`].
    Mismatch,
    /// See [`Refusal::Dead`].
    Dead,
    /// See [`Refusal::Malformed`].
    Malformed,
    /// See [`Refusal::Live`].
    Live,
    /// See [`Refusal::Foreign`].
    Foreign,
    /// See [`Refusal::Unreadable`].
    Unreadable,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stopped => "stopped",
            Self::Owned => "owned",
            Self::Mismatch => "mismatch",
            Self::Dead => "dead",
            Self::Malformed => "malformed",
            Self::Live => "live",
            Self::Foreign => "foreign",
            Self::Unreadable => "unreadable",
        })
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One record, judged.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The recorded id, if it is an integer.
    pub pgid: Option<i64>,
    /// The recorded entry, if it is text.
    pub entry: Option<String>,
    /// The verdict.
    pub verdict: Verdict,
    /// Whether anything needed SIGKILL.
    pub forced: bool,
    /// Proven processes that are still alive.
    pub survivors: Vec<i32>,
    /// Processes that may be the run's, but got no signal for want of proof.
    pub suspects: Vec<i32>,
    /// What was left running because the record spares it, or as part of a per-user daemon.
    pub spared: Vec<i32>,
    /// The run that wrote the record, if it says.
    pub run: Option<String>,
    /// The service, if the record says.
    pub name: Option<String>,
    /// Why, for people.
    pub reason: String,
    /// Whether the record is still there afterwards, or would be.
    pub kept: bool,
    /// The record's stop command, if its anchor died before that had run to its end.
    #[serde(rename = "missedStopCommand")]
    pub missed_stop_command: Option<String>,
    /// The shell command that removes the shared memory which SIGKILL has left unused.
    #[serde(rename = "sharedMemory")]
    pub shared_memory: Option<String>,
    /// The container, volume or network, if the record is not a process's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
}

impl Finding {
    /// Checks a record. The finding says `Owned` until it is told otherwise.
    pub(super) fn open(draft: Result<RawRecord, Refusal>) -> (Self, Result<Record, Refusal>) {
        (
            Self::owned(draft.as_ref().unwrap_or(&RawRecord::default())),
            draft.and_then(RawRecord::check),
        )
    }

    fn owned(record: &RawRecord) -> Self {
        Self {
            pgid: record.pgid.as_i64(),
            entry: record.entry.as_str().map(str::to_owned),
            verdict: Verdict::Owned,
            forced: false,
            survivors: Vec::new(),
            suspects: Vec::new(),
            spared: Vec::new(),
            run: record.details.run.map(String::from),
            name: record.details.name.clone(),
            reason: "its entry and token match".to_owned(),
            kept: false,
            missed_stop_command: None,
            shared_memory: None,
            resource: None,
        }
    }

    pub(super) fn of_resource(
        record: Option<&Resource>,
        outcome: Result<(), Refusal>,
        dry_run: bool,
    ) -> Self {
        let owner = record.map(|record| &record.owner);
        let mut finding = Self {
            entry: owner.map(|owner| owner.entry.clone()),
            run: owner.map(|owner| owner.run.into()),
            name: owner.map(|owner| owner.name.clone()),
            resource: record.map(Resource::to_string),
            ..Self::owned(&RawRecord::default())
        };
        match outcome {
            Ok(()) if dry_run => {}
            Ok(()) => finding.verdict = Verdict::Stopped,
            Err(refusal) => finding.refuse(refusal),
        }
        match finding.verdict {
            Verdict::Dead => "the engine does not have it".clone_into(&mut finding.reason),
            Verdict::Mismatch => {
                "what has its name or id is someone else's".clone_into(&mut finding.reason)
            }
            _ => {}
        }
        finding
    }

    /// Whether it is a container, volume or network that its engine did not remove.
    pub fn is_left_at_engine(&self) -> bool {
        self.resource.is_some() && self.verdict == Verdict::Unreadable
    }

    pub(super) fn refuse(&mut self, refusal: Refusal) {
        self.reason = refusal.to_string();
        (self.verdict, self.kept) = match refusal {
            Refusal::Dead => (Verdict::Dead, false),
            Refusal::Malformed(_) => (Verdict::Malformed, false),
            Refusal::Mismatch { suspects } => {
                self.suspects = suspects;
                (Verdict::Mismatch, false)
            }
            Refusal::Live => (Verdict::Live, true),
            Refusal::Foreign(_) => (Verdict::Foreign, true),
            Refusal::Unreadable(_) => (Verdict::Unreadable, true),
        };
    }

    pub(super) fn record_stop(&mut self, outcome: &StopOutcome) {
        let pids = |processes: &[Process]| processes.iter().map(|it| it.pid).collect::<Vec<_>>();
        self.verdict = Verdict::Stopped;
        self.forced |= outcome.forced;
        self.survivors = pids(&outcome.survivors);
        self.suspects = pids(&outcome.suspects);
        self.spared = [pids(&outcome.spared), pids(&outcome.user_daemons)].concat();
        self.shared_memory = self.shared_memory.take().or_else(|| outcome.shared_memory.clone());
        self.kept = !self.survivors.is_empty();
    }
}

/// All that a sweep found. It serializes as `sweep --json` prints it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SweepReport {
    version: u32,
    /// One for each record that the sweep covered.
    pub records: Vec<Finding>,
    /// Where a run-state file that cannot be parsed went, or in a dry run would go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<PathBuf>,
}

impl SweepReport {
    pub(super) fn new(records: Vec<Finding>) -> Self {
        Self { version: FORMAT_VERSION, records, moved_to: None }
    }

    /// Whether something proven outlived its stop, or an engine still has something.
    pub fn has_survivors(&self) -> bool {
        let stopped = self.records.iter().filter(|finding| finding.verdict == Verdict::Stopped);
        stopped.flat_map(|finding| &finding.survivors).next().is_some()
            || self.records.iter().any(Finding::is_left_at_engine)
    }
}
