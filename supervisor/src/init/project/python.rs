//! A Django, FastAPI or Flask app, and how its commands are called.

use std::path::{Path, PathBuf};

use super::files::{self, here};
use crate::init::text::{pattern, shell};

const MANIFESTS: &str = "pyproject.toml requirements.txt requirements/base.txt Pipfile";
const MOST_FILES: usize = 500;

pub struct PythonApp {
    pub framework: Framework,
    /// The file that shows it.
    pub file: PathBuf,
    /// The text of the files that list its dependencies, in lower case.
    manifests: String,
}

pub enum Framework {
    Django,
    /// With the arguments that name the app to uvicorn.
    FastApi(String),
    /// With the value of `--app`.
    Flask(String),
}

impl PythonApp {
    pub fn find() -> Option<Self> {
        let texts = MANIFESTS.split(' ').filter_map(|name| files::read(Path::new(name)));
        let manifests = Vec::from_iter(texts).join("\n").to_lowercase();
        // With no manifest, a file further down may be anything, such as an example.
        let depth = if manifests.is_empty() { 1 } else { 4 };
        let is_aside = pattern!(r"(?:^|/)(?:tests?|docs?|examples?|conftest)[/_.]");
        let mut paths = files::below(here());
        paths.retain(|path| {
            path.extension().is_some_and(|it| it == "py")
                && path.components().count() <= depth
                && !is_aside.is_match(&path.to_string_lossy())
        });
        let django = paths.iter().find(|path| {
            path.ends_with("manage.py") && files::read(path).is_some_and(|it| it.contains("django"))
        });
        let (file, framework) = django
            .map(|path| (path, Framework::Django))
            .or_else(|| paths.iter().take(MOST_FILES).find_map(|it| Some((it, app_in(it)?))))?;
        Some(Self { framework, file: file.clone(), manifests })
    }

    pub fn depends_on(&self, name: &str) -> bool {
        let lines = self.manifests.lines().filter_map(|line| line.split('#').next());
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '-';
        lines.flat_map(|line| line.split(is_separator)).any(|word| word == name)
    }

    /// The program that is there once the dependencies are installed.
    pub fn program(&self) -> &'static str {
        match self.framework {
            Framework::Django => "django-admin",
            Framework::FastApi(_) => "uvicorn",
            Framework::Flask(_) => "flask",
        }
    }

    pub fn server(&self) -> String {
        self.run(&match &self.framework {
            // The harness restarts it after an edit, and knows when that is done.
            Framework::Django => self.manage("runserver --noreload $PORT"),
            Framework::FastApi(app) => format!("uvicorn {app} --port $PORT"),
            Framework::Flask(app) => format!("flask --app {app} run --port $PORT"),
        })
    }

    pub fn migration(&self) -> Option<String> {
        let has = |file: &str| Path::new(file).is_file();
        Some(self.run(&match &self.framework {
            Framework::Django => self.manage("migrate --noinput"),
            _ if has("alembic.ini") => "alembic upgrade head".to_owned(),
            Framework::Flask(app) if has("migrations/alembic.ini") => {
                format!("flask --app {app} db upgrade")
            }
            _ => return None,
        }))
    }

    /// The command for all of the project's tests, if there is a sign of any.
    pub fn tests(&self) -> Option<String> {
        match self.framework {
            _ if self.depends_on("pytest") => Some(self.run("python3 -m pytest")),
            Framework::Django => Some(self.run(&self.manage("test --noinput"))),
            _ => None,
        }
    }

    /// The tool that keeps its virtual environment outside the project, if any.
    pub fn runner(&self) -> Option<&'static str> {
        let locks = [("poetry.lock", "poetry"), ("Pipfile.lock", "pipenv")];
        locks.into_iter().find(|(lock, _)| Path::new(lock).is_file()).map(|(_, tool)| tool)
    }

    fn run(&self, command: &str) -> String {
        self.runner().map_or(command.to_owned(), |tool| format!("{tool} run {command}"))
    }

    fn manage(&self, arguments: &str) -> String {
        format!("python3 {} {arguments}", shell::quote(&self.file.to_string_lossy()))
    }
}

fn app_in(path: &Path) -> Option<Framework> {
    let code = files::read(path)?;
    let made = pattern!(r"(?m)^([ \t]*)(\w+)(?:: *\w+)? *= *(?:\w+\.)?(FastAPI|Flask)\(");
    let made = made.captures(&code)?;
    let is_factory = !made[1].is_empty();
    if is_factory && !code.contains("def create_app(") {
        return None;
    }
    let name = if is_factory { "create_app" } else { &made[2] };
    let module = path.with_extension("").to_string_lossy().replace('/', ".");
    let module = module.trim_end_matches(".__init__");
    if &made[3] == "Flask" {
        return Some(Framework::Flask(shell::quote(&format!("{module}:{name}"))));
    }
    let inner = module.strip_prefix("src.").filter(|_| !Path::new("src/__init__.py").exists());
    let app = shell::quote(&format!("{}:{name}", inner.unwrap_or(module)));
    let dir = if inner.is_some() { " --app-dir src" } else { "" };
    Some(Framework::FastApi(format!("{app}{dir}{}", if is_factory { " --factory" } else { "" })))
}
