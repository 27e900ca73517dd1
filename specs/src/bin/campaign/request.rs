//! The control requests of a scenario.

use nix::sys::signal::Signal;
use rand::prelude::*;

use crate::chance::weighted;

/// What `signal` sends. Nothing else does, and no actor ends on it.
pub const REQUESTED_SIGNAL: Signal = Signal::SIGWINCH;
/// What an `exec` runs that is only there for its refresh.
pub const NO_TEST: &str = "/bin/true";
/// The commands that make a request.
pub const COMMANDS: [&str; 6] = ["stop", "start", "restart", "pause", "resume", "signal"];

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Verb {
    Stop { kill: bool },
    Start,
    Restart { kill: bool },
    Pause,
    Resume,
    Signal,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: Verb,
    /// Places among the run's services.
    pub services: Vec<usize>,
    /// The job runs the command itself, beside a detached run. Otherwise the test does.
    pub beside: bool,
}

/// Requests that are all answered before the next round begins.
#[derive(Clone, Debug)]
pub enum Round {
    /// They are made at once.
    Together(Vec<Request>),
    /// An edit of a service's source, and an `exec` that must make this restart of it.
    Refresh(Request),
    /// A restart whose new program exits before it is ready.
    FailedStart(Request),
    /// A restart whose new program never serves, and the stop that interrupts it.
    HungStart(Request, Request),
}

/// What a run's requests are drawn for.
#[derive(Clone, Copy)]
pub struct Scope {
    pub services: usize,
    pub detached: bool,
}

impl Verb {
    pub fn stops(self) -> bool {
        matches!(self, Self::Stop { .. } | Self::Restart { .. })
    }

    pub fn starts(self) -> bool {
        matches!(self, Self::Start | Self::Restart { .. })
    }

    pub fn kills(self) -> bool {
        matches!(self, Self::Stop { kill: true } | Self::Restart { kill: true })
    }

    fn command(self) -> &'static str {
        match self {
            Self::Stop { .. } => "stop",
            Self::Start => "start",
            Self::Restart { .. } => "restart",
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Signal => "signal",
        }
    }
}

impl Request {
    /// The product's arguments, without `--run`.
    pub fn arguments(&self) -> Vec<String> {
        let mut arguments = vec![self.verb.command().to_owned()];
        arguments.extend(self.services.iter().map(|place| format!("s{place}")));
        arguments.extend(self.verb.kills().then(|| "--kill".into()));
        arguments.extend((self.verb == Verb::Signal).then(|| REQUESTED_SIGNAL.to_string()));
        arguments
    }
}

impl Scope {
    pub fn request(self, rng: &mut StdRng, verb: Verb, service: usize) -> Request {
        Request { verb, services: vec![service], beside: self.detached && rng.random_bool(0.6) }
    }

    /// Mostly for the first service, so that requests meet what earlier ones left.
    fn service(self, rng: &mut StdRng) -> usize {
        if rng.random() { 0 } else { rng.random_range(0..self.services) }
    }

    pub fn any_request(self, rng: &mut StdRng) -> Request {
        let kill = rng.random_bool(0.4);
        let verbs = [
            (3, Verb::Stop { kill }),
            (3, Verb::Start),
            (5, Verb::Restart { kill }),
            (4, Verb::Pause),
            (2, Verb::Resume),
            (1, Verb::Signal),
        ];
        let (verb, service) = (weighted(rng, &verbs), self.service(rng));
        let mut request = self.request(rng, verb, service);
        if verb != Verb::Signal && rng.random_bool(0.15) {
            request.services = (0..self.services).collect();
            request.services.shuffle(rng);
        }
        request
    }

    pub fn round(self, rng: &mut StdRng, may_fail: bool) -> Round {
        let (service, kill) = (self.service(rng), rng.random());
        let restart = self.request(rng, Verb::Restart { kill }, service);
        match rng.random_range(0..100) {
            // Rare, since a start is interrupted only after a second.
            0 => Round::HungStart(restart, self.request(rng, Verb::Stop { kill }, service)),
            1..=12 if may_fail => Round::FailedStart(restart),
            13..=30 if self.detached => {
                let verb = Verb::Restart { kill: false };
                Round::Refresh(Request { verb, services: vec![service], beside: true })
            }
            _ => {
                let count = weighted(rng, &[(4, 1), (2, 2), (1, 3)]);
                Round::Together((0..count).map(|_| self.any_request(rng)).collect())
            }
        }
    }
}
