//! Whether one service that is alive still serves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::Waker;
use neo_harness_runstate::internal::model::{Port, Role, ServiceView};
use neo_harness_runstate::internal::sys::{ProcessStatus, children};

use super::acceptance::Acceptance;
use super::busy::is_busy_at;
use super::plan::CheckPlan;
use crate::model::{Failure, Heard, Place};
use crate::probe::address::Complaint;
use crate::probe::round::{LONGEST_PAUSE, ProbeEvent, Round, SHORTEST_PAUSE};
use crate::probe::settling::is_at_rest;

/// In a check that is cut short, silence speaks against a service once it has lasted so long.
const SUSPICIOUS_SILENCE: Duration = Duration::from_millis(500);
/// A healthy service passes within so many looks, which are therefore kept cheap.
const QUICK_LOOKS: u32 = 3;

/// What one try has come to so far, unless it has passed.
enum Sign {
    /// It serves, though not as it did.
    Unwell,
    Fault,
    Unaccepted(Place),
    /// With the place at which another client could be keeping it busy.
    Unanswered(Option<Place>),
}

/// What requests have left of the rest of the stack, for which a healthy service may suffer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outage {
    None,
    /// It may answer with an error.
    Stopped,
    /// It may also wait for ever.
    Paused,
}

/// One service's check, under way.
pub struct ServiceCheck {
    pub service: ServiceView,
    pub plan: CheckPlan,
    outage: Outage,
    began: Instant,
    next_look: Instant,
    looks: u32,
    is_suspended: bool,
    /// Just before the latest look, so that a connection which still waited then was ignored.
    was_at_rest: bool,
    acceptances: Vec<Acceptance>,
    round: Round,
}

impl ServiceCheck {
    pub fn begin(service: ServiceView, outage: Outage) -> Self {
        let plan = CheckPlan::of(&service);
        Self {
            outage,
            began: Instant::now(),
            next_look: Instant::now(),
            looks: 0,
            is_suspended: true,
            was_at_rest: false,
            acceptances: plan.accepts.iter().cloned().map(Acceptance::new).collect(),
            round: Round::lasting(&plan.probes, plan.limit),
            service,
            plan,
        }
    }

    pub fn deadline(&self) -> Instant {
        let own = self.next_look.min(self.began + self.plan.limit);
        self.round.deadline().map_or(own, |round| round.min(own))
    }

    /// Looks at the program and its listeners. The first look connects, so a pass takes two.
    pub fn look(&mut self) {
        self.looks += 1;
        self.is_suspended = self.is_suspended && is_suspended(&self.service);
        self.was_at_rest = self.looks > QUICK_LOOKS
            && !self.acceptances.is_empty()
            && self.service.pgid.is_some_and(is_at_rest);
        self.acceptances.retain_mut(|acceptance| !acceptance.has_happened());
    }

    /// Makes the tries that are due. Those that are commands are the caller's to run.
    pub fn turn(&mut self, waker: &Arc<Waker>) -> Vec<ProbeEvent> {
        if Instant::now() >= self.next_look.min(self.began + self.plan.limit) {
            self.look();
            self.next_look =
                Instant::now() + (self.began.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
        self.round.turn(waker)
    }

    /// Each with what was tried, and what came of it.
    fn signs(&self) -> Vec<(Sign, String)> {
        let accepts =
            self.acceptances.iter().map(|Acceptance { place, refusal, .. }| match refusal {
                Some(refusal) => (Sign::Fault, format!("{place} {refusal}")),
                None => {
                    (Sign::Unaccepted(place.clone()), format!("{place} accepted no connection"))
                }
            });
        let probes = self.round.complaints().map(|(probe, complaint)| {
            let Complaint { heard, text } = complaint.cloned().unwrap_or_else(Complaint::silence);
            let sign = match heard {
                Heard::Answer | Heard::TlsError if !self.plan.is_declared => Sign::Unwell,
                Heard::Unavailable | Heard::ServerError
                    if !self.plan.is_declared && self.outage > Outage::None =>
                {
                    Sign::Unwell
                }
                Heard::Silence => Sign::Unanswered(
                    probe.check.place().or(probe.check.port().map(|port| Port::tcp(port).into())),
                ),
                _ => Sign::Fault,
            };
            (sign, format!("{} {text}", probe.label))
        });
        accepts.chain(probes).collect()
    }

    /// What speaks against the service so far, in case its check is never finished.
    pub fn suspicion(&self) -> Option<Failure> {
        if self.is_suspended {
            return Some(Failure::suspended(&self.service.name));
        }
        let is_long = self.began.elapsed() > SUSPICIOUS_SILENCE + 2 * self.plan.slowest_pass;
        let is_suspicious = |(sign, _): &(Sign, String)| match sign {
            Sign::Fault => true,
            Sign::Unaccepted(place) => (is_long || self.was_at_rest) && !self.is_busy_at(place),
            Sign::Unanswered(Some(place)) => is_long && !self.is_busy_at(place),
            Sign::Unanswered(None) | Sign::Unwell => false,
        };
        let symptoms: Vec<_> =
            self.signs().into_iter().filter(is_suspicious).map(|(_, text)| text).collect();
        (!symptoms.is_empty())
            .then(|| Failure::not_serving(&self.service.name, self.began.elapsed(), &symptoms))
    }

    /// `None` while it may yet pass. `now` is from before the last `turn`, so that a launcher
    /// that was held up gives the service another look.
    pub fn result(&self, now: Instant, warnings: &mut Vec<String>) -> Option<Result<(), Failure>> {
        let (name, signs) = (&self.service.name, self.signs());
        let has_passed =
            !self.is_suspended && signs.iter().all(|(sign, _)| matches!(sign, Sign::Unwell));
        if !has_passed && now < self.began + self.plan.limit {
            return None;
        }
        if !has_passed && is_suspended(&self.service) {
            return Some(Err(Failure::suspended(name)));
        }
        let mut symptoms = Vec::new();
        for (sign, text) in signs {
            match sign {
                Sign::Unwell => {
                    warnings.push(format!("{name} may be unwell: in the final check, {text}"))
                }
                Sign::Unaccepted(at) | Sign::Unanswered(Some(at)) if self.is_busy_at(&at) => {
                    let why = match self.outage {
                        Outage::Paused => "waiting for a service that is paused",
                        _ => "busy with a client that is still connected",
                    };
                    warnings.push(format!(
                        "cannot tell whether {name} still serves: {text}, but it may be {why}"
                    ))
                }
                Sign::Fault | Sign::Unaccepted(_) | Sign::Unanswered(_) => symptoms.push(text),
            }
        }
        Some(match symptoms.is_empty() {
            true => Ok(()),
            false => Err(Failure::not_serving(name, self.plan.limit, &symptoms)),
        })
    }

    fn is_busy_at(&self, place: &Place) -> bool {
        self.outage == Outage::Paused && !self.plan.is_declared || is_busy_at(&self.service, place)
    }
}

/// A daemon's program is whatever its anchor has adopted.
fn is_suspended(service: &ServiceView) -> bool {
    let programs = match service.role {
        Role::Server => service.pid.into_iter().collect(),
        Role::Daemon => service.pgid.map(children).unwrap_or_default(),
        Role::Oneshot => Vec::new(),
    };
    programs.into_iter().filter_map(ProcessStatus::of).any(|status| status.is_suspended())
}
