//! What people read on stderr.

use std::time::Duration;

use neo_harness_runstate::internal::model::Role;

use super::console::{Console, Tone};
use super::github;
use super::summary::{Summary, TestSummary};
use crate::model::{
    Action, Conclusion, Event, Exit, Intervention, Outcome, StartId, Who, brief_duration,
    is_github_actions, listing, shortened_lines, stop_warnings,
};
use crate::sys::TerminalModes;

/// How long our lines may delay the test's first ones, when stderr is slow.
const HAND_OVER: Duration = Duration::from_millis(100);
/// How long stderr may take nothing, at the end, before it counts as unread.
const LAST_PATIENCE: Duration = Duration::from_secs(1);
const MOST_NAMED: usize = 12;

#[derive(Clone, Copy, Debug, Default)]
pub struct Verbosity {
    /// Only failures and warnings.
    pub quiet: bool,
    /// Service output too.
    pub stream: bool,
}

pub struct Terminal {
    console: Console,
    pub verbosity: Verbosity,
    /// From before the test, until it has ended by itself.
    modes: Option<TerminalModes>,
    /// How many there were when a held run was explained.
    explained_failures: Option<usize>,
    /// Those from before a run are no events, but belong in its reports.
    pub warnings: Vec<String>,
}

/// For a command that has no terminal of its own.
pub fn warn(text: &str) {
    let mut terminal = Terminal::new(Verbosity::default());
    terminal.warn(text);
    terminal.flush();
}

impl Terminal {
    pub fn new(verbosity: Verbosity) -> Self {
        Self {
            console: Console::new(),
            verbosity,
            modes: None,
            explained_failures: None,
            warnings: Vec::new(),
        }
    }

    pub fn error(&mut self, text: &str) {
        self.alert(Tone::Bad, "error", text);
    }

    pub fn warn(&mut self, text: &str) {
        self.alert(Tone::Warning, "warning", &shortened_lines(text));
        self.warnings.push(text.to_owned());
    }

    pub fn tell(&mut self, conclusion: &Conclusion) {
        conclusion.warnings.iter().for_each(|warning| self.warn(warning));
        conclusion.errors.iter().for_each(|error| self.error(&error.message));
    }

    fn alert(&mut self, tone: Tone, level: &str, text: &str) {
        self.console.say(tone, &format!("{level}:"), text);
        if is_github_actions() {
            self.console.say(Tone::Verbatim, "", github::annotation(level, text));
        }
    }

    pub fn inform(&mut self, tone: Tone, label: &str, text: impl Into<String>) {
        if !self.verbosity.quiet {
            self.console.say(tone, label, text);
        }
    }

    /// Waits for as long as stderr keeps taking what we write.
    /// Afterwards there is no thread, unless stderr has stalled.
    pub fn flush(&mut self) {
        self.console.flush(LAST_PATIENCE, Duration::MAX);
        self.console.end_thread();
    }

    pub fn observe(&mut self, event: &Event, summary: &Summary) {
        let is_live = self.console.is_live && !self.verbosity.quiet;
        match event {
            Event::Warning(text) => self.warn(text),
            &Event::Spawned { who: Who::Service(StartId { service, .. }), .. } => {
                let known = &summary.services[service];
                let port = known.port.map(|port| format!(" on port {port}")).unwrap_or_default();
                match is_live {
                    true => self.console.show_waiting(service, &known.name, "to finish"),
                    false => self.inform(Tone::Quiet, "started", format!("{}{port}", known.name)),
                }
            }
            Event::Waiting { service, on } if is_live => {
                self.console.show_waiting(*service, &summary.services[*service].name, on);
            }
            Event::StillWaiting { service, wait } => {
                let known = &summary.services[*service];
                let log =
                    known.latest_line().map(|it| format!("\n  log    {it}")).unwrap_or_default();
                let text =
                    format!("for {}, which is {} {wait}{log}", known.name, known.unreadiness());
                self.inform(Tone::Warning, "waiting", text);
            }
            &Event::ServiceReady { service, after, reused, ref occupants } => {
                let known = &summary.services[service];
                let port = known.port.map(|port| format!(" on port {port}")).unwrap_or_default();
                let (label, how) = match known.role {
                    _ if reused => {
                        let named = occupants.iter().map(|occupant| format!(": {occupant}"));
                        (
                            "reused",
                            format!(", which was running already{}", named.collect::<String>()),
                        )
                    }
                    Role::Oneshot => ("done", format!(" in {}", brief_duration(after))),
                    Role::Server | Role::Daemon => {
                        ("ready", format!(" in {}", brief_duration(after)))
                    }
                };
                self.console.hide_waiting(Some(service));
                self.inform(Tone::Good, label, format!("{}{port}{how}", known.name));
            }
            Event::Requested { action, service, .. } => {
                let how = match action {
                    Action::Intervene(Intervention::Signal(signal)) => format!(" with {signal}"),
                    _ if action.kills() => " with SIGKILL".to_owned(),
                    _ => String::new(),
                };
                let text = format!("to {} {}{how}", action.verb(), summary.services[*service].name);
                self.inform(Tone::Quiet, "asked", text);
            }
            Event::Data(verb, text) => self.inform(Tone::Good, verb, text.clone()),
            Event::AllReady => {
                // From here on, lines that are redrawn would tear the test's output.
                self.console.is_live = false;
                self.console.flush(HAND_OVER, HAND_OVER);
                self.modes = TerminalModes::save();
            }
            &Event::TestBegins(index) if summary.tests.len() > 1 => {
                self.inform(Tone::Good, "suite", summary.tests[index].name.clone());
                self.console.flush(HAND_OVER, HAND_OVER);
                self.modes = TerminalModes::save();
            }
            // These are another launcher's services, of whose output nobody tells us.
            Event::TestPrepared { logs }
                if self.verbosity.stream && summary.services.is_empty() =>
            {
                self.console.poll(logs)
            }
            Event::HeldAfterFailure(_) => {
                self.explain(summary);
                self.explained_failures = Some(summary.failures.len());
                self.console.say(Tone::Warning, "holding", how_to_reach(summary));
            }
            Event::Exited { who: Who::Test, exit: Exit::Code(_) }
                if summary.failures.is_empty() =>
            {
                self.modes = None
            }
            &Event::Output { service } => self.stream(service, summary, false),
            Event::Leaked(leaked) => listing("stopping what the test leaked:", leaked)
                .iter()
                .for_each(|text| self.warn(text)),
            Event::Stopping { .. } | Event::Failure(_) => self.console.hide_waiting(None),
            Event::Stopped { who, outcome } => {
                match who {
                    Who::Service(start) => self.stream(start.service, summary, true),
                    Who::Test => self.modes.take().into_iter().for_each(TerminalModes::restore),
                }
                stop_warnings(summary.name(*who), outcome).for_each(|text| self.warn(&text));
            }
            Event::Cancelled(cause) => {
                let signal = cause.signal();
                self.inform(
                    Tone::Warning,
                    "stopping",
                    format!("after {signal}; another signal skips the grace period"),
                );
            }
            Event::GraceSkipped => self.inform(Tone::Warning, "killing", "all that is left"),
            _ => {}
        }
    }

    fn stream(&mut self, service: usize, summary: &Summary, has_ended: bool) {
        if self.verbosity.stream {
            let known = &summary.services[service];
            self.console.follow(service, &format!("{} |", known.name), &known.log, has_ended);
        }
    }

    /// An excerpt's first two words say what it is.
    pub fn quote(&mut self, excerpt: &str) {
        let label = excerpt.match_indices(' ').nth(1).map_or(0, |(at, _)| at);
        self.console.say(Tone::Quiet, &excerpt[..label], excerpt[label..].trim_start());
    }

    /// Instead of `conclude`, where someone else tells how the run went.
    pub fn leave(&mut self) {
        self.console.hide_waiting(None);
        self.flush();
    }

    /// The last lines of a run.
    pub fn conclude(&mut self, summary: &Summary) {
        self.console.hide_waiting(None);
        if self.verbosity.stream {
            self.console.end_polling();
            // Whoever cancels a run does not want to wait for its backlog.
            let is_cancelled = summary.ending.outcome == Outcome::Cancelled;
            self.console
                .flush(LAST_PATIENCE, if is_cancelled { LAST_PATIENCE } else { Duration::MAX });
            if self.console.drop_backlog() {
                self.warn(
                    "stderr fell behind, so the last of the services' output is only in their logs",
                );
            }
        }
        match self.explained_failures {
            Some(count) => (count..summary.failures.len())
                .for_each(|index| self.error(&summary.explain(index))),
            None => self.explain(summary),
        }
        self.flush();
    }

    fn explain(&mut self, summary: &Summary) {
        summary.excerpts().into_iter().for_each(|text| self.quote(&text));
        summary.explanations().iter().for_each(|text| self.error(text));
        match summary.ending.outcome {
            Outcome::Passed => {
                if let Some(logs) =
                    (!summary.warnings.is_empty()).then(|| summary.conclusion().logs).flatten()
                {
                    self.inform(Tone::Quiet, "logs", format!("are kept in {logs}"));
                }
                self.inform(Tone::Good, "passed", pass_line(summary))
            }
            Outcome::Cancelled => self.inform(Tone::Warning, "stopped:", summary.verdict()),
            Outcome::Failed | Outcome::Error | Outcome::Timeout => {
                let has_failed = |test: &&TestSummary| {
                    test.ending.is_some_and(|it| it.outcome == Outcome::Failed)
                };
                summary
                    .tests
                    .iter()
                    .filter(has_failed)
                    .filter_map(TestSummary::verdict)
                    .for_each(|text| self.error(&text));
            }
        }
    }
}

fn how_to_reach(summary: &Summary) -> String {
    let run = summary.run;
    let served = summary.services.iter().filter(|service| service.ready_after.is_some());
    let ports = served
        .filter_map(|service| Some(format!("\n  {} on port {}", service.name, service.port?)));
    format!(
        "run {run} as the test left it{}\n  files in {}\n  \
         `neo-harness exec --run {run} -- CMD` runs a command with its variables\n  \
         Ctrl-C or `neo-harness down --run {run}` ends it",
        ports.collect::<String>(),
        summary.tmp.display()
    )
}

fn pass_line(summary: &Summary) -> String {
    let ready = summary.services.iter().filter_map(|service| Some((service, service.ready_after?)));
    let mut times: Vec<_> = (ready.clone().take(MOST_NAMED))
        .map(|(service, after)| match service.reused {
            false => format!("{} {}", service.name, brief_duration(after)),
            true => format!("{} reused", service.name),
        })
        .collect();
    let unnamed = ready.count() - times.len();
    times.extend((unnamed > 0).then(|| format!("and {unnamed} more above")));
    let ready =
        if times.is_empty() { String::new() } else { format!("; ready: {}", times.join(", ")) };
    format!("in {}{ready}", brief_duration(summary.began.elapsed()))
}
