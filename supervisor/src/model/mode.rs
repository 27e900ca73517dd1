//! Whom a launcher serves.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// `run`, `test` and `exec`.
    Foreground,
    /// `up`.
    Detached,
    /// A test runner's plugin, whose tests run while the launcher holds.
    Client,
    /// The process that calls the library.
    Library,
}

impl Mode {
    /// Whether, once the run is ready, one service's death leaves the others running.
    pub fn outlives_deaths(self) -> bool {
        self != Self::Foreground
    }
}
