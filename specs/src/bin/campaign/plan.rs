//! The scenario that a seed stands for.

use std::time::Duration;

use nix::sys::signal::Signal;
use rand::prelude::*;

use crate::chance::weighted;
use crate::part::{Ailment, Part, Shape};
use crate::request::{Request, Round, Scope, Verb};
use crate::tracer::Count;

/// The run that suffers the faults. The others are witnesses, which must notice nothing.
pub const VICTIM: usize = 0;

#[derive(Debug)]
pub struct Plan {
    pub runs: Vec<RunPlan>,
    pub fault: Option<Fault>,
    /// A sweep races with the start of the runs.
    pub early_sweep: bool,
    /// Where the anchors should clean up after a crash, wait for that before sweeping.
    pub patient: bool,
    /// Corrupt the real records before the sweep, not only copies of them.
    pub vandalism: bool,
    /// A sweep that suffers this goes before the others.
    pub sweeper_fault: Option<Fault>,
    /// These race with each other.
    pub sweeps: Vec<Sweep>,
}

#[derive(Clone, Debug)]
pub struct RunPlan {
    pub mode: Mode,
    pub isolation: Option<Isolation>,
    pub checkout: usize,
    pub services: Vec<Service>,
    pub test: Part,
    /// Each service waits for the one before.
    pub in_order: bool,
    /// `on_crash = "leave"`.
    pub leave: bool,
    /// Its services have `fail_on` and `stop_status`.
    pub watchful: bool,
    pub grace: Duration,
    /// The grace period of the run around a nested one.
    pub outer_grace: Duration,
    pub ending: Ending,
    pub control: Control,
}

/// A private network, and which ways lead in and out of it.
#[derive(Clone, Copy, Debug)]
pub struct Isolation {
    pub publishes: bool,
    pub has_host_port: bool,
}

/// The requests of a run. Only the victim has any.
#[derive(Clone, Debug, Default)]
pub struct Control {
    pub rounds: Vec<Round>,
    /// It follows the death that ends the run, and must not hide it.
    pub cover_up: Option<Request>,
    /// They are made `head_start` before the run's end, and not waited for.
    pub late: Vec<Request>,
    pub head_start: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Service {
    pub part: Part,
    /// An `entry` service, with the marker in its own argv.
    pub marked: bool,
    /// Otherwise its port is automatic.
    pub port: Option<u16>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mode {
    Foreground,
    /// `up`, `exec`, `down`.
    Detached,
    /// The test of another run.
    Nested,
    Library,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Ending {
    Pass,
    Fail,
    Cancel(Signal),
    /// A server dies, a stranger takes its port if that is fixed, and the test then exits 0.
    ServerDies,
    /// A service's anchor gets SIGKILL, and the test then exits 0.
    AnchorDies,
    /// A service gets this ailment, and the test then exits 0.
    ServerAils(Ailment),
    /// A service dies early, or a stranger takes its port while it boots.
    NeverReady,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub target: Target,
    pub phase: Phase,
    pub moment: Moment,
    pub strike: Strike,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Target {
    Launcher,
    Anchor,
    Relay,
    /// The command that makes a control request.
    Requester,
    Sweeper,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Phase {
    Spawn,
    /// This round of requests.
    Control(usize),
    Test,
    Teardown,
    Sweep,
}

/// When a fault strikes, from the start of its phase.
#[derive(Clone, Copy, Debug)]
pub enum Moment {
    After(Duration),
    /// Just before this call, the first being 1.
    At(Count, u32),
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Strike {
    Kill,
    /// SIGKILL to every launcher and anchor of the run, and maybe to its relays.
    KillAll,
    Terminate,
    /// SIGSTOP, a sweep, and then the sequel.
    Freeze(Sequel),
    /// What is about to be signalled dies, and bystanders get its ids.
    Recycle,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Sequel {
    Thaw,
    Kill,
    KillLaunchers,
    TerminateLaunchers,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Sweep {
    /// `sweep --all`, from outside any checkout.
    All,
    /// `sweep` in the victim's checkout.
    Local,
    /// The sweep with which the checkout's next run begins.
    NextRun,
}

impl Plan {
    pub fn draw(rng: &mut StdRng) -> Self {
        let sweeper_fault = rng.random_bool(0.25).then(|| Fault::draw_for_sweeper(rng));
        let runs = weighted(rng, &[(2, 1), (6, 2), (1, 3)]);
        // A sweeper that is to suffer a fault needs something to do.
        let abandoned = |index| index == VICTIM && sweeper_fault.is_some();
        let runs: Vec<_> =
            (0..runs).map(|index| RunPlan::draw(rng, index, abandoned(index))).collect();
        let fault = if abandoned(VICTIM) {
            Some(Fault {
                target: Target::Launcher,
                phase: Phase::Test,
                moment: Moment::After(Duration::ZERO),
                strike: weighted(rng, &[(3, Strike::Kill), (2, Strike::KillAll)]),
            })
        } else {
            rng.random_bool(0.9).then(|| Fault::draw(rng, &runs[VICTIM]))
        };
        let sweeps = weighted(rng, &[(3, 1), (1, 2), (1, 3)]);
        let kinds = [(2, Sweep::All), (2, Sweep::Local), (1, Sweep::NextRun)];
        Self {
            runs,
            fault,
            early_sweep: rng.random_bool(0.25),
            patient: rng.random(),
            vandalism: rng.random_bool(0.1),
            sweeper_fault,
            sweeps: (0..sweeps).map(|_| weighted(rng, &kinds)).collect(),
        }
    }
}

impl RunPlan {
    fn draw(rng: &mut StdRng, index: usize, abandoned: bool) -> Self {
        let victim = index == VICTIM;
        // Where a run has two launchers, the second mostly cleans up after the first.
        let paired = if abandoned { 1 } else { 6 };
        let mode = weighted(
            rng,
            &[
                (12, Mode::Foreground),
                (6, Mode::Library),
                (paired, Mode::Detached),
                (paired, Mode::Nested),
            ],
        );
        let signal =
            weighted(rng, &[(1, Signal::SIGINT), (1, Signal::SIGTERM), (1, Signal::SIGHUP)]);
        let ailments = [
            (3, Ailment::AcceptsNothing),
            (3, Ailment::Suspended),
            (2, Ailment::ForbiddenLine),
            (2, Ailment::BadStopStatus),
            (2, Ailment::AnswersNothing),
            (2, Ailment::Answers500),
            (2, Ailment::CrashUnderWatcher),
        ];
        let endings = [
            (6, Ending::Pass),
            (1, Ending::Fail),
            // To a library's host a signal is a crash, and only the victim crashes.
            (2 * u32::from(victim || mode != Mode::Library), Ending::Cancel(signal)),
            (2, Ending::ServerDies),
            (2 * u32::from(victim), Ending::AnchorDies),
            (6, Ending::ServerAils(weighted(rng, &ailments))),
            (1, Ending::NeverReady),
        ];
        let ending = if abandoned { Ending::Pass } else { weighted(rng, &endings) };

        let isolation = (mode != Mode::Library && rng.random_bool(0.35))
            .then(|| Isolation { publishes: rng.random(), has_host_port: rng.random() });
        // An isolated run may have the same ports as another.
        let ports = if isolation.is_some() { VICTIM } else { index };
        // Another service's outage would excuse a bad answer.
        let is_alone = matches!(ending, Ending::ServerAils(ailment) if ailment.needs_http());
        let count = if victim && !is_alone { rng.random_range(1..=3) } else { 1 };
        let mut services: Vec<_> = (0..count)
            .map(|place| Service::draw(rng, index, place, fixed_port(ports, place)))
            .collect();
        if ending == Ending::NeverReady {
            let last = &mut services[count - 1];
            let strangers = u32::from(isolation.is_none());
            last.part.shape = weighted(rng, &[(1, Shape::DiesEarly), (strangers, Shape::Squatted)]);
            last.port = Some(fixed_port(ports, count - 1));
        }
        if let Ending::ServerAils(ailment) = ending {
            let first = &mut services[0].part;
            first.ailment = Some(ailment);
            // The status that counts is that of a program, or a daemon, that heeds its stop.
            if ailment == Ailment::BadStopStatus {
                first.deaf = false;
                if matches!(first.shape, Shape::Watcher | Shape::Storm) {
                    first.shape = Shape::Plain;
                }
            }
        }
        let shape = match mode {
            Mode::Library => Shape::Guest,
            _ => weighted(rng, &[(4, Shape::Plain), (1, Shape::Brood), (1, Shape::DoubleFork)]),
        };
        let grace = Duration::from_millis(rng.random_range(10..=40));
        // The commands refuse a library's stack.
        let controlled = victim && mode != Mode::Library && ending != Ending::NeverReady;
        let scope = Scope { services: count, detached: mode == Mode::Detached };
        let control = if controlled && rng.random_bool(0.65) {
            Control::draw(rng, scope, ending)
        } else {
            Control::default()
        };
        Self {
            mode,
            isolation,
            control,
            checkout: if rng.random_bool(0.25) { VICTIM } else { index },
            services,
            test: Part {
                run: index,
                service: None,
                shape,
                deaf: rng.random_bool(0.25),
                ailment: None,
            },
            in_order: rng.random(),
            leave: abandoned || rng.random_bool(0.4),
            watchful: matches!(ending, Ending::ServerAils(_)) || rng.random_bool(0.3),
            grace,
            // An outer run that runs out of patience kills the inner launcher, which is a crash.
            outer_grace: if victim && rng.random() { grace } else { Duration::from_secs(10) },
            ending,
        }
    }

    fn has_relay(&self) -> bool {
        self.isolation
            .is_some_and(|it| it.publishes || it.has_host_port || self.mode == Mode::Detached)
    }
}

impl Ending {
    /// Whether the job does something to the first service, which must be running for that.
    pub fn harms_a_service(self) -> bool {
        matches!(self, Self::ServerDies | Self::AnchorDies | Self::ServerAils(_))
    }
}

impl Control {
    fn draw(rng: &mut StdRng, scope: Scope, ending: Ending) -> Self {
        let rounds = rng.random_range(1..=4);
        let rounds = (0..rounds).map(|_| scope.round(rng, ending == Ending::Pass)).collect();
        // A restart rightly mends the other ailments.
        let dies = matches!(
            ending,
            Ending::ServerDies | Ending::AnchorDies | Ending::ServerAils(Ailment::ForbiddenLine)
        );
        let kill = rng.random();
        let verbs = [(3, Verb::Restart { kill }), (1, Verb::Stop { kill }), (1, Verb::Start)];
        let verb = weighted(rng, &verbs);
        let late =
            if ending.harms_a_service() { 0 } else { weighted(rng, &[(4, 0), (2, 1), (1, 2)]) };
        Self {
            rounds,
            cover_up: (dies && rng.random_bool(0.8)).then(|| scope.request(rng, verb, 0)),
            late: (0..late).map(|_| scope.any_request(rng)).collect(),
            head_start: Duration::from_micros(rng.random_range(0..20_000)),
        }
    }
}

/// Below the range of automatic ports.
fn fixed_port(run: usize, place: usize) -> u16 {
    (5000 + 10 * run + place) as u16
}

impl Service {
    fn draw(rng: &mut StdRng, run: usize, place: usize, port: u16) -> Self {
        let shapes = [
            (2, Shape::Plain),
            (2, Shape::Retitled),
            (2, Shape::Brood),
            (2, Shape::DoubleFork),
            (1, Shape::Daemon),
            (2, Shape::Watcher),
            (2 * u32::from(run == VICTIM), Shape::Storm),
        ];
        let shape = weighted(rng, &shapes);
        let deaf = shape == Shape::Storm || rng.random();
        Self {
            part: Part { run, service: Some(place), shape, deaf, ailment: None },
            marked: rng.random_bool(0.6),
            port: rng.random_bool(0.5).then_some(port),
        }
    }
}

impl Fault {
    fn draw(rng: &mut StdRng, run: &RunPlan) -> Self {
        if run.has_relay() && run.ending != Ending::NeverReady && rng.random_bool(0.2) {
            // A relay that is frozen cannot end by itself, so only its record leads to it.
            let strikes = [(1, Strike::Kill), (2, Strike::Freeze(Sequel::KillLaunchers))];
            let (moment, strike) = (Moment::After(Duration::ZERO), weighted(rng, &strikes));
            return Self { target: Target::Relay, phase: Phase::Test, moment, strike };
        }
        let rounds = &run.control.rounds;
        let round = (0..rounds.len()).choose(rng).filter(|_| rng.random_bool(0.65));
        // Whether a sabotaged start has begun is known only from its requester.
        if let Some(round) = round
            && matches!(rounds[round], Round::Together(_))
            && rng.random_bool(0.3)
        {
            let (target, phase) = (Target::Requester, Phase::Control(round));
            let moment = Moment::draw(rng, steps(run, target, phase), 0);
            return Self { target, phase, moment, strike: Strike::Kill };
        }
        let target = weighted(rng, &[(1, Target::Launcher), (1, Target::Anchor)]);
        let phase = match (round, run.ending) {
            (Some(round), _) => Phase::Control(round),
            (_, Ending::NeverReady) => Phase::Spawn,
            _ => weighted(rng, &[(4, Phase::Spawn), (1, Phase::Test), (5, Phase::Teardown)]),
        };
        // A launcher sends signals only when it stands in for an anchor.
        let signals = match phase {
            Phase::Teardown => target == Target::Anchor || run.ending == Ending::AnchorDies,
            Phase::Control(_) => target == Target::Anchor,
            _ => false,
        };
        let moment = match phase {
            Phase::Test => Moment::After(Duration::ZERO),
            _ => Moment::draw(rng, steps(run, target, phase), 3 * u32::from(signals)),
        };
        let anchor = u32::from(target == Target::Anchor);
        let at_signal = u32::from(matches!(moment, Moment::At(Count::Signals, _)));
        let strikes = [
            (8, Strike::Kill),
            (3, Strike::KillAll),
            (2, Strike::Terminate),
            (3, Strike::Freeze(Sequel::Thaw)),
            (1, Strike::Freeze(Sequel::Kill)),
            (anchor, Strike::Freeze(Sequel::KillLaunchers)),
            (anchor, Strike::Freeze(Sequel::TerminateLaunchers)),
            (20 * at_signal, Strike::Recycle),
        ];
        Self { target, phase, moment, strike: weighted(rng, &strikes) }
    }

    fn draw_for_sweeper(rng: &mut StdRng) -> Self {
        let moment = Moment::draw(rng, 150, 6);
        let at_signal = matches!(moment, Moment::At(Count::Signals, _));
        let strikes = [
            (3, Strike::Kill),
            (1, Strike::Freeze(Sequel::Thaw)),
            (1, Strike::Freeze(Sequel::Kill)),
            (if at_signal { 15 } else { 4 }, Strike::Recycle),
        ];
        Self {
            target: Target::Sweeper,
            phase: Phase::Sweep,
            moment,
            strike: weighted(rng, &strikes),
        }
    }
}

/// About as many steps as a phase takes. The summary shows how many draws lay past its end.
fn steps(run: &RunPlan, target: Target, phase: Phase) -> u32 {
    let launchers = if matches!(run.mode, Mode::Nested | Mode::Detached) { 2 } else { 1 };
    let tests = match run.mode {
        Mode::Library => 0,
        Mode::Foreground | Mode::Detached => 1,
        Mode::Nested => 2,
    };
    let anchors = run.services.len() as u32 + tests;
    let isolating = if run.isolation.is_some() { 50 } else { 0 };
    match (target, phase) {
        (Target::Requester, _) => 25,
        (_, Phase::Control(_)) => 35,
        (Target::Anchor, Phase::Spawn) => 35 * anchors,
        (Target::Anchor, _) => 35 * anchors + 10,
        (_, Phase::Spawn) => 80 * launchers + 40 * anchors + isolating,
        _ => 30 * launchers + 40 * anchors,
    }
}

impl Moment {
    fn draw(rng: &mut StdRng, steps: u32, signal_weight: u32) -> Self {
        // Storms and forced stops make a phase much longer than usual.
        let steps = weighted(rng, &[(9, steps), (1, 3 * steps)]);
        let signals = weighted(rng, &[(3, 3), (1, 12)]);
        let moments = [
            (2, Self::After(Duration::from_micros(rng.random_range(0..20_000)))),
            (6, Self::At(Count::Steps, rng.random_range(1..=steps))),
            (signal_weight, Self::At(Count::Signals, rng.random_range(1..=signals))),
        ];
        weighted(rng, &moments)
    }
}
