//! The runs as they are now, for `status`, `brief` and `check`.

use std::collections::HashMap;
use std::error::Error;

use neo_harness_runstate::internal::model::{ServiceState, ServiceView};
use neo_harness_runstate::internal::store::{RunDir, RunView};
use neo_harness_runstate::prove;

use super::workspace::Workspace;
use crate::control;
use crate::machine::Condition;
use crate::model::{Failure, When};
use crate::probe::Listeners;
use crate::probe::final_check::{examine, is_running};
use crate::sources::{Choice, Comparison, choose};

/// A run as it is now.
pub struct RunSnapshot {
    pub dir: RunDir,
    pub view: RunView,
    pub is_live: bool,
    /// One for each service.
    pub standings: Vec<Standing>,
}

pub enum Standing {
    Running(&'static str),
    /// Not running, and not meant to be.
    Idle(&'static str),
    Dead(Failure),
}

/// The runs of this checkout, or of all. A journal that cannot be read is skipped.
pub fn survey(here: &Workspace, all: bool) -> Result<Vec<RunSnapshot>, Box<dyn Error>> {
    let mut listeners = Listeners::default();
    let snapshot = |dir: RunDir| {
        let is_live = dir.is_live();
        let view = dir.view().filter(|view| all || view.info.root == here.checkout.root)?;
        let mut out_of_sight = Listeners::out_of_sight();
        let listeners = if view.info.shares_network() { &mut listeners } else { &mut out_of_sight };
        let is_in_sight = view.info.born.is_here() && control::check_release(&view.info).is_ok();
        let standing = |service| match is_live {
            true => standing(service, is_in_sight.then_some(&mut *listeners)),
            false => remains(&dir, service),
        };
        Some(RunSnapshot {
            standings: view.services.iter().map(standing).collect(),
            dir,
            view,
            is_live,
        })
    };
    Ok(here.state.runs()?.into_iter().filter_map(snapshot).collect())
}

/// Without `listeners`, the run's processes are out of sight and its journal has the last word.
fn standing(service: &ServiceView, listeners: Option<&mut Listeners>) -> Standing {
    let finding = listeners.and_then(|listeners| examine(service, listeners, When::AfterReady));
    let state = service.state_name();
    match Condition::of(service, finding, When::AfterReady) {
        Condition::Running => Standing::Running(state),
        Condition::Changing if service.state == ServiceState::Starting => Standing::Running(state),
        Condition::Changing | Condition::Idle => Standing::Idle(state),
        Condition::Exiting(_) if !is_running(service) => Standing::Idle("stopping"),
        Condition::Exiting(it) | Condition::Failing(it) | Condition::Dead(it) => Standing::Dead(it),
    }
}

/// The ids of an abandoned run may be anyone's by now.
fn remains(dir: &RunDir, service: &ServiceView) -> Standing {
    let record = service.spawn.and_then(|spawn| dir.record(spawn));
    match record.is_some_and(|record| prove(&record).is_ok()) {
        true => Standing::Running("left running"),
        false => Standing::Idle("gone"),
    }
}

pub fn listed_runs(here: &Workspace, all: bool) -> Result<Vec<RunSnapshot>, Box<dyn Error>> {
    Ok(survey(here, all)?.into_iter().filter(|run| run.view.info.attached_to.is_none()).collect())
}

/// Which sources a service has, and why it is stale if it is.
#[derive(Clone, Default)]
pub struct Freshness {
    pub sources: Option<&'static str>,
    pub stale: Option<String>,
}

impl RunSnapshot {
    /// One for each service. It reads the checkout.
    pub fn freshness(&self) -> Vec<Freshness> {
        let services = self.view.services.iter();
        let comparison = match self.is_live.then(|| Comparison::new(&self.dir, &self.view)) {
            Some(Ok(Some(comparison))) => comparison,
            Some(Err(_)) => {
                let stale = Some("its config cannot be read".to_owned());
                return services
                    .map(|_| Freshness { sources: None, stale: stale.clone() })
                    .collect();
            }
            None | Some(Ok(None)) => return services.map(|_| Freshness::default()).collect(),
        };
        let Choice { repeat, refuse } = choose(&comparison.candidates(None));
        let mut reasons: HashMap<_, _> = repeat.into_iter().chain(refuse).collect();
        let freshness = |service: &ServiceView| Freshness {
            sources: match service.state {
                ServiceState::Reused => Some("none, since it is reused"),
                _ => comparison.profile(&service.name).map(|profile| profile.describe_sources()),
            },
            stale: reasons.remove(&service.name).or(comparison.misfit.clone()),
        };
        services.map(freshness).collect()
    }

    pub fn state(&self) -> &'static str {
        if self.is_live { "live" } else { "abandoned" }
    }

    pub fn services(&self) -> impl Iterator<Item = (&ServiceView, &Standing)> {
        self.view.services.iter().zip(&self.standings)
    }

    pub fn claims(&self) -> Option<String> {
        let claims: Vec<_> =
            self.view.info.claims.iter().map(|claim| claim.text.as_str()).collect();
        (!claims.is_empty()).then(|| claims.join(", "))
    }
}
