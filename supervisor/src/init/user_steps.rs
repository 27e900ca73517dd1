//! What only the user can do before the first run.

use std::env;
use std::path::{Path, PathBuf};

use super::draft::{Draft, port_variable};
use super::project::{Package, PlaywrightConfig, Project, PythonApp, here};
use crate::model::hide_passwords;

pub fn add(project: &Project, draft: &mut Draft) {
    let manager = project.manager;
    let mut steps = Vec::new();
    if !project.packages.is_empty() && !is_on_path(manager.name) {
        steps.push(format!("install {}, which is not on PATH", manager.name));
    }
    let is_installed =
        |dir: &PathBuf| ["node_modules", ".pnp.cjs"].iter().any(|it| dir.join(it).exists());
    if project.packages.iter().any(Package::has_dependencies)
        && !project.homes.iter().any(is_installed)
    {
        steps.push(format!("install the dependencies: `{} install`", manager.name));
    }
    if let Some(app) = &project.python {
        steps.extend(prepare_python(app, draft));
    }
    let command = draft.test.as_ref().map_or("", |test| &test.command);
    for program in project.programs(here(), command) {
        if program.line().starts_with("cypress run")
            && !is_cached("CYPRESS_CACHE_FOLDER", "Cypress", "")
        {
            steps.push(format!(
                "install Cypress's browser: `{}`",
                manager.exec_by_hand("cypress install")
            ));
        }
        let Some(config) = PlaywrightConfig::of(&program) else { continue };
        let has_own_browser =
            ["executablePath", "channel"].iter().any(|it| !config.values(it).is_empty());
        if !has_own_browser && !is_cached("PLAYWRIGHT_BROWSERS_PATH", "ms-playwright", "chromium") {
            let only = if program.line().contains("--project=chromium") { " chromium" } else { "" };
            let install = manager.exec_by_hand(&format!("playwright install{only}"));
            steps.push(format!("install Playwright's browser: `{install}`"));
        }
        if !config.values("webServer").is_empty() && draft.has_server() {
            let why = match config.reuses_servers(&config.evaluator()) {
                true => "the harness starts the server now (the run also works with it left in)",
                false => "the harness starts the server now, and Playwright would refuse its port",
            };
            let (file, base_url) = (config.path.display(), base_url(&config, draft));
            steps.push(format!("remove `webServer` from {file}, and {base_url}: {why}"));
        }
    }
    for step in steps {
        if !draft.user_steps.contains(&step) {
            draft.user_steps.push(step);
        }
    }
}

/// Playwright takes its base URL from the `port` of `webServer`, so that goes with it.
fn base_url(config: &PlaywrightConfig, draft: &Draft) -> String {
    if let Some(value) = config.values("baseURL").first() {
        let url = config.evaluator().text(value).map(|url| format!(" ({})", hide_passwords(&url)));
        return format!("keep its `baseURL`{}", url.unwrap_or_default());
    }
    let server = draft.main_server().or_else(|| draft.services.iter().find(|it| !it.oneshot));
    let url = match server.and_then(|it| it.checked_ports().first().copied()) {
        Some(port) => format!("'http://localhost:{port}'"),
        None => format!(
            "'http://localhost:' + process.env.{}",
            port_variable(server.map_or("web", |it| &it.name))
        ),
    };
    format!("add `use: {{ baseURL: {url} }}`")
}

/// Puts the virtual environment on the path, and returns the step that makes it, if one is needed.
fn prepare_python(app: &PythonApp, draft: &mut Draft) -> Option<String> {
    let has = |path: &str| Path::new(path).exists();
    if let Some(tool) = app.runner() {
        return Some(format!("install the dependencies, if you have not: `{tool} install`"));
    }
    let venv =
        [".venv", "venv"].into_iter().find(|it| has(&format!("{it}/bin"))).unwrap_or(".venv");
    draft.path.push(format!("{venv}/bin"));
    let program = app.program();
    if has(&format!("{venv}/bin/{program}")) || (!has(venv) && is_on_path(program)) {
        return None;
    }
    let package = program.trim_end_matches("-admin");
    let listed = [("requirements.txt", " -r requirements.txt"), ("pyproject.toml", " -e .")];
    let listed = listed.into_iter().find(|it| has(it.0)).map_or("", |it| it.1);
    let more = if app.depends_on(package) { String::new() } else { format!(" {package}") };
    let command = match has("uv.lock") {
        true => "uv sync".to_owned(),
        false => format!("python3 -m venv {venv} && {venv}/bin/pip install{listed}{more}"),
    };
    Some(format!("install the dependencies: `{command}`"))
}

fn is_on_path(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|dir| dir.join(program).is_file())
}

/// Whether a tool's cache of downloads has an entry that starts with `prefix`.
fn is_cached(variable: &str, name: &str, prefix: &str) -> bool {
    let path_in = |variable: &str| env::var_os(variable).map(PathBuf::from);
    let caches = path_in("XDG_CACHE_HOME").or_else(|| Some(path_in("HOME")?.join(".cache")));
    let cache = path_in(variable).or_else(|| Some(caches?.join(name)));
    let mut entries = cache.and_then(|dir| dir.read_dir().ok()).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
}
