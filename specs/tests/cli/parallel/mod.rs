//! Several runs on one machine.

mod hooks;
mod isolated_ports;
mod isolated_sockets;
mod isolation;
mod lanes;
mod lineage;
mod resolver;
mod which_run;
mod worktrees;
