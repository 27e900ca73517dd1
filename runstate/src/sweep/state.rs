//! Sweeping the state directory.

use std::collections::HashSet;
use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::finding::{Finding, SweepReport, Verdict};
use super::options::{FOREIGN_LIFETIME, Sweep, SweepError};
use super::resources::{self, Engines};
use crate::model::{AnchorNotes, RawRecord, Record, Refusal, ResourceKind, RunId};
use crate::store::{
    Keep, RunDir, StateDir, StateError, UNNAMED_PREFIX, is_older, lock_within, open_own_file,
    read_own_file, remove_tree,
};
use crate::tree::{Ladder, SURVIVAL, prove_all};

/// A directory is unlocked for microseconds after it is made. One this old has no launcher.
const UNNAMED_LIFETIME: Duration = Duration::from_secs(60);

struct Case {
    run: RunId,
    path: PathBuf,
    finding: Finding,
    notes: AnchorNotes,
    /// Taken once the verdict is in. Boxed, because a large sweep would spend its time moving it.
    open: Option<Box<Record>>,
    /// Sweepers queue on the record's own lock, so a run that is being swept never looks live.
    turn: Option<File>,
}

impl Sweep {
    /// Sweeps the runs in a state directory. Live runs are left alone.
    pub fn state_dir(&self, state: &StateDir) -> Result<SweepReport, SweepError> {
        sweep(self, state)
    }
}

fn sweep(options: &Sweep, state: &StateDir) -> Result<SweepReport, SweepError> {
    let mut cases = Vec::new();
    let mut abandoned = Vec::new();
    for run in state.runs()? {
        let is_live = run.is_live();
        if (is_live && options.skip_live) || !run.is_private() {
            continue;
        }
        let paths = match run.record_paths() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
            other => other.map_err(StateError::at(run.path()))?,
        };
        let of_processes = paths.iter().filter(|path| ResourceKind::of_file(path).is_none());
        cases.extend(of_processes.filter_map(|path| read(options, run.id(), path, is_live)));
        if !is_live {
            abandoned.push(run);
        }
    }
    judge(options, &mut cases, false);
    // What is still open was in another sweeper's hands. Its caller may need the ports, so wait.
    for case in &cases {
        if let (Some(record), Some(turn)) = (&case.open, &case.turn) {
            lock_within(turn, options.policy(record).time_allowed() + 2 * SURVIVAL);
            // Holding one turn while waiting for the next could block that sweeper in turn.
            let _ = turn.unlock();
        }
    }
    judge(options, &mut cases, true);
    let is_around_us =
        |run| cases.iter().any(|it| it.run == run && it.finding.verdict == Verdict::Live);
    let mut engines = Engines::new();
    let crashed = abandoned.iter().filter(|run| !is_around_us(run.id()));
    let resources: Vec<_> =
        crashed.flat_map(|run| resources::sweep(options, run, &mut engines)).collect();
    if !options.dry_run {
        for run in abandoned {
            run.retire(Keep::Logs);
        }
        remove_unnamed(state)?;
    }
    Ok(SweepReport::new(cases.into_iter().map(|case| case.finding).chain(resources).collect()))
}

/// `None` if the record is gone, or outside the sweep's scope.
fn read(options: &Sweep, run: RunId, path: &Path, is_live: bool) -> Option<Case> {
    let (finding, record) = Finding::open(match read_own_file(path) {
        Ok(json) => RawRecord::parse(&json),
        Err(cause) => Err(match cause.kind() {
            io::ErrorKind::NotFound => return None,
            io::ErrorKind::InvalidData => Refusal::Malformed(cause.to_string()),
            _ => Refusal::Unreadable(format!("the record cannot be read: {cause}")),
        }),
    });
    if record.as_ref().is_ok_and(|record| !covers(options, record)) {
        return None;
    }
    let mut case = Case {
        run,
        path: path.to_owned(),
        finding,
        notes: AnchorNotes::default(),
        open: None,
        turn: None,
    };
    match record {
        _ if is_live => case.finding.refuse(Refusal::Live),
        Ok(record) => case.open = Some(Box::new(record)),
        Err(refusal) => {
            case.finding.refuse(refusal);
            case.close(options);
        }
    }
    Some(case)
}

fn covers(options: &Sweep, record: &Record) -> bool {
    options.checkout.as_ref().is_none_or(|checkout| match &record.details.root {
        Some(root) => options.covers(root),
        None => Path::new(record.entry().as_str()).starts_with(checkout),
    })
}

/// Closes every open case, except, unless `ignore_locks`, those that another sweeper is working on.
fn judge(options: &Sweep, cases: &mut [Case], ignore_locks: bool) {
    let mut open: Vec<(Box<Record>, &mut Case)> =
        cases.iter_mut().filter_map(|case| Some((case.open.take()?, case))).collect();
    if open.is_empty() {
        return;
    }
    for (_, case) in &mut open {
        case.notes = RunDir::read_notes(&case.path);
    }
    let noted = open.iter().map(|(record, case)| (&**record, Some(&case.notes)));
    let proofs = prove_all(&noted.collect::<Vec<_>>());
    let around_us: HashSet<RunId> = (open.iter().zip(&proofs))
        .filter(|(_, proof)| matches!(proof, Err(Refusal::Live)))
        .map(|((_, case), _)| case.run)
        .collect();
    let (mut ladders, mut stopping) = (Vec::new(), Vec::new());
    for ((record, case), proof) in open.drain(..).zip(proofs) {
        let proof = if around_us.contains(&case.run) { Err(Refusal::Live) } else { proof };
        let may_be_running = matches!(proof, Ok(_) | Err(Refusal::Mismatch { .. }));
        if may_be_running && !options.dry_run && !case.take_turn() && !ignore_locks {
            case.open = Some(record);
            continue;
        }
        let survivors = || RunDir::read_note(&case.path).unwrap_or_default().survivors;
        match proof {
            Ok(owned) if options.dry_run => {
                let still_there = survivors().into_iter().map(|process| process.pid);
                case.finding.survivors = still_there.filter(|&pid| owned.holds(pid)).collect();
            }
            Ok(owned) => {
                let mut ladder =
                    Ladder::start(owned.with_ports_of(&case.path), options.policy(&record));
                // Its anchor has been through all of the ladder already.
                if !survivors().is_empty() {
                    ladder.skip_grace();
                }
                ladders.push(ladder);
                stopping.push((record, case));
            }
            Err(refusal) => {
                case.finding.refuse(refusal);
                if matches!(case.finding.verdict, Verdict::Dead | Verdict::Mismatch) {
                    case.look_for_missed_stop_command(&record);
                }
                case.close(options);
            }
        }
    }
    for ((record, case), outcome) in stopping.into_iter().zip(Ladder::run_all(ladders)) {
        let note = RunDir::read_note(&case.path).unwrap_or_default();
        (case.finding.forced, case.finding.shared_memory) = (note.forced, note.shared_memory);
        case.finding.record_stop(&outcome);
        case.look_for_missed_stop_command(&record);
        case.close(options);
    }
}

impl Case {
    fn take_turn(&mut self) -> bool {
        self.turn = open_own_file(&self.path, OpenOptions::new().read(true)).ok();
        self.turn.as_ref().is_none_or(|turn| lock_within(turn, Duration::ZERO))
    }

    /// Call it once the anchor is gone.
    fn look_for_missed_stop_command(&mut self, record: &Record) {
        let Some(command) = &record.details.stop_command else { return };
        let AnchorNotes { stop, progress } = RunDir::read_notes(&self.path);
        if stop.is_none() && !progress.has_run_stop_command {
            self.finding.missed_stop_command = Some(command.clone());
        }
    }

    fn close(&mut self, options: &Sweep) {
        if self.finding.verdict == Verdict::Foreign && is_older(&self.path, FOREIGN_LIFETIME) {
            self.finding.kept = false;
        }
        if !self.finding.kept && !options.dry_run {
            self.finding.kept = RunDir::remove_record(&self.path).is_err();
        }
        self.turn = None;
    }
}

fn remove_unnamed(state: &StateDir) -> Result<(), StateError> {
    for path in state.ids(UNNAMED_PREFIX)?.into_iter().map(|id| state.child(UNNAMED_PREFIX, id)) {
        let is_unlocked = || File::open(&path).is_ok_and(|dir| dir.try_lock_shared().is_ok());
        if is_older(&path, UNNAMED_LIFETIME) && is_unlocked() {
            let _ = remove_tree(&path);
        }
    }
    Ok(())
}
