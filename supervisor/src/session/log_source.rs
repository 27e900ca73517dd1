//! Whose logs `logs` prints: a live run's, or those that were kept.

use std::error::Error;
use std::path::PathBuf;

use neo_harness_runstate::internal::runs::ResolveError;
use neo_harness_runstate::internal::store::{KeptRun, RunDir, RunView};

use super::workspace::{RunChoice, Workspace};
use crate::config::ConfigError;
use crate::probe::{await_rest, await_settled};
use crate::report::warn;

pub struct LogSource {
    title: String,
    /// Where the times are.
    pub dir: PathBuf,
    /// Each service's name and log.
    pub logs: Vec<(String, PathBuf)>,
    live: Option<RunDir>,
}

impl LogSource {
    /// The live run that is meant, or the kept one that `--run` names.
    pub fn meant(
        here: &Workspace,
        which: &RunChoice,
        only: &[String],
    ) -> Result<Self, Box<dyn Error>> {
        let error = match here.journal_meant(which) {
            Ok(journal) => return Ok(Self::live(here, journal.view(), only)?),
            Err(error) => error,
        };
        let mut kept = here.state.kept_runs().unwrap_or_default().into_iter();
        match (&which.run, error.downcast_ref()) {
            (Some(id), _) => match kept.find(|run| run.id.to_string() == *id) {
                Some(run) => Self::kept(run, only),
                None => Err(error),
            },
            (None, Some(ResolveError::Nothing)) if kept.any(|run| is_of(&run, here)) => {
                Err(format!("{error}\n`neo-harness logs --last` prints the newest kept logs")
                    .into())
            }
            (None, _) => Err(error),
        }
    }

    pub fn last(here: &Workspace, only: &[String]) -> Result<Self, Box<dyn Error>> {
        let kept = here.state.kept_runs()?.into_iter();
        let candidates = kept.filter(|run| run.root.is_none() || is_of(run, here));
        let run = candidates.min_by_key(|run| run.root.is_none()).ok_or(
            "no logs of this checkout are kept\n\
             a run keeps them if it does not pass, and `neo-harness logs` prints a live run's",
        )?;
        if run.root.is_none() {
            warn(&format!("run {} kept no note of its checkout, so it may be another's", run.id));
        }
        if here.state.live_runs()?.iter().any(|live| live.root == here.checkout.root) {
            warn(&format!(
                "these are the logs of run {}, which has ended; leave out --last for the live run's",
                run.id
            ));
        }
        Self::kept(run, only)
    }

    pub fn live(here: &Workspace, view: &RunView, only: &[String]) -> Result<Self, ConfigError> {
        let run = here.state.run(view.info.id);
        let logs = view.services.iter().map(|it| (it.name.clone(), it.log.clone())).collect();
        Self { title: view.info.title(), dir: run.path().into(), logs, live: Some(run) }.only(only)
    }

    fn kept(run: KeptRun, only: &[String]) -> Result<Self, Box<dyn Error>> {
        let logs = run.logs.iter().map(|log| (log.service.clone(), run.dir.join(&log.path)));
        let title = format!("run {}", run.id);
        let mut source =
            Self { title, logs: logs.collect(), dir: run.dir, live: None }.only(only)?;
        let is_lost = |name: &str| run.logs.iter().any(|log| log.service == name && log.is_lost());
        let lost: Vec<_> = source.logs.extract_if(.., |(name, _)| is_lost(name)).collect();
        let explain = |(_, log): &(_, PathBuf)| {
            format!("{} has been overwritten or removed since {}", log.display(), source.title)
        };
        match lost.first() {
            Some(first) if source.logs.is_empty() => return Err(explain(first).into()),
            _ => lost.iter().for_each(|log| warn(&explain(log))),
        }
        Ok(source)
    }

    fn only(mut self, only: &[String]) -> Result<Self, ConfigError> {
        let known = self.logs.iter().map(|(name, _)| name.as_str());
        if let Some(name) = only.iter().find(|name| known.clone().all(|known| known != *name)) {
            let problem = format!("{} has no service `{name}`", self.title);
            return Err(ConfigError::new(problem).choices(name, known));
        }
        self.logs.retain(|(known, _)| only.is_empty() || only.contains(known));
        Ok(self)
    }

    /// Gives the logs a moment to catch up, since a server writes its error after it has answered.
    pub fn await_rest(&self) {
        let view =
            self.live.as_ref().and_then(RunDir::view).filter(|view| view.info.born.is_here());
        let services = view.iter().flat_map(|view| &view.services);
        let wanted = services.filter(|it| self.logs.iter().any(|(name, _)| *name == it.name));
        for anchor in wanted.filter_map(|service| service.pgid) {
            await_settled(anchor);
            await_rest([anchor].into_iter());
        }
    }

    pub fn is_live(&self) -> bool {
        self.live.as_ref().is_some_and(RunDir::is_live)
    }
}

fn is_of(run: &KeptRun, here: &Workspace) -> bool {
    run.root.as_ref() == Some(&here.checkout.root)
}
