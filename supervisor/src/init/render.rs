//! Writing a draft as TOML.

use super::draft::{Container, Draft, Env, Port, Service};
use super::text::shell;
use crate::model::single_line;

const HEADER: &str = "\
# `neo-harness run` starts these services, waits until they serve, runs the test, and stops them.
# `neo-harness schema` describes every key.
";

const EXAMPLE_SERVICE: &str = "
# [services.web]
# command = \"./server --port $PORT\"
# port = \"auto\"   # a free port: $PORT here, and $WEB_PORT for the others and the test
# ready = \"tcp\"   # or a URL such as \"http://localhost:${PORT}/health\", or \"log:listening\"
";

const EXAMPLE_TEST: &str = "
# With no test, `neo-harness run` holds the services until Ctrl-C.
[test]
# command = \"curl -fsS http://localhost:$WEB_PORT/\"
";

pub fn toml(draft: &Draft) -> String {
    let mut text = HEADER.to_owned();
    for (heading, items) in
        [("Look over", &draft.doubts), ("Before the first run", &draft.user_steps)]
    {
        if !items.is_empty() {
            text += &format!("#\n# {heading}:\n");
            text += &comments(items.iter().map(|item| format!("- {item}")));
        }
    }
    let mut top = comments(&draft.notes);
    top.extend(draft.compose.iter().map(|value| format!("compose = {value}\n")));
    top += &(list("path", &draft.path) + &list("env_file", &draft.env_files) + &env(&draft.env));
    if !top.is_empty() {
        text += &format!("\n{top}");
    }
    for Container { name, opened, .. } in &draft.containers {
        text.extend(opened.map(|port| format!("\n[services.{name}]\nport = \"{port}:{port}\"\n")));
    }
    for choice in &draft.choices {
        text += &format!("\n{}{}", comments(&choice.notes), comments(service(choice).lines()));
    }
    text.extend(
        draft.services.iter().map(|it| format!("\n{}{}", comments(&it.notes), service(it))),
    );
    if draft.services.is_empty() && draft.choices.is_empty() && draft.compose.is_none() {
        text += EXAMPLE_SERVICE;
    }
    match &draft.test {
        Some(test) => {
            let (notes, command) =
                (comments(&test.notes), quoted(&passing_arguments(&test.command)));
            let choice = comments(test.choice.iter().map(|it| format!("command = {}", quoted(it))));
            format!("{text}\n{notes}[test]\ncommand = {command}\n{choice}{}", env(&test.env))
        }
        None => text + EXAMPLE_TEST,
    }
}

/// `neo-harness test` appends its arguments, and npm keeps for itself those before a `--`.
fn passing_arguments(text: &str) -> String {
    let takes_them = shell::commands(text).pop().is_some_and(|last| {
        last.program() == "npm"
            && text.ends_with(&last.text)
            && !last.words.iter().any(|word| word == "--")
    });
    format!("{text}{}", if takes_them { " --" } else { "" })
}

fn service(service: &Service) -> String {
    let Service { name, command, cwd, .. } = service;
    let mut text = match service.image {
        Some(image) => format!("[services.{name}]\nimage = {}\n", quoted(image)),
        None => format!("[services.{name}]\ncommand = {}\n", quoted(command)),
    };
    if !cwd.as_os_str().is_empty() {
        text += &format!("cwd = {}\n", quoted(&cwd.to_string_lossy()));
    }
    text += &env(&service.env);
    if service.oneshot {
        text += "oneshot = true\n";
    }
    match service.port {
        Port::None => {}
        Port::Undecided | Port::Auto => text += "port = \"auto\"\n",
        Port::Inside(port) => text += &format!("port = \"auto:{port}\"\n"),
        Port::Fixed(port) => text += &format!("port = {port}\n"),
    }
    let probes: Vec<_> = service.ready.iter().map(|it| probe(it, service.status)).collect();
    match probes.as_slice() {
        [] => {}
        [only] => text += &format!("ready = {only}\n"),
        several => text += &format!("ready = [{}]\n", several.join(", ")),
    }
    text + &list("after", &service.after)
}

fn probe(probe: &str, status: Option<u16>) -> String {
    let mut options = String::new();
    if let Some(status) = status.filter(|_| probe.starts_with("http")) {
        options += &format!(", status = [{status}]");
    }
    // A development server signs its own certificate.
    if probe.starts_with("https://localhost") {
        options += ", insecure = true";
    }
    match options.is_empty() {
        true => quoted(probe),
        false => format!("{{ http = {}{options} }}", quoted(probe)),
    }
}

fn env(env: &Env) -> String {
    let pairs: Vec<_> = env.iter().map(|(name, it)| format!("{name} = {}", quoted(it))).collect();
    if pairs.is_empty() { String::new() } else { format!("env = {{ {} }}\n", pairs.join(", ")) }
}

fn list(key: &str, items: &[String]) -> String {
    let items: Vec<_> = items.iter().map(|item| quoted(item)).collect();
    if items.is_empty() { String::new() } else { format!("{key} = [{}]\n", items.join(", ")) }
}

fn comments(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let comment = |line: &str| format!("# {}\n", single_line(line.replace('\n', " ").as_bytes()));
    lines.into_iter().map(|line| comment(line.as_ref())).collect()
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}
