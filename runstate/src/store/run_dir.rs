//! One run's directory: its lock, records and logs.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::files::{RECORD_LIMIT, create_private, open_own_file, read_own_file, remove_tree};
use super::journal::{Journal, JournalEntry, RunView};
use super::kept::Index;
use super::logs;
use super::state_dir::{
    LOGS_PREFIX, RUN_PREFIX, StateDir, StateError, UNNAMED_PREFIX, privacy_problem,
};
use crate::model::{AnchorNotes, AnchorProgress, Record, RunId, RunInfo, SpawnId, StopOutcome};

pub(super) const JOURNAL: &str = "journal.jsonl";

/// Where a run keeps its state. It need not exist.
#[derive(Clone, Debug)]
pub struct RunDir {
    state: StateDir,
    id: RunId,
    path: PathBuf,
}

/// What stays of a run that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// It passed without a warning.
    Nothing,
    /// They may be needed.
    Logs,
}

impl RunDir {
    pub(crate) fn new(state: StateDir, id: RunId) -> Self {
        Self { path: state.child(RUN_PREFIX, id), state, id }
    }

    /// The run's id.
    pub fn id(&self) -> RunId {
        self.id
    }

    /// The state directory that it is in.
    pub fn state(&self) -> &StateDir {
        &self.state
    }

    /// The directory itself.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where its logs go if they are kept.
    pub fn kept_path(&self) -> PathBuf {
        self.state.child(LOGS_PREFIX, self.id)
    }

    /// The directory in which the launcher notes what each service was started from.
    pub fn sources_path(&self) -> PathBuf {
        self.path.join("sources")
    }

    /// The socket on which the launcher takes requests.
    pub fn control_socket_path(&self) -> PathBuf {
        self.path.join("control.sock")
    }

    /// The private directory that the run's children share.
    pub fn tmp_path(&self) -> PathBuf {
        self.path.join("tmp")
    }

    /// Where the files are that services of other users may write. It is outside the state
    /// directory, which they cannot enter.
    pub fn users_path(&self) -> PathBuf {
        format!("/tmp/neo-harness-users-{}", self.id).into()
    }

    fn remove_users_directory(&self) {
        let path = self.users_path();
        // Anyone could have taken the name. Below it, other users may have planted links, and may
        // still be at work: `remove_dir_all` follows none even then, unlike a walk by paths.
        if fs::symlink_metadata(&path).is_ok_and(|found| privacy_problem(&found).is_none()) {
            let _ = fs::remove_dir_all(path);
        }
    }

    /// Where a spawn's record is.
    pub fn record_path(&self, spawn: SpawnId) -> PathBuf {
        self.path.join(format!("{spawn}.json"))
    }

    /// Where an anchor notes the end of its stop, beside its record.
    pub fn note_path(record: &Path) -> PathBuf {
        record.with_extension("stopped")
    }

    /// Where an anchor keeps its progress, beside its record.
    pub fn progress_path(record: &Path) -> PathBuf {
        record.with_extension("progress")
    }

    /// Where the anchor of a record takes sd_notify messages. It is outside the state directory,
    /// which a service cannot enter once it has become another user.
    pub fn notify_path(record: &Path) -> PathBuf {
        let spawn = record.file_stem().unwrap_or_default().display();
        format!("/tmp/neo-harness-notify-{spawn}").into()
    }

    /// Removes a record, and the socket that its anchor leaves if it is killed.
    pub(crate) fn remove_record(record: &Path) -> io::Result<()> {
        let _ = fs::remove_file(Self::notify_path(record));
        remove_tree(record)
    }

    pub(crate) fn read_note(record: &Path) -> Option<StopOutcome> {
        serde_json::from_slice(&read_own_file(&Self::note_path(record)).ok()?).ok()
    }

    /// What the anchor of a record has noted so far.
    pub fn read_progress(record: &Path) -> AnchorProgress {
        let json = read_own_file(&Self::progress_path(record)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    pub(crate) fn read_notes(path: &Path) -> AnchorNotes {
        AnchorNotes { stop: Self::read_note(path), progress: Self::read_progress(path) }
    }

    /// Whether the launcher holds its lock. A lock that cannot be probed counts as held.
    pub fn is_live(&self) -> bool {
        match File::open(&self.path) {
            Ok(dir) => dir.try_lock_shared().is_err(),
            Err(cause) => cause.kind() != io::ErrorKind::NotFound,
        }
    }

    pub(crate) fn is_private(&self) -> bool {
        fs::symlink_metadata(&self.path).is_ok_and(|found| privacy_problem(&found).is_none())
    }

    /// The journal, open for reading. It stays readable after the run has removed it.
    pub fn open_journal(&self) -> io::Result<File> {
        open_own_file(&self.path.join(JOURNAL), OpenOptions::new().read(true))
    }

    /// The journal, open for appending.
    pub fn journal(&self) -> Result<Journal, StateError> {
        let path = self.path.join(JOURNAL);
        let file = open_own_file(&path, OpenOptions::new().append(true));
        Ok(Journal::new(file.map_err(StateError::at(&path))?))
    }

    /// What was fixed when the run began. `None` if that cannot be read.
    pub fn info(&self) -> Option<RunInfo> {
        let mut line = Vec::new();
        let mut journal = BufReader::new(self.open_journal().ok()?.take(16 * RECORD_LIMIT));
        journal.read_until(b'\n', &mut line).ok()?;
        Some(RunView::read(&*line)?.info).filter(|info| info.id == self.id)
    }

    /// The run as its journal has it now. `None` if that cannot be read.
    pub fn view(&self) -> Option<RunView> {
        RunView::read(self.open_journal().ok()?).filter(|view| view.info.id == self.id)
    }

    /// A spawn's record, if it is there and well-formed.
    pub fn record(&self, spawn: SpawnId) -> Option<Record> {
        Record::from_json(&read_own_file(&self.record_path(spawn)).ok()?).ok()
    }

    pub(crate) fn record_paths(&self) -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                paths.push(path);
            }
        }
        paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        Ok(paths)
    }

    /// Removes the directory, unless a record is left in it. Returns where its logs are then.
    pub fn retire(&self, keep: Keep) -> Option<PathBuf> {
        if !self.record_paths().ok()?.is_empty() {
            return Some(self.path.clone());
        }
        self.remove_users_directory();
        let logs = match keep {
            // Times are here even if their log is in the user's directory.
            Keep::Logs => ["log", "times"].map(|kind| logs::files_in(&self.path, kind)).concat(),
            Keep::Nothing => Vec::new(),
        };
        if logs.is_empty() {
            let _ = remove_tree(&self.path);
            return None;
        }
        logs::cut_to_limit(&self.path);
        let view = self.view();
        for service in view.iter().flat_map(|view| &view.services) {
            logs::cut_abandoned(&self.path, &service.log);
        }
        let index = view.map(|view| Index::of(view, &self.path));
        for path in fs::read_dir(&self.path).ok()?.flatten().map(|entry| entry.path()) {
            if !logs.iter().any(|(log, _)| *log == path) {
                let _ = remove_tree(&path);
            }
        }
        let _ = index.map(|index| index.write(&self.path));
        let kept = self.kept_path();
        fs::rename(&self.path, &kept).ok()?;
        let runs = self.state.kept_runs().unwrap_or_default();
        logs::prune(runs.into_iter().map(|run| (run.dir, run.root)));
        Some(kept)
    }
}

/// A run's directory in its launcher's hands. The run is live until this is dropped.
#[derive(Debug)]
pub struct LockedRun {
    /// The directory.
    pub dir: RunDir,
    /// Its journal.
    pub journal: Journal,
    _lock: File,
}

impl LockedRun {
    /// Makes the directory, and names it only once it is locked and described, so that nobody can
    /// take it for abandoned. The lock is on the directory because systemd-tmpfiles deletes a
    /// locked file, and is an `flock` because threads share an `fcntl` lock.
    pub fn create(state: &StateDir, info: &RunInfo) -> Result<Self, StateError> {
        state.create()?;
        let dir = state.run(info.id);
        let unnamed = state.child(UNNAMED_PREFIX, info.id);
        let create = || {
            DirBuilder::new().mode(0o700).create(&unnamed)?;
            let lock = File::open(&unnamed)?;
            lock.lock()?;
            let journal = Journal::new(create_private(&unnamed.join(JOURNAL))?);
            journal.append(&[JournalEntry::Run(Box::new(info.clone()))])?;
            fs::rename(&unnamed, &dir.path)?;
            Ok((lock, journal))
        };
        let (lock, journal) = create().map_err(|cause| {
            let _ = fs::remove_dir_all(&unnamed);
            StateError::at(state.path())(cause)
        })?;
        Ok(Self { dir, journal, _lock: lock })
    }

    /// Stores a record whole or not at all. No fsync: processes do not outlive the machine.
    pub fn write_record(&self, spawn: SpawnId, record: &Record) -> Result<(), StateError> {
        let path = self.dir.record_path(spawn);
        let draft = path.with_extension("draft");
        create_private(&draft)
            .and_then(|mut file| io::Write::write_all(&mut file, record.to_json().as_bytes()))
            .and_then(|()| fs::rename(&draft, &path))
            .map_err(StateError::at(&self.dir.path))
    }

    /// Removes the record of a spawn that is gone. One that stays is swept as dead.
    pub fn clear_record(&self, spawn: SpawnId) {
        let _ = fs::remove_file(self.dir.record_path(spawn));
    }

    /// Removes what its anchor may have left beside it. Call it after `clear_record`.
    pub fn clear_notes(&self, spawn: SpawnId) {
        let record = self.dir.record_path(spawn);
        for path in [RunDir::note_path, RunDir::progress_path, RunDir::notify_path] {
            let _ = fs::remove_file(path(&record));
        }
    }
}

impl StateDir {
    #[doc(hidden)]
    pub fn run(&self, id: RunId) -> RunDir {
        RunDir::new(self.clone(), id)
    }

    #[doc(hidden)]
    pub fn runs(&self) -> Result<Vec<RunDir>, StateError> {
        Ok(self.ids(RUN_PREFIX)?.into_iter().map(|id| self.run(id)).collect())
    }

    /// Whether a sweep could find anything to do.
    #[doc(hidden)]
    pub fn has_leftovers(&self) -> Result<bool, StateError> {
        Ok(self.runs()?.iter().any(|run| !run.is_live()) || !self.ids(UNNAMED_PREFIX)?.is_empty())
    }

    /// Every live run with a readable journal, those of `exec` included.
    #[doc(hidden)]
    pub fn live_runs(&self) -> Result<Vec<RunInfo>, StateError> {
        Ok(self.runs()?.iter().filter(|run| run.is_live()).filter_map(RunDir::info).collect())
    }
}
