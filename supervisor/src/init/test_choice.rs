//! Choosing a test that ends by itself.

use std::path::Path;

use super::draft::Test;
use super::harm;
use super::project::{Package, Program, Project, files};
use super::servers::is_server;
use super::text::{pattern, shell};

const PREFERRED: [&str; 4] = ["test:smoke", "smoke", "test:e2e", "e2e"];

/// An end-to-end test if there is one, and else any other.
pub fn choose(project: &Project) -> Option<Test> {
    choose_among(project, true).or_else(|| choose_among(project, false))
}

/// The best test of the package here, else of each member of its workspace.
fn choose_among(project: &Project, only_end_to_end: bool) -> Option<Test> {
    let in_member = |member: &Package| {
        let dir = shell::quote(&format!("./{}", member.dir.display()));
        let back = "../".repeat(member.dir.components().count());
        Some([
            format!("cd {dir}"),
            best_of(project, member, only_end_to_end)?,
            format!("cd {back}"),
        ])
    };
    let command =
        project.root().and_then(|root| best_of(project, root, only_end_to_end)).or_else(|| {
            let mut parts: Vec<_> = project.members().filter_map(in_member).flatten().collect();
            parts.pop().map(|_| parts.join(" && "))
        })?;
    let note =
        "guess: of the project's tests that end by themselves, this looks most like a smoke test";
    Some(Test { notes: vec![note.to_owned()], ..Test::new(&command) })
}

fn best_of(project: &Project, package: &Package, only_end_to_end: bool) -> Option<String> {
    let run = |name: &str| project.manager.run(name);
    let is_end_to_end = |name: &&str| {
        let runner = pattern!(r"^(?:playwright test|cypress run)");
        let is_special = pattern!(r"--(?:component|update-snapshots|headed)| -u\b");
        let is_plain =
            |it: &Program| runner.is_match(&it.line()) && !is_special.is_match(&it.line());
        project.programs(&package.dir, &run(name)).iter().any(is_plain)
    };
    let is_integration =
        |name: &&str| pattern!(r"^(?:test:)?(?:integration|api|acceptance)$").is_match(name);
    let is_named_so =
        pattern!(r"^(?:tests?[:_-])?(?:e2e|smoke)(?:[:_-](?:tests?|run|ci|headless))?$");
    let end_to_end = PREFERRED
        .into_iter()
        .chain(["test"].into_iter().chain(package.script_names()).filter(is_end_to_end))
        .chain(package.script_names().filter(|name| is_named_so.is_match(name)));
    let others =
        package.script_names().filter(is_integration).chain(["test", "test:ci", "test:run"]);
    let defined = |name: &&str| package.script(name).is_some();
    let runners = [("playwright", "playwright test"), ("cypress", "cypress run")].into_iter();
    let configured = runners
        .filter(|(name, _)| files::script_named(&package.dir, &format!("{name}.config")).is_some())
        .map(|(_, command)| project.manager.exec(command));
    let mut commands = end_to_end
        .filter(defined)
        .map(run)
        .chain(configured)
        .chain(others.filter(|name| !only_end_to_end && defined(name)).map(run));
    commands.find(|command| is_usable(project, &package.dir, command))
}

/// Whether the command ends by itself, does no harm, and leaves the servers to the harness.
pub fn is_usable(project: &Project, dir: &Path, command: &str) -> bool {
    // A script that calls us would call itself for ever.
    let is_no_test = pattern!(
        r"neo-harness|no test specified|^(?:start-server-and-test|start-test|server-test) "
    );
    let programs = project.programs(dir, command);
    let has = |name: &str| programs.iter().any(|it| it.command.program() == name);
    let starts_servers = has("wait-on")
        && (has("concurrently")
            || has("run-p")
            || programs.iter().any(|it| it.command.operator == "&"));
    let is_idle = |it: &Program| {
        ["echo", "true", "exit", ":"].contains(&it.command.program())
            || !project.calls(&it.dir, &it.command).is_empty()
    };
    let serves = |it: &Program| is_server(it) || is_start_script(project, it);
    !starts_servers
        && !programs.iter().any(serves)
        && harm::of(project, dir, command).is_none()
        && !programs.iter().all(is_idle)
        && !programs.iter().any(|it| is_no_test.is_match(&it.line()) || waits_for_a_person(it))
}

/// Whether the package's own server ends in this program.
fn is_start_script(project: &Project, program: &Program) -> bool {
    let Some(package) = project.package(&program.dir) else { return false };
    let scripts = ["start", "dev", "serve"].into_iter().filter_map(|name| package.script(name));
    let mut last = scripts.filter_map(|text| shell::commands(text).pop());
    last.any(|command| command.tool().line() == program.line())
}

/// Runners that watch only by default are not among these: `test_setup` tells them not to.
fn waits_for_a_person(program: &Program) -> bool {
    let line = program.line();
    let waits = pattern!(
        r"(?x)
        \ --(?:watch|watchAll|watch-all|ui|ui-port|inspect-brk|interactive)(?:=true|=\d+)?(?:\ |$)
        | ^(?:cypress\ open | vitest\ (?:watch|dev) | nodemon\ | playwright\ (?:show-report|codegen))
        | ^playwright\ .*--debug | ^(?:mocha|vitest|ava|tap)\ (?:.*\ )?-w(?:\ |$)"
    );
    waits.is_match(&line.replace("--watch false", ""))
        || program.command.assignments.iter().any(|it| it.name == "PWDEBUG" && it.value != "0")
        || (line.starts_with("karma start") && !line.contains("--single-run"))
}
