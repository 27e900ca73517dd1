//! From a request to a run that is live but has started nothing: check, sweep, and be admitted.

use std::io;
use std::path::{Path, PathBuf};

use neo_harness_runstate::internal::model::{Controller, Parent, Port, RunId, RunInfo};
use neo_harness_runstate::internal::runs::{RunQuery, admit, enclosing_spawn};
use neo_harness_runstate::internal::store::{JournalEntry, Keep, LockedRun};
use neo_harness_runstate::internal::sys::{check_support, network_namespace};
use neo_harness_runstate::{Finding, StateDir, Sweep, SweepError, Verdict};

use super::engine::find_engine;
use super::event_loop::Runtime;
use super::isolation::{join, refuse_strangers};
use super::log_dir::{LogLocks, take_logs, unwritable};
use super::network::isolate;
use super::options::{RunOptions, Work};
use super::reload::Reload;
use super::triggers::Triggers;
use crate::control;
use crate::model::{Failure, Mode, shared_memory_left, single_line};
use crate::plan::{OldAddress, Plan, ServicePlan, Variables};
use crate::probe::first_taken;
use crate::sources::{Caller, Setup};
use crate::sys;

/// A test script that calls the harness, which calls that script, would otherwise never end.
const DEEPEST: usize = 16;

/// The sweep before a run. It can take a whole grace period, so the caller says where it runs.
pub struct OpeningSweep {
    state: StateDir,
    root: PathBuf,
}

impl OpeningSweep {
    /// Returns warnings to be told at once, since the run may yet be refused.
    pub fn run(self) -> Result<Vec<String>, Failure> {
        sweep_checkout(&self.root, &self.state).map_err(Failure::setup)
    }
}

/// Sweeps a checkout's crashed runs. Their records go, so the warnings are the last word on them.
pub fn sweep_checkout(root: &Path, state: &StateDir) -> Result<Vec<String>, SweepError> {
    let swept = Sweep::new().checkout(root).skip_live().state_dir(state)?;
    let warnings = |finding| worth_a_warning(finding).into_iter().chain(left_to_do(finding));
    Ok(swept.records.iter().flat_map(warnings).collect())
}

/// A sweep runs no command, so it leaves that to a person.
pub fn left_to_do(finding: &Finding) -> impl Iterator<Item = String> {
    let name = finding.name.as_deref().unwrap_or("a process");
    let missed = finding.missed_stop_command.as_ref().map(|command| {
        format!("the stop_command of {name} did not run, since its anchor was killed: {command}")
    });
    let memory = finding.shared_memory.as_ref().map(|command| shared_memory_left(name, command));
    missed.into_iter().chain(memory).map(|text| single_line(text.as_bytes()))
}

/// A run that begins takes the `triggers` over.
pub fn launch(
    mut options: RunOptions,
    triggers: &mut Triggers,
    state: &StateDir,
    id: RunId,
    perform: impl FnOnce(OpeningSweep, &mut Triggers) -> Result<(), Failure>,
) -> Result<Runtime, Failure> {
    check_support().map_err(Failure::setup)?;
    let variables = Variables::new(state, id);
    let notes_sources = options.is_shared() || options.mode == Mode::Detached || options.is_watched;
    let mut reload = match &options.work {
        Work::Stack(request) if options.mode != Mode::Library => {
            Some(Reload::new(request, notes_sources))
        }
        Work::Stack(_) | Work::Exec(..) => None,
    };
    let data_setup = match &options.work {
        Work::Stack(request) if request.caches_data() => {
            Setup::read(request, &Caller::of(request)).ok()
        }
        Work::Stack(_) | Work::Exec(..) => None,
    };
    let mut plan = match &options.work {
        Work::Stack(request) => Plan::new(request, variables, &mut triggers.reading()),
        Work::Exec(request, run) => {
            Plan::for_exec(request, run.view(), variables, &mut triggers.reading())
        }
    }
    .map_err(Failure::setup)?;
    find_engine(&mut plan)?;
    let (config, attached_to) = match &options.work {
        Work::Stack(request) => (request.loaded.stamp(), None),
        Work::Exec(_, run) => (None, Some(run.view().info.id)),
    };
    let is_shared = options.is_shared();
    let mut info =
        RunInfo { id, attached_to, config, is_shared, ..RunInfo::new(plan.checkout.root.clone()) };
    if attached_to.is_none() && state.has_leftovers().map_err(Failure::setup)? {
        perform(OpeningSweep { state: state.clone(), root: info.root.clone() }, triggers)?;
    }
    info.parent = parent_of_this_process(state, &info.root);
    let info_of = |parent: Option<Parent>| state.run(parent?.run).info();
    let outer_runs = std::iter::successors(info_of(info.parent), |run| info_of(run.parent));
    let outer_runs: Vec<_> = outer_runs.take(DEEPEST).collect();
    if outer_runs.len() == DEEPEST {
        return Err(Failure::setup(format!(
            "runs are nested {DEEPEST} deep; does the test call neo-harness again?"
        )));
    }
    let is_outer = outer_runs.iter().any(|run| run.lane == options.lane);
    info.lane = options.lane.take().filter(|_| !(options.is_lane_inherited && is_outer));
    info.detached = options.mode == Mode::Detached;
    info.protocol = control::VERSION;
    // A library's host turns the loop only while it calls the library.
    if options.mode != Mode::Library {
        info.controller = Controller::Commands;
    }
    let unsupported = |cause: &io::Error| cause.kind() == io::ErrorKind::Unsupported;
    if let Some(cause) = sys::check_unix_sockets().err().filter(unsupported) {
        if info.detached {
            let failure = Failure::setup(format!("{cause}, so `down` could not end this run"));
            return Err(failure.next("use `neo-harness run` or `neo-harness test`, or allow them"));
        }
        info.lacks_socket = true;
    }
    info.claims.clone_from(&plan.claims);
    info.is_isolated = plan.network.is_some();
    if info.is_isolated {
        (info.outer_network, info.private_ports) = (info.network, plan.private_ports());
    }
    if matches!(&options.work, Work::Stack(it) if it.overrides.isolate.is_none())
        && options.mode == Mode::Client
    {
        refuse_strangers(&info)?;
    }
    let publishes_all = is_shared || matches!(options.mode, Mode::Detached | Mode::Client);
    let network = info.is_isolated.then(|| isolate(&mut plan, publishes_all)).transpose()?;
    if let Work::Exec(_, run) = &options.work
        && options.work.changes_network()
    {
        join(&run.view().info)?;
    }
    info.network = network_namespace();
    check_stray_port(&plan)?;
    plan.old_addresses.iter().try_for_each(check_old_address)?;
    let run = admit(state, &info, &plan.requires).map_err(Failure::setup)?;
    let dir = run.dir.clone();
    let cannot_set_up = |cause| {
        Failure::setup(format!("cannot set the run up in {}: {cause}", dir.path().display()))
    };
    let prepared = prepare_files(&run, &mut plan).map_err(Failure::setup);
    let runtime = prepared.and_then(|locks| {
        reload.iter_mut().try_for_each(|reload| reload.begin_notes(&dir)).map_err(cannot_set_up)?;
        let mut runtime =
            Runtime::new(plan, run, info, options, triggers).map_err(cannot_set_up)?;
        (runtime.log_locks, runtime.reload, runtime.data.setup) = (locks, reload, data_setup);
        if let Some((network, relays)) = network {
            runtime.adopt_network(network, relays).map_err(cannot_set_up)?;
        }
        Ok(runtime)
    });
    runtime.inspect_err(|_| drop(dir.retire(Keep::Nothing)))
}

fn check_stray_port(plan: &Plan) -> Result<(), Failure> {
    let Some((port, cure)) = &plan.stray_port else { return Ok(()) };
    let taken = first_taken(&[Port::tcp(*port).into()], false);
    taken.map_or(Ok(()), |(_, holder)| Err(Failure::stray_port(*port, holder.as_ref(), cure)))
}

fn check_old_address(
    OldAddress { port, variable, file, new_port }: &OldAddress,
) -> Result<(), Failure> {
    if first_taken(&[Port::tcp(*port).into()], true).is_none() {
        return Ok(());
    }
    let headline = format!(
        "{variable} in {file} still names the port {port}, where a server listens that is not this run's"
    );
    Err(Failure::setup(headline).next(format!("set {variable} under [env], with ${{{new_port}}} in it; or keep the port, and set `isolate = true`")))
}

fn parent_of_this_process(state: &StateDir, root: &Path) -> Option<Parent> {
    let [run, spawn] =
        ["NEO_HARNESS_RUN", "NEO_HARNESS_SPAWN"].map(|name| std::env::var(name).ok());
    enclosing_spawn(
        state,
        RunQuery { env_run: run.as_deref(), env_spawn: spawn.as_deref(), ..RunQuery::within(root) },
    )
}

fn worth_a_warning(finding: &Finding) -> Option<String> {
    let name = finding.name.as_ref().or(finding.entry.as_ref())?;
    let Finding { survivors, suspects, spared, .. } = finding;
    if let Some(resource) = &finding.resource {
        match finding.verdict {
            Verdict::Stopped => Some(format!("removed the {resource}, which a crashed run left")),
            Verdict::Unreadable | Verdict::Malformed => {
                Some(format!("a crashed run left the {resource}: {}", finding.reason))
            }
            _ => None,
        }
    } else if !survivors.is_empty() {
        Some(format!("a crashed run left {name}, of which {survivors:?} survived SIGKILL"))
    } else if !suspects.is_empty() {
        Some(format!(
            "{suspects:?} may be left from {name} of a crashed run; without proof they got no signal"
        ))
    } else if !spared.is_empty() {
        Some(format!("stopped {name}, which a crashed run left, but spared {spared:?}"))
    } else {
        (finding.verdict == Verdict::Stopped)
            .then(|| format!("stopped {name}, which a crashed run left"))
    }
}

/// Makes the temporary directory, empties the logs of an earlier run, and lists the services.
fn prepare_files(run: &LockedRun, plan: &mut Plan) -> io::Result<LogLocks> {
    plan.make_directories().map_err(unwritable(&plan.tmp_path()))?;
    let locks = take_logs(plan)?;
    let services: Vec<_> =
        plan.services.iter().map(ServicePlan::view).map(JournalEntry::Service).collect();
    run.journal.append(&services).map_err(unwritable(run.dir.path()))?;
    Ok(locks)
}
