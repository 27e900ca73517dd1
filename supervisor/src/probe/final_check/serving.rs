//! The second stage: whether the services still serve. All are tried at once, a turn at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::Waker;
use neo_harness_runstate::internal::model::{Role, ServiceState, ServiceView};

use super::plan::CommandContext;
use super::service::{Outage, ServiceCheck};
use super::sharing::shared_ports;
use crate::model::Failure;
use crate::probe::round::{ProbeEvent, Reply};
use crate::sys::for_each_in_parallel;

/// How one service's check has ended.
#[derive(Clone, Debug)]
pub enum Serving {
    Passed,
    Failed(Failure),
    /// The service was stopped, restarted or paused meanwhile. With what spoke against it before.
    Interrupted(Option<Failure>),
}

/// A `command:` probe that is due.
pub struct CommandTry {
    pub service: String,
    pub context: CommandContext,
    pub text: String,
    pub limit: Duration,
    pub reply: Reply,
}

struct OpenCheck {
    index: usize,
    check: ServiceCheck,
    /// From the latest turn, which a request may have spoilt.
    unconfirmed: Option<Failure>,
    /// From the last turn after which the service was known to be unchanged.
    suspicion: Option<Failure>,
}

pub struct ServingCheck {
    open: Vec<OpenCheck>,
    /// Each with its service's index.
    results: Vec<(usize, Serving)>,
    pub warnings: Vec<String>,
    last_turn: Instant,
    waker: Arc<Waker>,
}

pub fn should_serve(service: &ServiceView) -> bool {
    matches!(service.state, ServiceState::Ready | ServiceState::Reused)
}

fn outage_of(service: &ServiceView) -> Outage {
    let has_served = service.starts > 0 && service.role != Role::Oneshot;
    match service.state {
        ServiceState::Paused => Outage::Paused,
        ServiceState::Stopped if has_served && !service.has_exited => Outage::Stopped,
        _ => Outage::None,
    }
}

impl ServingCheck {
    pub fn begin<'a>(services: impl Iterator<Item = &'a ServiceView>, waker: Arc<Waker>) -> Self {
        let mut services: Vec<_> = services.enumerate().collect();
        let outage = services.iter().map(|(_, it)| outage_of(it)).max().unwrap_or(Outage::None);
        services.retain(|(_, it)| should_serve(it));
        let shared = shared_ports(&services).into_iter();
        let results = shared.map(|(index, failure)| (index, Serving::Failed(failure))).collect();
        let begin = |(index, service): (usize, &ServiceView)| {
            let check = ServiceCheck::begin(service.clone(), outage);
            OpenCheck { index, check, unconfirmed: None, suspicion: None }
        };
        let mut open: Vec<_> = services.into_iter().map(begin).collect();
        for_each_in_parallel(&mut open, |open| open.check.look());
        Self { open, results, warnings: Vec::new(), last_turn: Instant::now(), waker }
    }

    pub fn deadline(&self) -> Instant {
        self.open.iter().map(|open| open.check.deadline()).min().unwrap_or_else(Instant::now)
    }

    /// Makes the tries that are due, and returns those that are the caller's to run.
    pub fn turn(&mut self) -> Vec<CommandTry> {
        self.last_turn = Instant::now();
        let mut commands = Vec::new();
        for OpenCheck { check, unconfirmed, .. } in &mut self.open {
            for event in check.turn(&self.waker) {
                if let (ProbeEvent::RunCommand(text, limit, reply), Some(context)) =
                    (event, &check.plan.command_context)
                {
                    let (service, context) = (check.service.name.clone(), context.clone());
                    commands.push(CommandTry { service, context, text, limit, reply });
                }
            }
            *unconfirmed = check.suspicion();
        }
        commands
    }

    /// Ends the checks that have come to something, and names their services. A request is in the
    /// journal before it has any effect, so `view` must have been read after the turn.
    pub fn settle<'a>(&mut self, view: impl Fn(usize) -> &'a ServiceView) -> Vec<String> {
        let mut ended = Vec::new();
        self.open.retain_mut(|OpenCheck { index, check, unconfirmed, suspicion }| {
            let service = view(*index);
            let result = if service.role != check.service.role {
                // It has exited 0, and so turned out to be a step.
                Serving::Passed
            } else if should_serve(service) && service.spawn == check.service.spawn {
                *suspicion = unconfirmed.take();
                let Some(result) = check.result(self.last_turn, &mut self.warnings) else {
                    return true;
                };
                result.map_or_else(Serving::Failed, |()| Serving::Passed)
            } else {
                Serving::Interrupted(suspicion.take())
            };
            self.results.push((*index, result));
            ended.push(service.name.clone());
            false
        });
        ended
    }

    /// Once all are known.
    pub fn take_results(&mut self) -> Option<Vec<(usize, Serving)>> {
        self.open.is_empty().then(|| std::mem::take(&mut self.results))
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &str> {
        self.open.iter().map(|open| open.check.service.name.as_str())
    }
}
