//! The summary in words: why the run failed, with what the logs add.

use neo_harness_runstate::internal::model::Role;

use super::{ServiceSummary, StartSummary, Summary, TestSummary};
use crate::logs::latest_line;
use crate::model::{
    Cancellation, Conclusion, ErrorReport, Exit, Failure, Kind, LogPart, Outcome, plain,
    shortened_lines, signal_name, stop_warnings, test_title,
};
use crate::report::blocks::Block;
use crate::report::excerpt::{Explanation, Quote, STOP_LINES, TAIL_LINES, quote_start};

const MOST_WAITS: usize = 6;

impl Summary {
    /// The failure with this index, with all that is known by now and its service's last lines.
    pub fn explain(&self, index: usize) -> String {
        let failure = &self.failures[index];
        let Some(service) = self.index_of(failure).map(|index| &self.services[index]) else {
            return failure.to_string();
        };
        let evidence =
            self.earlier.get(&index).cloned().unwrap_or_else(|| service.evidence(failure));
        evidence.explain(&service.log)
    }

    pub fn explanations(&self) -> Vec<String> {
        // A start's log is quoted once, with the last of its failures.
        let explain = |(index, failure): (usize, &Failure)| {
            let is_same_start = |(later, other): (usize, &Failure)| {
                other.service == failure.service
                    && self.earlier.get(&later).map(|it| &it.lines)
                        == self.earlier.get(&index).map(|it| &it.lines)
            };
            let has_more = self.failures.iter().enumerate().skip(index + 1).any(is_same_start);
            if has_more { failure.to_string() } else { self.explain(index) }
        };
        self.failures.iter().enumerate().map(explain).collect()
    }

    /// The warnings, as they are safe to show.
    pub fn warning_texts(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().map(|text| plain(&shortened_lines(text)))
    }

    /// A failure and its explanation, for programs.
    pub fn error(&self, index: usize, message: &str) -> ErrorReport {
        let failure = &self.failures[index];
        let service = self.index_of(failure).map(|service| &self.services[service]);
        let output = service
            .filter(|it| it.starts > 0)
            .map(|it| LogPart { path: it.log.clone(), start: it.latest.log_start });
        let mut report = ErrorReport::new(failure, message, output.as_ref());
        if let Some(earlier) = self.earlier_tails.get(&index) {
            report.log_tail.clone_from(earlier);
        }
        report
    }

    /// How the stack went, for `down`, which gets what it has asked for if it cancels the run.
    pub fn conclusion(&self) -> Conclusion {
        let errors = self.explanations().into_iter().enumerate();
        let errors = errors.map(|(index, message)| self.error(index, &message)).collect();
        let mut conclusion = Conclusion::new(Some(self.run), errors);
        if let Some(Cancellation::Signal(_)) = self.cancellation {
            conclusion.fail(self.cancelled());
        }
        let of_stops = self.services.iter().flat_map(|it| stop_warnings(Some(&it.name), &it.stop));
        conclusion.warnings =
            self.late_warnings.iter().flatten().cloned().chain(of_stops).collect();
        conclusion.with_logs(self.services.iter().map(|service| &service.log))
    }

    pub fn cancelled(&self) -> Failure {
        let lines: Vec<_> = [self.verdict()].into_iter().chain(self.abandoned_waits()).collect();
        Failure::new(Kind::Cancelled, None, lines.join("\n"))
    }

    /// The outcome in a few words of our own, with none of the user's but a suite's name.
    pub fn verdict(&self) -> String {
        let status = self.ending.exit_code;
        match self.ending.outcome {
            Outcome::Passed => "passed".to_owned(),
            Outcome::Timeout if self.failures.iter().any(|it| it.kind == Kind::Deadline) => {
                "the run reached its deadline".to_owned()
            }
            Outcome::Failed | Outcome::Timeout => {
                self.deciding_test().and_then(TestSummary::verdict).unwrap_or_default()
            }
            Outcome::Error => format!("the run ended in an error (status {status})"),

            Outcome::Cancelled => format!("the run was cancelled by {}", signal_name(status - 128)),
        }
    }

    /// What the logs add to the failures of a run that did not pass, for every test that failed.
    pub fn excerpts(&self) -> Vec<String> {
        let failed: Vec<_> = self.tests.iter().filter(|test| test.has_failed()).collect();
        if failed.len() < 2 || self.ending.outcome == Outcome::Cancelled {
            return self.deciding_excerpts();
        }
        let titled = |test: &&TestSummary| {
            let blocks = self.excerpts_of(test);
            (!blocks.is_empty())
                .then(|| format!("during {}:", test_title(&test.name)))
                .into_iter()
                .chain(blocks)
        };
        failed.iter().flat_map(titled).collect()
    }

    pub fn deciding_excerpts(&self) -> Vec<String> {
        match (self.ending.outcome, self.deciding_test().filter(|test| test.began.is_some())) {
            (Outcome::Cancelled | Outcome::Timeout, None) => self.abandoned_waits(),
            (Outcome::Passed | Outcome::Cancelled, _) | (_, None) => Vec::new(),
            (_, Some(test)) => self.excerpts_of(test),
        }
    }

    pub fn excerpts_of(&self, test: &TestSummary) -> Vec<String> {
        self.blocks_of(test).iter().map(Block::to_string).collect()
    }

    /// What the services printed while this test ran. One that a failure names is quoted there.
    pub fn blocks_of(&self, test: &TestSummary) -> Vec<Block> {
        let stop_output = |name: &str| {
            let Some(own) = self.services.iter().find(|it| it.name == name) else { return Some(0) };
            let is_named = self.failures.iter().any(|it| it.service.as_deref() == Some(name));
            (!is_named).then_some(own.latest.stop_output)
        };
        test.window.excerpts(stop_output)
    }

    fn abandoned_waits(&self) -> Vec<String> {
        let waits = self.services.iter().filter_map(|service| {
            let (name, wait) = (&service.name, service.latest.abandoned_wait.as_ref()?);
            let log = service.last_lines(STOP_LINES).introduce(&service.log);
            Some(format!(
                "waited for {name}, which was {} {wait}\n  log    {log}",
                service.unreadiness()
            ))
        });
        waits.take(MOST_WAITS).collect()
    }
}

impl ServiceSummary {
    pub fn unreadiness(&self) -> &'static str {
        if self.role == Role::Oneshot { "not done" } else { "not ready" }
    }

    pub fn latest_line(&self) -> Option<String> {
        latest_line(&self.log, self.latest.log_start)
    }

    pub(super) fn evidence(&self, failure: &Failure) -> Explanation {
        let mut failure = failure.clone();
        // A death can be seen before its status is known.
        if let Some(exit) =
            self.latest.exit.filter(|_| failure.kind == Kind::Died && failure.details.is_empty())
            && self.role != Role::Daemon
            && failure.exit != Some(exit)
        {
            failure = failure.detail("exit", format!("it {exit}"));
        }
        let is_about_the_stop = matches!(
            failure.kind,
            Kind::Crashed | Kind::StopStatus | Kind::StopCommand | Kind::Survivor
        );
        let lines = self
            .latest
            .spawn
            .map(|_| self.last_lines(if is_about_the_stop { TAIL_LINES } else { STOP_LINES }));
        // A pull or a build writes to the log before any spawn.
        let before_spawn = || Some(self.last_lines(STOP_LINES)).filter(|it| !it.text.is_empty());
        let lines =
            lines.or_else(|| (failure.kind == Kind::NotStarted).then(before_spawn).flatten());
        if failure.kind == Kind::Died
            && lines.as_ref().is_some_and(|quote| self.may_reject_marker(&quote.text))
        {
            failure = failure.detail(
                "hint",
                "an entry's first argument is --neo-harness-owner=…; if it rejects that, \
                 set pass_owner = false, or run it as a command (--start)",
            );
        }
        Explanation { failure, lines }
    }

    /// Whether it failed as programs do when they meet an option that they do not know.
    fn may_reject_marker(&self, log: &str) -> bool {
        const COMPLAINTS: [&str; 5] =
            ["neo-harness-owner", "usage:", "unknown option", "invalid option", "illegal option"];
        /// The convention of most option parsers, and `EX_USAGE`.
        const USAGE_STATUSES: [i32; 2] = [2, 64];
        let Some(Exit::Code(status @ 1..)) = self.latest.exit else { return false };
        let log = log.to_lowercase();
        self.passes_owner
            && self.ready_after.is_none()
            && (USAGE_STATUSES.contains(&status)
                || COMPLAINTS.iter().any(|text| log.contains(text)))
    }

    fn last_lines(&self, stop_lines: usize) -> Quote {
        let StartSummary { log_start, stop_output, .. } = self.latest;
        quote_start(&self.name, &self.log, log_start, stop_output, stop_lines)
    }
}
