//! Where the services and the test come from. The first source that has services is used.

mod cargo;
mod plain_scripts;
mod playwright;
mod procfile;
mod script_stack;
mod start_server_and_test;
mod wait_on;

use super::draft::Draft;
use super::project::Project;
use super::test_choice;
use crate::config::ConfigError;

pub fn draft(project: &Project) -> Result<Draft, ConfigError> {
    let readers = [start_server_and_test::read, wait_on::read];
    let mut draft = script_stack::find(project, &readers).unwrap_or_default();
    if draft.test.is_none() {
        draft.test = test_choice::choose(project);
    }
    if draft.services.is_empty() {
        playwright::read(project, &mut draft);
    }
    if draft.services.is_empty() {
        procfile::read(project, &mut draft)?;
    }
    if draft.services.is_empty() {
        plain_scripts::read(project, &mut draft);
    }
    if draft.test.is_some() {
        draft.credit("package.json");
    }
    cargo::read(&mut draft)?;
    Ok(draft)
}
