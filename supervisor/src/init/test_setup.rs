//! Making the test run unattended, against the draft's servers.

use super::draft::{Draft, Test, literal, port_variable};
use super::project::{PlaywrightConfig, Program, Project, PythonApp, here};
use super::text::{javascript::Evaluator, pattern};

pub fn complete(project: &Project, draft: &mut Draft) {
    let Some(test) = &mut draft.test else {
        draft.test = front_page_test(project, draft);
        if let Some(test) = &draft.test {
            draft.doubts.push("no end-to-end test was found, so the test only asks for the front page, and fails on a 5xx".to_owned());
            draft.doubts.extend(test.choice.iter().map(|command| {
                format!("`{command}` is a commented choice: tests that use the framework's test client never reach the server")
            }));
        } else if draft.has_server() || draft.compose.is_some() {
            draft.doubts.push("no test was found, so `run` holds the services until Ctrl-C".into());
        }
        return;
    };
    let programs = project.programs(here(), &test.command);
    for program in &programs {
        turn_off_watching(project, program, test);
        turn_off_caching(program, test);
    }
    if let Some(program) = programs.iter().find(|it| it.line().starts_with("playwright test")) {
        set_up_playwright(project, program, test);
    }
}

/// An API may well have no front page, so only a server error fails.
fn front_page_test(project: &Project, draft: &Draft) -> Option<Test> {
    let url = format!("http://localhost:${}/", port_variable(&draft.main_server()?.name));
    let command = if project.packages.is_empty() || project.manager.name == "bun" {
        format!(
            "curl -sS --noproxy localhost -o /dev/null -w '%{{http_code}}' {url} | grep '^[234]'"
        )
    } else {
        format!(
            "node -e 'fetch(process.argv[1]).then(r => process.exit(r.status < 500 ? 0 : 1))' {url}"
        )
    };
    let choice = project.python.as_ref().and_then(PythonApp::tests);
    Some(Test { choice, ..Test::new(&command) })
}

/// Sets a variable, unless the test has it already.
fn set(test: &mut Test, name: &str, value: &str, why: &str) {
    if !test.env.contains_key(name) {
        test.env.insert(name.to_owned(), literal(value));
        test.notes.push(format!("{name}: {why}"));
    }
}

fn turn_off_watching(project: &Project, program: &Program, test: &mut Test) {
    let line = program.line();
    let (name, option) = match line.split(' ').collect::<Vec<_>>()[..] {
        _ if pattern!(r"^vitest run|--run\b|--watch(?:All)?[= ]false|--no-watch")
            .is_match(&line) =>
        {
            return;
        }
        ["vitest", ..] => ("vitest", "--run"),
        ["ng", "test", ..] => ("ng", "--watch=false"),
        [name @ ("react-scripts" | "craco"), "test", ..] => (name, "--watchAll=false"),
        _ => return,
    };
    match project.with_arguments(here(), &test.command, name, option) {
        Some(command) if !test.command.ends_with(option) => test.command = command,
        _ => set(test, "CI", "true", &format!("without it, {name} would watch for changes")),
    }
}

fn turn_off_caching(program: &Program, test: &mut Test) {
    let why = "a cached pass says nothing about these servers";
    match program.command.tool().program() {
        "turbo" => {
            set(test, "TURBO_FORCE", "true", why);
            set(test, "TURBO_ENV_MODE", "loose", "turbo would drop the variables of this run");
        }
        "nx" => set(test, "NX_SKIP_NX_CACHE", "true", why),
        _ => {}
    }
}

fn set_up_playwright(project: &Project, program: &Program, test: &mut Test) {
    set(
        test,
        "PLAYWRIGHT_HTML_OPEN",
        "never",
        "after a failure, the HTML report would be served until Ctrl-C",
    );
    let Some(config) = PlaywrightConfig::of(program) else { return };
    let file = config.path.display();
    let mut options = Vec::new();

    // The draft has one set of ports, so whatever chooses them in the config must not vary.
    let evaluator = config.evaluator();
    for value in ["baseURL", "url", "port"].iter().flat_map(|key| config.values(key)) {
        evaluator.text(value);
    }
    if config.needs_ci() {
        set(test, "CI", "true", &format!("without it, {file} opens the browser's window"));
    }
    for (name, value) in evaluator.assumed.take() {
        if !value.is_empty() || name == "CI" {
            set(
                test,
                &name,
                &value,
                &format!("with another value, {file} would test another address"),
            );
        }
    }
    if config.reuses_servers(&evaluator)
        && !config.reuses_servers(&Evaluator::new(&config.code, true))
    {
        set(
            test,
            "CI",
            "",
            &format!(
                "in CI, `webServer` refuses a running server; remove it from {file}, and then this"
            ),
        );
    }
    if test.env.get("CI").is_some_and(String::is_empty) && !config.values("forbidOnly").is_empty() {
        options.push("--forbid-only");
    }

    let projects: Vec<_> =
        config.values("name").into_iter().filter_map(|it| evaluator.text(it)).collect();
    let has = |name: &str| projects.iter().any(|project| project == name);
    if has("chromium") && (has("firefox") || has("webkit")) && !program.line().contains("--project")
    {
        options.push("--project=chromium");
    }
    if !options.is_empty()
        && let Some(command) =
            project.with_arguments(here(), &test.command, "playwright", &options.join(" "))
    {
        test.command = command;
        if options.contains(&"--project=chromium") {
            test.notes.push("guess: one browser is enough for a smoke test".to_owned());
        }
    }
}
