//! The operating system: pins, facts about processes, and spawning.
#![allow(unsafe_code)]

#[cfg(not(target_os = "linux"))]
compile_error!("neo-harness needs Linux 5.3 or later");

mod child;
mod credentials;
mod descriptors;
mod held_ports;
mod host;
mod lock_limit;
mod moment;
mod pin;
mod process;
mod shared_memory;
mod siblings;
mod survey;
mod worktree;

pub use child::{Child, Grouping, IgnoredSignals, SignalSetup, SpawnError, SpawnSpec, SpawnStep};
pub use credentials::{Credentials, as_user_of, keep_only, pass_on_low_ports};
pub use descriptors::{
    expect_descriptors, make_room_for, readable_among, readable_among_or_room_in,
};
pub(crate) use held_ports::port_holders;
pub(crate) use host::{
    boot_id, forbids_writing, host_name, init_start_time, pid_namespace, random_bits,
};
pub use host::{check_support, network_namespace};
pub(crate) use lock_limit::{can_set_any_lock_limit, lock_limit, set_lock_limit};
pub use moment::Moment;
pub use pin::ExitWatch;
pub(crate) use pin::Pin;
pub use process::{Activity, ProcessStatus, all_pids, ancestors, argv, children, descendants};
pub(crate) use process::{group_exists, id_is_taken};
pub(crate) use shared_memory::{Segment, command_to_remove, segments_of};
pub use siblings::{ForkReply, ForkRequests, fork_siblings};
pub(crate) use survey::Survey;
pub use worktree::{other_worktree, repository_of};
