//! Writing to stderr without ever waiting for it, and reading logs back.

mod console;
mod logs;
mod text;

pub use console::{Console, Tone};
pub use logs::{Follower, tail};
pub use text::{brief_duration, is_github_actions, plain, single_line};
