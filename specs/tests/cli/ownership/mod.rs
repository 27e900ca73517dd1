//! No wrong kill: identity, and what a sweep may signal.

mod forked_anchors;
mod identity;
mod inherited_mark;
mod no_wrong_kill;
mod run_state_file;
mod state_directory;
mod sweep;
mod sweep_verdicts;
mod user_daemons;
