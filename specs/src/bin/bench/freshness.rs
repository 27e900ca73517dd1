//! What it costs to know that a live stack is today's, and to make it so.

use std::fs;

use anyhow::{Context, Result};

use crate::lab::{self, Lab};
use crate::process;
use crate::samples::Samples;
use crate::targets::Row;

const ROUNDS: usize = 31;
const FILES_IN_A_DIRECTORY: usize = 20;

pub fn in_large_checkouts(lab: &Lab) -> Result<Vec<Row>> {
    lab.write(".gitignore", "/bin\n/state\n")?;
    lab.run(&lab.servers(1), lab::TRUE)?;
    git(lab, &["init", "-q"])?;
    commit_files(lab, 20_000)?;
    let [test, status, edited, restart] = with_live_stack(lab, || {
        let mut edits = 0;
        let samples = Samples::interleave(&[ROUNDS; 4], |turn| match turn {
            0 => process::time(&mut lab.harness(&["test", "-q"])),
            1 => git(lab, &["status", "--short"]),
            2 => {
                edits += 1;
                lab.write("src/0/0.py", &edits.to_string())?;
                process::time(&mut lab.harness(&["test", "-q"]))
            }
            _ => process::time(&mut lab.harness(&["restart", "--all"])),
        })?;
        samples.try_into().ok().context("a series is missing")
    })?;
    commit_files(lab, 200_000)?;
    let large = with_live_stack(lab, || {
        Samples::take(ROUNDS, || process::time(&mut lab.harness(&["test", "-q"])))
    })?;
    for made in ["src", ".git"] {
        fs::remove_dir_all(lab.path(made))?;
    }
    fs::create_dir(lab.path(".git"))?;
    let allowed = test.median() + restart.median() + 20.0;
    Ok(vec![
        Row::ratio(
            "`test` with nothing stale in 20,000 files, against `git status`",
            &test,
            &status,
            1.5,
        ),
        Row::ratio("The same in 200,000 files, against 20,000", &large, &test, 10.0),
        Row::time("`test` after an edit, in 20,000 files", &edited, allowed.round()),
        Row::comparison("`restart` there, against that", &restart, &edited),
    ])
}

fn with_live_stack<T>(lab: &Lab, measure: impl FnOnce() -> Result<T>) -> Result<T> {
    process::time(&mut lab.harness(&["up", "-q"]))?;
    let measured = measure();
    process::time(&mut lab.harness(&["down"])).context("the stack was left running")?;
    measured
}

fn commit_files(lab: &Lab, count: usize) -> Result<()> {
    for directory in 0..count / FILES_IN_A_DIRECTORY {
        fs::create_dir_all(lab.path(&format!("src/{directory}")))?;
        for file in 0..FILES_IN_A_DIRECTORY {
            lab.write(&format!("src/{directory}/{file}.py"), &"pass\n".repeat(200))?;
        }
    }
    git(lab, &["add", "."])?;
    let settings = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"];
    git(lab, &[&settings[..], &["commit", "-qm", "Add files"]].concat()).map(drop)
}

fn git(lab: &Lab, args: &[&str]) -> Result<std::time::Duration> {
    process::time(lab.command("git").args(args))
}
