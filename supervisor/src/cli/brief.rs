//! `brief`: what is in flight, for a coding agent.

use super::output::{CommandResult, print_lines};
use crate::session::{Workspace, listed_runs};

pub fn brief(here: &Workspace, lane: Option<&str>) -> CommandResult {
    let (live, abandoned): (Vec<_>, Vec<_>) =
        listed_runs(here, false)?.into_iter().partition(|run| run.is_live);
    let (in_full, others): (Vec<_>, Vec<_>) =
        live.iter().partition(|run| lane.is_none() || run.view.info.lane.as_deref() == lane);
    let mut lines = vec![match (lane, in_full.len()) {
        (Some(lane), 0) => format!("neo-harness: no run is live in the lane {lane}."),
        (Some(lane), _) => format!("neo-harness: in flight in the lane {lane}:"),
        (None, 0) => "neo-harness: no run is live in this checkout.".to_owned(),
        (None, _) => "neo-harness: in flight in this checkout:".to_owned(),
    }];
    lines.extend(in_full.iter().flat_map(|run| run.describe(false, &[])));
    lines.extend(
        others
            .iter()
            .filter_map(|run| Some(format!("{} owns {}", run.view.info.title(), run.claims()?))),
    );
    if !abandoned.is_empty() {
        lines
            .push(format!("Abandoned runs: {}. `neo-harness sweep` clears them.", abandoned.len()));
    }
    print_lines(&lines)
}
