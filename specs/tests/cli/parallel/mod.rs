//! Several runs on one machine.

mod hooks;
mod isolation;
mod lanes;
mod lineage;
mod resolver;
mod which_run;
mod worktrees;
