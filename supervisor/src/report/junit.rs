//! `--junit`: one case for each service, and one for each test.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::summary::Summary;
use crate::model::{Outcome, plain};

pub fn render(summary: &Summary) -> String {
    let mut suite = TestSuite::new("neo-harness");
    let problem = |kind, message: &str, explanations: Vec<String>| {
        let mut status = TestCaseStatus::non_success(kind);
        status.set_message(plain(message)).set_description(plain(&explanations.join("\n")));
        status
    };
    // The services that `exec` uses have no case, so their failures go with the run's own.
    let failures_of = |service: Option<usize>| {
        let failures = summary.failures.iter().enumerate();
        failures.filter(|(_, failure)| summary.index_of(failure) == service).collect::<Vec<_>>()
    };
    for (index, service) in summary.services.iter().enumerate() {
        let failures = failures_of(Some(index));
        let status = match (failures.first(), service.ready_after) {
            (Some((_, first)), _) => problem(
                NonSuccessKind::Error,
                &first.headline,
                failures.iter().map(|(index, _)| summary.explain(*index)).collect(),
            ),
            (None, Some(_)) => TestCaseStatus::success(),
            (None, None) => TestCaseStatus::skipped(),
        };
        let mut case = TestCase::new(service.name.as_str(), status);
        case.set_classname("services").set_time(service.ready_after.unwrap_or_default());
        suite.add_test_case(case);
    }
    let general = || failures_of(None).into_iter().map(|(_, failure)| failure.to_string());
    let of_run = match summary.ending.outcome {
        Outcome::Passed => TestCaseStatus::success(),
        outcome => problem(
            kind_of(outcome),
            &summary.verdict(),
            general().chain(summary.deciding_excerpts()).collect(),
        ),
    };
    // One case stands for the run as a whole too, so that what fails it is never missing.
    let deciding = summary.deciding_test();
    for test in &summary.tests {
        let status = match test.ending.map(|ending| ending.outcome) {
            _ if deciding.is_some_and(|it| std::ptr::eq(it, test)) => of_run.clone(),
            None => TestCaseStatus::skipped(),
            Some(Outcome::Passed) => TestCaseStatus::success(),
            Some(outcome) => problem(
                kind_of(outcome),
                &test.verdict().unwrap_or_default(),
                summary.excerpts_of(test),
            ),
        };
        suite.add_test_case(run_case(&test.name, status, test.took));
    }
    if deciding.is_none() {
        suite.add_test_case(run_case("stack", of_run, Duration::ZERO));
    }
    let warnings: String = summary.warning_texts().map(|it| format!("warning: {it}\n")).collect();
    // Most viewers show a case's output, and not a suite's.
    if let Some(last) = suite.test_cases.last_mut().filter(|_| !warnings.is_empty()) {
        last.set_system_err(warnings);
    }
    suite.set_time(summary.began.elapsed());
    let mut report = Report::new("neo-harness");
    report.add_test_suite(suite).set_time(summary.began.elapsed());
    report.to_string().expect("writing XML to a string cannot fail")
}

fn kind_of(outcome: Outcome) -> NonSuccessKind {
    match outcome {
        Outcome::Failed | Outcome::Timeout => NonSuccessKind::Failure,
        Outcome::Passed | Outcome::Error | Outcome::Cancelled => NonSuccessKind::Error,
    }
}

fn run_case(name: &str, status: TestCaseStatus, took: Duration) -> TestCase {
    let mut case = TestCase::new(name, status);
    case.set_classname("run").set_time(took);
    case
}
