//! When to try each probe: fast at first, then backing off, and at once after new output.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use mio::Waker;

use super::address::{Address, Complaint, ProbeResult, explain};
use super::check::{Check, Probe};
use super::file::FileHistory;
use super::holder::{Listeners, is_port_bound};
use crate::model::{Heard, ProbeAnswer, hide_secrets};
use crate::sys;

pub(super) const SHORTEST_PAUSE: Duration = Duration::from_micros(150);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A try that hangs this long gets another beside it, since only the first connection may hang.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_PATIENCE: Duration = Duration::from_secs(30);

/// A result, and how long its try took.
type Timed = (ProbeResult, Duration);

/// Where the result of one try goes. Only the probe that made the try can receive it, so a late
/// one is dropped with its round.
#[derive(Debug)]
pub struct Reply {
    results: Sender<Timed>,
    asked: Instant,
    waker: Arc<Waker>,
}

impl Reply {
    pub fn send(self, result: ProbeResult) {
        let _ = self.results.send((result, self.asked.elapsed()));
        let _ = self.waker.wake();
    }
}

#[derive(Debug)]
pub enum ProbeEvent {
    /// The round is over.
    Passed,
    /// The probes that have not passed yet, with what each last heard.
    Unready(Vec<ProbeAnswer>),
    /// Run this shell text under supervision, for up to so long.
    RunCommand(String, Duration, Reply),
}

struct Attempts {
    probe: Probe,
    file: FileHistory,
    has_passed: bool,
    complaint: Complaint,
    tries: u32,
    /// `None` while only word from outside can change anything.
    next: Option<Instant>,
    last: Instant,
    in_flight: u32,
    patience: Duration,
    results: (Sender<Timed>, Receiver<Timed>),
    /// No try is given up sooner.
    least_time_limit: Duration,
}

/// One service's probes, tried until all have passed. Dropping it ends them.
pub struct Round {
    /// `None` until it begins.
    began: Option<Instant>,
    has_changed: bool,
    slowest_pass: Duration,
    probes: Vec<Attempts>,
}

impl Round {
    /// Call it before the spawn, so that a file from before can be told from a new one.
    pub fn new<'a>(probes: impl IntoIterator<Item = &'a Probe>) -> Self {
        Self {
            began: None,
            has_changed: true,
            slowest_pass: Duration::ZERO,
            probes: probes.into_iter().map(Attempts::new).collect(),
        }
    }

    /// Of a service that is running. It has begun, and its tries outlast `limit`.
    pub(super) fn lasting(probes: &[Probe], limit: Duration) -> Self {
        let mut round = Self::new(probes);
        for attempts in &mut round.probes {
            attempts.file = FileHistory::default();
            attempts.least_time_limit = limit + FIRST_PATIENCE;
        }
        round.begin();
        round
    }

    /// For a probe that could not be known before the spawn.
    pub fn add(&mut self, probe: &Probe) {
        self.probes.push(Attempts { file: FileHistory::default(), ..Attempts::new(probe) });
    }

    /// The longest that a try took which passed.
    pub fn slowest_pass(&self) -> Duration {
        self.slowest_pass
    }

    /// The probes that have not passed yet, each with the complaint of its last try. That is
    /// `None` if the latest try has not come back.
    pub(super) fn complaints(&self) -> impl Iterator<Item = (&Probe, Option<&Complaint>)> {
        self.open().map(|attempts| {
            let is_waiting = attempts.tries == 0 || attempts.is_hanging();
            (&attempts.probe, (!is_waiting).then_some(&attempts.complaint))
        })
    }

    pub fn begin(&mut self) {
        self.began = Some(Instant::now());
    }

    /// Passes the probes for which the anchor has seen the evidence.
    pub fn pass(&mut self, is_it: impl Fn(usize, &Check) -> bool) {
        for (index, attempts) in self.probes.iter_mut().enumerate() {
            attempts.has_passed |= is_it(index, &attempts.probe.check);
        }
        self.has_changed = true;
    }

    /// A service that has just printed something has often just begun to listen.
    pub fn hasten(&mut self) {
        let Some(began) = self.began else { return };
        for attempts in self.probes.iter_mut().filter(|attempts| attempts.in_flight == 0) {
            // A chatty service must not turn this into a busy loop.
            let soonest = attempts.last + attempts.pause(began) / 8;
            attempts.next = attempts.next.map(|next| next.min(soonest));
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let began = self.began?;
        match self.has_changed {
            true => Some(began),
            false => self.open().filter_map(|attempts| attempts.next).min(),
        }
    }

    /// Makes the tries that are due, and says what has changed. `waker` announces later results.
    pub fn turn(&mut self, waker: &Arc<Waker>) -> Vec<ProbeEvent> {
        let (Some(began), mut events) = (self.began, Vec::new()) else { return Vec::new() };
        let now = Instant::now();
        for attempts in &mut self.probes {
            while let Ok((heard, took)) = attempts.results.1.try_recv() {
                if heard.is_ok() {
                    self.slowest_pass = self.slowest_pass.max(took);
                }
                attempts.hear(heard, began);
                self.has_changed = true;
            }
            if !attempts.has_passed && attempts.next.is_some_and(|next| next <= now) {
                if let Some(heard) = attempts.try_now(waker, &mut events) {
                    attempts.hear(heard, began);
                    self.has_changed = true;
                }
                self.has_changed |= attempts.is_hanging();
            }
        }
        if std::mem::take(&mut self.has_changed) {
            let answers: Vec<_> = self.open().map(Attempts::answer).collect();
            events.push(if answers.is_empty() {
                ProbeEvent::Passed
            } else {
                ProbeEvent::Unready(answers)
            });
        }
        events
    }

    fn open(&self) -> impl Iterator<Item = &Attempts> {
        self.probes.iter().filter(|attempts| !attempts.has_passed)
    }
}

impl Attempts {
    fn new(probe: &Probe) -> Self {
        let now = Instant::now();
        Self {
            file: match &probe.check {
                Check::File { path, .. } => FileHistory::before_start(path),
                _ => FileHistory::default(),
            },
            complaint: Complaint::from(match &probe.check {
                Check::Log(pattern) if pattern.count > 1 => {
                    format!("has matched fewer than {} lines", pattern.count)
                }
                Check::Log(pattern) if pattern.captures => {
                    "has matched no finished line".to_owned()
                }
                Check::Log(_) => "has matched no line".to_owned(),
                Check::Notify => "has not got READY=1".to_owned(),
                _ => "has not answered".to_owned(),
            }),
            next: (!matches!(probe.check, Check::Log(_) | Check::Notify)).then_some(now),
            probe: probe.clone(),
            has_passed: false,
            tries: 0,
            last: now,
            in_flight: 0,
            patience: FIRST_PATIENCE,
            results: channel(),
            least_time_limit: Duration::ZERO,
        }
    }

    /// A sixteenth of the wait so far, so that a probe is never late by more than that share.
    fn pause(&self, began: Instant) -> Duration {
        let pause = (began.elapsed() / 16).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        match self.probe.check {
            Check::Command(_) => pause * 4 + Duration::from_millis(10),
            Check::Http(_) => pause + Duration::from_millis(1),
            Check::Container(_) => pause + Duration::from_millis(3),
            _ => pause,
        }
    }

    fn hear(&mut self, heard: ProbeResult, began: Instant) {
        self.in_flight = self.in_flight.saturating_sub(1);
        self.tries += 1;
        if matches!(self.probe.check, Check::Command(_)) && self.last.elapsed() >= self.time_limit()
        {
            self.patience *= 2;
        }
        self.last = Instant::now();
        self.next = Some(self.last + self.pause(began));
        match heard {
            Ok(()) => self.has_passed = true,
            Err(Complaint { heard, text }) => {
                self.complaint = Complaint { heard, text: hide_secrets(&text) }
            }
        }
    }

    fn is_hanging(&self) -> bool {
        self.in_flight > 1
    }

    fn time_limit(&self) -> Duration {
        (self.patience * 5).max(self.least_time_limit)
    }

    /// `None` if the answer comes later.
    fn try_now(&mut self, waker: &Arc<Waker>, events: &mut Vec<ProbeEvent>) -> Option<ProbeResult> {
        if self.in_flight > 0 {
            self.patience = (self.patience * 3).min(LONGEST_PATIENCE);
        }
        self.in_flight += 1;
        self.last = Instant::now();
        self.next = Some(self.last + self.patience);
        let limit = self.time_limit();
        let reply = || Reply {
            results: self.results.0.clone(),
            asked: self.last,
            waker: Arc::clone(waker),
        };
        let in_background = |attempt: Box<dyn FnOnce() -> ProbeResult + Send>| {
            let reply = reply();
            let thread = std::thread::Builder::new().spawn(move || reply.send(attempt()));
            thread.err().map(|cause| Err(format!("could not be tried: {cause}").into()))
        };
        let phrase = |result: std::io::Result<()>| result.map_err(|cause| explain(&cause));
        match self.probe.check.clone() {
            Check::Tcp(Address::Local(endpoint)) => Some(phrase(sys::connect(endpoint))),
            Check::Socket(path) => Some(phrase(sys::unix_listener_pid(&path).map(drop))),
            Check::Udp(at) => Some(
                Listeners::default()
                    .is_bound(at)
                    .then_some(())
                    .ok_or_else(|| "is not bound".to_owned().into()),
            ),
            Check::Bound(port) => Some(
                is_port_bound(port).then_some(()).ok_or_else(|| "is not open".to_owned().into()),
            ),
            Check::File { path, stable } => Some(self.file.look(&path, stable)),
            Check::Tcp(remote) => in_background(Box::new(move || {
                phrase(
                    remote
                        .resolve()
                        .and_then(|addresses| sys::connect_any(addresses, limit))
                        .map(drop),
                )
            })),
            Check::Http(http) => in_background(Box::new(move || http.attempt(limit))),
            Check::Container(check) => in_background(Box::new(move || check.attempt(limit))),
            Check::Command(text) => {
                self.next = None;
                events.push(ProbeEvent::RunCommand(text, limit, reply()));
                None
            }
            Check::Log(_) | Check::Notify => None,
        }
    }

    fn answer(&self) -> ProbeAnswer {
        let hint = match self.probe.check {
            Check::Http(_) if self.complaint.heard != Heard::TlsError => None,
            _ => self.probe.hint,
        };
        let heard = match self.is_hanging() && self.tries > 0 {
            true => format!("is slow to answer; before that it {}", self.complaint.text),
            false => self.complaint.text.clone(),
        };
        ProbeAnswer {
            probe: self.probe.label.clone(),
            kind: self.complaint.heard,
            heard,
            tries: self.tries,
            hint,
        }
    }
}
