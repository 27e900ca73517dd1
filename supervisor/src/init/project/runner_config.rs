//! The config files of Playwright and Cypress.

use std::path::{Path, PathBuf};

use super::calls::Program;
use super::files;
use crate::init::text::javascript::{self, Evaluator};

pub struct PlaywrightConfig {
    pub path: PathBuf,
    /// Without its comments.
    pub code: String,
}

impl PlaywrightConfig {
    /// The config that this program reads, if it is `playwright test`.
    pub fn of(program: &Program) -> Option<Self> {
        if !program.line().starts_with("playwright test") {
            return None;
        }
        let named =
            files::join(&program.dir, program.command.tool().option("-c --config").unwrap_or("."));
        let path =
            if named.is_file() { named } else { files::script_named(&named, "playwright.config")? };
        Some(Self { code: javascript::without_comments(&files::read(&path)?), path })
    }

    pub fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn values(&self, key: &str) -> Vec<&str> {
        javascript::properties(&self.code, key)
    }

    /// Whether the draft runs it with `CI` set. Without, it usually accepts a server that is
    /// running already, but a browser with a window needs a display.
    pub fn needs_ci(&self) -> bool {
        let is_headless = |is_ci| {
            let value = self.values("headless").first().copied();
            value.and_then(|value| Evaluator::new(&self.code, is_ci).is_true(value))
        };
        is_headless(false) == Some(false) && is_headless(true) == Some(true)
    }

    pub fn evaluator(&self) -> Evaluator<'_> {
        Evaluator::new(&self.code, self.needs_ci())
    }

    /// The objects in `webServer`, as far as they can be read.
    pub fn web_servers<'a>(&'a self, evaluator: &Evaluator<'a>) -> Vec<&'a str> {
        let value = self.values("webServer").first().and_then(|value| evaluator.resolve(value));
        let items = match value {
            Some(list) if list.starts_with('[') => javascript::items(list),
            other => Vec::from_iter(other),
        };
        let objects = items.into_iter().filter_map(|item| evaluator.resolve(item));
        objects.filter(|object| object.starts_with('{')).collect()
    }

    /// Whether Playwright would use servers that the harness has started, instead of failing.
    pub fn reuses_servers<'a>(&'a self, evaluator: &Evaluator<'a>) -> bool {
        let reuses = |server: &&'a str| {
            let value = javascript::fields(server).get("reuseExistingServer").copied();
            value.and_then(|value| evaluator.is_true(value)) == Some(true)
        };
        let servers = self.web_servers(evaluator);
        !servers.is_empty() && servers.iter().all(reuses)
    }
}

/// The config that this program reads, if it is Cypress.
pub fn cypress_config(program: &Program) -> Option<PathBuf> {
    if !program.line().starts_with("cypress ") {
        return None;
    }
    let command = program.command.tool();
    let dir = files::join(&program.dir, command.option("-P --project").unwrap_or("."));
    let named = command.option("-C --config-file").map(|it| files::join(&dir, it));
    named
        .or_else(|| files::script_named(&dir, "cypress.config"))
        .or_else(|| Some(dir.join("cypress.json")).filter(|path| path.is_file()))
}
