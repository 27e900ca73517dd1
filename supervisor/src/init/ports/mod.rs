//! Choosing each server's port, so that the tests reach it and no other server.

mod in_tests;

use std::collections::HashSet;

pub use in_tests::TestPorts;

use super::draft::{Draft, Port, Service, port_variable};
use super::project::{Project, here};
use super::servers::Server;

const MOST_GUARDS: usize = 20;

pub fn settle(project: &Project, draft: &mut Draft) {
    let tests = TestPorts::find(project, draft);
    let undecided =
        (0..draft.services.len()).filter(|&at| draft.services[at].port == Port::Undecided);
    let server_at =
        |at: usize| (at, Server::of(project, &draft.services[at].cwd, &draft.services[at].command));
    let mut servers: Vec<_> = undecided.map(server_at).collect();
    let is_visited = |server: &Server| server.port.is_some_and(|it| tests.fixed.contains_key(&it));
    servers.sort_by_key(|(at, server)| (!is_visited(server), draft.services[*at].name != "web"));
    // Tests and other servers may know a port in a way that was not found.
    let needs_no_port = draft.test.is_none() || tests.reads("WEB_PORT");
    let may_move = servers.len() == 1 && needs_no_port;
    let mut taken = served(draft);
    for (at, server) in &servers {
        let service = &mut draft.services[*at];
        let told = (server.port_options.as_ref().filter(|_| server.ignores_port)).and_then(
            |(program, options)| {
                project.with_arguments(&service.cwd, &service.command, program, options)
            },
        );
        let can_move = !server.is_several && (!server.ignores_port || told.is_some());
        let (port, note) = choose(server, &tests, &taken, can_move, may_move);
        if let Some(command) =
            told.filter(|_| can_move && Some(port) != server.port.map(Port::Fixed))
        {
            service.command = command;
        }
        service.notes.push(note);
        match port {
            Port::Fixed(port) if server.is_several => {
                (service.port, service.ready) = (Port::None, vec![format!("tcp:{port}")]);
            }
            _ => service.port = port,
        }
        taken.extend(service.checked_ports());
    }
    tell_the_test(&tests, draft);
    guard_the_rest(&tests, draft);
}

fn served(draft: &Draft) -> HashSet<u16> {
    let own = draft.services.iter().flat_map(Service::checked_ports);
    own.chain(draft.compose_ports.iter().copied()).collect()
}

fn choose(
    server: &Server,
    tests: &TestPorts,
    taken: &HashSet<u16>,
    can_move: bool,
    may_move: bool,
) -> (Port, String) {
    let own = server.port.filter(|port| !taken.contains(port));
    let is_served = tests.fixed.keys().any(|port| taken.contains(port));
    let shared = own.filter(|port| tests.fixed.contains_key(port));
    let wanted = tests.fixed.keys().copied().find(|port| !taken.contains(port));
    let is_free_to_move = can_move || server.port.is_none();
    match (shared.or(wanted.filter(|_| is_free_to_move && !is_served)), own) {
        (Some(port), _) => {
            let guess = if Some(port) == own { "" } else { "guess: " };
            (Port::Fixed(port), format!("{guess}the port is fixed, since {} uses it", tests.fixed[&port]))
        }
        (None, Some(port)) if !(can_move && may_move && !server.is_written) => {
            (Port::Fixed(port), "guess: its usual port is kept, since others may rely on it".to_owned())
        }
        _ => (Port::Auto, "guess: it listens on $PORT, a free port that the others and the test get as $<NAME>_PORT".to_owned()),
    }
}

fn tell_the_test(tests: &TestPorts, draft: &mut Draft) {
    if let Some((url, place)) = &tests.remote {
        let url = crate::model::hide_passwords(url);
        draft.user_steps.push(format!("point {place} at this stack: it tests {url}"));
    }
    let Some(server) = draft.main_server() else { return };
    let is_meant = server.checked_ports().iter().any(|port| tests.fixed.contains_key(port));
    let name = server.name.clone();
    let Some(test) = &mut draft.test else { return };
    let port = format!("${{{}}}", port_variable(&name));
    for (variable, value) in [("BASE_URL", format!("http://localhost:{port}")), ("PORT", port)] {
        // A default of the tests' own may have a path, which this would lose.
        let is_needed = (variable == "PORT" && is_meant) || tests.fixed.is_empty();
        if is_needed && tests.reads(variable) && !draft.env.contains_key(variable) {
            test.env.insert(variable.to_owned(), value);
            test.notes.push(format!("guess: the tests read {variable} to find {name}"));
        }
    }
}

/// A step with a port fails the run if a stranger listens there.
fn guard_the_rest(tests: &TestPorts, draft: &mut Draft) {
    if draft.test.is_none() {
        return;
    }
    let served = served(draft);
    let mut rest = tests.fixed.iter().filter(|(port, _)| !served.contains(*port));
    let mut guards = Vec::new();
    for (&port, place) in rest.by_ref().take(MOST_GUARDS) {
        let notes = vec![
            format!("guess: {place} uses port {port}, which no service here is known to serve."),
            "This fails the run if a stranger listens there. Replace it with the service, if any."
                .to_owned(),
        ];
        let step = Service::step(&format!("nobody-on-{port}"), "true", here());
        guards.push(draft.add(Service { port: Port::Fixed(port), notes, ..step }));
    }
    // One of the servers may open such a port after all.
    for server in draft.services.iter_mut().filter(|service| !service.oneshot) {
        server.after.extend_from_slice(&guards);
    }
    if let count @ 1.. = rest.count() {
        draft.notes.push(format!("The tests name {count} more ports, which nothing here checks."));
    }
}
