//! `logs`: what a run's services have printed.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::{Duration, SystemTime};

use clap::Args;
use neo_harness_runstate::internal::model::{Controller, FORMAT_VERSION, Role};
use neo_harness_runstate::internal::store::RunView;
use regex::bytes::Regex;

use super::options::WhichRun;
use super::output::{CommandResult, complain, print_bytes, print_json, print_json_line};
use crate::config::values;
use crate::control::taken_by_library;
use crate::logs::{Follower, Line, LineSearch, MergedLogs, NoLine, TimedLog};
use crate::model::{
    Conclusion, ErrorReport, Failure, HARNESS_FAILED, Kind, LogMark, TIMED_OUT, is_github_actions,
    plain,
};
use crate::report::{sections, warn};
use crate::session::{LogSource, Workspace};

/// How often `--follow` looks for more.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long `--follow` holds a line back, since an older one may be on its way into another log.
const REORDERING: Duration = Duration::from_millis(20);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Args)]
pub struct LogsArgs {
    /// Only these services; for one alone, its name is not put before each line
    #[arg(id = "service", value_name = "SERVICE")]
    services: Vec<String>,
    /// Go on printing until the run ends
    #[arg(short, long)]
    follow: bool,
    /// Put the time before each line, and merge the services in time order
    #[arg(short, long)]
    timestamps: bool,
    /// Only lines from this time on: RFC 3339, or a duration ago such as 5m
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<SystemTime>,
    /// Only what follows the first BYTES of the service's log file
    #[arg(long, value_name = "BYTES", requires = "service")]
    offset: Option<u64>,
    /// Print each line as JSON, with its time and service
    #[arg(long)]
    pub json: bool,
    /// Read this checkout's newest run whose logs were kept
    #[arg(long, conflicts_with_all = ["run", "until"])]
    last: bool,
    /// Wait for a line of the service's current start that matches, and print only that
    #[arg(long, value_name = "REGEX", requires = "service", conflicts_with = "follow", value_parser = values::pattern, allow_hyphen_values = true)]
    until: Option<Regex>,
    /// How long --until waits before it exits 124 [default: 30s]
    #[arg(long, value_name = "D", requires = "until", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// For a test runner's plugin: the excerpts for a failed test that began at these offsets
    #[arg(long, hide = true, value_name = "SERVICE=BYTES", value_parser = mark)]
    excerpt: Vec<(String, u64)>,
    #[command(flatten)]
    which: WhichRun,
}

pub fn logs(here: &Workspace, args: &LogsArgs) -> CommandResult {
    if !args.excerpt.is_empty() {
        return print_excerpts(here, args);
    }
    let only = args.services.as_slice();
    match (&args.until, args.offset, only) {
        (Some(_), _, [_, _, ..]) | (_, Some(_), [_, _, ..]) => {
            return Err("--until and --offset take one service".into());
        }
        (Some(pattern), _, [service]) => return wait_for(here, args, service, pattern),
        _ => {}
    }
    let source = match args.last {
        true => LogSource::last(here, only)?,
        false => LogSource::meant(here, &args.which.choice(), only)?,
    };
    if args.offset.is_some() {
        source.await_rest();
    }
    let is_cut = args.since.is_some() || args.offset.is_some();
    let printed = match args.timestamps || args.json || is_cut {
        true => print_merged(&source, args),
        false => print_in_turn(&source, args),
    };
    match printed {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(cause.into()),
        _ => Ok(0),
    }
}

fn print_excerpts(here: &Workspace, args: &LogsArgs) -> CommandResult {
    let journal = here.journal_meant(&args.which.choice())?;
    let view = journal.view();
    LogSource::live(here, view, &[])?.await_rest();
    let mark = |(name, offset): &(String, u64)| {
        let service = view.services.iter().find(|service| service.name == *name)?;
        // A step that has ended well has got over its errors.
        let service_began = if service.role == Role::Oneshot { *offset } else { service.log_start };
        let (service, log) = (name.clone(), service.log.clone());
        Some(LogMark { service, log, service_began, test_began: *offset })
    };
    let marks: Vec<_> = args.excerpt.iter().filter_map(mark).collect();
    print_json_line(&serde_json::json!({"sections": sections(&marks)}))
}

fn print_in_turn(source: &LogSource, args: &LogsArgs) -> io::Result<()> {
    let mut logs: Vec<_> =
        source.logs.iter().map(|(name, log)| (name, Follower::new(log.clone()))).collect();
    // A terminal or a CI runner would act on what a service printed.
    let is_exact = args.services.len() == 1 && !io::stdout().is_terminal() && !is_github_actions();
    in_rounds(source, args, |stdout, is_last| {
        logs.iter_mut().try_for_each(|(name, log)| match is_exact {
            true => log.chunks().try_for_each(|bytes| stdout.write_all(&bytes)),
            false => log.lines(is_last).try_for_each(|text| {
                writeln!(stdout, "{}", args.format(name, &Line { time: None, text }))
            }),
        })
    })
}

fn print_merged(source: &LogSource, args: &LogsArgs) -> io::Result<()> {
    let logs = source.logs.iter().map(|(_, log)| TimedLog::new(log.clone(), &source.dir));
    let mut merged = MergedLogs::new(logs.map(|log| log.since(args.since)).collect());
    merged.logs.iter_mut().for_each(|log| log.skip_to(args.offset.unwrap_or(0)));
    let mut has_warned = false;
    in_rounds(source, args, |stdout, is_last| {
        let settled = SystemTime::now() - REORDERING;
        merged.refresh(is_last);
        if !has_warned && merged.logs.iter().any(TimedLog::lacks_times) {
            has_warned = true;
            warn("this run noted no times, so its logs are printed whole, one after another");
        }
        // After the clock was set back, a line's time can be far ahead.
        let must_wait = |time| !is_last && time > settled && time <= SystemTime::now();
        while let Some((index, line)) = merged.next_unless(must_wait) {
            writeln!(stdout, "{}", args.format(&source.logs[index].0, &line))?;
        }
        Ok(())
    })
}

/// Calls `print` once, or with `--follow` until the run has ended, and tells it which call is last.
fn in_rounds(
    source: &LogSource,
    args: &LogsArgs,
    mut print: impl FnMut(&mut dyn Write, bool) -> io::Result<()>,
) -> io::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    loop {
        let is_last = !args.follow || !source.is_live();
        print(&mut stdout, is_last)?;
        stdout.flush()?;
        if is_last {
            return Ok(());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn wait_for(here: &Workspace, args: &LogsArgs, name: &str, pattern: &Regex) -> CommandResult {
    let mut journal = here.journal_meant(&args.which.choice())?;
    let view = journal.view();
    let source = LogSource::live(here, view, &args.services)?;
    if view.info.controller == Controller::Host {
        return Err(taken_by_library(&view.info).into());
    }
    let service = view.services.iter().take_while(|service| service.name != name).count();
    let look = || {
        let is_live = source.is_live();
        (journal.refresh().services[service].clone(), is_live)
    };
    let limit = args.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let (since, offset) = (args.since, args.offset.unwrap_or(0));
    let no_line =
        match (LineSearch { pattern, limit, since, offset, run_dir: &source.dir }).wait(look) {
            Ok(line) => return print_bytes((args.format(name, &line) + "\n").as_bytes()),
            Err(no_line) => no_line,
        };
    let (kind, status) = match no_line {
        NoLine::TimedOut { .. } => (Kind::Timeout, TIMED_OUT),
        NoLine::Ended { .. } => (Kind::NoLine, HARNESS_FAILED),
        NoLine::Reused(_) => (Kind::Refused, HARNESS_FAILED),
    };
    complain(&no_line.to_string());
    if args.json {
        let RunView { info, services, .. } = journal.view();
        let failure = Failure::new(kind, Some(name), no_line.to_string());
        print_json(&Conclusion::new(Some(info.id), vec![ErrorReport::quoting(failure, services)]))?;
    }
    Ok(status)
}

impl LogsArgs {
    fn format(&self, service: &str, Line { time, text }: &Line) -> String {
        let time = time.map(|time| humantime::format_rfc3339_millis(time).to_string());
        if self.json {
            let line = serde_json::json!({
                "version": FORMAT_VERSION, "time": time, "service": service, "line": text,
            });
            // The escape means the same in JSON, and nothing to a CI runner.
            return line.to_string().replace("##[", "#\\u0023[");
        }
        let time = match self.timestamps {
            true => format!("{:24} ", time.as_deref().unwrap_or("-")),
            false => String::new(),
        };
        match self.services.len() {
            1 => format!("{time}{}", plain(text)),
            _ => format!("{time}{service} | {}", plain(text)),
        }
    }
}

fn mark(text: &str) -> Result<(String, u64), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, at)| Some((name.into(), at.parse().ok()?)));
    parsed.ok_or("write a service and an offset, like api=120")
}

/// It is rounded down to the millisecond, within which all output has one time.
fn moment(text: &str) -> Result<SystemTime, String> {
    let millis = match (chrono::DateTime::parse_from_rfc3339(text), values::duration(text)) {
        (Ok(time), _) => time.timestamp_millis().try_into().unwrap_or(0),
        (_, Ok(ago)) => {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            now.saturating_sub(ago).as_millis() as u64
        }
        _ => return Err("write a time like 2026-01-31T14:05:00Z, or a duration like 5m".to_owned()),
    };
    Ok(SystemTime::UNIX_EPOCH + Duration::from_millis(millis))
}
