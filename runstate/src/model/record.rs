//! What is stored about one spawn.

use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id::{RunId, SpawnId};
use super::identity::{Entry, InvalidIdentity, Pgid, Token};
use super::mark::{Mark, Nonce};
use super::pid_scope::PidScope;
use super::refusal::Refusal;
use super::stop::{DEFAULT_GRACE, StopPolicy};
use super::user_daemon::UserDaemon;

/// The version of every stored or printed document.
pub const FORMAT_VERSION: u32 = 1;

/// A claim that a process group was started with a certain identity. Only [`prove`](crate::prove)
/// can say whether it still holds.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u32,
    pgid: Pgid,
    entry: Entry,
    ownership_token: Token,
    #[serde(flatten)]
    pub(crate) details: RecordDetails,
}

/// The optional part of a record. Other launchers write none of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordDetails {
    /// The checkout.
    pub root: Option<PathBuf>,
    /// The run.
    pub run: Option<RunId>,
    /// The spawn.
    pub spawn: Option<SpawnId>,
    /// The service, for messages.
    pub name: Option<String>,
    /// The grace period.
    pub grace_ms: Option<u64>,
    /// The grace period plus the time that a stop command may take.
    pub stop_ms: Option<u64>,
    /// The number of the signal that asks it to stop.
    pub stop_signal: Option<i32>,
    /// `false` if only the program is asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_group: Option<bool>,
    /// Detached descendants with one of these texts in their command line are left running.
    pub spare: Vec<String>,
    /// These are left running too, with what runs below them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub user_daemons: Vec<UserDaemon>,
    /// Where `pgid` has its meaning.
    pub born: Option<PidScope>,
    /// The third part of the mark. Without it, the processes have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mark_nonce: Option<Nonce>,
    /// The stop command, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_command: Option<String>,
}

impl Record {
    /// A record of a group in this PID namespace.
    pub fn new(pgid: Pgid, entry: Entry, token: Token) -> Self {
        let details =
            RecordDetails { born: Some(PidScope::here().clone()), ..RecordDetails::default() };
        Self { version: FORMAT_VERSION, pgid, entry, ownership_token: token, details }
    }

    /// Reads one record. The error is [`Refusal::Malformed`], or [`Refusal::Foreign`] for a newer
    /// format.
    pub fn from_json(json: &[u8]) -> Result<Self, Refusal> {
        RawRecord::parse(json)?.check()
    }

    /// The record as it is stored.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a record holds only UTF-8")
    }

    /// The group's id, which is its leader's.
    pub fn pgid(&self) -> Pgid {
        self.pgid
    }

    /// The first part of the identity.
    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    /// The second part of the identity.
    pub fn token(&self) -> &Token {
        &self.ownership_token
    }

    /// The mark that its processes inherit, if it was written with one.
    #[doc(hidden)]
    pub fn mark(&self) -> Option<Mark> {
        Some(Mark::of(&self.entry, &self.ownership_token, self.details.mark_nonce?))
    }

    #[doc(hidden)]
    pub fn with_details(self, details: RecordDetails) -> Self {
        Self { details, ..self }
    }

    /// Whether it leaves per-user daemons running.
    #[doc(hidden)]
    pub fn leaves_user_daemons(&self) -> bool {
        !self.details.user_daemons.is_empty()
    }

    /// Notes how the group is stopped.
    #[doc(hidden)]
    pub fn with_stop_policy(mut self, policy: &StopPolicy) -> Self {
        let millis = |time: Duration| u64::try_from(time.as_millis()).ok();
        self.details.grace_ms = millis(policy.grace);
        self.details.stop_ms = millis(policy.time_allowed());
        self.details.stop_signal = Some(policy.signal as i32);
        self.details.stop_group = (!policy.asks_group).then_some(false);
        self
    }

    /// How the group is stopped, with the defaults for what the record does not say.
    #[doc(hidden)]
    pub fn stop_policy(&self) -> StopPolicy {
        let RecordDetails { grace_ms, stop_ms, stop_signal, stop_group, .. } = self.details;
        let signal = stop_signal.and_then(|number| Signal::try_from(number).ok());
        let grace = grace_ms.map_or(DEFAULT_GRACE, Duration::from_millis);
        let timeout = Duration::from_millis(stop_ms.unwrap_or(0)).saturating_sub(grace);
        let command = (!timeout.is_zero()).then_some(());
        let (signal, asks_group) = (signal.unwrap_or(Signal::SIGINT), stop_group != Some(false));
        StopPolicy { signal, asks_group, grace, command, timeout }
    }
}

/// A record as it was read. Its keys may hold anything.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RawRecord {
    version: Value,
    pub(crate) pgid: Value,
    pub(crate) entry: Value,
    ownership_token: Value,
    #[serde(skip)]
    pub(crate) details: RecordDetails,
}

impl RawRecord {
    pub(crate) fn parse(json: &[u8]) -> Result<Self, Refusal> {
        // serde would also read a list, by position.
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(Refusal::Malformed("it is no JSON object".to_owned()));
        }
        let draft = serde_json::from_slice(json)
            .map_err(|cause| Refusal::Malformed(format!("it cannot be parsed: {cause}")))?;
        // Other launchers may use these names for other things. The proof needs none of them.
        Ok(Self { details: serde_json::from_slice(json).unwrap_or_default(), ..draft })
    }

    pub(crate) fn check(self) -> Result<Record, Refusal> {
        if let Some(version) = self.version.as_u64().filter(|&found| found > FORMAT_VERSION.into())
        {
            return Err(Refusal::Foreign(format!("it has the newer format {version}")));
        }
        let malformed = |cause: InvalidIdentity| Refusal::Malformed(cause.to_string());
        Ok(Record {
            version: FORMAT_VERSION,
            pgid: Pgid::new(self.pgid.as_i64().unwrap_or_default()).map_err(malformed)?,
            entry: Entry::new(self.entry.as_str().unwrap_or_default()).map_err(malformed)?,
            ownership_token: Token::new(self.ownership_token.as_str().unwrap_or_default())
                .map_err(malformed)?,
            details: self.details,
        })
    }
}
