//! What an anchor is told to run.

use std::ffi::{CString, OsString};

use neo_harness_runstate::internal::engine::PATIENCE;
use neo_harness_runstate::internal::model::{Mark, StopPolicy, UserDaemon};
use neo_harness_runstate::internal::sys::{Credentials, IgnoredSignals};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::container::Container;
use super::names::USER_DAEMONS;

/// When a job ends, GitHub's runner kills every process that has the job's value of this variable.
/// Anchors and stop commands go without it, so that they can still clean up.
pub const RUNNER_TRACKING_ID: &str = "RUNNER_TRACKING_ID";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exec {
    pub program: CString,
    pub argv: Vec<CString>,
}

/// One program, and how to end it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub exec: Exec,
    /// It runs in the place of `exec`. The variables are then the caller's, for the engine's client.
    pub container: Option<Container>,
    pub cwd: CString,
    /// Who the program and its stop command are, if not the launcher's user.
    pub user: Option<Credentials>,
    /// `KEY=VALUE`, each ended by a NUL.
    #[serde(with = "serde_bytes")]
    pub env: Vec<u8>,
    /// Without it, the program gets the anchor's standard streams.
    pub capture: Option<Capture>,
    /// Where to keep a copy of what goes to those streams.
    pub tee: Option<Capture>,
    /// The launcher's group, for a test at a terminal.
    pub join_group: Option<i32>,
    /// What the launcher ignores, and so has passed on to the anchor.
    pub ignored: IgnoredSignals,
    pub stop: StopPolicy<Exec>,
    pub spare: Vec<String>,
    /// False for a `daemon`, which may well be one.
    pub leaves_user_daemons: bool,
    /// Whether what the program leaves behind is stopped as soon as it exits.
    pub ends_with_program: bool,
    pub outlives_launcher: bool,
    /// What all its processes inherit.
    pub mark: Option<Mark>,
    /// Its record, beside which the anchor leaves its notes.
    pub record: OsString,
}

impl Exec {
    /// As a person would type it.
    pub fn to_shell_text(&self) -> String {
        let words: Vec<_> = self.argv.iter().map(|word| word.to_string_lossy()).collect();
        let quote = |word: &str| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:=@,+".contains(c);
            match !word.is_empty() && word.chars().all(is_plain) {
                true => word.to_owned(),
                false => format!("'{}'", word.replace('\'', r"'\''")),
            }
        };
        match &words[..] {
            [shell, flag, text] if shell.ends_with("/sh") && flag == "-c" => {
                text.trim_start_matches("exec ").to_owned()
            }
            _ => words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" "),
        }
    }
}

pub fn user_daemons() -> Vec<UserDaemon> {
    let daemon = |&(name, word, unless): &(&str, Option<&str>, &[&str])| UserDaemon {
        name: name.to_owned(),
        word: word.map(str::to_owned),
        unless: unless.iter().map(|&option| option.to_owned()).collect(),
    };
    USER_DAEMONS.iter().map(daemon).collect()
}

impl Job {
    /// How long those who wait for its anchor must allow. An engine takes time as a stop command does.
    pub fn stop_timing(&self) -> StopPolicy {
        match self.container {
            Some(_) => StopPolicy {
                command: Some(()),
                timeout: PATIENCE,
                ..StopPolicy::new(Signal::SIGINT, self.stop.grace)
            },
            None => self.stop.timing(),
        }
    }

    /// Its variables, each as a name and a value.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.env.split(|&byte| byte == 0).filter_map(|it| str::from_utf8(it).ok()?.split_once('='))
    }

    /// The per-user daemons that it leaves running.
    pub fn user_daemons(&self) -> Vec<UserDaemon> {
        if self.leaves_user_daemons { user_daemons() } else { Vec::new() }
    }

    /// Whether its anchor has to note its progress, for whoever finishes its work if it is killed.
    pub fn needs_notes(&self) -> bool {
        self.stop.command.is_some() || !self.spare.is_empty() || !self.stop.asks_group
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Capture {
    pub log: OsString,
    /// Where to note when the output came.
    pub times: OsString,
    /// The user has named its place, so it is put back there if the test removes it.
    pub is_log_wanted: bool,
    pub tty: bool,
    pub hold_stdin: bool,
    /// Regular expressions to look for, each with the number by which to report it.
    pub patterns: Vec<(usize, LinePattern)>,
    /// Regular expressions that no line may match.
    pub fail_on: Vec<String>,
    /// Where to take sd_notify messages.
    pub notify_socket: Option<OsString>,
    /// Its server is outside its tree, so a message from there counts too.
    pub is_external: bool,
    pub is_long_running: bool,
}

/// What a `log` probe waits for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinePattern {
    pub regex: String,
    /// How many lines must match.
    pub count: u32,
    /// Whether the named groups are wanted. Only a finished line matches then.
    pub captures: bool,
}

/// The name and text of each named group of a match.
pub type Groups = Vec<(String, String)>;

/// Why an anchor is told to stop, which decides how it begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopMode {
    Plain,
    /// A terminal has sent the program's group its SIGINT already.
    AlreadySignalled,
    /// A request: a death that is under way must show before the stop can hide it.
    Requested,
    /// The same, but with SIGKILL first. It also hastens a stop that has begun.
    Kill,
}
