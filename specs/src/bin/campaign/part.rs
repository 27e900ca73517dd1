//! What an actor is told to do, and how its command line shows that.

use serde::{Deserialize, Serialize};

/// The first argument of an actor. Its last is its [`Part`].
pub const ACTOR_MODE: &str = "actor";

/// What one actor does. All its descendants show the same part in their argv.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Part {
    pub run: usize,
    /// Its place among the run's services; the test has none.
    pub service: Option<usize>,
    pub shape: Shape,
    /// Only SIGKILL ends it. Otherwise it exits 0 on SIGINT or SIGTERM, even as a test.
    pub deaf: bool,
    /// What befalls it when the job says so.
    pub ailment: Option<Ailment>,
}

/// A way for a service to fail while its processes and its listener stay.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Ailment {
    AcceptsNothing,
    /// By SIGSTOP from the job, which no request accounts for.
    Suspended,
    /// It prints a line that `fail_on` matches.
    ForbiddenLine,
    /// It will answer its stop with a status that `stop_status` does not list.
    BadStopStatus,
    /// It accepts its health check's request, and never answers.
    AnswersNothing,
    Answers500,
    /// It says what `node --watch` says of a crash, and has that option on its command line.
    #[serde(rename = "--watch")]
    CrashUnderWatcher,
}

impl Ailment {
    pub fn needs_http(self) -> bool {
        matches!(self, Self::AnswersNothing | Self::Answers500)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Shape {
    /// One process.
    Plain,
    /// Overwrites its argv, as redis does.
    Retitled,
    /// Keeps a child that has a session of its own.
    Brood,
    /// Leaves a grandchild in a session whose leader is gone.
    DoubleFork,
    /// Exits 0, and leaves such a grandchild to serve.
    Daemon,
    /// Serves from a child, and lives on when that child dies.
    Watcher,
    /// Forks detached sleepers from the moment it is asked to stop.
    Storm,
    /// Exits 0 before it is ready.
    DiesEarly,
    /// Never listens, so that a stranger can take its port.
    Squatted,
    /// The test of a library's host: the host's own child, which no run owns.
    Guest,
}

impl Part {
    pub fn argument(&self) -> String {
        serde_json::to_string(self).expect("a part is plain data")
    }

    /// The part that a command line plays, if it is an actor's.
    pub fn of(argv: &[String]) -> Option<Self> {
        argv.get(1).filter(|mode| *mode == ACTOR_MODE)?;
        serde_json::from_str(argv.last()?).ok()
    }
}
