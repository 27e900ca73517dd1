//! Finding the container engine, before anything starts.

use std::io::ErrorKind::PermissionDenied;

use neo_harness_runstate::internal::engine::{Engine, EngineError, locate};
use neo_harness_runstate::internal::model::ServiceKind;

use crate::model::Failure;
use crate::plan::Plan;

/// A stack without containers touches no engine, and nor does one that starts none as yet.
pub(super) fn find_engine(plan: &mut Plan) -> Result<(), Failure> {
    let rules = plan.services.iter().map(|service| &service.rules);
    let containers: Vec<_> = rules.filter(|rules| rules.kind == ServiceKind::Container).collect();
    if containers.is_empty() {
        return Ok(());
    }
    let socket = locate().map_err(Failure::setup)?;
    if let Some(first) = containers.iter().find(|rules| rules.autostart)
        && let Err(error) = Engine::connect(&socket)
    {
        let cure = match &error {
            EngineError::Unreachable(_, cause) if cause.kind() == PermissionDenied => {
                "join the socket's group, as with `sudo usermod -aG docker $USER`, and log in again"
            }
            _ => "start Docker, or set DOCKER_HOST to the Unix socket of your engine",
        };
        return Err(
            Failure::setup(format!("{} is a container, but {error}", first.name)).next(cure)
        );
    }
    plan.engine = Some(socket);
    Ok(())
}
