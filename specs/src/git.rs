//! Real git repositories and worktrees.

use crate::job::shell;

/// Shell text for a git that can commit.
pub const GIT: &str = "git -c user.name=spec -c user.email=spec@localhost -c commit.gpgsign=false";

/// Runs git, which must succeed.
#[track_caller]
pub fn git(arguments: &str) {
    shell(format!("{GIT} {arguments}")).exits(0);
}

/// Makes the spec's checkout a repository with one commit, and adds a worktree at `path`.
pub fn add_worktree(path: &str) {
    git(&format!(
        "init -q && git add -A && {GIT} commit -q --allow-empty -m spec \
         && git worktree add -q --detach '{path}'"
    ));
}
