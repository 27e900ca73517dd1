//! The scenario of a trial that disturbs a final check.

use std::time::Duration;

use nix::sys::signal::Signal;
use rand::prelude::*;

use crate::chance::weighted;
use crate::part::{Part, Shape};
use crate::plan::VICTIM;
use crate::request::{Request, Verb};

/// Every seed that is a multiple of this stands for such a trial.
const EVERY: u64 = 12;
/// The service that may be suspended.
pub const PATIENT: usize = 0;
/// The service whose `live` probe waits for the job's order, and so holds the check open.
pub const HOLDER: usize = 1;

#[derive(Debug)]
pub struct CheckPlan {
    pub checker: Checker,
    pub services: [Part; 2],
    /// The patient gets SIGSTOP before the check.
    pub ails: bool,
    pub disturbance: Disturbance,
    /// The check is let go this long before the disturbance. Otherwise it is held throughout.
    pub head_start: Option<Duration>,
}

/// The command whose final check is disturbed.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Checker {
    Down,
    /// `down` cuts short a run that a client holds.
    DownOfClient,
    Client,
    Exec,
    /// A client of a run that `up` has started.
    AttachedClient,
}

#[derive(Debug)]
pub enum Disturbance {
    /// To the launcher of the services.
    SignalRun(Signal),
    /// To the launcher that is attached to their run.
    SignalAttached(Signal),
    Request(Request),
}

pub fn is_drawn_for(seed: u64) -> bool {
    seed.is_multiple_of(EVERY)
}

impl Checker {
    /// Whether it has a launcher of its own, and leaves the run up.
    pub fn is_attached(self) -> bool {
        matches!(self, Self::Exec | Self::AttachedClient)
    }
}

impl CheckPlan {
    pub fn draw(rng: &mut StdRng) -> Self {
        let checkers = [
            (2, Checker::Down),
            (1, Checker::DownOfClient),
            (2, Checker::Client),
            (3, Checker::Exec),
            (3, Checker::AttachedClient),
        ];
        let (checker, ails) = (weighted(rng, &checkers), rng.random());
        let signal = weighted(rng, &[(1, Signal::SIGINT), (1, Signal::SIGTERM)]);
        // A run that is making its own check only refuses requests.
        let disturbance = match (checker.is_attached(), rng.random_range(0..6)) {
            (true, 0) | (false, 0..4) => Disturbance::SignalRun(signal),
            (true, 1) => Disturbance::SignalAttached(signal),
            _ => Disturbance::Request(draw_request(rng, ails)),
        };
        let head_start = Duration::from_micros(rng.random_range(0..20_000));
        Self {
            checker,
            services: [PATIENT, HOLDER].map(|place| draw_service(rng, place)),
            ails,
            disturbance,
            head_start: rng.random_bool(0.3).then_some(head_start),
        }
    }

    /// The holder's probe. Like a test, it exits when and as the job says.
    pub fn probe(&self) -> Part {
        Part { run: VICTIM, service: None, shape: Shape::Plain, deaf: false, ailment: None }
    }
}

fn draw_service(rng: &mut StdRng, place: usize) -> Part {
    let shape = weighted(rng, &[(2, Shape::Plain), (1, Shape::Brood), (1, Shape::Daemon)]);
    Part { run: VICTIM, service: Some(place), shape, deaf: rng.random(), ailment: None }
}

fn draw_request(rng: &mut StdRng, ails: bool) -> Request {
    let kill = rng.random();
    let verbs = [(2, Verb::Restart { kill }), (1, Verb::Stop { kill }), (1, Verb::Pause)];
    // Beside a suspended service the holder's probe fails once, which a request would make count.
    let healthy = u32::from(!ails);
    let services: [(_, &[_]); 3] =
        [(1, &[PATIENT]), (2 * healthy, &[HOLDER]), (healthy, &[PATIENT, HOLDER])];
    let services = weighted(rng, &services).to_vec();
    Request { verb: weighted(rng, &verbs), services, beside: true }
}
