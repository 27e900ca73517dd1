//! The report of a run, for `--report` and for the library.

use std::collections::BTreeMap;

use neo_harness_runstate::Process;
use neo_harness_runstate::internal::model::FORMAT_VERSION;
use serde::Serialize;

use super::summary::{ServiceSummary, Summary, TestSummary};
use crate::model::{Exit, Outcome, plain};

/// How a run went. It serializes as `--report` writes it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    version: u32,
    /// The run's id.
    pub run: String,
    /// How it ended.
    pub outcome: Outcome,
    /// What the command line exits with: 0 for a pass, 125 for a failure of a service.
    pub exit_code: i32,
    /// In the order in which they were described.
    pub services: Vec<ServiceReport>,
    /// The first test that failed, or else the last. A library's stack has none, so there this is empty.
    pub test: TestReport,
    /// Every test or suite, in order.
    pub tests: Vec<TestReport>,
    /// What went wrong, for people, with the last lines of the logs.
    pub errors: Vec<String>,
    /// What was odd, but did not fail the run.
    pub warnings: Vec<String>,
}

/// How one service went.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServiceReport {
    /// Its name.
    pub name: String,
    /// Its port, if it has one.
    pub port: Option<u16>,
    /// Its other ports, by label.
    pub ports: BTreeMap<String, u16>,
    /// How often its program was spawned.
    pub starts: u32,
    /// How its program last ended, 128+n for a signal. `None` if its last start has no status.
    pub exit_code: Option<i32>,
    /// From its spawn until it was ready, the first time. `None` if it never was.
    pub ready_ms: Option<u64>,
    /// Whether it was running already, and so neither started nor stopped.
    pub reused: bool,
    /// Whether it needed SIGKILL. A kill that was asked for does not count.
    pub forced: bool,
    /// The pids of what outlived SIGKILL.
    pub survivors: Vec<i32>,
    /// Its log. `None` if it printed nothing, or if the log was not kept.
    pub log: Option<String>,
}

/// How the test went.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TestReport {
    /// Its name, which is `test` unless it is a suite.
    pub name: Option<String>,
    /// Its own status, 128+n for a signal. `None` if it never ran.
    pub exit_code: Option<i32>,
    /// From its spawn until its exit. `None` if it never ran.
    pub duration_ms: Option<u64>,
    /// What it left running.
    pub leaked: Vec<Process>,
}

impl Report {
    pub(crate) fn of(summary: &Summary) -> Self {
        let service = |service: &ServiceSummary| ServiceReport {
            name: service.name.clone(),
            port: service.port,
            ports: service.ports.clone(),
            ready_ms: service.ready_after.and_then(|after| after.as_millis().try_into().ok()),
            starts: service.starts,
            exit_code: service.latest.exit.map(Exit::code),
            reused: service.reused,
            forced: service.stop.forced,
            survivors: service.stop.survivors.iter().map(|process| process.pid).collect(),
            log: service.log.exists().then(|| service.log.to_string_lossy().into_owned()),
        };
        let test = |test: &TestSummary| TestReport {
            name: Some(test.name.clone()),
            exit_code: test.exit.map(|exit| exit.code()),
            duration_ms: test.exit.and_then(|_| test.took.as_millis().try_into().ok()),
            leaked: test.leaked.clone(),
        };
        Self {
            version: FORMAT_VERSION,
            run: summary.run.to_string(),
            outcome: summary.ending.outcome,
            exit_code: summary.ending.exit_code,
            services: summary.services.iter().map(service).collect(),
            test: summary.deciding_test().map(test).unwrap_or_default(),
            tests: summary.tests.iter().map(test).collect(),
            errors: summary.explanations().iter().map(|text| plain(text)).collect(),
            warnings: summary.warning_texts().collect(),
        }
    }

    /// Whether every service lived, and still served, until the stop, and is gone now.
    pub fn passed(&self) -> bool {
        self.outcome == Outcome::Passed
    }
}
