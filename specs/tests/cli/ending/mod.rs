//! No leak: every way in which a run ends.

mod cancellation;
mod deadline;
mod github_runner;
mod package_managers;
mod shared_memory;
mod stalled_exec;
mod stop_group;
mod teardown;
mod unblocked_ladder;
