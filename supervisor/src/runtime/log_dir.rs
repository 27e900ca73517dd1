//! Taking the logs in `--log-dir` for one run alone.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use neo_harness_runstate::internal::sys::make_room_for;

use crate::plan::Plan;
use crate::sys::is_fifo;

/// Keeps other runs off this one's logs, until it is dropped.
#[derive(Default)]
pub struct LogLocks(Vec<File>);

impl Drop for LogLocks {
    fn drop(&mut self) {
        // A child that is being forked just now would hold the lock for a moment longer.
        self.0.iter().for_each(|file| drop(file.unlock()));
    }
}

/// Empties the logs of an earlier run. If that is still writing one, the plan gets other paths.
pub fn take_logs(plan: &mut Plan) -> io::Result<LogLocks> {
    let Some(dir) = plan.log_dir.clone() else { return Ok(LogLocks::default()) };
    if let Some(locks) = try_to_take(plan, &dir)? {
        return Ok(locks);
    }
    let own = dir.join(plan.dir.id().to_string());
    for service in &mut plan.services {
        service.log = own.join(service.log.file_name().unwrap_or_default());
    }
    plan.notes.push(format!(
        "another run is writing its logs in {}, so this run's go to {}",
        dir.display(),
        own.display()
    ));
    plan.log_dir = Some(own.clone());
    try_to_take(plan, &own)?.ok_or_else(|| unwritable(&own)(io::ErrorKind::ResourceBusy.into()))
}

fn try_to_take(plan: &Plan, dir: &Path) -> io::Result<Option<LogLocks>> {
    fs::create_dir_all(dir).map_err(unwritable(dir))?;
    let mut logs: Vec<_> = plan.services.iter().map(|service| &service.log).collect();
    // A log that a test has removed has no lock to find, but its run will put it back.
    let in_use = logs_of_live_runs(plan);
    if logs.iter().any(|log| in_use.contains(*log) && (log.is_file() || !log.exists())) {
        return Ok(None);
    }
    // A run that has to go elsewhere finds that out before it has made a file here.
    logs.sort_by_cached_key(|log| (!log.exists(), *log));
    let mut locks = LogLocks::default();
    let mut paths = Vec::new();
    for log in logs {
        if is_fifo(log) {
            let why = "it is a FIFO, and a log must be a file that can be read back";
            return Err(unwritable(log)(io::Error::other(why)));
        }
        let file = File::options().append(true).create(true).open(log).map_err(unwritable(log))?;
        if file.metadata()?.is_file() {
            if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                return Ok(None);
            }
            make_room_for(&file);
            locks.0.push(file);
            paths.push(log);
        }
    }
    // ext4 writes a truncated file out when it is next closed, so that must happen while it is empty.
    for log in paths {
        File::create(log).map_err(unwritable(log))?;
    }
    Ok(Some(locks))
}

fn logs_of_live_runs(plan: &Plan) -> HashSet<PathBuf> {
    let runs = plan.dir.state().runs().unwrap_or_default();
    let views = runs.iter().filter(|run| run.is_live()).filter_map(|run| run.view());
    views.flat_map(|view| view.services).map(|service| service.log).collect()
}

pub fn unwritable(path: &Path) -> impl Fn(io::Error) -> io::Error + use<> {
    let path = path.display().to_string();
    move |cause| io::Error::other(format!("cannot write {path}: {cause}"))
}
