//! Run-state as an outside program sees it, and the ways that it comes to be stale.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::files::{items, names_in, read_json, text, write};
use crate::job::harness;
use crate::notes::{bystander_with, up};
use crate::world::STATE;

/// An entry in the checkout, for planted records.
pub const ENTRY: &str = "/tmp/checkout/daemons/orchestrator/daemon.mjs";
/// A token, for planted records.
pub const TOKEN: &str = "0123456789abcdef0123456789abcdef";

/// The argument that carries a token.
pub fn owner_argument(token: &str) -> String {
    format!("--neo-harness-owner={token}")
}

/// The least that a record holds, naming [`ENTRY`] and [`TOKEN`].
pub fn record_for(pgid: impl Into<Value>) -> Value {
    json!({"version": 1, "pgid": pgid.into(), "entry": ENTRY, "ownershipToken": TOKEN})
}

/// Starts a group leader that is marked with [`ENTRY`] and [`TOKEN`], and returns its pid.
pub fn marked(name: &str, steps: &str) -> i32 {
    bystander_with(name, steps, &[ENTRY, &owner_argument(TOKEN)])
}

/// An unused path for a record, in the directory of a run that has crashed.
pub fn vacant_record_path() -> PathBuf {
    let run = Path::new(STATE).join("run-00000000dead");
    let mut private = DirBuilder::new();
    private.recursive(true).mode(0o700).create(&run).unwrap();
    run.join(format!("{:012x}.json", names_in(&run).len()))
}

/// Leaves a record as a crashed run would, and returns its path.
pub fn plant(record: impl ToString) -> PathBuf {
    let path = vacant_record_path();
    write(&path, record.to_string());
    path
}

/// The names of the runs' directories, finished or in the making.
pub fn run_directories() -> Vec<String> {
    let mut names = names_in(STATE);
    names.retain(|name| name.starts_with("run-") || name.starts_with("new-"));
    names
}

/// The path of every record.
pub fn record_paths() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for run in run_directories() {
        let run = Path::new(STATE).join(run);
        paths.extend(names_in(&run).iter().map(|name| run.join(name)));
    }
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "json"));
    paths
}

/// Every record.
pub fn records() -> Vec<Value> {
    record_paths().iter().map(read_json).collect()
}

/// Rewrites every record.
pub fn edit_records(edit: impl Fn(&mut Value)) {
    for path in record_paths() {
        let mut record = read_json(&path);
        edit(&mut record);
        write(path, record.to_string());
    }
}

/// Crashes `run --on-crash leave ARGUMENTS` once the fixture `name` is up, and returns that one's pid.
#[track_caller]
pub fn abandon(name: &str, arguments: &str) -> i32 {
    let run = harness(format!("run --on-crash leave {arguments}"));
    let pid = up(name);
    run.end_with(Signal::SIGKILL);
    pid
}

/// Runs `sweep --json FLAGS`, which must exit 0, and returns what it says of each record.
#[track_caller]
pub fn sweep(flags: &str) -> Vec<Value> {
    let report = harness(format!("sweep --json {flags}")).exits(0).json();
    items(&report["records"]).to_vec()
}

/// Runs a sweep, and returns its verdicts in alphabetical order.
#[track_caller]
pub fn sweep_verdicts(flags: &str) -> Vec<String> {
    verdicts_in(&sweep(flags))
}

/// The verdicts of swept records, in alphabetical order.
pub fn verdicts_in(records: &[Value]) -> Vec<String> {
    let verdict = |record: &Value| text(&record["verdict"]).to_owned();
    let mut verdicts: Vec<_> = records.iter().map(verdict).collect();
    verdicts.sort();
    verdicts
}

/// The runs that `status --json FLAGS` lists.
#[track_caller]
pub fn runs(flags: &str) -> Vec<Value> {
    let status = harness(format!("status --json {flags}")).exits(0).json();
    items(&status["runs"]).to_vec()
}

/// Runs `up ARGUMENTS`, which must succeed, and returns the run's id.
#[track_caller]
pub fn detach(arguments: &str) -> String {
    let started = harness(format!("up --json {arguments}")).exits(0).json();
    text(&started["run"]).to_owned()
}
