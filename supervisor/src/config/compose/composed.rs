//! What reading Compose files tells, beside the services.

use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct Composed {
    /// Warnings.
    pub notes: Vec<String>,
    pub moved_ports: Vec<MovedPort>,
    /// Where the project's env files may be.
    pub directories: Vec<PathBuf>,
}

/// A host port of Compose's that smoke.toml has replaced.
#[derive(Clone, Debug)]
pub struct MovedPort {
    pub number: u16,
    pub service: String,
    pub label: Option<String>,
}
