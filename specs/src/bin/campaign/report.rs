//! A run's `--report`, and the one verdict that it shares with the commands.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde::Deserialize;

use crate::stage::Exit;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub outcome: Outcome,
    exit_code: i32,
    errors: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Failed,
    Error,
    Timeout,
    Cancelled,
}

impl Report {
    pub fn read(path: &Path) -> Result<Self> {
        let parse = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        parse().with_context(|| format!("wrong status: no report in {}", path.display()))
    }

    pub fn is_cancelled_by(&self, signal: Signal) -> bool {
        self.outcome == Outcome::Cancelled && self.exit_code == 128 + signal as i32
    }
}

/// No false pass: a command exits 0 only if the report has passed.
pub fn judge_pass(command: &str, exit: Option<Exit>, path: &Path) -> Result<()> {
    if exit == Some(Exit::Code(0)) {
        let Report { outcome, errors, .. } = Report::read(path)?;
        ensure!(
            outcome == Outcome::Passed,
            "false pass: {command} exited 0, but the report says {outcome:?}: {errors:?}"
        );
    }
    Ok(())
}
