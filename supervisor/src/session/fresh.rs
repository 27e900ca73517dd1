//! `test --fresh`: a new detached run in the place of the live one, for the tests to use.

use std::time::Duration;

use super::caller::Message;
use super::launcher::Launcher;
use super::reporters::replace_reports;
use super::settings::Settings;
use super::stack_request::StackChoice;
use super::target::Target;
use crate::model::{Failure, Mode};
use crate::plan::{Overrides, TestChoice};
use crate::report::ReportPaths;
use crate::sys;

/// Call it before anything has started a thread. With no live run, it does nothing.
pub fn replace_live_run(
    test: &Settings,
    choice: &StackChoice,
    ttl: Duration,
) -> Result<(), Failure> {
    let ReportPaths { report, junit, events, html, .. } = test.reports.clone();
    let [report, junit, events, html] =
        [report, junit, events, html].map(|it| it.filter(|it| !sys::is_stream(it)));
    let files = ReportPaths { report, junit, events, html, step_summary: None };
    replace_reports(files, Failure::setup("the stack did not start"));
    let reports = ReportPaths::default();
    let settings = Settings { mode: Mode::Detached, ttl: Some(ttl), reports, ..test.clone() };
    let overrides = Overrides { test: TestChoice::None, ..choice.overrides.clone() };
    let target = Target::Fresh {
        choice: StackChoice { overrides, ..choice.clone() },
        is_wanted_anyway: false,
    };
    let mut launcher = Launcher::fork(&settings, target).map_err(Failure::setup)?;
    loop {
        match launcher.next().map_err(Failure::setup)? {
            Message::Ready(_) => {
                launcher.hand_over();
                return Ok(());
            }
            Message::Died { .. } => {}
            Message::Ended(_) => {
                let ending = launcher.await_end().map_err(Failure::setup)?;
                if let Some(signal) = ending.signal() {
                    sys::die_by(signal);
                }
                let failure = Failure::setup("the new stack did not start, so no test was run");
                return if ending.exit_code == 0 { Ok(()) } else { Err(failure) };
            }
        }
    }
}
