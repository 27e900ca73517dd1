//! The ways in which a run fails on the harness's own account, and what to tell people.

use std::fmt;
use std::time::Duration;

use neo_harness_runstate::Process;
use neo_harness_runstate::internal::model::{Resource, ServiceView};
use serde::{Deserialize, Serialize};

use super::exit::{Exit, signal_name};
use super::listening::Place;
use super::occupant::{Occupant, Worktrees};
use super::secrets::hide_secrets;
use super::stage::{RunStage, When};
use super::text::{shortened, shortened_lines};

/// The exit status of every failure of the harness's own.
pub const HARNESS_FAILED: i32 = 125;
pub const TIMED_OUT: i32 = 124;
/// The name of `[test]`.
pub const DEFAULT_SUITE: &str = "test";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Setup,
    NotStarted,
    PortTaken,
    NotReady,
    Died,
    Crashed,
    WrongListener,
    /// It is alive, but failed the final check.
    NotServing,
    /// It wrote a line that `fail_on` matches.
    FailOn,
    StopStatus,
    AnchorLost,
    StopCommand,
    Survivor,
    Strict,
    Timeout,
    Deadline,
    /// A request that changed nothing. It does not fail the run.
    Refused,
    /// The command line could not be understood.
    Usage,
    /// A start was given up, as its caller asked.
    Cancelled,
    /// A service ended before it wrote the line that was waited for.
    NoLine,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: Kind,
    /// The service whose log may explain it.
    pub service: Option<String>,
    /// It may have several lines.
    pub headline: String,
    pub details: Vec<(String, String)>,
    /// The exit that the headline names.
    #[serde(default)]
    pub exit: Option<Exit>,
}

/// Why a probe's try did not pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heard {
    /// Nothing listens there.
    Nobody,
    /// The HTTP status 502, 503 or 504, as of a server that is starting.
    Unavailable,
    /// Any other from 500 on that the probe rejects.
    ServerError,
    /// Any other HTTP answer that it rejects.
    Answer,
    TlsError,
    /// Nothing, within the time allowed.
    Silence,
    Other,
}

/// What a probe last heard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeAnswer {
    pub probe: String,
    pub kind: Heard,
    pub heard: String,
    pub tries: u32,
    pub hint: Option<&'static str>,
}

impl fmt::Display for ProbeAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { probe, heard, tries, .. } = self;
        let tries = if *tries > 1 { format!(" ({tries} tries)") } else { String::new() };
        write!(f, "{probe} {heard}{tries}")
    }
}

const EXTERNAL_HINT: &str = "if Docker or the like holds the port on the service's behalf, set external = true (--external)";

impl Failure {
    pub fn new(kind: Kind, service: Option<&str>, headline: String) -> Self {
        let headline = shortened_lines(&headline);
        Self {
            kind,
            service: service.map(str::to_owned),
            headline,
            details: Vec::new(),
            exit: None,
        }
    }

    pub fn detail(mut self, label: &str, text: impl Into<String>) -> Self {
        self.details.push((label.to_owned(), shortened(&text.into())));
        self
    }

    pub fn next(self, step: impl Into<String>) -> Self {
        self.detail("next", step)
    }

    fn listing(self, label: &str, processes: &[Process]) -> Self {
        processes
            .iter()
            .fold(self, |failure, process| failure.detail(label, describe_process(process)))
    }

    pub fn setup(cause: impl fmt::Display) -> Self {
        Self::new(Kind::Setup, None, cause.to_string())
    }

    pub fn of_error(error: &(dyn std::error::Error + 'static)) -> Self {
        error.downcast_ref().cloned().unwrap_or_else(|| Self::setup(error))
    }

    /// `service` is `None` for the test, here and below.
    pub fn not_started(service: Option<&str>, cause: impl fmt::Display) -> Self {
        Self::new(
            Kind::NotStarted,
            service,
            format!("{} could not be started: {cause}", child_name(service)),
        )
    }

    /// `may_reuse` is whether the service has `reuse` already.
    pub fn port_taken(service: &str, place: &Place, occupant: &Occupant, may_reuse: bool) -> Self {
        let headline = format!("{service} cannot start: {place} is already in use");
        let stop = match &occupant.run {
            Some(run) => {
                format!("pass --isolate, end that run (`neo-harness down --run {}`)", run.id)
            }
            None => "stop it".to_owned(),
        };
        let next = match may_reuse || occupant.worktrees.is_some() {
            true => format!("{stop}, or use port = \"auto\" (--port auto)"),
            false => format!(
                "{stop}, use port = \"auto\" (--port auto), or test against it with reuse = true (--reuse) and without --strict"
            ),
        };
        Self::new(Kind::PortTaken, Some(service), headline)
            .detail("holder", occupant.to_string())
            .next(next)
    }

    pub fn other_worktree(service: &str, occupant: &Occupant, worktrees: &Worktrees) -> Self {
        let (ours, theirs) = (worktrees.ours.display(), worktrees.theirs.display());
        let headline = format!(
            "{service} cannot be reused: what answers belongs to the worktree {theirs}, and this is {ours}"
        );
        Self::new(Kind::WrongListener, Some(service), headline)
            .detail("holder", occupant.to_string())
            .next("stop it, use port = \"auto\" (--port auto), or share it on purpose with reuse = \"anywhere\" (--reuse=anywhere)")
    }

    pub fn need_missing(service: &str, needed: &str) -> Self {
        Self::not_started(Some(service), format!("it needs {needed}, which is not running"))
    }

    pub fn start_unfinished(service: &str) -> Self {
        let headline =
            format!("{service} was asked to start, and was not ready when the run ended");
        Self::new(Kind::NotReady, Some(service), headline)
            .next("wait for `start` or `restart` to return")
    }

    pub fn refused(why: impl fmt::Display) -> Self {
        Self::new(Kind::Refused, None, why.to_string())
    }

    /// Puts what was seen before the advice.
    pub fn seen(mut self, text: String) -> Self {
        self.details.insert(self.details.len().saturating_sub(1), ("seen".to_owned(), text));
        self
    }

    pub fn not_ready(service: &str, after: Duration, answers: &[ProbeAnswer]) -> Self {
        let headline =
            format!("{service} was not ready after {}", humantime::format_duration(after));
        let mut failure = Self::new(Kind::NotReady, Some(service), headline);
        for answer in answers {
            failure = failure.detail("probe", answer.to_string());
        }
        let hint = answers.iter().find_map(|answer| answer.hint);
        failure.next(
            hint.unwrap_or("check the log and the probe, or raise ready_timeout (--ready-timeout)"),
        )
    }

    pub fn exited_early(service: &str, exit: Exit) -> Self {
        Self::died(service, Some(exit), When::BeforeReady).next(match exit {
            Exit::SUCCESS => "set oneshot = true (--oneshot) for a step, or daemon = true (--daemon) for a program that forks into the background",
            _ => "mend what the log shows, or run its command by hand",
        })
    }

    pub fn step_failed(service: &str, exit: Exit) -> Self {
        let headline = format!("the one-shot {service} {exit}");
        Self { exit: Some(exit), ..Self::new(Kind::Died, Some(service), headline) }
    }

    pub fn died(service: &str, exit: Option<Exit>, when: When) -> Self {
        let how = exit.map_or_else(|| "died".to_owned(), |exit| exit.to_string());
        Self { exit, ..Self::new(Kind::Died, Some(service), format!("{service} {how} {when}")) }
    }

    /// Of a service whose state is `died`.
    pub fn dead(service: &ServiceView, when: When) -> Self {
        match &service.start_error {
            Some(error) => Self::new(Kind::NotStarted, Some(&service.name), error.clone()),
            None => Self::noted_death(service, when),
        }
    }

    /// Of a death that the journal tells of.
    pub fn noted_death(service: &ServiceView, when: When) -> Self {
        let died = Self::died(&service.name, None, when);
        Self::latest_of(service).iter().fold(died, |died, it| died.detail("cause", it.in_brief()))
    }

    /// As the service's own launcher has put it.
    pub fn latest_of(service: &ServiceView) -> Option<Self> {
        Self::deserialize(&service.last_failure).ok()
    }

    /// The headline and its chief detail, on one line.
    fn in_brief(&self) -> String {
        match self.details.iter().find(|(label, _)| label != "next") {
            Some((_, text)) => format!("{}: {text}", self.headline),
            None => self.headline.clone(),
        }
    }

    pub fn unsettled(service: &str, state: &str, when: When) -> Self {
        Self::new(Kind::NotReady, Some(service), format!("{service} was still {state} {when}"))
            .next("wait for the `start`, `stop` or `restart` to return")
    }

    pub fn run_suspended(run: &str, pid: i32) -> Self {
        Self::setup(format!("{run} is suspended, so it cannot tell whether its services are well"))
            .next(format!("let it go on with `fg`, `bg` or `kill -CONT {pid}`"))
    }

    /// Of a run that a test runner's client uses.
    pub fn cut_short(run: &str) -> Self {
        Self::setup(format!("{run} ended while the tests were using it")).ended_by_others()
    }

    pub fn run_stopped(run: &str, when: When) -> Self {
        Self::setup(format!("{run} was stopped {when}")).ended_by_others()
    }

    fn ended_by_others(self) -> Self {
        self.detail("note", "`down`, --ttl, --owner-pid or a signal does that")
    }

    pub fn crashed(service: &str, exit: Exit) -> Self {
        let signal = signal_name(exit.code() - 128);
        Self::new(
            Kind::Crashed,
            Some(service),
            format!("{service} crashed with {signal} while stopping"),
        )
    }

    pub fn foreign_listener(service: &str, place: &Place, holder: Option<&Process>) -> Self {
        let headline = format!("{place} is served by a process that {service} did not start");
        Self::new(Kind::WrongListener, Some(service), headline)
            .detail("holder", describe_holder(holder))
            .next("stop it, or use another port; beside another copy of this stack, use port = \"auto\" or --isolate")
            .detail("hint", EXTERNAL_HINT)
    }

    pub fn invisible_listener(service: &str, place: &Place) -> Self {
        let headline = format!("{place} answers, but nothing of {service} listens there");
        Self::new(Kind::WrongListener, Some(service), headline).next(EXTERNAL_HINT)
    }

    pub fn lost_listener(service: &str, place: &Place) -> Self {
        Self::new(Kind::Died, Some(service), format!("{service} no longer serves {place}")).next(
            "its server has ended, perhaps under a watcher that lives on; the log may say why",
        )
    }

    pub fn stray_port(port: u16, holder: Option<&Process>, cure: &str) -> Self {
        Self::setup(format!(
            "the test would get PORT={port}, where a server listens that is not this run's"
        ))
        .detail("holder", describe_holder(holder))
        .next(format!("say which port is meant, with a line under [test]: env.PORT = \"{cure}\""))
    }

    pub fn taken_while_stopped(service: &str, place: &Place, holder: Option<&Process>) -> Self {
        let headline = format!("{service} is stopped, and another process has taken its {place}");
        Self::new(Kind::PortTaken, Some(service), headline)
            .detail("holder", describe_holder(holder))
            .next("it would answer in the service's stead; stop it")
    }

    /// `line` is the watcher's own word.
    pub fn crashed_under_watcher(service: &str, line: &str) -> Self {
        let headline = format!("{service} has crashed, although its watcher lives on");
        Self::new(Kind::Died, Some(service), headline).detail("line", line)
    }

    pub fn shared_port(service: &str, port: &str, holder: Option<&Process>) -> Self {
        let headline = format!("{service} shares {port} with a process that it did not start");
        Self::new(Kind::WrongListener, Some(service), headline)
            .detail("holder", describe_holder(holder))
            .next("either may have answered the test; stop it, or use port = \"auto\"")
    }

    pub fn suspended(service: &str) -> Self {
        Self::new(
            Kind::NotServing,
            Some(service),
            format!("{service} is suspended, and does not serve"),
        )
        .next(format!(
            "send it SIGCONT before the test ends, or suspend it with `neo-harness pause {service}`"
        ))
    }

    /// Each symptom is what was tried, and what came of it.
    pub fn not_serving(service: &str, limit: Duration, symptoms: &[String]) -> Self {
        let limit = humantime::format_duration(Duration::from_millis(limit.as_millis() as u64));
        let headline = format!("{service} no longer serves: it failed the final check for {limit}");
        let failure = Self::new(Kind::NotServing, Some(service), headline);
        symptoms.iter().fold(failure, |failure, symptom| failure.detail("probe", symptom)).next(
            "its server may hang, or have died under a reloader; if it is only slow, raise live_timeout",
        )
    }

    pub fn forbidden_line(service: &str, pattern: &str, line: &str) -> Self {
        Self::new(
            Kind::FailOn,
            Some(service),
            format!("{service} wrote a line that fail_on forbids"),
        )
        .detail("line", line)
        .detail("match", pattern)
    }

    pub fn stop_status(service: &str, exit: Exit, allowed: &[i32]) -> Self {
        let headline = format!("{service} {exit} when it was asked to stop");
        Self::new(Kind::StopStatus, Some(service), headline)
            .detail("wanted", format!("stop_status = {allowed:?}"))
    }

    pub fn anchor_interrupted(service: Option<&str>, signal: i32) -> Self {
        let headline = format!(
            "{} was stopped from outside: its anchor got {}",
            child_name(service),
            signal_name(signal)
        );
        Self::new(Kind::AnchorLost, service, headline)
    }

    pub fn anchor_killed(service: Option<&str>) -> Self {
        Self::new(
            Kind::AnchorLost,
            service,
            format!("the anchor of {} was killed", child_name(service)),
        )
    }

    pub fn stop_command(service: &str, what: &str) -> Self {
        Self::new(Kind::StopCommand, Some(service), format!("the stop_command of {service} {what}"))
            .next("what it was meant to stop may still be running")
    }

    pub fn survivors(service: Option<&str>, survivors: &[Process]) -> Self {
        Self::new(Kind::Survivor, service, format!("part of {} survived SIGKILL", child_name(service)))
            .listing("alive", survivors)
            .next("it belongs to another user, or is stuck in the kernel; end it, then run `neo-harness sweep`")
    }

    pub fn left_at_engine(left: &[(Resource, String)]) -> Option<Self> {
        let (first, why) = left.first()?;
        let headline = format!("not all of the run could be removed: {why}");
        let failure = Self::new(Kind::Survivor, Some(&first.owner.name), headline);
        let failure = left.iter().fold(failure, |all, (it, _)| all.detail("left", it.to_string()));
        Some(failure.next("once the engine runs and nothing uses them, run `neo-harness sweep`"))
    }

    pub fn strict(what: &str) -> Self {
        Self::new(Kind::Strict, None, format!("{what}, which --strict forbids"))
    }

    pub fn deadline(limit: Duration, stage: RunStage) -> Self {
        let headline = format!(
            "the run reached its deadline of {} {stage}",
            humantime::format_duration(limit)
        );
        Self::new(Kind::Deadline, None, headline)
            .next("raise deadline (--deadline) if it needs longer")
    }

    pub fn timeout(test: &str, limit: Duration) -> Self {
        let headline =
            format!("{} timed out after {}", test_title(test), humantime::format_duration(limit));
        Self::new(Kind::Timeout, None, headline)
            .next("raise timeout (--timeout) if it needs longer")
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.headline.replace('\n', "\n  "))?;
        self.details
            .iter()
            .try_for_each(|(label, text)| write!(f, "\n  {label:<6} {}", text.replace('\n', " ")))
    }
}

impl std::error::Error for Failure {}

/// `the test`, or `the suite NAME`.
pub fn test_title(name: &str) -> String {
    if name == DEFAULT_SUITE { "the test".to_owned() } else { format!("the suite {name}") }
}

pub fn child_name(service: Option<&str>) -> &str {
    service.unwrap_or("the test")
}

pub fn describe_process(process: &Process) -> String {
    format!("pid {} ({})", process.pid, hide_secrets(&process.command).replace('\n', " "))
}

fn describe_holder(holder: Option<&Process>) -> String {
    Occupant { process: holder.cloned(), ..Occupant::default() }.to_string()
}
