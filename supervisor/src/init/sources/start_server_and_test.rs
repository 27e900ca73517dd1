//! `start-server-and-test [START] ADDRESS [START ADDRESS]... [TEST]`.

use super::script_stack::ScriptStack;
use crate::init::draft::Service;
use crate::init::text::shell::Command;
use crate::init::text::{address, pattern};

const OPTIONS: &str = "--expect --proxy-host --proxy-protocol --proxy-port --proxy-user --proxy-pass --proxy-password";

pub fn read(stack: &mut ScriptStack<'_>, commands: &[Command]) -> Option<usize> {
    let command = commands.first()?.tool();
    if !["start-server-and-test", "start-test", "server-test"].contains(&command.program()) {
        return None;
    }
    let is_address =
        |word: &str| pattern!(r"^(?:https?(?:-\w+)?://|tcp:|localhost|:?[\d$])\S*$").is_match(word);
    let words = match command.operands(OPTIONS)[..] {
        [address] => vec!["start", address, "test"],
        [address, test] if is_address(address) => vec!["start", address, test],
        [start, address] => vec![start, address, "test"],
        ref words if words.len() % 2 == 1 => words.to_vec(),
        _ => return None,
    };
    let (project, package) = (stack.project, stack.package);
    let command_of = |word: &str| match package.script(word) {
        Some(_) => project.manager.run(word),
        None => word.to_owned(),
    };
    let (test, servers) = words.split_last()?;
    let mut after = stack.last_step.clone();
    let status = command.option("--expect").and_then(|status| status.parse().ok());
    for pair in servers.chunks_exact(2) {
        let ready = stack.address(pair[1]).split('|').map(probe).collect();
        let server = Service { status, after, ..stack.server(&command_of(pair[0]), ready) };
        after = vec![stack.draft.add(server)];
    }
    // A missing `test` script would otherwise be the shell's `test`.
    if *test != "test" || package.script(test).is_some() {
        stack.set_test(&command_of(test));
    }
    Some(1)
}

/// `3000`, `:3000/health` and `localhost:3000` all mean HTTP.
fn probe(text: &str) -> String {
    let url = match text.trim_start_matches(':') {
        rest if pattern!(r"^\d+(?:/|$)").is_match(rest) => format!("http://localhost:{rest}"),
        _ if pattern!(r"^(?:localhost|127\.0\.0\.1|0\.0\.0\.0)").is_match(text) => {
            format!("http://{text}")
        }
        _ => text.to_owned(),
    };
    address::probe_of_url(&url)
}
