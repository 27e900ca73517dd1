//! `client --restore`: a service that a test has stopped or paused must not stay so if the test is killed.

use std::error::Error;
use std::path::Path;

use neo_harness_runstate::internal::model::{RunId, ServiceState};

use crate::control;
use crate::model::{Action, ErrorReport, Intervention, Request};
use crate::session::open_state;

/// Returns what went wrong. A dead service is left for its user to see.
pub fn restore(
    state_dir: Option<&Path>,
    run: RunId,
    name: String,
) -> Result<Vec<ErrorReport>, Box<dyn Error>> {
    let dir = open_state(state_dir)?.run(run);
    let Some(view) = dir.view().filter(|view| !view.is_stopping && dir.is_live()) else {
        return Ok(Vec::new());
    };
    let service = view.services.iter().find(|service| service.name == name);
    let action = match service.map(|service| service.state) {
        Some(ServiceState::Stopping | ServiceState::Stopped) => Action::Start,
        // A pause shows only once the whole tree is frozen.
        Some(ServiceState::Ready | ServiceState::Paused) => Action::Intervene(Intervention::Resume),
        _ => return Ok(Vec::new()),
    };
    let request = Request::new(action, vec![name]);
    let answer = control::ask(&dir, &view.info, request, &mut || false)?;
    Ok(answer.problems.iter().map(ErrorReport::of_problem).collect())
}
