//! The values that are stored and passed around. Nothing here signals, or touches the state directory.

mod claim;
mod id;
mod identity;
mod mark;
mod notes;
mod pid_scope;
mod port;
mod record;
mod refusal;
mod resource;
mod run;
mod stop;
mod user_daemon;

pub(crate) use claim::find_overlap;
pub use claim::{Claim, InvalidClaim};
pub use id::{RunId, SpawnId};
pub(crate) use identity::is_marked;
pub use identity::{
    ANCHOR_NAME, AnchorArgs, Entry, InvalidIdentity, Pgid, Random, Token, TokenSource,
};
pub use mark::{Mark, Nonce};
pub use notes::{AnchorNotes, AnchorProgress};
pub use pid_scope::PidScope;
pub use port::{Port, Ports, Protocol, ServicePorts};
pub(crate) use record::RawRecord;
pub use record::{FORMAT_VERSION, Record, RecordDetails};
pub use refusal::Refusal;
pub use resource::{ENTRY_LABEL, Resource, ResourceKind, ResourceOwner, TOKEN_LABEL};
pub use run::{
    ConfigFile, Controller, Endpoint, Parent, Role, RunInfo, ServiceKind, ServiceState,
    ServiceView, TestSettings,
};
pub use stop::{DEFAULT_GRACE, LONGEST_WAIT, Process, StopOutcome, StopPolicy, signal_number};
pub use user_daemon::UserDaemon;
