//! Services from flags. Each flag applies to the `--start` or `--entry` before it, so these are
//! read by position, which clap's derive cannot do.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, Error, FromArgMatches};

use crate::config::{At, OneOrMore, ProbeList, Reuse, ReuseScope, ServiceConfig, Text};

const HEADING: &str = "Services (each flag applies to the --start or --entry before it)";

/// The flag, its value's name unless it is a switch, and its help.
const FLAGS: [(&str, Option<&str>, &str); 17] = [
    ("start", Some("CMD"), "Begin a service that runs this text in /bin/sh"),
    ("entry", Some("PATH"), "Begin a service that runs this file of the checkout"),
    ("name", Some("NAME"), "Its name [default: s1, s2, ...]"),
    ("interpreter", Some("PROGRAM"), "What runs the entry"),
    ("port", Some("PORT"), "A number, or auto; it becomes $PORT, and $<NAME>_PORT for everyone"),
    (
        "ready",
        Some("PROBE"),
        "tcp, tcp:[HOST:]PORT, a URL, log:REGEX, text:TEXT, file:PATH, socket:PATH, command:CMD or \
         notify; repeatable [default: tcp, if it has a port]",
    ),
    (
        "live",
        Some("PROBE"),
        "What must pass after the test, or false; repeatable [default: from --ready]",
    ),
    ("fail-on", Some("REGEX"), "Fail the run when a line of its output matches; repeatable"),
    ("env", Some("K=V"), "Set a variable; repeatable"),
    ("cwd", Some("DIR"), "Its directory"),
    ("oneshot", None, "It is a step, which is ready when it exits 0"),
    ("daemon", None, "It may exit 0 while its descendants serve"),
    ("external", None, "Someone else, such as systemd, holds its listener"),
    (
        "reuse",
        None,
        "If its probes pass already, neither start nor signal it; another worktree's needs =anywhere",
    ),
    ("tty", None, "Give it a terminal for its output, so that it does not buffer"),
    ("stop-signal", Some("SIGNAL"), "The signal that asks it to stop [default: SIGINT]"),
    ("stop-command", Some("CMD"), "Run this in /bin/sh before the stop signal"),
];

#[derive(Clone, Debug, Default)]
pub struct ServiceFlags(pub Vec<(String, ServiceConfig)>);

impl Args for ServiceFlags {
    fn augment_args(command: Command) -> Command {
        let flags = FLAGS.map(|(name, value, help)| {
            let flag = Arg::new(name)
                .long(name)
                .help(help)
                .help_heading(HEADING)
                .action(ArgAction::Append);
            match value {
                Some(value) => flag.value_name(value),
                None if name == "reuse" => flag
                    .value_name("anywhere")
                    .num_args(0..=1)
                    .require_equals(true)
                    .default_missing_value(""),
                None => flag.num_args(0).default_missing_value(""),
            }
        });
        let parallel = Arg::new("parallel")
            .long("parallel")
            .help("Start all of these services at once, not each when the one before is ready")
            .help_heading(HEADING)
            .action(ArgAction::SetTrue);
        command.args(flags).arg(parallel)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ServiceFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let mut given = Vec::new();
        for (flag, ..) in FLAGS {
            let values = matches.get_many::<String>(flag).into_iter().flatten();
            given.extend(
                matches
                    .indices_of(flag)
                    .into_iter()
                    .flatten()
                    .zip(values)
                    .map(|(at, value)| (at, flag, value)),
            );
        }
        given.sort_unstable();
        let mut services = Vec::new();
        let mut seen = Vec::new();
        for (_, flag, value) in given {
            let refuse =
                |why: &str| Error::raw(ErrorKind::ValueValidation, format!("--{flag} {why}"));
            if matches!(flag, "start" | "entry") {
                services.push((format!("s{}", services.len() + 1), ServiceConfig::default()));
                seen.clear();
            }
            let service =
                services.last_mut().ok_or_else(|| refuse("must follow a --start or an --entry"))?;
            if seen.contains(&flag) && !matches!(flag, "ready" | "live" | "fail-on" | "env") {
                return Err(refuse(&format!("is given twice for {}", service.0)));
            }
            seen.push(flag);
            apply(flag, value, service).map_err(|why| refuse(&why))?;
        }
        if !matches.get_flag("parallel") {
            for next in 1..services.len() {
                services[next].1.after = Some(At::text(services[next - 1].0.clone()));
            }
        }
        Ok(Self(services))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

fn apply(
    flag: &str,
    value: &str,
    (name, service): &mut (String, ServiceConfig),
) -> Result<(), String> {
    match flag {
        "start" => service.command = Some(At::text(value)),
        "entry" => service.entry = Some(value.to_owned().into()),
        "name" => value.clone_into(name),
        "interpreter" => service.interpreter = Some(At::text(value)),
        "port" => service.port = Some(At::text(value)),
        "ready" => ProbeList::add_to(&mut service.ready, value.to_owned()),
        "live" => ProbeList::add_to(&mut service.live, value.to_owned()),
        "fail-on" => OneOrMore::add_to(&mut service.fail_on, value.to_owned()),
        "env" => {
            let (key, value) =
                value.split_once('=').ok_or(format!("takes KEY=VALUE, not `{value}`"))?;
            service.env.get_or_insert_default().insert(key.to_owned(), Text::text(value));
        }
        "cwd" => service.cwd = Some(value.to_owned().into()),
        "oneshot" => service.oneshot = Some(true),
        "daemon" => service.daemon = Some(true),
        "external" => service.external = Some(true),
        "reuse" => {
            service.reuse = Some(match value {
                "" => Reuse::Switch(true),
                "anywhere" => Reuse::From(ReuseScope::Anywhere),
                _ => return Err(format!("takes `anywhere` or no value, not `{value}`")),
            })
        }
        "tty" => service.tty = Some(true),
        "stop-signal" => service.stop_signal = Some(At::text(value)),
        "stop-command" => service.stop_command = Some(At::text(value)),
        _ => unreachable!("every flag of the table has an arm"),
    }
    Ok(())
}
