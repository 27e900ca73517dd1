//! A `start` or `dev` script, here or in the members of a workspace.

use crate::init::draft::{Draft, Port, Service};
use crate::init::harm;
use crate::init::ports::TestPorts;
use crate::init::project::{Package, Project};
use crate::init::servers::Server;
use crate::init::text::pattern;

pub fn read(project: &Project, draft: &mut Draft) {
    let tests = TestPorts::find(project, draft);
    let server_of = |package| server_of(project, package, &tests);
    let root = project.root().and_then(server_of);
    let members: Vec<_> =
        project.members().filter_map(server_of).filter(|(_, it)| it.listens).collect();
    // A script that starts the members would give them all one PORT.
    let is_own = |(service, server): &(Service, Server)| {
        let programs = project.programs(&service.cwd, &service.command);
        members.is_empty() || (server.listens && programs.iter().all(|it| it.dir == service.cwd))
    };
    let chosen = root.filter(is_own).map_or(members, |root| vec![root]);
    for (mut service, server) in chosen {
        let doubt = harm::of(project, &service.cwd, &service.command).or_else(|| {
            (!server.listens).then(|| "it shows no sign of listening on a port".to_owned())
        });
        if let Some(doubt) = doubt {
            service.name = draft.free_name(&service.name);
            draft.offer(format!("`{}` is left out, since {doubt}", service.command), service);
            continue;
        }
        for service in split(project, service, &server) {
            draft.add(service);
        }
        draft.credit("package.json");
    }
}

fn server_of(project: &Project, package: &Package, tests: &TestPorts) -> Option<(Service, Server)> {
    let names = ["start", "dev", "serve", "preview", "start:dev", "develop"].into_iter();
    let candidates = names.filter(|name| package.script(name).is_some()).filter_map(|name| {
        let command = project.manager.run(name);
        let programs = project.programs(&package.dir, &command);
        let last = programs.last().map(|program| program.line()).unwrap_or_default();
        let server = Server::of(project, &package.dir, &command);
        let only_compiles =
            pattern!(r"^(?:tsc|tsup|rollup|esbuild|unbuild|vite build)\b").is_match(&last);
        if programs.iter().any(|it| it.line().contains("neo-harness"))
            || (only_compiles && !server.listens)
        {
            return None;
        }
        let mut service = Service::new(package.short_name(), &command, &package.dir);
        service.port = Port::Undecided;
        service.notes.push(format!("guess: the `{name}` script starts the server to test"));
        Some((service, server))
    });
    candidates.min_by_key(|(service, server)| {
        let is_harmful = harm::of(project, &service.cwd, &service.command).is_some();
        let is_visited = server.port.is_some_and(|port| tests.fixed.contains_key(&port));
        (is_harmful, !server.listens, !is_visited)
    })
}

/// A service for each task, if the script only runs servers side by side.
fn split(project: &Project, service: Service, server: &Server) -> Vec<Service> {
    let programs = project.programs(&service.cwd, &service.command);
    let package = project.package(&service.cwd);
    let tasks = match programs.as_slice() {
        [_, runner, ..] if server.is_several && runner.command.operator.is_empty() => {
            let is_whole =
                runner.command.assignments.is_empty() && runner.command.env_files.is_empty();
            let is_parallel = ["concurrently", "run-p"].contains(&runner.command.program());
            if is_whole && is_parallel {
                project.tasks(&runner.dir, &runner.command)
            } else {
                Vec::new()
            }
        }
        _ => Vec::new(),
    };
    let part = |task: &String| {
        let listens = Server::of(project, &service.cwd, task).listens;
        let script =
            task.split(' ').find(|it| package.as_ref().is_some_and(|p| p.script(it).is_some()));
        let name = script.and_then(|it| it.rsplit(':').next()).unwrap_or(&service.name);
        let notes = service.notes.clone();
        listens.then(|| Service {
            port: Port::Undecided,
            notes,
            ..Service::new(name, task, &service.cwd)
        })
    };
    let parts: Option<Vec<_>> = tasks.iter().map(part).collect();
    parts.filter(|parts| !parts.is_empty()).unwrap_or_else(|| vec![service])
}
