//! What only the user can do before the first run.

use std::env;
use std::path::PathBuf;

use super::draft::Draft;
use super::project::{Package, PlaywrightConfig, Project, here};

pub fn add(project: &Project, draft: &mut Draft) {
    let manager = project.manager;
    let mut steps = Vec::new();
    let has_manager = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|dir| dir.join(manager.name).is_file());
    if !project.packages.is_empty() && !has_manager {
        steps.push(format!("install {}, which is not on PATH", manager.name));
    }
    let is_installed =
        |dir: &PathBuf| ["node_modules", ".pnp.cjs"].iter().any(|it| dir.join(it).exists());
    if project.packages.iter().any(Package::has_dependencies)
        && !project.homes.iter().any(is_installed)
    {
        steps.push(format!("install the dependencies: `{} install`", manager.name));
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
        if !config.values("webServer").is_empty() && !draft.services.is_empty() {
            let why = match config.reuses_servers(&config.evaluator()) {
                true => "the harness starts the server now (the run also works with it left in)",
                false => "the harness starts the server now, and Playwright would refuse its port",
            };
            steps.push(format!("remove `webServer` from {}: {why}", config.path.display()));
        }
    }
    for step in steps {
        if !draft.user_steps.contains(&step) {
            draft.user_steps.push(step);
        }
    }
}

/// Whether a tool's cache of downloads has an entry that starts with `prefix`.
fn is_cached(variable: &str, name: &str, prefix: &str) -> bool {
    let path_in = |variable: &str| env::var_os(variable).map(PathBuf::from);
    let caches = path_in("XDG_CACHE_HOME").or_else(|| Some(path_in("HOME")?.join(".cache")));
    let cache = path_in(variable).or_else(|| Some(caches?.join(name)));
    let mut entries = cache.and_then(|dir| dir.read_dir().ok()).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
}
