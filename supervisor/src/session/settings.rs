//! What holds for a launcher whichever run it comes to.

use std::path::PathBuf;
use std::time::Duration;

use crate::model::Mode;
use crate::report::ReportPaths;

#[derive(Clone, Debug)]
pub struct Settings {
    pub mode: Mode,
    pub state_dir: Option<PathBuf>,
    pub reports: ReportPaths,
    pub quiet: bool,
    pub stream: bool,
    /// Whether a live run is used as it is, and not refreshed.
    pub accepts_stale: bool,
    /// Whether a client will run its tests again and again.
    pub is_watched: bool,
    pub deadline: Option<Duration>,
    /// How long a run of its own stays, once it is ready.
    pub ttl: Option<Duration>,
    /// Such a run also ends when one of these processes does.
    pub owners: Vec<i32>,
}
