//! The ports that the test's command and its runner's config have fixed.

use std::path::Path;

use indexmap::IndexMap;

use crate::init::draft::Draft;
use crate::init::project::{PlaywrightConfig, Project, cypress_config, files, here};
use crate::init::text::javascript::{self, Evaluator};
use crate::init::text::{address, pattern, shell};

#[derive(Default)]
pub struct TestPorts {
    /// Each port and where it is named, the surest first.
    pub fixed: IndexMap<u16, String>,
    /// Which of `PORT`, `BASE_URL` and `WEB_PORT` are read.
    pub variables: Vec<String>,
    /// A base URL that does not lead to this machine, and where it is named.
    pub remote: Option<(String, String)>,
}

impl TestPorts {
    pub fn find(project: &Project, draft: &Draft) -> Self {
        let mut ports = Self::default();
        let command = draft.test.as_ref().map_or("", |test| &test.command);
        for (name, value) in &draft.env {
            ports.read(&format!("${name}"), value);
        }
        for program in project.programs(here(), command) {
            let package = project.package(&program.dir);
            let text = shell::substitute(&program.command.text, |name, default| {
                let value = package.as_ref().and_then(|package| package.variable(name));
                value.or(default.map(str::to_owned)).unwrap_or_else(|| format!("${name}"))
            });
            ports.read("the test's command", &text);
            let assigned = program.command.assignments.iter().filter(|it| it.name == "PORT");
            ports.add("the test's command", assigned.filter_map(|it| it.value.parse().ok()));
            let named = || Some(files::join(&program.dir, program.command.option("--config")?));
            if let Some(config) = PlaywrightConfig::of(&program) {
                ports.read_config(&config.path, &config.code, "baseURL", &config.evaluator());
            } else if let Some(path) = cypress_config(&program).or_else(named) {
                let code = javascript::without_comments(&files::read(&path).unwrap_or_default());
                ports.read_config(&path, &code, "baseUrl", &Evaluator::new(&code, false));
            }
        }
        ports
    }

    fn read_config<'a>(
        &mut self,
        path: &Path,
        code: &'a str,
        key: &str,
        evaluator: &Evaluator<'a>,
    ) {
        let place = path.display().to_string();
        let values = javascript::properties(code, key);
        let urls: Option<Vec<_>> = values.iter().map(|value| evaluator.text(value)).collect();
        match urls.filter(|urls| !urls.is_empty() && urls.iter().all(|url| url.contains("://"))) {
            None => self.read(&place, code),
            Some(urls) => {
                for url in urls {
                    self.add(&place, address::port_of(&url));
                    if !pattern!(r"localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]").is_match(&url) {
                        self.remote = Some((url, place.clone()));
                    }
                }
            }
        }
    }

    fn read(&mut self, place: &str, text: &str) {
        self.add(place, address::visited(text));
        let variable = pattern!(
            r#"(?:process\.env\W+|environ\W+(?:get\W+)?|ENV\W+|\$\{?)(PORT|BASE_URL|WEB_PORT)\b"#
        );
        self.variables.extend(variable.captures_iter(text).map(|found| found[1].to_owned()));
    }

    fn add(&mut self, place: &str, ports: impl IntoIterator<Item = u16>) {
        for port in ports {
            self.fixed.entry(port).or_insert_with(|| place.to_owned());
        }
    }

    pub fn reads(&self, variable: &str) -> bool {
        self.variables.iter().any(|name| name == variable)
    }
}
