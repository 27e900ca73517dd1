//! `check`: what is wrong in this checkout, each with its place and its fix.

use std::error::Error;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use neo_harness_runstate::internal::model::RunId;
use neo_harness_runstate::{Finding, Sweep, Verdict};
use serde::Deserialize;

use super::output::{CommandResult, print_lines};
use crate::config::{Loaded, wait_for_ever};
use crate::model::plain;
use crate::plan::{Overrides, Plan, StackRequest, Variables};
use crate::session::{RunSnapshot, Standing, Workspace, open_state, survey};

/// Makes the agent go on, with our stderr as the reason.
const BLOCK: i32 = 2;

pub fn check(here: &Workspace) -> CommandResult {
    let problems = problems(here)?;
    if problems.is_empty() {
        return print_lines(&[format!("nothing is wrong in {}", here.checkout.root.display())]);
    }
    print_lines(&problems).map(|_| 1)
}

#[derive(Deserialize)]
struct HookInput {
    cwd: Option<PathBuf>,
    /// The agent is going on because a Stop hook blocked it already.
    stop_hook_active: Option<bool>,
}

pub fn hook(state_dir: Option<&Path>) -> CommandResult {
    // One value is all there is, and the caller need not close stdin after it.
    let input = HookInput::deserialize(&mut serde_json::Deserializer::from_reader(io::stdin()))
        .map_err(|cause| format!("--hook expects a hook's JSON on stdin: {cause}"))?;
    if input.stop_hook_active == Some(true) {
        return Ok(0);
    }
    let state = open_state(state_dir)?;
    if let Some(cwd) = &input.cwd {
        std::env::set_current_dir(cwd)
            .map_err(|cause| format!("cannot enter {}: {cause}", cwd.display()))?;
    }
    let problems = problems(&Workspace::find(Some(state.path()))?)?;
    for problem in &problems {
        let _ = writeln!(io::stderr(), "{}", plain(problem));
    }
    Ok(if problems.is_empty() { 0 } else { BLOCK })
}

fn problems(here: &Workspace) -> Result<Vec<String>, Box<dyn Error>> {
    let sweep = Sweep::new().checkout(&here.checkout.root).dry_run(true).skip_live();
    let findings = sweep.state_dir(&here.state)?.records;
    let mut problems: Vec<_> = invalid_config(here).into_iter().collect();
    for run in survey(here, false)? {
        match run.is_live {
            true => problems.extend(dead_services(&run)),
            false => problems.extend(abandoned(&run, &findings)),
        }
    }
    Ok(problems.iter().map(|problem| format!("problem: {problem}")).collect())
}

fn invalid_config(Workspace { state, checkout }: &Workspace) -> Option<String> {
    let plan = |loaded| {
        let request =
            StackRequest { checkout: checkout.clone(), loaded, overrides: Overrides::default() };
        Plan::new(&request, Variables::new(state, RunId::mint()), &mut wait_for_ever)
    };
    let path = checkout.config.as_ref()?.display();
    let error = Loaded::of(checkout, &mut wait_for_ever).and_then(plan).err()?;
    Some(format!("{path} is invalid: {error}").replace('\n', "\n  "))
}

fn dead_services(run: &RunSnapshot) -> Vec<String> {
    let (id, title) = (run.view.info.id, run.view.info.title());
    let describe = |standing: &Standing| {
        let Standing::Dead(failure) = standing else { return None };
        let name = failure.service.as_deref().unwrap_or_default();
        Some(format!(
            "{title} has a dead service: {}\n  place  {}\n  fix    read `neo-harness logs {name} --run {id}`, \
             then `neo-harness restart {name} --run {id}`, or `neo-harness down --run {id}`",
            failure.headline,
            run.dir.path().display(),
        ))
    };
    run.standings.iter().filter_map(describe).collect()
}

fn abandoned(run: &RunSnapshot, findings: &[Finding]) -> Option<String> {
    let id = run.view.info.id.to_string();
    let own: Vec<_> = findings.iter().filter(|finding| finding.run.as_ref() == Some(&id)).collect();
    // No sweep from here could mend that.
    if own.iter().any(|finding| matches!(finding.verdict, Verdict::Foreign | Verdict::Live)) {
        return None;
    }
    let survivors: Vec<_> = own.iter().flat_map(|finding| &finding.survivors).collect();
    let running = own.iter().filter(|finding| finding.verdict == Verdict::Owned);
    let running: Vec<_> = running.filter_map(|finding| finding.name.as_deref()).collect();
    let sweep = "run `neo-harness sweep`";
    let (what, fix) = if !survivors.is_empty() {
        (
            format!("left survivors of SIGKILL: pids {survivors:?}"),
            format!("end them as their user, then {sweep}"),
        )
    } else if running.is_empty() {
        ("is abandoned: its launcher is gone".to_owned(), sweep.to_owned())
    } else {
        (format!("is abandoned, and still runs {}", running.join(", ")), sweep.to_owned())
    };
    Some(format!(
        "{} {what}\n  place  {}\n  fix    {fix}",
        run.view.info.title(),
        run.dir.path().display()
    ))
}
