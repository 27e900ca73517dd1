//! What an anchor leaves beside its record, for whoever has to finish its work.

use serde::{Deserialize, Serialize};

use super::stop::StopOutcome;
use crate::sys::Moment;

/// How far an anchor had come. It is kept only where a sweep would need it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AnchorProgress {
    /// The program that it has started.
    pub program: Option<i32>,
    /// When it was last known to be alive.
    pub alive_at: Option<Moment>,
    /// Whether its stop command has run to its end.
    pub has_run_stop_command: bool,
    /// Whether its program has ended, and left only per-user daemons.
    pub has_only_user_daemons: bool,
}

/// All that an anchor has noted.
#[derive(Clone, Debug, Default)]
pub struct AnchorNotes {
    /// How its stop went, if it came to an end.
    pub stop: Option<StopOutcome>,
    /// How far it had come.
    pub progress: AnchorProgress,
}

impl AnchorNotes {
    /// Whether it has left nothing but what it spared.
    pub(crate) fn has_finished(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.survivors.is_empty())
    }
}
