//! Saying so when a pass may prove nothing about the server.

use super::draft::{Draft, Port, port_variable};
use super::ports::TestPorts;
use super::project::{Project, here};
use super::text::pattern;

/// Packages with which a test calls the app in its own process.
const IN_PROCESS: [&str; 3] = ["supertest", "light-my-request", "chai-http"];

pub fn judge(project: &Project, draft: &mut Draft) {
    if !draft.has_server() && draft.compose.as_deref() != Some("true") {
        return draft.doubts.push("no server was found that is sure to be the one to test".into());
    }
    let (Some(test), Some(server)) = (&draft.test, draft.main_server()) else { return };
    let (command, name) = (&test.command, &server.name);
    let ports = TestPorts::find(project, draft);
    let browser = pattern!(r"^(?:playwright test|cypress run)");
    let has_browser =
        project.programs(here(), command).iter().any(|it| browser.is_match(&it.line()));
    // A probe comes from the project itself, which waited for this server before this test.
    if !server.ready.is_empty() || !ports.fixed.is_empty() || !ports.variables.is_empty() {
        return;
    }
    let address = match server.port {
        Port::Fixed(port) => format!("localhost:{port}"),
        _ => format!("localhost:${}", port_variable(name)),
    };
    let package = IN_PROCESS.into_iter().find(|it| !has_browser && project.depends_on(it));
    draft.doubts.push(match package {
        Some(package) => format!(
            "the tests never reach {name}: {package} calls the app in their own process, unless you give it http://{address}"
        ),
        None => format!(
            "`{command}` may never reach {name}: unless the tests call {address}, a pass says only that it started"
        ),
    });
}
