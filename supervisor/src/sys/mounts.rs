//! Hiding a path from this process and all that it starts.

use std::io;
use std::path::Path;

use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

const NONE: Option<&str> = None;

pub fn enter_own_mounts() -> io::Result<()> {
    Ok(unshare(CloneFlags::CLONE_NEWNS)?)
}

/// Puts an empty directory that anyone may write over a directory, and /dev/null over anything
/// else. Call `enter_own_mounts` first. The path must hold no symlink.
pub fn cover(path: &Path) -> io::Result<()> {
    // Otherwise the cover would spread to the host. Only the root of a mount takes the flag.
    let mut detached = path.ancestors().map(|dir| mount(NONE, dir, NONE, MsFlags::MS_SLAVE, NONE));
    detached.find(|result| *result != Err(Errno::EINVAL)).unwrap_or(Err(Errno::EINVAL))?;
    let plain = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    Ok(match path.is_dir() {
        true => mount(Some("neo-harness"), path, Some("tmpfs"), plain, Some("mode=1777")),
        false => mount(Some("/dev/null"), path, NONE, MsFlags::MS_BIND, NONE),
    }?)
}
