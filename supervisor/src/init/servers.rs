//! What a command serves: on which port, and whether from a build.

use std::path::{Path, PathBuf};

use super::project::{Program, Project, files};
use super::text::{address, javascript, pattern, shell};

/// The start of a command line, the default port, and the options that choose another. With no
/// options, the program reads `PORT`. The first match counts.
const KNOWN: &[(&str, u16, &str)] = &[
    ("vite preview", 4173, "--port $PORT --strictPort"),
    ("vite", 5173, "--port $PORT --strictPort"),
    ("react-router dev", 5173, "--port $PORT --strictPort"),
    ("remix vite:dev", 5173, "--port $PORT --strictPort"),
    ("astro", 4321, "--port $PORT"),
    ("ng serve", 4200, "--port $PORT"),
    ("gatsby develop", 8000, "--port $PORT"),
    ("gatsby serve", 9000, "--port $PORT"),
    ("docusaurus", 3000, "--port $PORT"),
    ("webpack serve", 8080, "--port $PORT"),
    ("webpack-dev-server", 8080, "--port $PORT"),
    ("vue-cli-service serve", 8080, "--port $PORT"),
    ("parcel", 1234, "--port $PORT"),
    ("wrangler dev", 8787, "--port $PORT"),
    ("next", 3000, ""),
    ("nuxt", 3000, ""),
    ("nuxi", 3000, ""),
    ("react-scripts start", 3000, ""),
    ("react-router-serve", 3000, ""),
    ("serve", 3000, ""),
    ("http-server", 8080, ""),
    ("rails server", 3000, ""),
    ("rails s", 3000, ""),
    ("python manage.py runserver", 8000, "$PORT"),
    ("python3 manage.py runserver", 8000, "$PORT"),
    ("uvicorn", 8000, "--port $PORT"),
    ("flask run", 5000, "--port $PORT"),
];

#[derive(Default)]
pub struct Server {
    /// The port that it takes when nothing tells it another.
    pub port: Option<u16>,
    /// Whether setting `PORT` would not move it.
    pub ignores_port: bool,
    /// Whether the user wrote the port on its command line.
    pub is_written: bool,
    /// The program, and the options that make it use `$PORT`.
    pub port_options: Option<(String, &'static str)>,
    /// Whether there is a sign that it listens at all.
    pub listens: bool,
    /// Whether it starts programs side by side, which cannot share one `PORT`.
    pub is_several: bool,
    /// The directory of the package whose build it serves, unless it runs that build itself.
    pub needs_build: Option<PathBuf>,
}

impl Server {
    pub fn of(project: &Project, dir: &Path, command: &str) -> Self {
        let programs = project.programs(dir, command);
        let mut server = Self::default();
        for program in &programs {
            server.note(project, program);
        }
        if let Some(port) = programs.iter().rev().find_map(|it| written_port(project, it)) {
            (server.port, server.ignores_port, server.listens) = (Some(port), true, true);
            server.is_written = true;
        } else if let Some(port) =
            programs.iter().find_map(|it| address::defaults_of_port(&it.command.text).next())
        {
            (server.port, server.ignores_port, server.listens) = (Some(port), false, true);
        } else if programs.iter().any(|it| takes_port(&it.command.text)) {
            (server.ignores_port, server.listens) = (false, true);
        }
        if programs.iter().any(is_build) {
            server.needs_build = None;
        }
        server
    }

    fn note(&mut self, project: &Project, program: &Program) {
        let (line, calls) = (program.line(), project.calls(&program.dir, &program.command));
        self.is_several |= calls.len() > 1
            || program.command.operator == "&"
            || pattern!(r"^(?:concurrently|conc|run-p) |^npm-run-all.* (?:-p|--parallel)")
                .is_match(&line);
        // Ruby's `vite` has a port and a config of its own.
        let is_ruby_vite = pattern!(r"^(?:bin/|bundle exec )vite").is_match(&program.command.text);
        if !calls.is_empty() || is_build(program) || is_ruby_vite {
            return;
        }
        let code = entry_files(project, program);
        let serves_a_build = pattern!(
            r"^(?:next start|(?:vite|astro|nuxt|nuxi) preview|nuxt start|(?:gatsby|docusaurus) serve)|^(?:node|bun|\S*serve\S*|sirv) (?:.* )?(?:\./)?(?:dist|build|out|\.output|\.next)(?:/| |$)"
        );
        let is_generated = |path: &PathBuf| {
            let path = path.strip_prefix(&program.dir).unwrap_or(path);
            path.starts_with("dist") || path.starts_with("build")
        };
        if serves_a_build.is_match(&line) || code.iter().any(|it| is_generated(it) || !it.exists())
        {
            self.needs_build = Some(program.dir.clone());
        }
        if let Some((start, port, options)) = known(&line) {
            self.listens = true;
            self.port = configured_port(&program.dir, start).or(Some(port));
            self.ignores_port = !options.is_empty();
            let name = program.command.tool().program().to_owned();
            self.port_options = Some((name, options)).filter(|_| !options.is_empty());
        } else if !code.is_empty() || line.starts_with("nest start") {
            self.note_code(&program.dir, code);
        }
    }

    /// A program of the project's own says in its source where it listens.
    fn note_code(&mut self, dir: &Path, mut paths: Vec<PathBuf>) {
        if !paths.iter().any(|path| path.is_file()) {
            let stems = ["src/main", "src/server", "src/index", "src/app", "server", "index"];
            paths = stems.iter().filter_map(|stem| files::script_named(dir, stem)).collect();
        }
        let texts = paths.iter().filter_map(|path| files::read(path));
        let code: String = texts.map(|text| javascript::without_comments(&text)).collect();
        if !pattern!(r"\b(?:listen|serve|serve_forever)\(|\bPORT\b").is_match(&code) {
            return;
        }
        let reads_port =
            pattern!(r#"env\w*\W+(?:get\W+)?PORT\b|\bPORT\b.*\benv\b"#).is_match(&code);
        let dotenv = files::read(&dir.join(".env")).filter(|_| reads_port).unwrap_or_default();
        let port = (dotenv.lines().find_map(address::in_arguments))
            .or_else(|| address::defaults_of_port(&code).next())
            .or_else(|| address::listened_on(&code))
            .or_else(|| address::constants(&code).next().filter(|_| !reads_port));
        self.listens = true;
        if port.is_some() {
            (self.port, self.ignores_port) = (port, !reads_port);
        }
    }
}

fn known(line: &str) -> Option<(&'static str, u16, &'static str)> {
    let does_a_job =
        pattern!(r"^\S+ (?:build|check|generate|lint|prepare|sync|test|typecheck|typegen)\b");
    let is_match = |start: &str| format!("{line} ").starts_with(&format!("{start} "));
    KNOWN.iter().copied().find(|(start, ..)| is_match(start) && !does_a_job.is_match(line))
}

/// Whether the program is known to serve until it is stopped.
pub fn is_server(program: &Program) -> bool {
    let line = program.line();
    known(&line).is_some() || line.starts_with("nest start")
}

pub fn takes_port(command: &str) -> bool {
    pattern!(r"\$\{?PORT\b").is_match(command)
}

pub fn is_build(program: &Program) -> bool {
    pattern!(r"^(?:\S+ (?:run )?)?build(?:[: ]|$)|^tsc(?: |$)").is_match(&program.line())
}

fn written_port(project: &Project, program: &Program) -> Option<u16> {
    let package = project.package(&program.dir);
    let text = shell::substitute(&program.command.text, |name, _| {
        package.as_ref().and_then(|it| it.variable(name)).unwrap_or_else(|| format!("${name}"))
    });
    let is_other = ["wait-on", "concurrently", "conc"].contains(&program.command.program());
    address::in_arguments(&text.replace(['"', '\''], "")).filter(|_| !is_other)
}

fn configured_port(dir: &Path, known: &str) -> Option<u16> {
    let (stem, section) = match known {
        "vite preview" => ("vite.config", "preview"),
        "vite" | "react-router dev" | "remix vite:dev" => ("vite.config", "server"),
        "astro" => ("astro.config", "server"),
        "webpack serve" | "webpack-dev-server" => ("webpack.config", "devServer"),
        _ => return None,
    };
    let code = javascript::without_comments(&files::read(&files::script_named(dir, stem)?)?);
    let port = *javascript::fields(javascript::properties(&code, section).first()?).get("port")?;
    javascript::Evaluator::new(&code, false).text(port)?.parse().ok()
}

/// The source files that an interpreter is given.
fn entry_files(project: &Project, program: &Program) -> Vec<PathBuf> {
    let interpreter = pattern!(r"^(?:node|nodemon|tsx|ts-node(?:-dev)?|bun|deno|python3?|ruby)$");
    if !interpreter.is_match(program.command.program()) {
        return Vec::new();
    }
    let path_of = |word: &str| match word {
        "." => {
            let package = project.package(&program.dir)?;
            Some(files::join(&program.dir, package.manifest["main"].as_str().unwrap_or("index.js")))
        }
        _ => {
            let path = files::join(&program.dir, word);
            let is_source = pattern!(r"\.(?:[cm]?[jt]s|py|rb)$").is_match(word) || path.is_file();
            let is_built = word.starts_with("dist/") || word.starts_with("build/");
            if is_source || is_built { Some(path) } else { files::script_named(&program.dir, word) }
        }
    };
    program.command.operands("-r --require --import -e").into_iter().filter_map(path_of).collect()
}
