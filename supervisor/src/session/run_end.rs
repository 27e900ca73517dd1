//! Asking a run to end, and reading how it went.

use std::error::Error;
use std::fs::File;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use neo_harness_runstate::StateDir;
use neo_harness_runstate::internal::model::RunInfo;
use neo_harness_runstate::internal::store::JournalEntry;
use neo_harness_runstate::internal::sys::{Activity, ExitWatch, ProcessStatus, readable_among};
use serde::Deserialize;

use super::workspace::read_journal;
use crate::control;
use crate::model::Conclusion;
use crate::report::{Terminal, Tone, Verbosity, warn};
use crate::runtime::sweep_checkout;

/// How often a run is looked at where its end cannot be waited for.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Returns once everything is gone, and tells on stderr how the run went.
pub fn end_run(
    state: &StateDir,
    run: &RunInfo,
    keep_logs: bool,
) -> Result<Conclusion, Box<dyn Error>> {
    let (dir, launcher) = (state.run(run.id), LauncherWatch::watch(state, run));
    let mut journal = read_journal(&dir, run)?;
    if keep_logs {
        dir.journal()?.append(&[JournalEntry::KeepLogs {}]).map_err(|cause| {
            format!("cannot ask {} to keep its logs, so it goes on: {cause}", run.title())
        })?;
    }
    let asked = control::ask_to_end(&dir, run)?;
    launcher.await_end()?;
    let view = journal.refresh();
    let noted = view.ended.as_ref().and_then(|end| Conclusion::deserialize(end).ok());
    let conclusion = noted.or(asked.conclusion()).ok_or_else(|| sweep_after_kill(state, run))?;
    let mut terminal = Terminal::new(Verbosity::default());
    terminal.tell(&conclusion);
    // Those of `--log-dir` always stay, which is no news.
    if let Some(logs) =
        conclusion.logs.as_ref().filter(|_| view.keeps_logs || dir.kept_path().exists())
    {
        terminal.inform(Tone::Quiet, "logs", format!("are kept in {logs}"));
    }
    terminal.flush();
    await_attached_runs(state, run)?;
    Ok(conclusion)
}

/// For a launcher that is gone without a last word. The error says what came of that.
pub(super) fn sweep_after_kill(state: &StateDir, run: &RunInfo) -> Box<dyn Error> {
    let swept =
        await_attached_runs(state, run).and_then(|()| Ok(sweep_checkout(&run.root, state)?));
    swept.map_or_else(
        |error| error,
        |warnings| {
            warnings.iter().for_each(|text| warn(text));
            format!("the launcher of {} was killed; what it left has been swept", run.title())
                .into()
        },
    )
}

pub(super) fn await_attached_runs(state: &StateDir, run: &RunInfo) -> Result<(), Box<dyn Error>> {
    let runs = state.live_runs()?;
    let mut attached = runs.iter().filter(|other| other.attached_to == Some(run.id));
    Ok(attached.try_for_each(|other| LauncherWatch::watch(state, other).await_end())?)
}

/// A run's launcher. It holds the lock until it exits, even after it has removed the directory.
struct LauncherWatch<'a> {
    run: &'a RunInfo,
    directory: Option<File>,
    /// `None` if it is gone, or in another PID namespace.
    exit: Option<ExitWatch>,
}

impl<'a> LauncherWatch<'a> {
    fn watch(state: &StateDir, run: &'a RunInfo) -> Self {
        let directory = File::open(state.run(run.id).path()).ok();
        let mut launcher = Self { run, directory, exit: None };
        // The lock is still held after the watch is opened, so the watch is on the launcher.
        let exit = ExitWatch::open(run.launcher).ok().flatten();
        launcher.exit = exit.filter(|_| run.born.is_here() && launcher.holds_lock());
        launcher
    }

    fn holds_lock(&self) -> bool {
        self.directory.as_ref().is_some_and(|directory| directory.try_lock_shared().is_err())
    }

    fn await_end(&self) -> Result<(), String> {
        let (exit, pid) = (self.exit.as_ref().map(AsFd::as_fd), self.run.launcher);
        let mut frozen_for = Duration::ZERO;
        while !readable_among(&[exit], Some(Instant::now() + POLL_INTERVAL))[0]
            && (exit.is_some() || self.holds_lock())
        {
            let is_frozen = exit.is_some()
                && ProcessStatus::of(pid).is_some_and(|status| {
                    matches!(status.activity, Activity::Frozen | Activity::Traced)
                });
            frozen_for = if is_frozen { frozen_for + POLL_INTERVAL } else { Duration::ZERO };
            if frozen_for > Duration::from_secs(5) {
                let who = match self.run.attached_to {
                    Some(id) => format!("an `exec` against run {id}"),
                    None => format!("the launcher of {}", self.run.title()),
                };
                return Err(format!(
                    "{who} is suspended\nit ends once you continue it: kill -CONT {pid}"
                ));
            }
        }
        Ok(())
    }
}
