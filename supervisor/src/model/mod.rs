//! The values that the layers pass to each other, and text that is safe to show.

mod conclusion;
mod container;
mod data;
mod event;
mod exit;
mod failure;
mod job;
mod listening;
mod mode;
pub mod names;
mod occupant;
mod request;
mod secrets;
mod stage;
mod text;
mod wait;
mod warning;

pub use conclusion::{Conclusion, ErrorReport};
pub use container::{Build, Container, Mount, MountSource, Publication, read_frames};
pub use data::{DataPlace, DataTask};
pub use event::{Cancellation, Ending, Event, LogMark, Outcome, Spawned, StartId, Who};
pub use exit::{Exit, signal_name};
pub use failure::{
    DEFAULT_SUITE, Failure, HARNESS_FAILED, Heard, Kind, ProbeAnswer, TIMED_OUT, describe_process,
    test_title,
};
pub use job::{
    Capture, Exec, Groups, Job, LinePattern, RUNNER_TRACKING_ID, StopMode, user_daemons,
};
pub use listening::{Holder, Place};
pub use mode::Mode;
pub use occupant::{Occupant, Worktrees};
pub use request::{Action, Answer, Intervention, LogPart, Problem, Request, RequestId};
pub use secrets::{hide_passwords, hide_secrets, hide_values, is_secret_name, note_secret};
pub use stage::{RunStage, When};
pub use text::{
    REPORT_MARKS, brief_duration, is_github_actions, is_report, plain, shortened, shortened_lines,
    single_line,
};
pub use wait::{Wait, listens_instead};
pub use warning::{listing, shared_memory_left, stop_warnings, user_daemons_left};
