//! The ports that the tests have fixed.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::init::draft::Draft;
use crate::init::project::{PlaywrightConfig, Project, cypress_config, files, here};
use crate::init::text::javascript::{self, Evaluator};
use crate::init::text::{address, pattern, shell};

const MOST_FILES: usize = 2000;

#[derive(Default)]
pub struct TestPorts {
    /// Each port and where it is named, the surest first.
    pub fixed: IndexMap<u16, String>,
    /// Those of them that a command or a runner's config names, and so are no test data.
    pub configured: Vec<u16>,
    /// Those of them on which the tests may start a server of their own.
    pub mocked: Vec<u16>,
    /// Which of `PORT`, `BASE_URL` and `WEB_PORT` the tests read.
    pub variables: Vec<String>,
    /// Whether they import a server, which may then listen on its usual port.
    pub import_a_server: bool,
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
        let (mut named, mut configs) = (Vec::new(), Vec::new());
        for program in project.programs(here(), command) {
            let package = project.package(&program.dir);
            let text = shell::substitute(&program.command.text, |name, default| {
                let value = package.as_ref().and_then(|package| package.variable(name));
                value.or(default.map(str::to_owned)).unwrap_or_else(|| format!("${name}"))
            });
            ports.read("the test's command", &text);
            let assigned = program.command.assignments.iter().filter(|it| it.name == "PORT");
            ports.add("the test's command", assigned.filter_map(|it| it.value.parse().ok()));
            named.extend(program.command.words.iter().map(|word| files::join(&program.dir, word)));
            if let Some(config) = PlaywrightConfig::of(&program) {
                ports.read_config(&config.path, &config.code, "baseURL", &config.evaluator());
                configs.push(config.path);
            } else if let Some(path) = cypress_config(&program) {
                let code = javascript::without_comments(&files::read(&path).unwrap_or_default());
                ports.read_config(&path, &code, "baseUrl", &Evaluator::new(&code, false));
                configs.push(path);
            }
        }
        ports.configured = ports.fixed.keys().copied().collect();
        named.extend(files::below(here()).into_iter().filter(|path| is_test_file(path)));
        named.retain(|path| path.is_file() && !configs.contains(path));
        ports.read_files(named);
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

    /// Follows relative imports too, since a helper often holds the address.
    fn read_files(&mut self, mut paths: Vec<PathBuf>) {
        paths.truncate(MOST_FILES);
        let (tests, mut at) = (paths.len(), 0);
        while let Some(path) = paths.get(at).cloned() {
            at += 1;
            let Some(text) = files::read(&path) else { continue };
            let text = pattern!(r"(?m)^\s*(?://|#).*").replace_all(&text, "");
            // The server's own source, which a unit test imports, says nothing about the tests.
            if at > tests && text.contains(".listen(") {
                self.import_a_server = true;
                continue;
            }
            if text.contains(".listen(") {
                self.mocked.extend(
                    address::listened_on(&text).into_iter().chain(address::constants(&text)),
                );
            }
            self.read(&path.display().to_string(), &text);
            let import = pattern!(r#"(?:from|require\(|import\(?)\s*['"](\.[^'"]+)['"]"#);
            for found in import.captures_iter(&text).filter(|_| at <= tests) {
                let target = files::join(path.parent().unwrap_or(here()), &found[1]);
                let target =
                    files::script_named(here(), &target.to_string_lossy()).unwrap_or(target);
                if paths.len() < 2 * MOST_FILES && !paths.contains(&target) {
                    paths.push(target);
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

fn is_test_file(path: &Path) -> bool {
    let path = path.to_string_lossy();
    let is_about_tests = pattern!(
        r"(?:^|[/._-])(?:tests?|specs?|e2e|smoke|cy|cypress|conftest|integration)(?:[/._-]|$)"
    );
    let is_code =
        pattern!(r"\.(?:[cm]?[jt]sx?|py|rb|rs|go|sh|bats|hurl|http)$|(?:^|/)\.env\.[^/]*$");
    is_about_tests.is_match(&path) && is_code.is_match(&path)
}
