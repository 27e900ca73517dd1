//! What another process makes of a service, from its run's journal and from what it can see.

use neo_harness_runstate::internal::model::{Role, ServiceState, ServiceView};

use crate::model::{Failure, Kind, When};

#[derive(Clone, Debug)]
pub enum Condition {
    Running,
    /// Not running, and not meant to be.
    Idle,
    /// It is being started or stopped.
    Changing,
    /// It no longer serves, but `may_exit` excuses that once it has exited 0.
    Exiting(Failure),
    /// Its launcher does not know of this yet.
    Failing(Failure),
    Dead(Failure),
}

impl Condition {
    /// `finding` is what is wrong with its latest spawn.
    pub fn of(service: &ServiceView, finding: Option<Failure>, when: When) -> Self {
        use ServiceState::{Died, Paused, Ready, Reused, Starting, Stopped, Stopping, Waiting};
        match (service.state, finding) {
            (Died, _) => Self::Dead(Failure::dead(service, when)),
            (Stopped, Some(failure)) if failure.kind == Kind::PortTaken => Self::Failing(failure),
            (Stopped, _) => Self::Idle,
            (Waiting | Starting | Stopping, _) => Self::Changing,
            (Ready | Paused, Some(failure)) if service.may_exit && failure.kind == Kind::Died => {
                Self::Exiting(failure)
            }
            (Ready | Paused | Reused, Some(failure)) => Self::Failing(failure),
            (Ready, None) if service.role == Role::Oneshot => Self::Idle,
            (Ready | Paused | Reused, None) => Self::Running,
        }
    }
}
