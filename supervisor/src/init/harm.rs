//! Commands that a draft must not run unasked.

use std::path::Path;

use super::draft::Draft;
use super::project::{Program, Project, files};
use super::text::{pattern, shell};

/// What harm the command would do, through any script that it calls.
pub fn of(project: &Project, dir: &Path, command: &str) -> Option<String> {
    let mut programs = project.programs(dir, command);
    let calls = programs.iter().flat_map(|it| project.calls(&it.dir, &it.command));
    for call in Vec::from_iter(calls) {
        let hook = call.package.script(&format!("post{}", call.script));
        programs.extend(hook.into_iter().flat_map(|it| project.programs(&call.package.dir, it)));
    }
    let own = programs.iter().map(Program::line);
    own.chain(programs.iter().flat_map(|it| lines_of_shell_files(project, it)))
        .find_map(|line| Some(format!("`{line}` {}", of_line(&line)?)))
}

fn lines_of_shell_files(project: &Project, program: &Program) -> Vec<String> {
    let named = program.command.words.iter().filter(|word| word.ends_with(".sh"));
    let texts = named.filter_map(|word| files::read(&files::join(&program.dir, word)));
    let commands = texts.filter(|it| project.affords(it.len())).flat_map(|it| shell::commands(&it));
    commands.map(|command| command.tool().line()).collect()
}

fn of_line(line: &str) -> Option<&'static str> {
    let changes = pattern!(
        r"(?x)
        ^(?:(?:then|else|do)\ )?git\ (?:-C\ \S+\ |-\S+\ )*
          (?:add|apply|checkout|clean|commit|merge|mv|pull|push|rebase|reset|restore|rm|stash|switch|tag)(?:\ |$)
        | ^(?:npm|pnpm|lerna|changeset)\ (?:version|publish)\b | ^prisma\ migrate\ dev\b
        | ^(?:eslint|stylelint|prettier|biome|ruff|next\ lint)\ (?:.*\ )?--(?:fix|write)(?:\ |$)
        | ^(?:jest|vitest|playwright)\ (?:.*\ )?(?:-u|--update(?:Snapshot|-snapshots)?)(?:\ |$)"
    );
    let manages = pattern!(r"^(?:sudo )?(?:pm2\S*|forever|supervisor(?:d|ctl)|systemctl)(?: |$)");
    let composes = pattern!(r"^docker[ -]compose (?:.* )?(?:up|down|start|stop|restart|rm)(?: |$)");
    let kinds = [
        (changes, "changes the repository"),
        (manages, "is a production process manager"),
        (composes, "acts on your own Compose stack"),
    ];
    kinds.into_iter().find(|(pattern, _)| pattern.is_match(line)).map(|(_, harm)| harm)
}

/// Turns each such service into a commented choice. What came after it keeps its place in the order.
pub fn set_aside(project: &Project, draft: &mut Draft) {
    for at in (0..draft.services.len()).rev() {
        let service = &draft.services[at];
        let Some(harm) = of(project, &service.cwd, &service.command) else { continue };
        let service = draft.services.remove(at);
        for later in draft.services.iter_mut().filter(|it| it.after.contains(&service.name)) {
            later.after.retain(|name| *name != service.name);
            later.after.extend_from_slice(&service.after);
        }
        draft.offer(format!("`{}` is left out, since {harm}", service.command), service);
    }
}
