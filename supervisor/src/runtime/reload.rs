//! Keeping a run's plan at today's config and env files, for the starts that are asked for.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;

use neo_harness_runstate::internal::store::RunDir;

use crate::config::{ConfigError, Loaded};
use crate::plan::{Plan, StackRequest};
use crate::sources::{Caller, Recorder, Setup, is_read_only_once};

pub struct Reload {
    request: StackRequest,
    /// Those of the latest refresh.
    variables: BTreeMap<String, String>,
    /// What the plan is made from. A run that notes no sources needs it only at a request.
    pub planned: Option<Setup>,
    pub recorder: Option<Recorder>,
}

impl Reload {
    /// Call it before the plan is made, so that an edit in between counts as a change.
    pub fn new(request: &StackRequest, notes_sources: bool) -> Self {
        // The plan reports what is wrong with the config.
        let planned = notes_sources.then(|| Setup::read(request, &Caller::of(request)).ok());
        let (request, variables) = (request.clone(), BTreeMap::new());
        Self { request, variables, planned: planned.flatten(), recorder: None }
    }

    pub fn begin_notes(&mut self, run: &RunDir) -> io::Result<()> {
        let (root, has_config) = (&self.request.checkout.root, self.has_config());
        let new = |setup| Recorder::new(run, root, Caller::of(&self.request), setup, has_config);
        self.recorder = self.planned.clone().map(new).transpose()?;
        Ok(())
    }

    fn has_config(&self) -> bool {
        let request = &self.request;
        request.checkout.config.is_some()
            && !request.has_own_services()
            && !is_read_only_once(request)
    }

    /// Returns whether the plan has changed. After an error, nothing has.
    pub fn update(
        &mut self,
        plan: &mut Plan,
        variables: Option<&BTreeMap<String, String>>,
    ) -> Result<bool, Box<dyn Error>> {
        if !self.has_config() {
            return Ok(false);
        }
        let variables = variables.unwrap_or(&self.variables).clone();
        let changed = variables.iter().map(|(name, value)| (name.into(), value.into()));
        let all = || std::env::vars_os().chain(changed).collect();
        let loaded = Loaded::with_variables(&self.request.checkout, &mut |_| false, all)?;
        let request = StackRequest { loaded, ..self.request.clone() };
        let setup = Setup::read(&request, &Caller::of(&request).with(&variables))?;
        let planned = match self.planned.clone() {
            Some(planned) if planned.digest == setup.digest => return Ok(false),
            Some(planned) => planned,
            None => Setup::read(&self.request, &Caller::of(&self.request))?,
        };
        if let Some(change) = setup.misfit(&planned) {
            let problem = ConfigError::new(format!("{change}, which a live run cannot take"));
            return Err(problem
                .help("`neo-harness up --fresh` starts a new run in its place")
                .into());
        }
        let mut named = variables.clone();
        named.retain(|name, _| setup.names(name));
        plan.update(&request, &named)?;
        self.recorder.iter_mut().try_for_each(|recorder| recorder.change_setup(setup.clone()))?;
        (self.request, self.variables, self.planned) = (request, variables, Some(setup));
        Ok(true)
    }
}
