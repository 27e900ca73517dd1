//! What people are warned of, such as a stop that was not tidy.

use neo_harness_runstate::Process;
use neo_harness_runstate::internal::model::StopOutcome;

use super::event::{Event, Who};
use super::failure::{child_name, describe_process};

impl Event {
    /// What it gives cause to warn of. `name` is `None` for the test.
    pub fn warnings<'a>(&self, name: impl FnOnce(Who) -> Option<&'a str>) -> Vec<String> {
        match self {
            Self::Warning(text) => vec![text.clone()],
            Self::Leaked(leaked) => listing("the test leaked", leaked).into_iter().collect(),
            Self::Stopped { who, outcome } => stop_warnings(name(*who), outcome).collect(),
            _ => Vec::new(),
        }
    }
}

pub fn stop_warnings(service: Option<&str>, outcome: &StopOutcome) -> impl Iterator<Item = String> {
    let name = child_name(service);
    let hint = match service {
        Some(_) => {
            "; set stop_signal (--stop-signal) if it stops on another signal, or raise grace"
        }
        None => "",
    };
    let forced = || format!("{name} did not stop when asked, and was forced with SIGKILL{hint}");
    let spared = format!("{name} leaves running, as `spare` allows,");
    let unproven = format!("no signal was sent, for want of proof that {name} started it, to");
    [
        outcome.forced.then(forced),
        listing(&spared, &outcome.spared),
        user_daemons_left(name, outcome),
        listing(&unproven, &outcome.suspects),
        outcome.shared_memory.as_ref().map(|command| shared_memory_left(name, command)),
    ]
    .into_iter()
    .flatten()
}

pub fn shared_memory_left(name: &str, command: &str) -> String {
    format!("{name} was killed, and left shared memory behind; to remove it: {command}")
}

pub fn user_daemons_left(name: &str, outcome: &StopOutcome) -> Option<String> {
    let what = "leaves a per-user daemon running, which others may be using, with all below it:";
    listing(&format!("{name} {what}"), &outcome.user_daemons)
}

/// `None` if there are no processes.
pub fn listing(what: &str, processes: &[Process]) -> Option<String> {
    let described: Vec<_> = processes.iter().map(describe_process).collect();
    (!described.is_empty()).then(|| format!("{what} {}", described.join(", ")))
}
