//! A service's data: where it is, and what can be done with it.

use std::path::PathBuf;

use super::container::Container;

#[derive(Clone, Debug)]
pub enum DataPlace {
    Directory {
        /// Below `tmp`.
        dir: PathBuf,
        tmp: PathBuf,
        /// The ids of the service's user and group, if not the launcher's.
        user: Option<(u32, u32)>,
        /// Otherwise the harness makes it, empty.
        is_made_by_a_step: bool,
    },
    Volume {
        name: String,
        dir: String,
        container: Box<Container>,
    },
}

/// The service is not running during any of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataTask {
    /// Get it from the cache, or else clear the way for the steps.
    Fetch {
        is_first: bool,
    },
    Save,
    Restore,
}
