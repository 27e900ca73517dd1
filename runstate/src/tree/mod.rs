//! A child's process tree: proving whose it is, following it, and stopping it.

mod ladder;
mod owned;
mod proof;
mod resource_proof;
mod signals;
mod user_daemons;

pub use ladder::{Ladder, LadderProgress, SURVIVAL};
pub use owned::Owned;
pub use proof::prove;
pub(crate) use proof::prove_all;
pub use resource_proof::OwnedResource;
pub(crate) use resource_proof::prove_resource;
pub(crate) use user_daemons::PortSource;
