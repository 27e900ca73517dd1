//! Running the engine's own client, for what needs its credentials or its plugins.

use std::error::Error;
use std::process::{Command, Stdio};

use super::events::Events;
use crate::model::{Container, Job};

/// Its output goes to the service's log. Returns false if it was cut short by a stop.
pub fn run_client(
    args: &[&str],
    container: &Container,
    job: &Job,
    events: &mut Events<'_>,
) -> Result<bool, Box<dyn Error>> {
    let output = || events.streams.output().try_clone_to_owned();
    let mut command = Command::new("docker");
    command.args(args).env_clear().envs(job.variables()).env_remove("DOCKER_CONTEXT");
    command.env("DOCKER_HOST", format!("unix://{}", container.owner.engine.display()));
    command.stdin(Stdio::null()).stdout(output()?).stderr(output()?);
    let mut client = command.spawn().map_err(|cause| format!("`docker` cannot be run: {cause}"))?;
    while events.is_wanted_after(None) {
        match client.try_wait()? {
            Some(status) if status.success() => return Ok(true),
            Some(_) => return Err(format!("`docker {}` failed", args[0]).into()),
            None => {}
        }
    }
    // SAFETY: an anchor is a subreaper, and this one's only children are the client's.
    #[allow(unsafe_code)]
    unsafe { neo_harness_runstate::Owned::own_descendants(&[])? }.stop(std::time::Duration::ZERO);
    Ok(false)
}
