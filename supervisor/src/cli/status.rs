//! `status`: which runs there are.

use clap::Args;
use neo_harness_runstate::internal::model::{FORMAT_VERSION, ServiceView};
use neo_harness_runstate::internal::store::RunView;
use serde_json::json;

use super::output::{CommandResult, print_json, print_lines};
use crate::model::single_line;
use crate::session::{Freshness, RunSnapshot, Standing, Workspace, listed_runs};

#[derive(Debug, Args)]
pub struct StatusArgs {
    /// Show every checkout's
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn status(here: &Workspace, &StatusArgs { all, json }: &StatusArgs) -> CommandResult {
    let runs = listed_runs(here, all)?;
    if json {
        let runs: Vec<_> = runs.iter().map(RunSnapshot::to_json).collect();
        return print_json(&json!({"version": FORMAT_VERSION, "runs": runs}));
    }
    if runs.is_empty() {
        return print_lines(&[if all { "no runs" } else { "no runs in this checkout" }.to_owned()]);
    }
    let parent_of = |run: &RunSnapshot| {
        let parent = run.view.info.parent?;
        runs.iter().position(|other| other.view.info.id == parent.run)
    };
    let parents: Vec<_> = runs.iter().map(parent_of).collect();
    let under =
        |parent| (0..runs.len()).rev().filter(|&run| parents[run] == parent).collect::<Vec<_>>();
    let mut pending: Vec<_> = under(None).into_iter().map(|run| (run, 0)).collect();
    let mut lines = Vec::new();
    while let Some((run, depth)) = pending.pop() {
        for (number, line) in
            runs[run].describe(all, &runs[run].freshness()).into_iter().enumerate()
        {
            let branch = if number == 0 && depth > 0 { "└─ " } else { "" };
            lines.push(format!("{branch:>width$}{line}", width = depth * 5));
        }
        pending.extend(under(Some(run)).into_iter().map(|inner| (inner, depth + 1)));
    }
    print_lines(&lines)
}

impl RunSnapshot {
    pub(super) fn describe(&self, with_root: bool, freshness: &[Freshness]) -> Vec<String> {
        let RunView { info, task, services, .. } = &self.view;
        let mode = if info.detached { ", detached" } else { "" };
        let mode = if info.is_isolated { format!("{mode}, isolated") } else { mode.to_owned() };
        let mut lines = vec![format!(
            "{}: {}{mode}, launcher pid {}",
            info.title(),
            self.state(),
            info.launcher
        )];
        let facts = [
            ("root", with_root.then(|| info.root.display().to_string())),
            ("config", info.config.as_ref().map(|config| config.path.clone())),
            ("task", task.clone()),
            ("owns", self.claims()),
        ];
        lines.extend(
            facts.into_iter().filter_map(|(label, text)| Some(format!("  {label}: {}", text?))),
        );
        let width = services.iter().map(|service| service.name.len()).max().unwrap_or(0);
        for (index, (service, standing)) in self.services().enumerate() {
            let main = service.all_ports().main.map(|port| format!(", port {port}"));
            let others = service.ports.iter().map(|(label, port)| format!(", {label} {port}"));
            let port: String = main.into_iter().chain(others).collect();
            let pid = service.pid.map(|pid| format!(", pid {pid}")).unwrap_or_default();
            let state = match standing {
                Standing::Running(state) => format!("{state}{port}{pid}"),
                Standing::Idle(state) => format!("{state}{port}"),
                Standing::Dead(failure) => format!("dead: {}", failure.headline),
            };
            let starts = if service.starts > 1 {
                format!(", started {} times", service.starts)
            } else {
                String::new()
            };
            lines.push(format!("  {:width$}  {state}{starts}", service.name));
            let Freshness { sources, stale } = freshness.get(index).cloned().unwrap_or_default();
            lines.extend(stale.map(|why| format!("  {:width$}  stale: {why}", "")));
            lines.extend(sources.map(|which| format!("  {:width$}  sources: {which}", "")));
        }
        lines.iter().map(|line| single_line(line.as_bytes())).collect()
    }

    fn to_json(&self) -> serde_json::Value {
        let RunView { info, task, .. } = &self.view;
        let service = |((service, standing), freshness): ((&ServiceView, &Standing), Freshness)| {
            let ServiceView { name, spawn, pgid, pid, port, starts, .. } = service;
            let state = match standing {
                Standing::Dead(_) => "died",
                // What an abandoned run has left is as its journal last had it, or else gone.
                Standing::Running(_) => service.state_name(),
                Standing::Idle(_) if !self.is_live => "stopped",
                Standing::Idle(state) => state,
            };
            let alive = matches!(standing, Standing::Running(_));
            json!({
                "name": name,
                "state": state,
                "starts": starts,
                "spawn": spawn,
                "pgid": pgid,
                "pid": pid,
                "port": port,
                "ports": service.all_ports().numbers(),
                "alive": alive,
                "stale": freshness.stale,
            })
        };
        json!({
            "id": info.id,
            "state": self.state(),
            "root": info.root,
            "config": info.config_path(),
            "lane": info.lane,
            "task": task,
            "parent": info.parent,
            "detached": info.detached,
            "launcherPid": info.launcher,
            "services": self.services().zip(self.freshness()).map(service).collect::<Vec<_>>(),
        })
    }
}
