//! All that goes into one spawn: the record's fields and the anchor's job.

use std::ffi::CString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use neo_harness_runstate::internal::{
    Birthplace, Details, IgnoredSignals, Policy, RunDir, SpawnId,
};
use neo_harness_runstate::{Entry, Token};
use nix::sys::signal::Signal;

use crate::anchor::protocol::{Capture, Job};
use crate::config::OnCrash;
use crate::event::Who;
use crate::plan::{Bound, Plan};
use crate::probe::{Check, Slot};
use crate::sys;

const PROBE_GRACE: Duration = Duration::from_millis(500);

/// What an anchor is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    Child(Who),
    Probe(Slot),
}

impl Task {
    pub fn ends_with_program(self) -> bool {
        !matches!(self, Self::Child(Who::Service(_)))
    }
}

pub struct Assignment {
    pub task: Task,
    pub spawn: SpawnId,
    pub entry: Entry,
    pub token: Token,
    pub details: Details,
    pub policy: Policy,
    pub job: Job,
    pub reservation: Option<OwnedFd>,
}

impl Assignment {
    /// `log` is where its output goes, unless it is the test.
    pub fn new(
        task: Task,
        bound: Bound,
        log: Option<&Path>,
        plan: &mut Plan,
        run: &RunDir,
        ignored: IgnoredSignals,
    ) -> io::Result<Self> {
        let Bound { spawn, entry, token, exec, stop_command, cwd, env, probes } = bound;
        let mut capture = log.map(|log| Capture {
            log: log.into(),
            is_log_wanted: !log.starts_with(run.path()),
            ..Capture::default()
        });
        let mut reservation = None;
        let (name, policy) = match task {
            Task::Child(Who::Test) => {
                ("test".to_owned(), Policy::new(Signal::SIGINT, plan.test.grace))
            }
            Task::Probe(slot) => {
                let name = format!("probe of {}", plan.services[slot.service].name);
                (name, Policy::new(Signal::SIGINT, PROBE_GRACE))
            }
            Task::Child(Who::Service(index)) => {
                let service = &mut plan.services[index];
                reservation = service.reservation.take();
                let pattern = |(index, check): (usize, &Check)| match check {
                    Check::Log(pattern) => Some((index, pattern.clone())),
                    _ => None,
                };
                let checks = || probes.iter().map(|probe| &probe.check);
                let notifies = checks().any(|check| matches!(check, Check::Notify));
                capture = capture.map(|capture| Capture {
                    tty: service.tty,
                    hold_stdin: service.hold_stdin,
                    patterns: checks().enumerate().filter_map(pattern).collect(),
                    notify_socket: notifies
                        .then(|| run.path().join(format!("{spawn}.sock")).into()),
                    ..capture
                });
                let stop_command_time =
                    stop_command.as_ref().map_or(Duration::ZERO, |_| service.stop_timeout);
                (
                    service.name.clone(),
                    Policy { stop_command_time, ..Policy::new(service.stop_signal, service.grace) },
                )
            }
        };
        let millis = |time: Duration| u64::try_from(time.as_millis()).ok();
        let details = Details {
            root: Some(plan.checkout.root.clone()),
            run: Some(run.id()),
            spawn: Some(spawn),
            name: Some(name),
            grace_ms: millis(policy.grace),
            stop_ms: millis(policy.grace + policy.stop_command_time),
            stop_signal: Some(policy.signal as i32),
            spare: plan.spare.clone(),
            born: Some(Birthplace::here().clone()),
        };
        let job = Job {
            exec,
            cwd: CString::new(cwd.into_os_string().into_vec())?,
            env,
            // With a foreground group of its own, a test that traps Ctrl-C would hide it from us.
            join_group: capture.is_none().then(sys::terminal_group).flatten(),
            capture,
            ignored,
            stop_signal: policy.signal as i32,
            grace: policy.grace,
            stop_command: stop_command.map(|exec| (exec, policy.stop_command_time)),
            spare: plan.spare.clone(),
            ends_with_program: task.ends_with_program(),
            outlives_launcher: plan.on_crash == OnCrash::Leave && !matches!(task, Task::Probe(_)),
            note: RunDir::note_path(&run.record_path(spawn)).into(),
        };
        Ok(Self { task, spawn, entry, token, details, policy, job, reservation })
    }
}

/// Where a one-shot appends its variables.
pub fn exports_path(run: &RunDir, service: &str) -> PathBuf {
    run.path().join(format!("{service}.env"))
}

pub fn probe_output_path(run: &RunDir, slot: Slot) -> PathBuf {
    run.path().join(format!("{}-{}.probe", slot.service, slot.probe))
}
