//! The state directory, and what each run keeps in it.

mod files;
mod journal;
mod kept;
mod logs;
mod ports;
mod run_dir;
mod state_dir;
mod times;

pub(crate) use files::{RECORD_LIMIT, is_older, open_own_file, read_own_file};
pub use files::{lock_within, remove_tree};
pub use journal::{Asked, Journal, JournalEntry, JournalReader, RunView};
pub use kept::{KeptLog, KeptRun};
pub use logs::{LOG_LIMIT, is_cut, keep_newest};
pub use run_dir::{Keep, LockedRun, RunDir};
pub(crate) use state_dir::UNNAMED_PREFIX;
pub use state_dir::{StateDir, StateError};
pub use times::{Stamp, TIMES_LIMIT, Times, times_path};
