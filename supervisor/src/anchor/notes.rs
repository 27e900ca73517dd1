//! What an anchor writes down for whoever has to finish its work.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use neo_harness_runstate::internal::model::{AnchorProgress, StopOutcome};
use neo_harness_runstate::internal::store::RunDir;
use neo_harness_runstate::internal::sys::Moment;

use crate::model::Job;

/// A silent program forks most in its first moments, so the anchor wakes a few times for those.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LAST_PAUSE: Duration = Duration::from_secs(1);

pub struct Notes {
    record: PathBuf,
    /// `None` for a job that needs none.
    file: Option<File>,
    progress: AnchorProgress,
    /// When the program was started, if the job has `spare`.
    began: Option<Instant>,
}

impl Notes {
    pub fn open(job: &Job) -> Self {
        let record = PathBuf::from(&job.record);
        Self {
            file: job.needs_notes().then(|| create(&record)).flatten(),
            progress: AnchorProgress::default(),
            began: (!job.spare.is_empty()).then(Instant::now),
            record,
        }
    }

    pub fn program_started(&mut self, pid: i32) {
        self.progress.program = Some(pid);
        self.write();
    }

    /// What has begun by now is older than the anchor's death.
    pub fn still_alive(&mut self) {
        if self.began.is_some() {
            self.progress.alive_at = Some(Moment::now());
            self.write();
        }
    }

    /// When to wake for `still_alive`, if nothing else happens.
    pub fn deadline(&self) -> Option<Instant> {
        let pause = (self.began?.elapsed() / 2).max(FIRST_PAUSE);
        (pause <= LAST_PAUSE).then(|| Instant::now() + pause)
    }

    pub fn stop_command_ended(&mut self) {
        self.progress.has_run_stop_command = true;
        self.write();
    }

    pub fn only_user_daemons_left(&mut self) {
        self.progress.has_only_user_daemons = true;
        self.file = self.file.take().or_else(|| create(&self.record));
        self.write();
    }

    /// One write in place, which a kill cannot cut in two.
    fn write(&self) {
        if let (Some(file), Ok(json)) = (&self.file, serde_json::to_string(&self.progress)) {
            let _ = file.write_all_at(format!("{json:160}").as_bytes(), 0);
        }
    }

    /// A launcher that lives removes the record at once, and then a note is seldom worth its cost.
    pub fn finish(&self, outcome: &StopOutcome, has_launcher: bool) {
        if (outcome.forced || self.file.is_some() || !has_launcher)
            && let Ok(note) = serde_json::to_vec(outcome)
        {
            let _ = std::fs::write(RunDir::note_path(&self.record), note);
        }
    }
}

fn create(record: &Path) -> Option<File> {
    File::create(RunDir::progress_path(record)).ok()
}
