//! The servers in Playwright's `webServer`.

use crate::init::draft::{Draft, Port, Service, literal};
use crate::init::project::{PlaywrightConfig, Project, files, here};
use crate::init::servers::Server;
use crate::init::text::javascript::{self, Evaluator};
use crate::init::text::{address, is_identifier};

pub fn read(project: &Project, draft: &mut Draft) {
    let programs = project.programs(here(), draft.test.as_ref().map_or("", |test| &test.command));
    let Some(config) = programs.iter().find_map(PlaywrightConfig::of) else { return };
    let evaluator = config.evaluator();
    let objects = config.web_servers(&evaluator).into_iter();
    let services: Option<Vec<_>> =
        objects.map(|it| service(project, &config, &evaluator, it)).collect();
    let mut after = Vec::new();
    for service in services.unwrap_or_default() {
        after = vec![draft.add(Service { after, ..service })];
        draft.credit(&config.path.to_string_lossy());
    }
}

fn service<'a>(
    project: &Project,
    config: &PlaywrightConfig,
    evaluator: &Evaluator<'a>,
    object: &'a str,
) -> Option<Service> {
    let fields = javascript::fields(object);
    let text = |key: &str| evaluator.text(fields.get(key)?);
    let cwd = match fields.get("cwd") {
        Some(_) => files::join(config.dir(), &text("cwd")?),
        None => config.dir().to_owned(),
    };
    let name = text("name").map_or("web".to_owned(), |name| name.to_lowercase());
    let mut service = Service::new(&name, &text("command")?, &cwd);
    service.notes.push(format!("From `webServer` in {}.", config.path.display()));
    let probe = match text("url") {
        Some(url) => literal(&address::probe_of_url(&url)),
        None => format!("tcp:{}", text("port")?.parse::<u16>().ok()?),
    };
    let env = fields.get("env").and_then(|env| evaluator.resolve(env)).unwrap_or("");
    for (name, value) in javascript::fields(env).into_iter().filter(|(name, _)| is_identifier(name))
    {
        match evaluator.text(value) {
            // It only hands the caller's variable on.
            Some(text) if text.is_empty() => {}
            Some(text) => drop(service.env.insert(name.to_owned(), literal(&text))),
            None => service
                .notes
                .push(format!("guess: it can do without {name}, whose value is computed")),
        }
    }
    if !Server::of(project, &cwd, &service.command).is_several {
        service.port = address::port_of(&probe).map_or(Port::None, Port::Fixed);
    }
    service.ready.push(probe);
    Some(service)
}
