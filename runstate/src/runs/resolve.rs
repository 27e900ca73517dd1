//! Which run a command means. Recency is not identity, and ambiguity fails closed.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use crate::model::{AnchorArgs, Parent, RunId, RunInfo, SpawnId, is_marked};
use crate::store::{StateDir, StateError};
use crate::sys;

/// What the caller knows.
#[derive(Clone, Copy, Debug)]
pub struct RunQuery<'a> {
    /// `--lane`.
    pub lane: Option<&'a str>,
    /// `NEO_HARNESS_LANE`, which only chooses among several runs.
    pub env_lane: Option<&'a str>,
    /// The nearest smoke.toml, likewise.
    pub config: Option<&'a Path>,
    /// `--run`.
    pub flag: Option<&'a str>,
    /// `NEO_HARNESS_RUN`.
    pub env_run: Option<&'a str>,
    /// `NEO_HARNESS_SPAWN`.
    pub env_spawn: Option<&'a str>,
    /// The caller's checkout.
    pub root: &'a Path,
}

impl<'a> RunQuery<'a> {
    /// Of a caller that knows only its checkout.
    pub fn within(root: &'a Path) -> Self {
        Self {
            root,
            flag: None,
            lane: None,
            env_run: None,
            env_spawn: None,
            env_lane: None,
            config: None,
        }
    }
}

/// What decided the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResolvedBy {
    /// `--run`.
    Flag,
    /// `NEO_HARNESS_RUN`.
    Env,
    /// A proven anchor among the caller's ancestors.
    Ancestor,
    /// The checkout's only live run.
    ActiveSingleton,
    /// `--lane` or `NEO_HARNESS_LANE`.
    Lane,
    /// The only live run of the nearest config.
    Config,
}

impl ResolvedBy {
    /// As `whoami` prints it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Flag => "flag",
            Self::Env => "env",
            Self::Ancestor => "ancestor",
            Self::ActiveSingleton => "active_singleton",
            Self::Lane => "lane",
            Self::Config => "config",
        }
    }
}

/// A live run.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// The run.
    pub info: RunInfo,
    /// Its spawn inside which the caller runs, if any.
    pub spawn: Option<SpawnId>,
    /// What decided.
    pub source: ResolvedBy,
}

/// Why no run is meant.
#[derive(Debug, thiserror::Error)]
pub enum ResolveError {
    /// An explicit id has no fallback.
    #[error(
        "{named_by} names the run `{id}`, which is not live\n\
         {} {named_by}, or name one of the runs that `neo-harness status` lists",
        if named_by.starts_with("--") { "leave out" } else { "unset" }
    )]
    NotLive {
        /// The flag or variable.
        named_by: &'static str,
        /// Its value.
        id: String,
    },
    /// The variable is left from another checkout's `up`.
    #[error(
        "NEO_HARNESS_RUN names {} of the checkout {}, but this is {}\n\
         unset NEO_HARNESS_RUN to use this checkout's run, or pass --run {} to use that one",
        run.title(), run.root.display(), here.display(), run.id
    )]
    OtherCheckout {
        /// The run that it names.
        run: Box<RunInfo>,
        /// The caller's checkout.
        here: PathBuf,
    },
    /// There is none.
    #[error(
        "no run is live in this checkout\nstart one with `neo-harness up`, or name another checkout's with --run ID"
    )]
    Nothing,
    /// There is none in the lane that was asked for.
    #[error("no live run in this checkout has the lane {}{}", .0, list(.1))]
    NoSuchLane(String, Vec<RunInfo>),
    /// There is none, but one has crashed.
    #[error("no run is live in this checkout, and {} is abandoned\n`neo-harness sweep` stops what it left", .0.title())]
    Abandoned(Box<RunInfo>),
    /// There are several.
    #[error("{} runs are live in this checkout; say which with --run ID{}", .0.len(), list(.0))]
    Ambiguous(Vec<RunInfo>),
    /// State cannot be used.
    #[error(transparent)]
    State(#[from] StateError),
}

fn list(runs: &[RunInfo]) -> String {
    runs.iter().fold(String::new(), |mut text, run| {
        let lane = run.lane.as_ref().map(|lane| format!("  (lane {lane})")).unwrap_or_default();
        let config = run.config.as_ref().map(|it| format!("  {}", it.path)).unwrap_or_default();
        let _ = write!(text, "\n--run {}{lane}{config}", run.id);
        text
    })
}

/// Tries the flags, the environment, the caller's ancestors, and last the checkout's runs.
pub fn resolve(state: &StateDir, query: RunQuery<'_>) -> Result<Resolved, ResolveError> {
    let enclosing = enclosing_spawns(state);
    let explicit = |id: &str, named_by, source| {
        let info = id.parse().ok().and_then(|id| live_info(state, id));
        let info = info.ok_or_else(|| ResolveError::NotLive { named_by, id: id.to_owned() })?;
        let mut spawns = enclosing.iter().copied().chain(spawn_in_env(state, query));
        let spawn = spawns.find(|at| at.run == info.id).map(|at| at.spawn);
        Ok(Resolved { info, spawn, source })
    };
    if let Some(id) = query.flag {
        return explicit(id, "--run", ResolvedBy::Flag);
    }
    if let Some(lane) = query.lane {
        let runs = live_runs_in(state, query.root)?;
        return match runs.iter().find(|run| run.lane.as_deref() == Some(lane)) {
            Some(run) => explicit(&run.id.to_string(), "--lane", ResolvedBy::Lane),
            None => Err(ResolveError::NoSuchLane(lane.to_owned(), runs)),
        };
    }
    let nearest = enclosing.first().and_then(|at| Some((at.spawn, live_info(state, at.run)?)));
    if let Some(id) = query.env_run {
        // A variable that an outer run set says nothing about the inner run that we are in.
        let is_outer = |outer: RunId| outer.to_string() == id;
        let is_stale = nearest.as_ref().is_some_and(|(_, inner)| {
            !is_outer(inner.id)
                && (enclosing.iter().any(|at| is_outer(at.run))
                    || inner.parent.is_some_and(|parent| is_outer(parent.run)))
        });
        if !is_stale {
            let named = explicit(id, "NEO_HARNESS_RUN", ResolvedBy::Env)?;
            return refuse_other_checkout(state, named, query.root);
        }
    }
    if let Some((spawn, info)) = nearest {
        return Ok(Resolved { info, spawn: Some(spawn), source: ResolvedBy::Ancestor });
    }
    let mut candidates = live_runs_in(state, query.root)?;
    match candidates.len() {
        0 => {
            let mut others = state.runs()?.into_iter().filter_map(|run| run.info());
            let abandoned = others.find(|run| run.root == query.root && run.attached_to.is_none());
            Err(abandoned.map_or(ResolveError::Nothing, |run| ResolveError::Abandoned(run.into())))
        }
        1 => Ok(Resolved {
            info: candidates.remove(0),
            spawn: None,
            source: ResolvedBy::ActiveSingleton,
        }),
        _ => choose(&candidates, query).ok_or(ResolveError::Ambiguous(candidates)),
    }
}

fn choose(runs: &[RunInfo], query: RunQuery<'_>) -> Option<Resolved> {
    let only = |source, fits: &dyn Fn(&RunInfo) -> bool| {
        let mut fitting = runs.iter().filter(|run| fits(run));
        let info = fitting.next().filter(|_| fitting.next().is_none())?.clone();
        Some(Resolved { info, spawn: None, source })
    };
    let in_lane = |lane| only(ResolvedBy::Lane, &|run| run.lane.as_deref() == Some(lane));
    let of_config = |path| only(ResolvedBy::Config, &|run| run.config_path() == Some(path));
    query.env_lane.and_then(in_lane).or_else(|| query.config.and_then(of_config))
}

/// A shell keeps what `eval` gave it when it moves on to a checkout with a stack of its own.
fn refuse_other_checkout(
    state: &StateDir,
    named: Resolved,
    root: &Path,
) -> Result<Resolved, ResolveError> {
    if named.spawn.is_none()
        && named.info.root != root
        && (named.info.is_of_other_worktree(root) || !live_runs_in(state, root)?.is_empty())
    {
        return Err(ResolveError::OtherCheckout { run: named.info.into(), here: root.to_owned() });
    }
    Ok(named)
}

fn live_runs_in(state: &StateDir, root: &Path) -> Result<Vec<RunInfo>, StateError> {
    let mut runs = state.live_runs()?;
    runs.retain(|run| run.root == root && run.attached_to.is_none());
    Ok(runs)
}

/// The run, live or abandoned, of the nearest proven anchor above a process.
pub fn run_around(state: &StateDir, pid: i32) -> Option<RunInfo> {
    let at = sys::ancestors(pid).into_iter().find_map(|pid| proven_anchor(state, pid))?;
    let info = state.run(at.run).info()?;
    info.attached_to.and_then(|run| state.run(run).info()).or(Some(info))
}

/// The spawn inside which a new run begins: the nearest proven anchor, else the one that the
/// environment names, for a wrapper that has cut the line of ancestors.
pub fn enclosing_spawn(state: &StateDir, query: RunQuery<'_>) -> Option<Parent> {
    enclosing_spawns(state).first().copied().or_else(|| spawn_in_env(state, query))
}

/// Whether this process descends from an anchor of the run, or of a launcher that is attached to it.
pub fn is_inside(state: &StateDir, run: RunId) -> bool {
    enclosing_spawns(state).iter().any(|spawn| spawn.run == run)
}

fn live_info(state: &StateDir, id: RunId) -> Option<RunInfo> {
    Some(state.run(id)).filter(|run| run.is_live())?.info()
}

fn spawn_in_env(state: &StateDir, query: RunQuery<'_>) -> Option<Parent> {
    let (run, spawn) = (query.env_run?.parse().ok()?, query.env_spawn?.parse().ok()?);
    live_info(state, run)?;
    state.run(run).record(spawn).map(|_| Parent { run, spawn })
}

/// The proven anchors of live runs above this process, nearest first.
fn enclosing_spawns(state: &StateDir) -> Vec<Parent> {
    let proven = |pid| {
        let Parent { run, spawn } = proven_anchor(state, pid)?;
        Some(Parent { run: live_info(state, run)?.attached_to.unwrap_or(run), spawn })
    };
    // One listing is cheaper than two files of each ancestor, and usually finds no run at all.
    if state.runs().is_ok_and(|runs| runs.is_empty()) {
        return Vec::new();
    }
    sys::ancestors(std::process::id().cast_signed())
        .into_iter()
        .skip(1)
        .filter_map(proven)
        .collect()
}

fn proven_anchor(state: &StateDir, pid: i32) -> Option<Parent> {
    let argv = sys::argv(pid).ok()?;
    let AnchorArgs { run, spawn, .. } = AnchorArgs::parse(&argv)?;
    let record = state.run(run).record(spawn)?;
    (record.pgid().get() == pid && is_marked(&argv, record.entry(), record.token()))
        .then_some(Parent { run, spawn })
}
