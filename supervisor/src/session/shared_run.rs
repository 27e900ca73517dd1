//! The live run of a config and lane, which `test`, `up --attach` and `client` use if there is one.

use std::error::Error;
use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use neo_harness_runstate::StateDir;
use neo_harness_runstate::internal::model::RunInfo;
use neo_harness_runstate::internal::runs::{Resolved, ResolvedBy, RunQuery};
use neo_harness_runstate::internal::store::{JournalReader, RunView};

use super::request::NEXT_LOOK;
use super::stack_request::StackChoice;
use super::workspace::{read_journal, resolve_here};
use crate::control;
use crate::plan::StackRequest;
use crate::report::{Terminal, Tone};
use crate::runtime::Triggers;

pub(super) const NOTICEABLE: Duration = Duration::from_millis(500);
/// The holder may be sweeping a crashed run, which can take a grace period.
const TURN_PATIENCE: Duration = Duration::from_secs(60);

/// Each of its waits ends at a signal and at the deadline.
pub(super) struct Search<'a> {
    pub state: &'a StateDir,
    pub choice: &'a StackChoice,
    pub request: &'a StackRequest,
    pub triggers: &'a mut Triggers,
    pub terminal: &'a mut Terminal,
}

impl Search<'_> {
    /// The run, once it is ready. If there is none and the caller will start one for others,
    /// `turn` is left locked, so that no racing caller starts one too.
    pub fn find(
        &mut self,
        mut turn: Option<&mut Option<File>>,
    ) -> Result<Option<JournalReader>, Box<dyn Error>> {
        loop {
            let lock = turn.is_some().then(|| self.take_turn()).transpose()?;
            let Some(run) = the_one(self.candidates()?)? else {
                turn.take().into_iter().zip(lock).for_each(|(turn, lock)| *turn = Some(lock));
                return Ok(None);
            };
            drop(lock);
            if let Some(journal) = self.await_ready(&run)? {
                return Ok(Some(journal));
            }
        }
    }

    /// The lock is on the config's directory, since an editor replaces the file.
    fn take_turn(&mut self) -> Result<File, Box<dyn Error>> {
        let config = self.request.checkout.config.as_ref().filter(|path| path.is_file());
        let dir = config.and_then(|path| path.parent());
        let dir = dir.ok_or("--attach finds a run by its config file, and there is none")?;
        let (lock, began) = (File::open(dir)?, Instant::now());
        while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            if began.elapsed() > TURN_PATIENCE {
                let who = "another `up --attach`, which may be suspended,";
                return Err(format!("{who} has kept {} locked for a minute", dir.display()).into());
            }
            self.triggers.wait_for(None, Some(Instant::now() + NEXT_LOOK))?;
        }
        Ok(lock)
    }

    /// The runs that others may use. One with a test of its own could end at any moment, and so
    /// counts only for a command inside it.
    pub fn candidates(&mut self) -> Result<Vec<RunInfo>, Box<dyn Error>> {
        let isolation = self.request.overrides.isolate;
        let fitting = self.isolated_as(isolation)?;
        if fitting.is_empty()
            && let Some(wanted) = isolation
            && let Some(other) = self.isolated_as(Some(!wanted))?.first()
        {
            let kind = if wanted { "not isolated" } else { "isolated" };
            self.terminal.warn(&format!(
                "{} of this config is live, but is not used, since it is {kind}",
                other.title()
            ));
        }
        Ok(fitting)
    }

    fn isolated_as(&self, isolation: Option<bool>) -> Result<Vec<RunInfo>, Box<dyn Error>> {
        let Self { state, choice, request: StackRequest { checkout, .. }, .. } = *self;
        let Some(config) = checkout.config.as_deref().filter(|_| choice.services.is_empty()) else {
            return Ok(Vec::new());
        };
        let mut runs = state.live_runs()?;
        runs.retain(|run| run.config_path() == Some(config) && run.born.is_here());
        runs.retain(|run| isolation.is_none_or(|wanted| wanted == run.is_isolated));
        if runs.is_empty() {
            return Ok(runs);
        }
        let lane = choice.lane_name();
        let is_named = |found: &Resolved| {
            let is_usable =
                found.spawn.is_some() || found.info.is_shared && found.source == ResolvedBy::Env;
            is_usable
                && runs.iter().any(|run| run.id == found.info.id)
                && (choice.lane.is_none() || found.info.lane == lane)
        };
        let named = resolve_here(state, RunQuery::within(&checkout.root)).ok().filter(is_named);
        runs.retain(|run| run.is_shared && run.lane == lane);
        Ok(named.map_or(runs, |found| vec![found.info]))
    }

    /// Waits for a run that is starting or stopping. `None` once it is gone.
    fn await_ready(&mut self, run: &RunInfo) -> Result<Option<JournalReader>, Box<dyn Error>> {
        control::check_release(run)?;
        let dir = self.state.run(run.id);
        let mut journal = match read_journal(&dir, run) {
            Err(_) if !dir.is_live() => return Ok(None),
            journal => journal?,
        };
        let mut explain_at = Some(Instant::now() + NOTICEABLE);
        while dir.is_live() {
            let RunView { env, is_stopping, .. } = journal.refresh();
            if env.is_some() && !is_stopping {
                return Ok(Some(journal));
            }
            if explain_at.take_if(|at| *at <= Instant::now()).is_some() {
                let doing = if *is_stopping { "stopping" } else { "starting" };
                let text = format!("for {}, which is {doing}", run.title());
                self.terminal.inform(Tone::Quiet, "waiting", text);
            }
            self.triggers.wait_for(None, Some(Instant::now() + NEXT_LOOK))?;
        }
        Ok(None)
    }
}

fn the_one(mut runs: Vec<RunInfo>) -> Result<Option<RunInfo>, String> {
    match runs.len() {
        0 | 1 => Ok(runs.pop()),
        count => {
            let ids: Vec<_> = runs.iter().map(|run| run.id.to_string()).collect();
            Err(format!(
                "{count} runs of this config and lane are live: {}\n\
                 set NEO_HARNESS_RUN to one of them, or end the others with `neo-harness down --run ID`",
                ids.join(", ")
            ))
        }
    }
}
