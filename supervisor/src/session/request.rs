//! Asking a live run to act on its services, and saying what it is doing if that takes long.

use std::time::{Duration, Instant};

use indexmap::IndexSet;
use neo_harness_runstate::StateDir;
use neo_harness_runstate::internal::model::{RunInfo, ServiceState, ServiceView};
use neo_harness_runstate::internal::store::{Asked, JournalEntry, RunDir};

use super::workspace::variable;
use crate::config::MOST_SERVICES;
use crate::control;
use crate::logs::latest_line;
use crate::model::{Answer, Request, brief_duration, shortened};
use crate::report::{Terminal, Tone};
use crate::runtime::Triggers;

pub(super) const NEXT_LOOK: Duration = Duration::from_millis(10);
const FIRST_NEWS: Duration = Duration::from_secs(2);
const NEXT_NEWS: Duration = Duration::from_secs(10);
const MOST_TOLD: usize = 6;

/// Returns once the request is done, or one of the `triggers` has ended the wait.
pub fn ask(
    state: &StateDir,
    run: &RunInfo,
    Request { action, services, variables }: Request,
    triggers: &mut Triggers,
    terminal: &mut Terminal,
) -> Result<Answer, String> {
    let services = IndexSet::<_>::from_iter(services);
    if services.len() > MOST_SERVICES {
        return Err(format!("{} services are over the limit of 1,000", services.len()));
    }
    let (dir, mut progress) = (state.run(run.id), Progress::new());
    let request = Request { action, services: services.into_iter().collect(), variables };
    if !request.services.is_empty() {
        let what = shortened(&format!("{} {}", action.verb(), request.services.join(", ")));
        let by = variable("NEO_HARNESS_SPAWN").and_then(|spawn| spawn.parse().ok());
        let asked = Asked { what, by, is_refresh: request.variables.is_some() };
        let _ = dir.journal().map(|journal| journal.append(&[JournalEntry::Asked(asked)]));
    }
    control::ask(&dir, run, request, &mut || {
        progress.tell(&dir, terminal);
        triggers.wait_for(None, Some(Instant::now())).is_err()
    })
}

pub(super) fn is_changing(service: &ServiceView) -> bool {
    matches!(service.state, ServiceState::Waiting | ServiceState::Starting | ServiceState::Stopping)
}

pub(super) struct Progress {
    began: Instant,
    due: Instant,
}

impl Progress {
    pub fn new() -> Self {
        Self { began: Instant::now(), due: Instant::now() + FIRST_NEWS }
    }

    /// Call it often.
    pub fn tell(&mut self, run: &RunDir, terminal: &mut Terminal) {
        if Instant::now() < self.due {
            return;
        }
        self.due = Instant::now() + NEXT_NEWS;
        let services = run.view().map(|view| view.services).unwrap_or_default();
        let is_busy = |it: &&ServiceView| is_changing(it) && it.state != ServiceState::Waiting;
        for service in services.iter().filter(is_busy).take(MOST_TOLD) {
            let (name, state) = (&service.name, service.state_name());
            let log =
                latest_line(&service.log, service.log_start).map(|it| format!("\n  log    {it}"));
            let so_far = brief_duration(self.began.elapsed());
            let text =
                format!("for {name}, which is {state} after {so_far}{}", log.unwrap_or_default());
            terminal.inform(Tone::Quiet, "waiting", text);
        }
    }
}
