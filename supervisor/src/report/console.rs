//! stderr, written from a thread of its own, so that a reader that stalls or goes away holds up
//! no deadline and no signal.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Write as _;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use rustix::event::{PollFd, PollFlags, poll};

use crate::logs::Follower;
use crate::model::{LogMark, brief_duration, plain};

const REDRAW: Duration = Duration::from_millis(100);
const MOST_LIVE_LINES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Good,
    Bad,
    Warning,
    Quiet,
    /// Printed exactly as it is: a workflow command of our own.
    Verbatim,
}

/// A coloured label, and text that may have several lines.
#[derive(Clone, Debug)]
struct Line {
    tone: Tone,
    label: String,
    text: String,
}

#[derive(Default)]
struct Work {
    lines: VecDeque<Line>,
    /// By service: its name, since when it is starting, and what it waits for.
    live: BTreeMap<usize, (String, Instant, String)>,
    followers: BTreeMap<usize, (String, Follower)>,
    grown: BTreeSet<usize>,
    ended: BTreeSet<usize>,
    /// Whether the followed logs must be looked at, since nobody says when they grow.
    is_polling: bool,
    has_work: bool,
    is_printing: bool,
    /// Tells an idle thread to end.
    is_dismissed: bool,
    /// Rises with every write that went through.
    progress: u64,
}

#[derive(Default)]
struct SharedWork {
    work: Mutex<Work>,
    changed: Condvar,
}

impl SharedWork {
    fn lock(&self) -> MutexGuard<'_, Work> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Console {
    shared: Arc<SharedWork>,
    /// Started with the first line, so that a quiet run has no thread.
    thread: Option<JoinHandle<()>>,
    /// Whether lines can be redrawn in place.
    pub is_live: bool,
}

impl Console {
    pub fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").is_none_or(|term| term == "dumb");
        Self {
            shared: Arc::default(),
            thread: None,
            is_live: !is_dumb && io::stderr().is_terminal(),
        }
    }

    pub fn say(&mut self, tone: Tone, label: &str, text: impl Into<String>) {
        let line = Line { tone, label: label.to_owned(), text: text.into() };
        self.update(|work| work.lines.push_back(line));
    }

    /// Shows or changes a service's live line.
    pub fn show_waiting(&mut self, service: usize, name: &str, on: &str) {
        self.update(|work| {
            let new = || (name.to_owned(), Instant::now(), String::new());
            on.clone_into(&mut work.live.entry(service).or_insert_with(new).2);
        });
    }

    /// Removes one live line, or all.
    pub fn hide_waiting(&mut self, service: Option<usize>) {
        if self.thread.is_some() {
            self.update(|work| {
                work.live.retain(|&shown, _| service.is_some_and(|hidden| hidden != shown))
            });
        }
    }

    /// Copies what is new in a log, each line behind `prefix`.
    pub fn follow(&mut self, service: usize, prefix: &str, log: &Path, has_ended: bool) {
        self.update(|work| {
            let new = || (prefix.to_owned(), Follower::new(log.to_owned()));
            work.followers.entry(service).or_insert_with(new).1.has_more();
            work.grown.insert(service);
            if has_ended {
                work.ended.insert(service)
            } else {
                work.ended.remove(&service)
            };
        });
    }

    /// Copies what these services write from now on, until `end_polling`.
    pub fn poll(&mut self, logs: &[LogMark]) {
        self.update(|work| {
            for (service, LogMark { service: name, log, test_began, .. }) in logs.iter().enumerate()
            {
                let new =
                    || (format!("{name} |"), Follower::new(log.clone()).starting_at(*test_began));
                work.followers.entry(service).or_insert_with(new);
            }
            work.is_polling = true;
        });
    }

    pub fn end_polling(&mut self) {
        self.update(|work| {
            if std::mem::take(&mut work.is_polling) {
                work.grown.extend(work.followers.keys());
                work.ended.extend(work.followers.keys());
            }
        });
    }

    /// Gives up on the output that has not been copied yet. False if there was none.
    pub fn drop_backlog(&self) -> bool {
        !std::mem::take(&mut self.shared.lock().grown).is_empty()
    }

    /// Waits until all is written. It gives up when stderr has taken nothing for `patience`, or
    /// after `limit` in all.
    pub fn flush(&self, patience: Duration, limit: Duration) {
        let began = Instant::now();
        let mut work = self.shared.lock();
        while (work.has_work || work.is_printing) && began.elapsed() < limit {
            let seen = work.progress;
            let is_stalled =
                |work: &mut Work| work.progress == seen && (work.has_work || work.is_printing);
            let waited = self.shared.changed.wait_timeout_while(work, patience, is_stalled);
            let (guard, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() {
                break;
            }
            work = guard;
        }
    }

    /// Ends the thread if it is idle, until the next line. A fork or a new user namespace needs that.
    pub fn end_thread(&mut self) {
        let mut work = self.shared.lock();
        let is_idle = !work.has_work && !work.is_printing && work.live.is_empty();
        let Some(thread) = self.thread.take_if(|_| is_idle) else { return };
        work.is_dismissed = true;
        drop(work);
        self.shared.changed.notify_all();
        let _ = thread.join();
    }

    fn update(&mut self, change: impl FnOnce(&mut Work)) {
        let mut work = self.shared.lock();
        change(&mut work);
        work.has_work = true;
        drop(work);
        self.shared.changed.notify_all();
        if self.thread.is_none() {
            let shared = Arc::clone(&self.shared);
            self.thread =
                std::thread::Builder::new().spawn(move || Printer::new(shared).run()).ok();
        }
        // With no room for a thread, a blocked stderr is the lesser evil beside a silent failure.
        if self.thread.is_none() {
            let mut printer = Printer::new(Arc::clone(&self.shared));
            self.shared.lock().live.clear();
            while printer.print_some() {}
        }
    }
}

struct Printer {
    shared: Arc<SharedWork>,
    has_colour: bool,
    bar: Option<ProgressBar>,
}

impl Printer {
    fn new(shared: Arc<SharedWork>) -> Self {
        let has_colour =
            anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
        Self { shared, has_colour, bar: None }
    }

    fn run(mut self) {
        loop {
            while self.print_some() {}
            let is_idle = |work: &mut Work| !work.has_work && !work.is_dismissed;
            let work = self.shared.lock();
            if work.live.is_empty() && !work.is_polling {
                let woken = self.shared.changed.wait_while(work, is_idle);
                if std::mem::take(&mut woken.unwrap_or_else(PoisonError::into_inner).is_dismissed) {
                    return;
                }
            } else {
                drop(self.shared.changed.wait_timeout_while(work, REDRAW, is_idle));
            }
        }
    }

    /// False once there is nothing more to print.
    fn print_some(&mut self) -> bool {
        let (text, live) = self.take_work();
        let bar = self.bar.take().or_else(|| live.as_ref().map(|_| live_area()));
        match &bar {
            Some(bar) if !text.is_empty() => bar.suspend(|| self.write(text.as_bytes())),
            _ => self.write(text.as_bytes()),
        }
        match (bar, live) {
            (Some(bar), Some(live)) => self.bar.insert(bar).set_message(live),
            (Some(bar), None) => bar.finish_and_clear(),
            (None, _) => {}
        }
        let mut work = self.shared.lock();
        work.is_printing = false;
        self.shared.changed.notify_all();
        work.has_work
    }

    fn take_work(&self) -> (String, Option<String>) {
        let mut work = self.shared.lock();
        let polled: Vec<_> = work.followers.keys().copied().filter(|_| work.is_polling).collect();
        work.grown.extend(polled);
        let Work { lines, live, followers, grown, ended, has_work, is_printing, .. } = &mut *work;
        let mut text = String::new();
        // One piece of each log in turn, so that a flood buries neither the others nor our lines.
        grown.retain(|service| {
            let Some((prefix, follower)) = followers.get_mut(service) else { return false };
            let is_full = text.len() > 1 << 20;
            let new =
                if is_full { Vec::new() } else { follower.next_lines(ended.contains(service)) };
            for line in &new {
                self.render(&mut text, Tone::Quiet, prefix, line);
            }
            is_full || (!new.is_empty() && follower.has_more())
        });
        for line in lines.drain(..) {
            self.render(&mut text, line.tone, &line.label, &line.text);
        }
        (*has_work, *is_printing) = (!grown.is_empty(), true);
        let describe = |(name, since, on): &(String, Instant, String)| {
            plain(
                &format!("waiting {name} ({}) {on}", brief_duration(since.elapsed()))
                    .replace('\n', " "),
            )
        };
        let mut shown: Vec<_> = live.values().take(MOST_LIVE_LINES).map(describe).collect();
        shown.extend(
            (live.len() > shown.len()).then(|| format!("and {} more", live.len() - shown.len())),
        );
        (text, (!shown.is_empty()).then(|| shown.join("\n")))
    }

    fn render(&self, into: &mut String, tone: Tone, label: &str, text: &str) {
        let bold = |colour: AnsiColor| colour.on_default().bold();
        let style = match tone {
            Tone::Verbatim => return into.extend([text, "\n"]),
            _ if !self.has_colour => Style::new(),
            Tone::Good => bold(AnsiColor::Green),
            Tone::Bad => bold(AnsiColor::Red),
            Tone::Warning => bold(AnsiColor::Yellow),
            Tone::Quiet => Style::new().dimmed(),
        };
        let _ = writeln!(into, "{style}{label}{style:#} {}", plain(text));
    }

    /// Writes in small pieces, so that a slow reader shows as progress.
    fn write(&self, mut bytes: &[u8]) {
        let stderr = io::stderr();
        while !bytes.is_empty() {
            let piece = &bytes[..bytes.len().min(4096)];
            let whole_lines =
                piece.iter().rposition(|&byte| byte == b'\n').map_or(piece, |end| &piece[..=end]);
            match rustix::io::write(stderr.as_fd(), whole_lines) {
                Ok(written) => bytes = &bytes[written..],
                // Node makes a pipe that it shares with us non-blocking.
                Err(rustix::io::Errno::AGAIN) => {
                    let _ = poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], None);
                }
                Err(rustix::io::Errno::INTR) => {}
                Err(_) => {
                    let mut work = self.shared.lock();
                    return work
                        .followers
                        .values_mut()
                        .for_each(|(_, follower)| follower.skip_to_end());
                }
            }
            self.shared.lock().progress += 1;
            self.shared.changed.notify_all();
        }
    }
}

fn live_area() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
    ProgressBar::new_spinner().with_style(style)
}
