//! The operating system: sockets, signals, files and the start of the process.
#![allow(unsafe_code)]

mod accounts;
mod connections;
mod containers;
mod cores;
mod files;
mod git;
mod interfaces;
mod listeners;
mod messages;
mod mounts;
mod namespace;
mod notify;
mod ports;
mod privileges;
mod process;
mod reservation;
mod sock_diag;
mod sockets;
mod startup;
mod user_files;

pub use accounts::{Accounts, is_mapped};
pub use connections::{
    UnixSockets, is_accepted, polled_by, tcp_connections, unix_sockets, with_living_peers,
};
pub use containers::{InnerSocket, sockets_around, visible_pid};
pub use cores::for_each_in_parallel;
pub use files::{
    TerminalModes, discard_start, grow_pipe, open_output_pipe, open_output_terminal, register,
    release_standard_streams, watch_removals, watch_writes,
};
pub use git::{head_commit, tracked_files};
pub use interfaces::{set_up_network, unrouted_attempts};
pub use listeners::{Listener, holds_among_first, listeners, sockets_of};
pub use messages::{receive_with, send_with};
pub use mounts::{cover, enter_own_mounts};
pub use namespace::{
    apparmor_restricts_namespaces, enter_new_network, enter_new_users, has_mapped_users,
    join_mounts, join_network,
};
pub use notify::{bind_notify, receive_notification};
pub use ports::{
    addresses_of, connect, connect_any, is_full_queue, listen_on_loopback, open_connection,
};
pub use privileges::{Privileges, settle_capabilities};
pub use process::{
    ChildEvent, SignalQueue, adopt_orphans, can_have_descriptors, die_by, exit_now, fork,
    has_children, is_ignored, next_child_event, own_executable, reap_orphan, restore_default,
    sent_by_terminal, set_name, terminal_group,
};
pub use reservation::{claim_ports, join_reservations, reserve_port};
pub use sockets::{
    check_unix_sockets, connect_unix, is_own_address, is_served, listen_unix, may_have_listener,
    unix_listener_pid,
};
pub use startup::{inherited, is_in_own_executable, is_secure_execution, use_plain_resolver};
pub use user_files::{
    descriptor_named, inherited_descriptors, is_callers_stream, is_fifo, is_inherited, is_stream,
    make_parent, open_to_append, release_inherited, replace_file, restore_if_removed,
    write_patiently,
};
