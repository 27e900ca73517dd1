//! The kill decision. No other code turns a record into something that can be signalled.

use std::io;

use nix::unistd::getpgrp;

use super::owned::{MarkSearch, Owned, PinnedProcess};
use crate::model::{
    AnchorArgs, AnchorNotes, AnchorProgress, Mark, PidScope, Record, Refusal, is_marked,
};
use crate::sys::{self, Pin, ProcessStatus, Survey};

/// Proves that the processes behind a record are the ones it was written for.
///
/// This says whose they are, not whether their launcher still wants them: a
/// [`Sweep`](crate::Sweep) asks that too.
pub fn prove(record: &Record) -> Result<Owned, Refusal> {
    prove_all(&[(record, None)]).remove(0)
}

/// The inherited mark counts only for a record that comes with its anchor's notes.
pub(crate) fn prove_all(
    records: &[(&Record, Option<&AnchorNotes>)],
) -> Vec<Result<Owned, Refusal>> {
    let support = sys::check_support().map_err(Refusal::from);
    let own_group = getpgrp().as_raw();
    let by_leader =
        |(record, _): &(&Record, _)| support.clone().and_then(|()| prove_leader(record, own_group));
    let by_leader: Vec<_> = records.iter().map(by_leader).collect();
    // Taken only after the leaders were seen gone, so it misses nothing that they forked.
    let mut survey = Survey::default();
    let own_line = sys::ancestors(std::process::id().cast_signed());
    let own_limits: io::Result<Vec<_>> = own_line.iter().map(|&pid| sys::lock_limit(pid)).collect();
    let own_limits = own_limits.map_err(Refusal::from);
    let finish = |(&(record, notes), leader): (&(&Record, Option<&AnchorNotes>), _)| {
        let mut owned = prove_rest(record, notes, leader, &mut survey)?;
        owned.refresh_with(&mut survey);
        let is_inherited = |mark: Mark| {
            own_limits.clone().map(|own| own.into_iter().flatten().any(|it| mark.matches(it)))
        };
        let is_inside = own_line.iter().any(|&pid| owned.holds(pid))
            || owned.mark().map_or(Ok(false), is_inherited)?;
        // A terminal in a tmux that the run has started is no part of the run.
        if is_inside && !owned.of_user().any(|pid| own_line.first() == Some(&pid)) {
            return Err(Refusal::Live);
        }
        match owned.has_only_suspects() {
            true => Err(Refusal::Mismatch { suspects: owned.suspects }),
            false => Ok(owned),
        }
    };
    records.iter().zip(by_leader).map(finish).collect()
}

fn prove_rest(
    record: &Record,
    notes: Option<&AnchorNotes>,
    leader: Result<Option<Owned>, Refusal>,
    survey: &mut Survey,
) -> Result<Owned, Refusal> {
    let id = record.pgid().get();
    let has_finished = notes.is_some_and(AnchorNotes::has_finished);
    let is_here = record.details.born.as_ref().is_some_and(PidScope::is_here);
    let unfinished = notes.filter(|_| is_here && !has_finished);
    let search = unfinished.and_then(|notes| search_for(record, notes.progress));
    // A leader is malformed only if its id is that of the sweeper's own group by now.
    let is_id_recycled = matches!(leader, Err(Refusal::Mismatch { .. } | Refusal::Malformed(_)));
    let by_marker = leader.and_then(|leader| match leader {
        Some(owned) => Ok(owned),
        None if has_finished && !sys::group_exists(id) && !sys::id_is_taken(id) => {
            Err(Refusal::Dead)
        }
        None => prove_member(record, survey),
    });
    match (by_marker, search) {
        (Err(Refusal::Dead | Refusal::Mismatch { .. } | Refusal::Malformed(_)), Some(search))
            if !survey.with_lock_limit(|limit| search.mark.matches(limit))?.is_empty() =>
        {
            Ok(Owned::unproven(record, is_id_recycled).with_search(Some(search)))
        }
        (by_marker, search) => Ok(by_marker?.with_search(search)),
    }
}

/// `None` when the leader is gone.
fn prove_leader(record: &Record, own_group: i32) -> Result<Option<Owned>, Refusal> {
    if let Some(born) = &record.details.born {
        born.check_against(PidScope::here())?;
    }
    let id = record.pgid().get();
    if id == own_group {
        return Err(Refusal::Malformed("it names the sweeper's own process group".to_owned()));
    }
    match examine(id, record)? {
        Examined::Marked { process, is_anchor: true } => Ok(Some(Owned::anchor(record, process))),
        Examined::Marked { process, .. } => Ok(Some(Owned::group(record, process))),
        Examined::Unmarked(_) => Err(Refusal::Mismatch { suspects: Vec::new() }),
        Examined::Gone => Ok(None),
    }
}

fn prove_member(record: &Record, survey: &mut Survey) -> Result<Owned, Refusal> {
    let id = record.pgid().get();
    let belongs = |status: &ProcessStatus| status.group == id || status.session == id;
    let mut suspects = Vec::new();
    let mut unreadable = None;
    let members = survey.members_of(id);
    for &pid in &members {
        match examine(pid, record) {
            Ok(Examined::Marked { process, .. }) if belongs(&process.status) => {
                return Ok(Owned::group(record, process));
            }
            Ok(Examined::Unmarked(status)) if belongs(&status) => suspects.push(pid),
            Ok(_) => {}
            Err(cause) => unreadable = Some(cause),
        }
    }
    if let Some(cause) = unreadable {
        return Err(cause.into());
    }
    if !suspects.is_empty() {
        return Err(Refusal::Mismatch { suspects });
    }
    if members.is_empty() {
        if sys::group_exists(id) {
            return Err(Refusal::Unreadable("/proc hides the members of its group".to_owned()));
        }
        // No process has the id, but a thread may.
        if sys::id_is_taken(id) && Pin::open(id)?.is_none() {
            return Err(Refusal::Mismatch { suspects });
        }
    }
    Err(Refusal::Dead)
}

enum Examined {
    Gone,
    Unmarked(ProcessStatus),
    Marked { process: PinnedProcess, is_anchor: bool },
}

/// Pins, reads, and checks the pin. If the pinned process still lives after the reads, its id
/// was never free, so they described it and no successor.
fn examine(pid: i32, record: &Record) -> io::Result<Examined> {
    let Some(pin) = Pin::open(pid)? else { return Ok(Examined::Gone) };
    let argv = sys::argv(pid);
    let status = ProcessStatus::of(pid);
    if pin.has_exited() {
        return Ok(Examined::Gone);
    }
    let argv = argv?;
    let status = status.ok_or_else(|| io::Error::other("/proc hides it"))?;
    Ok(if is_marked(&argv, record.entry(), record.token()) {
        let is_anchor = AnchorArgs::parse(&argv).is_some();
        Examined::Marked { process: PinnedProcess::new(pin, status), is_anchor }
    } else if argv.is_empty() && status.is_ending() {
        // An exiting process drops its arguments a moment before it becomes a zombie.
        Examined::Gone
    } else {
        Examined::Unmarked(status)
    })
}

/// The same for the inherited mark, which must match exactly. `None` if it is gone or unmarked.
fn examine_mark(pid: i32, mark: Mark) -> io::Result<Option<PinnedProcess>> {
    let Some(pin) = Pin::open(pid)? else { return Ok(None) };
    let limit = sys::lock_limit(pid)?;
    let status = ProcessStatus::of(pid);
    let is_proven = limit.is_some_and(|limit| mark.matches(limit)) && !pin.has_exited();
    Ok(status.filter(|_| is_proven).map(|status| PinnedProcess::new(pin, status)))
}

fn search_for(record: &Record, progress: AnchorProgress) -> Option<MarkSearch> {
    Some(MarkSearch { mark: record.mark()?, progress, examine: examine_mark })
}

impl Owned {
    /// Adds all that has inherited the record's mark, for the launcher of an anchor that has died.
    #[doc(hidden)]
    #[must_use]
    pub fn with_mark_of(self, record: &Record, progress: AnchorProgress) -> Self {
        self.with_search(search_for(record, progress))
    }
}
