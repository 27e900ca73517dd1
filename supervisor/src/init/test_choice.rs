//! Choosing a test that ends by itself.

use std::path::Path;

use super::draft::Test;
use super::project::{Package, Program, Project, files};
use super::text::{pattern, shell};

const PREFERRED: [&str; 4] = ["test:smoke", "smoke", "test:e2e", "e2e"];

/// The best test of the package here, else of each member of its workspace.
pub fn choose(project: &Project) -> Option<Test> {
    let in_member = |member: &Package| {
        let dir = shell::quote(&format!("./{}", member.dir.display()));
        let back = "../".repeat(member.dir.components().count());
        Some([format!("cd {dir}"), best_of(project, member)?, format!("cd {back}")])
    };
    let command = project.root().and_then(|root| best_of(project, root)).or_else(|| {
        let mut parts: Vec<_> = project.members().filter_map(in_member).flatten().collect();
        parts.pop().map(|_| parts.join(" && "))
    })?;
    let note =
        "guess: of the project's tests that end by themselves, this looks most like a smoke test";
    Some(Test { notes: vec![note.to_owned()], ..Test::new(&command) })
}

fn best_of(project: &Project, package: &Package) -> Option<String> {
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
    let end_to_end = PREFERRED
        .into_iter()
        .chain(["test"].into_iter().chain(package.script_names()).filter(is_end_to_end));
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
        .chain(others.filter(defined).map(run));
    commands.find(|command| is_usable(project, &package.dir, command))
}

/// Whether the command ends by itself, and leaves the servers to the harness.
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
    !starts_servers
        && !programs.iter().all(is_idle)
        && !programs.iter().any(|it| is_no_test.is_match(&it.line()) || waits_for_a_person(it))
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
