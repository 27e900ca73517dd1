//! The plan of a whole run.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use neo_harness_runstate::Entry;
use neo_harness_runstate::internal::model::{Claim, Role, StopPolicy};
use neo_harness_runstate::internal::store::RunDir;

use super::child::{ChildContext, Program};
use super::network::NetworkPlan;
use super::service::{ServicePlan, ServiceRules};
use super::users::Users;
use super::variables::Variables;
use crate::config::{Checkout, CommandConfig, OnCrash, Sources};
use crate::model::{Mode, Request, is_github_actions};

#[derive(Debug)]
pub struct Plan {
    pub checkout: Checkout,
    pub dir: RunDir,
    /// Where the user wants the logs.
    pub log_dir: Option<PathBuf>,
    pub services: Vec<ServicePlan>,
    /// Without a command, it still says which variables the run exports.
    pub test: TestPlan,
    /// What `neo-harness test` runs instead.
    pub(super) suites: Vec<TestPlan>,
    pub deadline: Option<Duration>,
    pub holds_on_failure: bool,
    pub on_crash: OnCrash,
    pub strict: bool,
    pub spare: Vec<String>,
    /// For a run that is to have a network of its own.
    pub network: Option<NetworkPlan>,
    /// The socket of the container engine, once a run that has containers has found it.
    pub engine: Option<PathBuf>,
    /// Whether data may come from the cache.
    pub reads_cache: bool,
    pub old_addresses: Vec<OldAddress>,
    pub claims: Vec<Claim>,
    pub requires: Vec<String>,
    pub variables: Variables,
    /// A `PORT` of the tests that is none of the run's, and what to set it to instead.
    pub stray_port: Option<(u16, String)>,
    /// Warnings about the input.
    pub notes: Vec<String>,
    /// The entry of every child that has none of its own.
    pub entry: Entry,
    pub order: Vec<usize>,
    pub(super) users: Users,
    pub(super) source: Option<Sources>,
}

#[derive(Debug)]
pub struct TestPlan {
    pub name: String,
    pub timeout: Option<Duration>,
    pub(super) stop: StopPolicy<CommandConfig>,
    pub(super) program: Option<Program>,
    pub(super) context: ChildContext,
}

/// The part of a plan that decides what happens when.
#[derive(Clone, Debug)]
pub struct Rules {
    pub services: Vec<ServiceRules>,
    /// Every service, each after those that it needs.
    pub order: Vec<usize>,
    pub run: RunRules,
}

#[derive(Clone, Debug)]
pub struct RunRules {
    /// They run one after another.
    pub tests: Vec<TestRules>,
    pub deadline: Option<Duration>,
    /// How much of that the launcher has used before the run began.
    pub time_spent: Duration,
    pub holds_on_failure: bool,
    pub strict: bool,
    pub mode: Mode,
    /// Whether a SIGTERM after a SIGINT changes nothing. GitHub's runner sends both to a cancelled
    /// job, and nobody means by that to cut a stop command short.
    pub expects_both_signals: bool,
}

#[derive(Clone, Debug)]
pub struct TestRules {
    pub name: String,
    pub timeout: Option<Duration>,
}

impl Plan {
    /// The tests to run, in order.
    pub fn tests(&self) -> &[TestPlan] {
        match self.test.program {
            Some(_) => std::slice::from_ref(&self.test),
            None => &self.suites,
        }
    }

    /// `NEO_HARNESS_TMP`.
    pub fn tmp_path(&self) -> PathBuf {
        self.users.tmp_path(&self.dir)
    }

    /// Makes the directories that children may write.
    pub fn make_directories(&self) -> io::Result<()> {
        self.users.make_directories(&self.dir)
    }

    /// Where a one-shot appends its variables.
    pub fn exports_path(&self, index: usize) -> PathBuf {
        let dir = self.users.of(index).map_or(self.dir.path().into(), |_| self.dir.users_path());
        dir.join(format!("{}.env", self.services[index].rules.name))
    }

    /// Call it before each start: a one-shot of another user cannot make that file itself.
    pub fn make_exports_file(&self, index: usize) -> io::Result<()> {
        match self.users.of(index) {
            Some(user) if self.services[index].rules.role == Role::Oneshot => {
                user.make_file(&self.exports_path(index))
            }
            _ => Ok(()),
        }
    }

    pub fn rules(&self, mode: Mode, time_spent: Duration) -> Rules {
        Rules {
            services: self.services.iter().map(|service| service.rules.clone()).collect(),
            order: self.order.clone(),
            run: RunRules {
                tests: self
                    .tests()
                    .iter()
                    .map(|test| TestRules { name: test.name.clone(), timeout: test.timeout })
                    .collect(),
                deadline: self.deadline,
                holds_on_failure: self.holds_on_failure,
                strict: self.strict,
                mode,
                time_spent,
                expects_both_signals: is_github_actions()
                    && self.services.iter().any(|service| service.rules.stop.command.is_some()),
            },
        }
    }

    /// The services that a request would start, unless they are running: those that it names and
    /// does not stop first, and all that they need.
    pub fn started_unless_running(&self, request: &Request) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        if !request.action.starts() {
            return found;
        }
        let is_named = |&index: &usize| request.services.contains(&self.services[index].rules.name);
        let mut pending: Vec<_> = (0..self.services.len()).filter(is_named).collect();
        if !request.action.stops() {
            found.extend(&pending);
        }
        while let Some(service) = pending.pop() {
            let needs = &self.services[service].rules.after;
            pending.extend(needs.iter().filter(|&&needed| found.insert(needed)));
        }
        found
    }
}

/// A port that is no longer the run's, and a value that still leads to it.
#[derive(Clone, Debug)]
pub struct OldAddress {
    pub port: u16,
    /// The value's variable, and its file.
    pub variable: String,
    pub file: String,
    /// The variable of the port that has taken its place.
    pub new_port: String,
}
