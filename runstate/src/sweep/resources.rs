//! Sweeping a crashed run's containers, volumes and networks, once its anchors are gone.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::finding::{Finding, Verdict};
use super::options::{FOREIGN_LIFETIME, Sweep};
use crate::engine::{Engine, Resources};
use crate::model::{PidScope, Refusal, Resource};
use crate::store::{RunDir, is_older, remove_tree};

/// One that does not answer is waited for only once.
pub(super) type Engines = HashMap<PathBuf, Result<Engine, Refusal>>;

pub(super) fn sweep(options: &Sweep, run: &RunDir, engines: &mut Engines) -> Vec<Finding> {
    let resources = Resources::at(run.path());
    let is_covered = |path: &PathBuf| {
        Resources::read(path).ok().is_none_or(|record| options.covers(&record.owner.root))
    };
    let paths = Vec::from_iter(resources.paths().into_iter().filter(is_covered));
    let _turn = (!paths.is_empty() && !options.dry_run).then(|| resources.take_turn());
    let judge = |path: &Path| match Resources::read(path) {
        // Another sweeper has had its turn.
        Err(Refusal::Dead) => None,
        Err(refusal) => {
            if matches!(refusal, Refusal::Malformed(_)) && !options.dry_run {
                let _ = remove_tree(path);
            }
            let mut finding = Finding::of_resource(None, Err(refusal), options.dry_run);
            finding.resource =
                path.file_stem().map(|it| it.to_string_lossy().replacen('-', " ", 1));
            Some(finding)
        }
        Ok(record) => {
            let outcome = engine_of(&record, engines).and_then(|engine| match options.dry_run {
                true => Resources::find(&engine, &record).map(drop),
                false => resources.clear(&engine, &record),
            });
            let mut finding = Finding::of_resource(Some(&record), outcome, options.dry_run);
            if finding.verdict == Verdict::Foreign
                && !options.dry_run
                && is_older(path, FOREIGN_LIFETIME)
            {
                finding.kept = remove_tree(path).is_err();
            }
            Some(finding)
        }
    };
    paths.iter().map(PathBuf::as_path).filter_map(judge).collect()
}

/// In another PID namespace the same path may lead to another engine, so only a proof counts there.
/// A container outlives a reboot.
fn engine_of(record: &Resource, engines: &mut Engines) -> Result<Engine, Refusal> {
    let connect = |socket: &PathBuf| Engine::connect(socket).map_err(Refusal::from);
    let mut engine =
        || engines.entry(record.owner.engine.clone()).or_insert_with_key(connect).clone();
    match record.born.check_against(PidScope::here()) {
        Err(foreign @ Refusal::Foreign(_)) => {
            let engine = record.born.is_this_boot().then(engine).and_then(Result::ok);
            engine.filter(|it| Resources::find(it, record).is_ok()).ok_or(foreign)
        }
        _ => engine(),
    }
}
