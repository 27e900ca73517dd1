//! Asking git.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Those at or below `within`, counted from `root`. `None` where git cannot say.
pub fn tracked_files(root: &Path, within: &Path) -> Option<HashSet<PathBuf>> {
    let mut git = git_in(root);
    git.args(["-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "-z"]);
    let output = git.args(["--recurse-submodules", "--"]).arg(within).output().ok()?;
    let paths = output.stdout.split(|&byte| byte == 0).filter(|path| !path.is_empty());
    output.status.success().then(|| paths.map(|path| OsStr::from_bytes(path).into()).collect())
}

/// Its abbreviated id. `None` where git cannot say.
pub fn head_commit(root: &Path) -> Option<String> {
    let output = git_in(root).args(["rev-parse", "--short=10", "HEAD"]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn git_in(root: &Path) -> Command {
    let mut git = Command::new("git");
    // In a hook, these name the hook's repository, and an index that is gone afterwards.
    for name in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
        git.env_remove(name);
    }
    git.current_dir(root).stdin(Stdio::null()).stderr(Stdio::null());
    git
}
