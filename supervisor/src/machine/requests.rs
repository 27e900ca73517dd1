//! Requests to stop, start, pause and signal services. Those about one service take turns.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use neo_harness_runstate::internal::model::{ServiceKind, ServiceView};

use super::io::{Effect, Outbox};
use super::service::{Command, Data, Service, State};
use super::services::Services;
use crate::config::ConfigError;
use crate::model::{Action, Answer, Event, Failure, Kind, LogPart, Problem, Request, RequestId};

/// How long a start keeps its turn against a stop. Without a limit, a service that hangs as it
/// starts could not be restarted. Without any wait, requests made together would spoil each other.
pub const START_TURN: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Requests {
    /// Oldest first.
    open: Vec<OpenRequest>,
}

#[derive(Debug)]
struct OpenRequest {
    id: RequestId,
    action: Action,
    /// Those that it is about. The first `asked` were named, and the others go with their data.
    named: Vec<usize>,
    asked: usize,
    /// The services whose data it puts back, or makes anew.
    replaces: Vec<usize>,
    stage: Stage,
    since: Instant,
    /// The services for which this stage still waits.
    pending: Vec<usize>,
    answer: Answer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Stage {
    /// `until` is when its wait for a start is over.
    Queued {
        until: Option<Instant>,
    },
    /// These have not had their turn yet.
    Stopping {
        unasked: Vec<usize>,
    },
    Starting,
    Intervening,
    Finished,
}

impl Requests {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let until = |request: &OpenRequest| match request.stage {
            Stage::Queued { until } => until,
            _ => None,
        };
        self.open.iter().filter_map(until).min()
    }

    pub fn submit(
        &mut self,
        id: RequestId,
        request: &Request,
        services: &Services,
        out: &mut Outbox,
    ) {
        let mut named = Vec::new();
        for name in &request.services {
            let Some(service) = services.find(name) else {
                let known = services.all.iter().map(|service| service.rules.name.as_str());
                let unknown = ConfigError::new(format!("the run has no service `{name}`"))
                    .choices(name, known);
                return out.ask(Effect::Answer(id, Failure::refused(unknown).into()));
            };
            named.extend((!named.contains(&service)).then_some(service));
        }
        let replaces = match data_to_replace(request, &mut named, services) {
            Ok(owners) => owners,
            Err(why) => return out.ask(Effect::Answer(id, Failure::refused(why).into())),
        };
        let (mut action, asked) = (request.action, named.len());
        for &owner in &replaces {
            let keeps_dependents = action == Action::Reset { keeps_dependents: true };
            let dependents = if keeps_dependents { Vec::new() } else { services.dependents(owner) };
            for service in dependents.into_iter().chain([owner]) {
                named.extend((!named.contains(&service)).then_some(service));
            }
            action = if action.stops() { action } else { Action::Restart { kill: false } };
        }
        for &service in &named[..asked] {
            out.emit(Event::Requested { request: id, action, service });
        }
        self.open.push(OpenRequest {
            id,
            action,
            named,
            asked,
            replaces,
            stage: Stage::Queued { until: None },
            since: out.now,
            pending: Vec::new(),
            answer: Answer::default(),
        });
    }

    /// Whether a restart is stopping this service, and so will start it.
    pub fn will_start(&self, service: usize) -> bool {
        self.open.iter().any(|request| {
            request.action.starts()
                && matches!(request.stage, Stage::Stopping { .. })
                && request.named.contains(&service)
        })
    }

    /// Tells each request what has gone wrong with the services that it waits for.
    pub fn hear(&mut self, services: &Services, out: &mut Outbox) {
        let (warnings, refusals) =
            (std::mem::take(&mut out.warnings), std::mem::take(&mut out.refusals));
        for request in &mut self.open {
            for &service in &request.pending {
                let view = &services.all[service].view;
                let failures = out
                    .failures
                    .iter()
                    .filter(|failure| failure.service.as_ref() == Some(&view.name));
                let refusals = refusals.iter().filter(|(about, _)| *about == service);
                for failure in failures.chain(refusals.map(|(_, refusal)| refusal)) {
                    match (&request.stage, failure.kind) {
                        // It fails the run, but the request gets what it has asked for.
                        (Stage::Stopping { .. }, Kind::Died) => {
                            request.answer.warnings.push(failure.headline.clone())
                        }
                        _ => request.answer.problems.push(problem(failure.clone(), view)),
                    }
                }
                let warnings = warnings.iter().filter(|(about, _)| *about == service);
                request.answer.warnings.extend(warnings.map(|(_, text)| text.clone()));
            }
        }
    }

    /// Takes one request further. False if none can move.
    pub fn advance(&mut self, services: &mut Services, out: &mut Outbox) -> bool {
        let effects_before = out.effects.len();
        for index in 0..self.open.len() {
            let next = match self.open[index].stage {
                Stage::Queued { .. } => self.admit(index, services, out),
                Stage::Stopping { .. } => self.open[index].go_on_stopping(services, out),
                Stage::Starting => {
                    let restarting: Vec<_> = (self.open[index].pending.iter().copied())
                        .filter(|&service| self.will_start(service))
                        .collect();
                    self.open[index].go_on_starting(services, &restarting, out)
                }
                Stage::Intervening => self.open[index].go_on_intervening(services),
                Stage::Finished => {
                    self.open.remove(index).conclude(out);
                    return true;
                }
            };
            if let Some(stage) = next {
                (self.open[index].stage, self.open[index].since) = (stage, out.now);
                return true;
            }
        }
        // A request that stays in its stage may still have changed what another waits for.
        out.effects.len() > effects_before
    }

    /// The services whose requested start has not come to an end.
    pub fn unfinished_starts(&self, services: &Services) -> Vec<usize> {
        let unfinished = |&service: &usize| {
            self.open.iter().any(|request| match request.stage {
                _ if !request.action.starts() || !request.named.contains(&service) => false,
                Stage::Starting => request.pending.contains(&service),
                _ => true,
            })
        };
        (0..services.all.len()).filter(unfinished).collect()
    }

    pub fn abandon(&mut self, out: &mut Outbox) {
        for mut request in self.open.drain(..) {
            if request.stage != Stage::Finished && request.answer.problems.is_empty() {
                request.refuse(format!(
                    "the run began to stop before `{}` was done",
                    request.action.verb()
                ));
            }
            request.conclude(out);
        }
    }

    /// Begins a request once its turn has come.
    fn admit(&mut self, index: usize, services: &mut Services, out: &mut Outbox) -> Option<Stage> {
        let (earlier, [request, ..]) = self.open.split_at_mut(index) else { return None };
        let (action, wanted) = (request.action, request.concerns(services));
        let mut is_blocked = false;
        let mut until = None;
        let overlaps = |other: &&OpenRequest| {
            let mut held = other.concerns(services);
            // What a start is about to need may not be taken from under it.
            if matches!(action, Action::Stop { .. }) && other.stage == Stage::Starting {
                held.extend(services.awaited_by(&other.pending));
            }
            held.iter().any(|it| wanted.contains(it))
        };
        for other in earlier.iter().filter(overlaps).collect::<Vec<_>>() {
            match other.stage {
                Stage::Starting if action.stops() && out.now >= other.since + START_TURN => {}
                Stage::Starting if action.stops() => {
                    (is_blocked, until) = (true, until.max(Some(other.since + START_TURN)))
                }
                Stage::Stopping { .. } if action.kills() => {
                    is_blocked = true;

                    for &service in
                        request.named.iter().filter(|service| other.pending.contains(service))
                    {
                        if matches!(services.all[service].state, State::Stopping(_)) {
                            services.all[service].command(Command::Stop { kill: true }, out);
                        }
                    }
                }
                _ => is_blocked = true,
            }
        }
        let named = || request.named.iter().map(|&service| &services.all[service]);
        // The run's own start is not for a request to spoil.
        let own_start = named().find(|service| {
            service.is_coming() && !service.is_requested && action != Action::Start
        });
        let refusal = match own_start {
            Some(service) if out.now >= request.since + START_TURN => Some(format!(
                "{} is still starting, as part of the run's own start",
                service.rules.name
            )),
            Some(_) => {
                request.stage = Stage::Queued { until: Some(request.since + START_TURN) };
                return None;
            }
            None if is_blocked => {
                request.stage = Stage::Queued { until };
                return None;
            }
            None => named().find_map(|service| objection(action, service)),
        };
        Some(match (refusal, action) {
            (Some(why), _) => request.refuse(why),
            (None, Action::Start) => request.begin_starting(services, out),
            (None, Action::Stop { .. } | Action::Restart { .. } | Action::Reset { .. }) => {
                request.pending.clone_from(&request.named);
                Stage::Stopping { unasked: request.named.clone() }
            }
            (None, Action::Intervene(intervention)) => {
                request.pending.clone_from(&request.named);
                for &service in &request.named {
                    services.all[service].command(Command::Intervene(intervention), out);
                }
                Stage::Intervening
            }
        })
    }
}

/// A reset that names none is about all that have data. To start a step is to make its data anew,
/// and so is to refresh a container, whose image makes its data only once.
fn data_to_replace(
    request: &Request,
    named: &mut Vec<usize>,
    services: &Services,
) -> Result<Vec<usize>, String> {
    let owner_of = |service: usize| services.all[service].rules.data_of;
    let was_made = |&owner: &usize| services.all[owner].data != Data::Absent { is_first: true };
    if !matches!(request.action, Action::Reset { .. }) {
        let is_refreshed = |it: usize| {
            request.variables.is_some() && services.all[it].rules.kind == ServiceKind::Container
        };
        let owner = |&it: &usize| owner_of(it).filter(|&owner| owner != it || is_refreshed(it));
        return Ok(named
            .iter()
            .filter(|_| request.action.starts())
            .filter_map(owner)
            .filter(was_made)
            .collect());
    }
    if named.is_empty() {
        named.extend(
            (0..services.all.len()).filter(|&it| owner_of(it) == Some(it)).filter(was_made),
        );
    }
    match named.iter().find(|&&it| owner_of(it) != Some(it)) {
        Some(&other) => {
            Err(format!("cannot reset {}: it has no `data`", services.all[other].rules.name))
        }
        None if named.is_empty() => {
            Err("there is nothing to reset: no service that has started has `data`".to_owned())
        }
        None => Ok(named.clone()),
    }
}

fn objection(action: Action, service: &Service) -> Option<String> {
    let (name, verb) = (&service.rules.name, action.verb());
    match (action, &service.state) {
        (_, State::Reused) => {
            Some(format!("cannot {verb} {name}: it is reused, so it is not this run's"))
        }
        (Action::Intervene(_), State::Running { .. }) => None,
        (Action::Intervene(_), _) => Some(format!(
            "cannot {verb} {name}: it is not running, but {}",
            service.view.state_name().replace("died", "dead")
        )),
        (
            Action::Start | Action::Stop { .. } | Action::Restart { .. } | Action::Reset { .. },
            _,
        ) => None,
    }
}

fn problem(failure: Failure, view: &ServiceView) -> Problem {
    // A pull or a build writes to the log before any spawn.
    let has_begun = view.spawn.is_some() || view.kind == ServiceKind::Container;
    let has_output = has_begun && failure.kind != Kind::Refused;
    Problem {
        failure,
        output: has_output.then(|| LogPart { path: view.log.clone(), start: view.log_start }),
    }
}

impl OpenRequest {
    /// The services that it keeps others from.
    fn concerns(&self, services: &Services) -> Vec<usize> {
        match self.stage {
            Stage::Queued { .. } | Stage::Stopping { .. } if self.action.starts() => {
                [self.named.clone(), services.missing_needs(&self.named)].concat()
            }
            Stage::Queued { .. } => self.named.clone(),
            _ => self.pending.clone(),
        }
    }

    fn refuse(&mut self, why: String) -> Stage {
        self.answer.problems.push(Problem { failure: Failure::refused(why), output: None });
        Stage::Finished
    }

    /// Those that need another go first, unless all are to crash.
    fn go_on_stopping(&mut self, services: &mut Services, out: &mut Outbox) -> Option<Stage> {
        let Stage::Stopping { unasked } = &mut self.stage else { return None };
        let (kill, in_use) =
            (self.action.kills(), services.in_use_by(self.pending.iter().copied()));
        for service in unasked.extract_if(.., |service| kill || !in_use[*service]) {
            services.all[service].command(Command::Stop { kill }, out);
        }
        self.pending.retain(|service| services.all[*service].has_tree || unasked.contains(service));
        let has_survivors =
            self.answer.problems.iter().any(|problem| problem.failure.kind == Kind::Survivor);
        self.pending.is_empty().then(|| match self.action.starts() && !has_survivors {
            true => self.begin_starting(services, out),
            false => Stage::Finished,
        })
    }

    fn begin_starting(&mut self, services: &mut Services, out: &mut Outbox) -> Stage {
        let is_running =
            |&service: &usize| matches!(services.all[service].state, State::Running { .. });
        let named: Vec<_> =
            self.named.iter().copied().filter(|service| !is_running(service)).collect();
        for &owner in &self.replaces {
            services.all[owner].data.discard(matches!(self.action, Action::Reset { .. }));
        }
        self.pending = named;
        services.complete(&mut self.pending);
        for &step in &self.pending {
            let service = &services.all[step];
            // A step never runs on used data.
            if let Some(owner) =
                service.rules.data_of.filter(|&owner| owner != step && !service.is_coming())
            {
                services.all[owner].data.discard(false);
            }
        }
        for &service in &self.pending {
            services.all[service].command(Command::Start { is_requested: true }, out);
        }
        Stage::Starting
    }

    fn go_on_starting(
        &mut self,
        services: &mut Services,
        restarting: &[usize],
        out: &mut Outbox,
    ) -> Option<Stage> {
        let is_settled = |index: &mut usize| {
            let state = &services.all[*index].state;
            !matches!(state, State::Starting(_) | State::Stopping(_))
                && !restarting.contains(index)
                && !services.is_making_data(*index)
        };
        let settled: Vec<_> = self.pending.extract_if(.., is_settled).collect();
        // Its steps may have failed, although the service itself is up.
        let lacking = Vec::from_iter(settled.iter().filter_map(|&it| services.lacking_member(it)));
        let others =
            BTreeSet::from_iter(lacking.iter().copied().filter(|it| !settled.contains(it)));
        for index in settled.into_iter().chain(others) {
            let service = &mut services.all[index];
            match service.start_failure.clone() {
                _ if service.is_up() => {}
                Some(failure) => {
                    self.answer.problems.push(problem(failure.clone(), &service.view));
                    if self.named.contains(&index) || lacking.contains(&index) {
                        service.command(Command::Unmet(failure), out);
                    }
                }
                None if matches!(service.state, State::Died) => {}
                None => drop(self.refuse(format!(
                    "{} was stopped by another request before it was ready",
                    service.rules.name
                ))),
            }
        }
        self.pending.is_empty().then_some(Stage::Finished)
    }

    fn go_on_intervening(&mut self, services: &Services) -> Option<Stage> {
        let is_settled = |index: &mut usize| {
            !matches!(services.all[*index].state, State::Running { pending: Some(_), .. })
        };
        let settled: Vec<_> = self.pending.extract_if(.., is_settled).collect();
        if self.answer.problems.is_empty()
            && let Some(why) =
                settled.iter().find_map(|&index| objection(self.action, &services.all[index]))
        {
            self.refuse(why);
        }
        self.pending.is_empty().then_some(Stage::Finished)
    }

    fn conclude(mut self, out: &mut Outbox) {
        // A step's failure is also that of the service whose data it fills.
        let mut told = BTreeSet::new();
        self.answer.problems.retain(|problem| told.insert(problem.failure.to_string()));
        // A program that failed is the cause, and those that needed it only follow.
        self.answer.problems.sort_by_key(|problem| problem.output.is_none());
        let (request, action, is_ok) = (self.id, self.action, self.answer.problems.is_empty());
        self.named
            .into_iter()
            .take(self.asked)
            .for_each(|service| out.emit(Event::Answered { request, action, service, is_ok }));
        out.ask(Effect::WriteJournal);
        out.ask(Effect::Answer(request, self.answer));
    }
}
