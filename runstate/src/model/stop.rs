//! How a child is stopped, and how that went.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::sys;

/// The time between asking and killing, unless something says otherwise.
pub const DEFAULT_GRACE: Duration = Duration::from_secs(5);

/// As good as for ever, and safe to add to a clock.
pub const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// How a child is stopped. `C` is the stop command, as far as it is known.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StopPolicy<C = ()> {
    /// The signal that asks.
    #[serde(with = "signal_number")]
    pub signal: Signal,
    /// Whether the program's descendants get it too. If not, they are the program's to stop.
    pub asks_group: bool,
    /// The time between asking and killing.
    pub grace: Duration,
    /// What the child's anchor runs first.
    pub command: Option<C>,
    /// How long that may run.
    pub timeout: Duration,
}

impl<C> StopPolicy<C> {
    /// Asks with `signal`, and kills after `grace`.
    pub fn new(signal: Signal, grace: Duration) -> Self {
        Self { signal, asks_group: true, grace, command: None, timeout: Duration::ZERO }
    }

    /// The same with the command in another form.
    pub fn with_command<D>(&self, command: Option<D>) -> StopPolicy<D> {
        let Self { signal, asks_group, grace, timeout, .. } = *self;
        StopPolicy { signal, asks_group, grace, command, timeout }
    }

    /// What matters to those who do not run the command.
    pub fn timing(&self) -> StopPolicy {
        self.with_command(self.command.as_ref().map(drop))
    }

    /// The longest time from the request to stop until SIGKILL.
    pub fn time_allowed(&self) -> Duration {
        let command = self.command.as_ref().map_or(Duration::ZERO, |_| self.timeout);
        self.grace.saturating_add(command).min(LONGEST_WAIT)
    }
}

/// For `#[serde(with)]` on a signal.
pub mod signal_number {
    use nix::sys::signal::Signal;
    use serde::{Deserialize, Deserializer, Serializer, de};

    /// Writes its number.
    pub fn serialize<S: Serializer>(signal: &Signal, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_i32(*signal as i32)
    }

    /// Reads its number.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Signal, D::Error> {
        Signal::try_from(i32::deserialize(from)?).map_err(de::Error::custom)
    }
}

/// A process, named for people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Process {
    /// Its id when it was seen.
    pub pid: i32,
    /// The start of its command line. Empty where `/proc` hides it.
    pub command: String,
}

impl Process {
    #[doc(hidden)]
    pub fn describe(pid: i32) -> Self {
        let command = sys::argv(pid).unwrap_or_default().join(&b' ');
        Self { pid, command: String::from_utf8_lossy(&command).trim().chars().take(200).collect() }
    }
}

/// How a stop went.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StopOutcome {
    /// Whether anything needed SIGKILL.
    pub forced: bool,
    /// What outlived SIGKILL, such as a process that became another user.
    pub survivors: Vec<Process>,
    /// What was left running because the record spares it.
    pub spared: Vec<Process>,
    /// The per-user daemons that were left running, and what runs below them.
    #[serde(default)]
    pub user_daemons: Vec<Process>,
    /// What shares the group or session, but could not be proven and got no signal.
    pub suspects: Vec<Process>,
    /// The shell command that removes the shared memory which SIGKILL has left unused.
    #[serde(default)]
    pub shared_memory: Option<String>,
}
