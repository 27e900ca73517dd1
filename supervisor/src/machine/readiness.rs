//! From "its turn has come" to "ready": the look before the spawn, the probes, and the check that
//! what answered was the service itself.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use neo_harness_runstate::internal::model::ServiceKind;

use super::io::{Effect, Outbox, Probing, Progress};
use crate::model::{
    Event, Failure, Heard, Holder, Occupant, Place, ProbeAnswer, StartId, Wait, listens_instead,
};
use crate::plan::{ReuseRule, ServiceRules};

/// A server may open its port for a moment only, to see whether it is free.
const VANISHINGS_ALLOWED: u32 = 3;
/// When a start that takes long is first reported, and how often from then on.
pub const FIRST_REMINDER: Duration = Duration::from_secs(10);
pub const NEXT_REMINDER: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum Step {
    /// For the services that it needs.
    Waiting,
    Preparing,
    SeekingReuse {
        since: Instant,
        answers: Vec<ProbeAnswer>,
        /// Its port is taken, by a server that may only be starting. This is the failure otherwise.
        taken: Option<Failure>,
    },
    /// Something has answered at these places, and may be another worktree's.
    CheckingOccupants(Vec<Place>),
    CheckingPorts {
        /// When the search for something to reuse began, which counts towards the time limit,
        /// and what that has heard.
        search: Option<(Instant, Vec<ProbeAnswer>)>,
    },
    Probing {
        since: Instant,
        answers: Vec<ProbeAnswer>,
        vanishings: u32,
        remind_at: Instant,
    },
    /// Its time is up, and the failure waits for a look at where it listens.
    Late(Failure),
}

/// Where a step leads.
pub enum Next {
    Step(Step),
    Spawn { since: Instant },
    Ready { after: Duration, places: Vec<Place> },
    Reused(Vec<Place>, Vec<Occupant>),
    Failed(Failure),
}

/// The start that is under way.
pub struct Attempt<'a> {
    pub id: StartId,
    pub rules: &'a ServiceRules,
    pub is_requested: bool,
    /// Whether the run has spawned this service before.
    pub is_again: bool,
}

impl Step {
    pub fn probing(since: Instant) -> Self {
        Self::Probing {
            since,
            answers: Vec::new(),
            vanishings: 0,
            remind_at: since + FIRST_REMINDER,
        }
    }

    pub fn reminder(&self) -> Option<Instant> {
        let Self::Probing { remind_at, .. } = self else { return None };
        Some(*remind_at)
    }

    pub fn wait(&self, now: Instant, listens_on: Vec<SocketAddr>) -> Option<Wait> {
        let Self::Probing { since, answers, .. } = self else { return None };
        let so_far = now.saturating_duration_since(*since);
        Some(Wait { so_far, answers: answers.clone(), listens_on })
    }

    pub fn deadline(&self, rules: &ServiceRules) -> Option<Instant> {
        let (Self::SeekingReuse { since, .. } | Self::Probing { since, .. }) = self else {
            return None;
        };
        Some(*since + rules.ready_timeout?)
    }
}

impl Attempt<'_> {
    pub fn advance(&self, step: Step, progress: Progress, out: &mut Outbox) -> Next {
        let (start, name, service) = (self.id, &self.rules.name, self.id.service);
        match (step, progress) {
            (Step::Preparing, Progress::Prepared { .. })
                if self.rules.may_reuse() && !self.is_again =>
            {
                out.ask(Effect::Probe(start, Probing::ForReuse));
                Next::Step(Step::SeekingReuse { since: out.now, answers: Vec::new(), taken: None })
            }
            (Step::Preparing, Progress::Prepared { .. }) => self.check_ports(None, out),
            (Step::SeekingReuse { .. }, Progress::ProbesPassed(found)) => {
                out.ask(Effect::FindOccupants(start));
                Next::Step(Step::CheckingOccupants(places(found)))
            }
            (Step::SeekingReuse { since, answers: old, taken }, Progress::Unready(answers)) => {
                let has_heard =
                    |answers: &[ProbeAnswer], kind| answers.iter().any(|it| it.kind == kind);
                let has_left =
                    has_heard(&answers, Heard::Nobody) && !has_heard(&old, Heard::Nobody);
                let is_tried = answers.iter().any(|answer| answer.tries > 0);
                match is_tried && (taken.is_none() || has_left || is_refused(&answers)) {
                    true => self.check_ports(Some((since, answers)), out),
                    false => Next::Step(Step::SeekingReuse { since, answers, taken }),
                }
            }
            (Step::CheckingOccupants(places), Progress::Occupied(occupants)) => {
                let refusal = |occupant: &Occupant| {
                    Some(Failure::other_worktree(name, occupant, occupant.worktrees.as_ref()?))
                };
                match occupants
                    .iter()
                    .find_map(refusal)
                    .filter(|_| self.rules.reuse != ReuseRule::Anywhere)
                {
                    Some(failure) => Next::Failed(failure),
                    None => Next::Reused(places, occupants),
                }
            }
            (Step::CheckingPorts { search }, Progress::PortsFree) => {
                Next::Spawn { since: search.map_or(out.now, |(since, _)| since) }
            }
            (Step::CheckingPorts { search }, Progress::PortTaken(place, occupant)) => {
                let failure = Failure::port_taken(name, &place, &occupant, self.rules.may_reuse());
                let may_be_starting = |(_, answers): &(_, Vec<ProbeAnswer>)| {
                    !is_refused(answers)
                        && (occupant.worktrees.is_none() || self.rules.reuse == ReuseRule::Anywhere)
                };
                let Some((since, answers)) = search.filter(may_be_starting) else {
                    return Next::Failed(failure);
                };
                let wait = Wait {
                    so_far: out.now - since,
                    answers: answers.clone(),
                    listens_on: Vec::new(),
                };
                out.emit(Event::StillWaiting { service, wait });
                out.ask(Effect::Probe(start, Probing::ForReuse));
                Next::Step(Step::SeekingReuse { since, answers, taken: Some(failure) })
            }
            (
                Step::Probing { since, answers: old, vanishings, remind_at },
                Progress::Unready(answers),
            ) => {
                let gist = |list: &[ProbeAnswer]| {
                    list.first().map(|first| format!("{} {}", first.probe, first.heard))
                };
                if let Some(on) = gist(&answers).filter(|new| gist(&old).as_ref() != Some(new)) {
                    out.emit(Event::Waiting { service, on });
                }
                Next::Step(Step::Probing { since, answers, vanishings, remind_at })
            }
            (
                Step::Probing { since, answers, vanishings, remind_at },
                Progress::ProbesPassed(found),
            ) => {
                match self.doubt(&found) {
                    Some((place, Holder::Stranger(holder))) => {
                        return Next::Failed(Failure::foreign_listener(name, place, holder.as_ref()));
                    }
                    Some((place, Holder::Nobody)) if vanishings == VANISHINGS_ALLOWED => {
                        return Next::Failed(Failure::invisible_listener(name, place));
                    }
                    Some((_, Holder::Nobody)) => {
                        out.ask(Effect::Probe(start, Probing::Again));
                        return Next::Step(Step::Probing { since, answers, vanishings: vanishings + 1, remind_at });
                    }
                    Some((place, Holder::Unknown)) => out.warn(
                        service,
                        format!("cannot check that {place} is served by {name}: its processes cannot be read"),
                    ),
                    Some((_, Holder::Service)) | None => {}
                }
                Next::Ready {
                    after: out.now.saturating_duration_since(since),
                    places: places(found),
                }
            }
            (Step::Late(failure), Progress::ListensOn(addresses)) => {
                Next::Failed(listens_instead(&addresses).into_iter().fold(failure, Failure::seen))
            }
            (step @ Step::Probing { .. }, Progress::ListensOn(addresses)) => {
                let wait = step.wait(out.now, addresses);
                wait.into_iter().for_each(|wait| out.emit(Event::StillWaiting { service, wait }));
                Next::Step(step)
            }
            // The answer to a step that is over.
            (
                step,
                Progress::Prepared { .. }
                | Progress::Captured(_)
                | Progress::PortsFree
                | Progress::PortTaken(..)
                | Progress::Occupied(_)
                | Progress::Unready(_)
                | Progress::ProbesPassed(_)
                | Progress::ListensOn(_),
            ) => Next::Step(step),
        }
    }

    /// Call it only when its deadline or its reminder is due.
    pub fn check_deadline(&self, mut step: Step, out: &mut Outbox) -> Step {
        match (&mut step, self.rules.ready_timeout) {
            (Step::SeekingReuse { answers, taken: Some(failure), .. }, _) => {
                out.ask(Effect::FindListeners(self.id));
                Step::Late(
                    answers.iter().map(ToString::to_string).fold(failure.clone(), Failure::seen),
                )
            }
            (
                Step::SeekingReuse { since, answers, .. } | Step::Probing { since, answers, .. },
                Some(limit),
            ) if out.now >= *since + limit => {
                out.ask(Effect::FindListeners(self.id));
                Step::Late(Failure::not_ready(&self.rules.name, limit, answers))
            }
            // The reminder waits for a look at where it listens.
            (Step::Probing { remind_at, .. }, _) => {
                *remind_at = out.now + NEXT_REMINDER;
                out.ask(Effect::FindListeners(self.id));
                step
            }
            _ => step,
        }
    }

    fn check_ports(&self, search: Option<(Instant, Vec<ProbeAnswer>)>, out: &mut Outbox) -> Next {
        out.ask(Effect::CheckPorts { start: self.id, trusts_reservation: !self.is_requested });
        Next::Step(Step::CheckingPorts { search })
    }

    /// The gravest reason to think that what answered was not the service.
    fn doubt<'a>(&self, found: &'a [(Place, Holder)]) -> Option<&'a (Place, Holder)> {
        let doubts = found.iter().filter(|(_, holder)| {
            *holder != Holder::Service && self.rules.kind == ServiceKind::Tree
        });
        doubts.min_by_key(|(_, holder)| *holder == Holder::Unknown)
    }
}

fn places(found: Vec<(Place, Holder)>) -> Vec<Place> {
    found.into_iter().map(|(place, _)| place).collect()
}

/// An answer such as 404 or 500 is not that of a server which is starting.
fn is_refused(answers: &[ProbeAnswer]) -> bool {
    answers.iter().any(|it| matches!(it.kind, Heard::Answer | Heard::ServerError | Heard::TlsError))
}
