//! Servers beside `wait-on ADDRESS && TEST`, under concurrently, `run-p` or the shell's `&`.

use super::script_stack::{ScriptStack, is_test_name};
use crate::init::draft::Service;
use crate::init::project::here;
use crate::init::servers::{Server, is_build};
use crate::init::text::shell::{self, Command};
use crate::init::text::{address, pattern};

const OPTIONS: &str = "-c --config -H --header --status-codes -d --delay --httpTimeout -i --interval \
                       -s --simultaneous -t --timeout --tcpTimeout -w --window";

/// One of the commands that run side by side.
struct Task {
    /// What it waits for before `command`.
    awaited: Vec<String>,
    command: String,
}

pub fn read(stack: &mut ScriptStack<'_>, commands: &[Command]) -> Option<usize> {
    let (texts, used) = side_by_side(stack, commands)?;
    let mut tasks: Vec<_> = texts.iter().map(|text| task(stack, text)).collect();
    let waiting = || tasks.iter().enumerate().rev().filter(|(_, task)| !task.awaited.is_empty());
    let named = waiting().find(|(_, task)| is_test_name(&task.command));
    let (at, _) = named.or_else(|| waiting().next().filter(|_| stack.is_named_as_test))?;
    let test = tasks.remove(at);
    if tasks.is_empty() {
        return None;
    }
    let mut probes: Vec<_> =
        tasks.iter().chain([&test]).flat_map(|it| it.awaited.clone()).collect();
    probes.sort();
    probes.dedup();
    if !stack.project.affords(tasks.len() * (tasks.len() + probes.len()) * probes.len().max(1)) {
        return None;
    }
    match share_out(stack, &tasks, &probes) {
        Some(shares) => add_each(stack, &tasks, shares),
        None => add_as_one(stack, &texts, at, probes),
    }
    stack.set_test(&test.command);
    Some(used)
}

fn side_by_side(stack: &ScriptStack<'_>, commands: &[Command]) -> Option<(Vec<String>, usize)> {
    let first = commands.first()?.tool();
    if ["concurrently", "conc", "run-p"].contains(&first.program()) {
        return Some((stack.project.tasks(here(), &first), 1));
    }
    let background = commands.iter().take_while(|command| command.operator == "&").count();
    let (servers, rest) = commands.split_at(background);
    // What follows a `;` is a `kill`, which is the harness's job now.
    let length =
        rest.iter().position(|command| command.operator == ";").map_or(rest.len(), |at| at + 1);
    let texts =
        servers.iter().map(|server| server.text.clone()).chain([shell::join(&rest[..length])]);
    (background > 0).then(|| (texts.collect(), background + length))
}

fn task(stack: &mut ScriptStack<'_>, text: &str) -> Task {
    let script = stack.call_in(text).map(|call| call.text());
    let mut commands = shell::commands(script.as_deref().unwrap_or(text));
    let mut awaited = Vec::new();
    while commands.len() > 1 && stack.project.affords(commands.len()) {
        let called = stack.call_in(&commands[0].text).map(|call| shell::commands(&call.text()));
        let wait = match called.as_deref() {
            Some([only]) => only.tool(),
            _ => commands[0].tool(),
        };
        if wait.program() != "wait-on" {
            break;
        }
        awaited.extend(wait.operands(OPTIONS).into_iter().map(|it| probe(&stack.address(it))));
        commands.remove(0);
    }
    let command = if awaited.is_empty() { text.to_owned() } else { shell::join(&commands) };
    Task { awaited, command }
}

/// wait-on takes a resource with no prefix for a file.
fn probe(resource: &str) -> String {
    match pattern!(r"^(?:https?(?:-\w+)?|tcp|file|socket|command):|^\$").is_match(resource) {
        true => address::probe_of_url(resource),
        false => format!("file:{resource}"),
    }
}

/// Each task's probes, unless it is unclear who serves one.
fn share_out(
    stack: &ScriptStack<'_>,
    tasks: &[Task],
    probes: &[String],
) -> Option<Vec<Vec<String>>> {
    let servers: Vec<_> =
        tasks.iter().map(|it| Server::of(stack.project, here(), &it.command)).collect();
    let ports: Vec<_> = probes.iter().filter_map(|probe| address::port_of(probe)).collect();
    let only_builds = |at: usize| {
        !servers[at].listens
            && stack.project.programs(here(), &tasks[at].command).iter().any(is_build)
    };
    let mut shares = vec![Vec::new(); tasks.len()];
    for probe in probes {
        let port = address::port_of(probe);
        let possible = || (0..tasks.len()).filter(|&at| !tasks[at].awaited.contains(probe));
        let mut owners: Vec<_> =
            possible().filter(|&at| port.is_some() && servers[at].port == port).collect();
        if owners.is_empty() {
            let is_matched = |at: usize| servers[at].port.is_some_and(|own| ports.contains(&own));
            let may_own = |&at: &usize| {
                tasks.len() == 1 || !(is_matched(at) || (port.is_some() && only_builds(at)))
            };
            owners = possible().filter(may_own).collect();
        }
        let [owner] = owners[..] else { return None };
        shares[owner].push(probe.clone());
    }
    Some(shares)
}

fn add_each(stack: &mut ScriptStack<'_>, tasks: &[Task], shares: Vec<Vec<String>>) {
    let first = stack.draft.services.len();
    for (task, ready) in tasks.iter().zip(shares) {
        let mut service = stack.server(&task.command, ready);
        if service.ready.is_empty() {
            service
                .notes
                .push("guess: nothing waits for it, so it is ready once started".to_owned());
        }
        stack.draft.add(service);
    }
    let services = &mut stack.draft.services[first..];
    for (at, task) in tasks.iter().enumerate() {
        let is_awaited = |other: &&Service| other.ready.iter().any(|it| task.awaited.contains(it));
        let names: Vec<_> = services.iter().filter(is_awaited).map(|it| it.name.clone()).collect();
        services[at].after.extend(names);
    }
}

/// A probe must be answered by its own service, so a wrong guess would fail the run.
fn add_as_one(stack: &mut ScriptStack<'_>, texts: &[String], test: usize, probes: Vec<String>) {
    let servers = texts.iter().enumerate().filter(|(at, _)| *at != test);
    let command = servers.map(|(_, text)| format!("{text} & ")).collect::<String>() + "wait";
    let mut service = stack.server(&command, probes);
    let note = "guess: these are one service, since it is unclear which serves what; split them if you know";
    service.notes.push(note.to_owned());
    stack.draft.add(service);
}
