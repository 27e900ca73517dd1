//! The processes of a Procfile.dev or a Procfile.

use std::path::Path;

use crate::config::{ConfigError, MOST_SERVICES, SourceFile, values};
use crate::init::draft::{Draft, Port, Service, port_variable};
use crate::init::project::{Project, here};
use crate::init::servers::{Server, takes_port};

pub fn read(project: &Project, draft: &mut Draft) -> Result<(), ConfigError> {
    let Some(file) = ["Procfile.dev", "Procfile"].into_iter().find(|it| Path::new(it).is_file())
    else {
        return Ok(());
    };
    let text = SourceFile::read(Path::new(file))?.text;
    if text.trim_end().contains('\r') {
        let problem = format!("cannot read {file}: its lines end in lone carriage returns");
        return Err(ConfigError::new(problem).help("save it with LF or CRLF line ends"));
    }
    draft.services =
        parse(&text).map_err(|why| ConfigError::new(format!("cannot read {file}: {why}")))?;
    draft.names = draft.services.iter().map(|it| (port_variable(&it.name), 1)).collect();
    let has_release = draft.services.iter().any(|service| service.name == "release");
    for service in &mut draft.services {
        if service.name == "release" {
            service.oneshot = true;
            continue;
        }

        let server = Server::of(project, here(), &service.command);
        // A worker's `-p 6379` is the port of the server that it calls.
        let is_client = ["worker", "job", "queue"].iter().any(|it| service.name.contains(it));
        if service.name == "web"
            || takes_port(&service.command)
            || (server.port.is_some() && !is_client)
        {
            service.port = Port::Undecided;
        } else {
            let note = "guess: it has no port, so it is ready once started; `ready = \"log:TEXT\"` waits for a line";
            service.notes.push(note.to_owned());
        }
        service.after.extend(has_release.then(|| "release".to_owned()));
    }
    if Path::new(".env").is_file() {
        draft.env_files.push(".env".to_owned());
        draft
            .notes
            .push("guess: the processes need .env, which foreman and honcho load".to_owned());
    }
    draft.credit(file);
    Ok(())
}

fn parse(text: &str) -> Result<Vec<Service>, String> {
    let mut services: Vec<Service> = Vec::new();
    let lines = text.lines().map(str::trim).zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
        let (name, command) = (line.split_once(':').filter(|(_, command)| !command.is_empty()))
            .ok_or(format!("line {number} is not `name: command`"))?;
        let name = values::name(name.trim()).map_err(|why| format!("line {number}: {why}"))?;
        if services.iter().any(|service| service.name == name) {
            return Err(format!("line {number} names {name} a second time"));
        }
        if services.len() == MOST_SERVICES {
            return Err(format!("it has more than {MOST_SERVICES} processes"));
        }
        services.push(Service::new(&name, command.trim(), here()));
    }
    Ok(services)
}
