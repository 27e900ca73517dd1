//! Where the services and the test come from. The first source that has services is used.

mod cargo;
mod plain_scripts;
mod playwright;
mod procfile;
mod python;
mod script_stack;
mod start_server_and_test;
mod wait_on;

use super::draft::Draft;
use super::project::Project;
use super::{harm, test_choice};
use crate::config::ConfigError;

pub fn draft(project: &Project) -> Result<Draft, ConfigError> {
    let readers = [start_server_and_test::read, wait_on::read];
    let mut draft = script_stack::find(project, &readers).unwrap_or_default();
    if draft.test.is_none() {
        draft.test = test_choice::choose(project);
    }
    let credits_test = draft.test.is_some();
    if lacks_a_server(project, &mut draft) {
        playwright::read(project, &mut draft);
    }
    if lacks_a_server(project, &mut draft) {
        procfile::read(project, &mut draft)?;
    }
    if lacks_a_server(project, &mut draft) {
        python::read(project, &mut draft);
    }
    if lacks_a_server(project, &mut draft) {
        plain_scripts::read(project, &mut draft);
    }
    if credits_test {
        draft.credit("package.json");
    }
    cargo::read(&mut draft)?;
    Ok(draft)
}

/// A server that would do harm does not count.
fn lacks_a_server(project: &Project, draft: &mut Draft) -> bool {
    harm::set_aside(project, draft);
    !draft.has_server()
}
