//! `--help`, with the commands grouped by task.

use std::fmt::Write;

use clap::error::ErrorKind;
use clap::{Command, CommandFactory};

use super::args::Cli;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Set up and test", &["init", "test", "run"]),
    ("Keep a stack up", &["up", "exec", "env", "down"]),
    ("Look and clean up", &["logs", "status", "sweep"]),
    ("Control services", &["start", "stop", "restart", "reset", "pause", "resume", "signal"]),
    ("Work in parallel", &["whoami", "set-task", "brief", "check", "hooks"]),
    ("Editors and shells", &["schema", "completions"]),
];

/// clap has one list of commands. Ours is made only once help is asked for, so no run pays for it.
pub fn with_groups(error: clap::Error) -> clap::Error {
    match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            grouped().try_get_matches().err().unwrap_or(error)
        }
        _ => error,
    }
}

fn grouped() -> Command {
    let all = Cli::command();
    let style = all.get_styles().get_header();
    let mut template = "{about}\n\n{usage-heading} {usage}\n\n".to_owned();
    for (title, names) in GROUPS {
        let members = names.iter().filter_map(|name| all.find_subcommand(name)).enumerate();
        let list = Command::new("")
            .subcommands(members.map(|(order, command)| command.clone().display_order(order)))
            .disable_help_subcommand(true)
            .max_term_width(100)
            .help_template("{subcommands}")
            .render_help();
        let _ = writeln!(template, "{style}{title}:{style:#}\n{}", list.ansi());
    }
    let _ = write!(template, "{style}Options:{style:#}\n{{options}}");
    all.help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_that_is_not_hidden_is_in_one_group() {
        let all = Cli::command();
        let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
        let mut shown: Vec<_> = shown.map(Command::get_name).collect();
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| *names).copied().collect();
        shown.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, shown);
    }
}
