//! What `run`, `up` and `exec` share: a driver, with the terminal and the report files around it.

use std::path::Path;

use neo_harness_runstate::Random;
use neo_harness_runstate::internal::{RunId, RunInfo};

use super::args::Supervision;
use crate::driver::{
    Adoption, CANCELLING, Driver, Placement, Signals, Surroundings, Triggers, launch,
};
use crate::event::{Ending, Event};
use crate::failure::Failure;
use crate::plan::Request;
use crate::report::{ReportFiles, ReportPaths, Summary, Terminal, Verbosity};
use crate::sys;

/// All that a launcher is to do.
pub struct Mission {
    pub request: Request,
    pub placement: Placement,
    pub triggers: Triggers,
    pub stream: bool,
}

pub struct Reporters {
    pub terminal: Terminal,
    files: ReportFiles,
}

pub struct Session {
    pub driver: Driver,
    pub reporters: Reporters,
}

impl Session {
    /// A mission that cannot begin is reported like any other failure, and ends the process.
    pub fn begin(
        mission: Result<Mission, Failure>,
        options: &Supervision,
        state_dir: Option<&Path>,
    ) -> Self {
        let mut summary = Summary::unstarted(RunId::mint());
        let Supervision { report, junit, events, quiet, .. } = options;
        let paths =
            ReportPaths { report: report.clone(), junit: junit.clone(), events: events.clone() };
        let stream = mission.as_ref().is_ok_and(|mission| mission.stream);
        let mut reporters = Reporters {
            files: ReportFiles::begin(paths, &summary),
            terminal: Terminal::new(Verbosity { quiet: *quiet, stream }),
        };
        let driver = match reporters.files.problems.pop() {
            Some(problem) => Err(Failure::setup(problem)),
            None => mission.and_then(|mission| drive(mission, summary.run, state_dir)),
        };
        match driver {
            Ok(driver) => Self { driver, reporters },
            Err(failure) => {
                let ended = Event::RunEnded { ending: Ending::ERROR, logs: None };
                for event in [Event::RunStarted, Event::Failure(failure), ended] {
                    summary.absorb(&event);
                    reporters.observe(&event, &summary);
                }
                reporters.conclude(&summary, None)
            }
        }
    }

    /// False if the run ended before its services were all ready.
    pub fn run_until_holding(&mut self) -> bool {
        self.driver.run_until_holding(&mut |event, summary| self.reporters.observe(event, summary))
    }

    pub fn finish(mut self) -> ! {
        self.driver.finish(&mut |event, summary| self.reporters.observe(event, summary));
        self.reporters.conclude(&self.driver.summary, self.driver.triggers.signals.as_mut())
    }
}

fn drive(mission: Mission, id: RunId, state_dir: Option<&Path>) -> Result<Driver, Failure> {
    let Mission { request, placement, mut triggers, stream } = mission;
    let cannot_supervise = |cause| Failure::setup(format!("cannot begin to supervise: {cause}"));
    triggers.signals = Some(Signals::catch().map_err(cannot_supervise)?);
    let adoption = Some(Adoption::begin().map_err(cannot_supervise)?);
    let state = super::open_state(state_dir).map_err(Failure::setup)?;
    let info = RunInfo { id, ..RunInfo::new(request.checkout.root.clone()) };
    let surroundings =
        Surroundings { triggers, adoption, tokens: Box::new(Random), follow_output: stream };
    Driver::new(launch(&request, &state, info, placement)?, surroundings)
}

impl Reporters {
    fn observe(&mut self, event: &Event, summary: &Summary) {
        self.files.observe(event, summary);
        self.terminal.observe(event, summary);
    }

    /// Files come first, because stderr may be slow.
    fn conclude(mut self, summary: &Summary, signals: Option<&mut Signals>) -> ! {
        self.files.finish(summary);
        ReportFiles::add_step_summary(summary);
        // Nothing is left to tear down, so from here a signal may simply end the process.
        CANCELLING
            .into_iter()
            .filter(|&signal| !sys::is_ignored(signal))
            .for_each(sys::restore_default);
        let late = signals
            .into_iter()
            .flat_map(Signals::pending)
            .find(|(signal, _)| CANCELLING.contains(signal));
        self.files.problems.iter().for_each(|problem| self.terminal.error(problem));
        self.terminal.conclude(summary);
        match summary.ending.signal().or(late.map(|(signal, _)| signal)) {
            Some(signal) => sys::die_by(signal),
            None if self.files.problems.is_empty() => sys::exit_now(summary.ending.exit_code),
            None => sys::exit_now(Ending::ERROR.exit_code),
        }
    }
}
