//! The operating system: sockets, signals, files and the start of the process.
#![allow(unsafe_code)]

mod files;
mod listeners;
mod process;
mod sockets;
mod startup;

pub use files::{
    TerminalModes, discard_start, grow_pipe, open_output_pipe, open_output_terminal,
    release_standard_streams, reopen_to_read, watch_writes,
};
pub use listeners::{Listener, holds_among_first, listeners, sockets_of};
pub use process::{
    ChildNews, SignalQueue, adopt_orphans, close_inherited, die_by, exit_now, fork, has_children,
    is_ignored, next_child_news, own_executable, reap_orphan, restore_default, sent_by_terminal,
    set_name, terminal_group,
};
pub use sockets::{
    bind_notify, can_bind, claim_name, is_own_address, may_have_listener, unix_listener_pid,
};
pub use startup::{can_reenter, inherited, use_plain_resolver};
