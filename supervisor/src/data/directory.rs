//! Data in a directory below the run's own. No link is followed, on the way there or inside.

use std::fs::{self, DirBuilder};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, lchown};
use std::path::Path;

use neo_harness_runstate::internal::store::remove_tree;

fn refuse_links(tmp: &Path, dir: &Path) -> io::Result<()> {
    let link = dir.ancestors().take_while(|it| it.starts_with(tmp)).find(|it| it.is_symlink());
    link.map_or(Ok(()), |link| {
        Err(io::Error::other(format!(
            "{} is a link, which could lead out of the run's directory",
            link.display()
        )))
    })
}

pub fn remove(tmp: &Path, dir: &Path) -> io::Result<()> {
    refuse_links(tmp, dir).and_then(|()| remove_tree(dir))
}

/// With the directories above it, unless it is there.
pub fn create(tmp: &Path, dir: &Path, user: Option<(u32, u32)>) -> io::Result<()> {
    refuse_links(tmp, dir)?;
    let missing = Vec::from_iter(dir.ancestors().take_while(|it| *it != tmp && !it.exists()));
    for dir in missing.into_iter().rev() {
        DirBuilder::new().mode(0o700).create(dir)?;
        user.map_or(Ok(()), |(uid, gid)| lchown(dir, Some(uid), Some(gid)))?;
    }
    Ok(())
}

pub fn pack(tmp: &Path, dir: &Path, sink: &mut dyn Write) -> io::Result<()> {
    refuse_links(tmp, dir)?;
    if !fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(io::Error::new(
            io::ErrorKind::NotFound,
            format!("{} holds nothing", dir.display()),
        ));
    }
    let mut tar = tar::Builder::new(sink);
    tar.follow_symlinks(false);
    let mut pending = vec![dir.to_owned()];
    while let Some(path) = pending.pop() {
        let kind = path.symlink_metadata()?.file_type();
        // A socket or a FIFO holds no data.
        if kind.is_dir() || kind.is_file() || kind.is_symlink() {
            let name = Path::new(".")
                .join(path.strip_prefix(dir.parent().unwrap_or(tmp)).unwrap_or(&path));
            tar.append_path_with_name(&path, name)?;
        }
        if kind.is_dir() {
            fs::read_dir(path)?.try_for_each(|entry| entry.map(|it| pending.push(it.path())))?;
        }
    }
    tar.finish()
}

pub fn unpack(
    tmp: &Path,
    dir: &Path,
    user: Option<(u32, u32)>,
    source: &mut dyn Read,
) -> io::Result<()> {
    let parent = dir.parent().unwrap_or(tmp);
    remove(tmp, dir).and_then(|()| create(tmp, parent, user))?;
    let mut tar = tar::Archive::new(source);
    tar.set_preserve_permissions(true);
    tar.set_preserve_ownerships(nix::unistd::geteuid().is_root());
    tar.unpack(parent)
}
