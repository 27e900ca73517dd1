//! Data in a directory below the run's own. No link is followed, on the way there or inside.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, fchown, lchown};
use std::path::{Component, Path};
use std::time::{Duration, UNIX_EPOCH};

use neo_harness_runstate::internal::store::remove_tree;

const LARGE: u64 = 256 << 10;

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
    refuse_links(tmp, dir).and_then(|()| create(tmp, parent, user))?;
    // Removing takes about as long as unpacking, so the two go side by side.
    let aside = tempfile::tempdir_in(parent)?.keep();
    match fs::rename(dir, aside.join("old")) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
        _ => {}
    }
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || remove_tree(&aside))?;
        unpack_into(parent, source)
    })
}

fn unpack_into(parent: &Path, source: &mut dyn Read) -> io::Result<()> {
    let (mut tar, is_root) = (tar::Archive::new(source), nix::unistd::geteuid().is_root());
    tar.set_preserve_permissions(true);
    tar.set_preserve_ownerships(is_root);
    let mut directories = Vec::new();
    for entry in tar.entries()? {
        let mut entry = entry?;
        match entry.header().entry_type() {
            tar::EntryType::Directory => directories.push(entry),
            tar::EntryType::Regular if entry.size() > LARGE => {
                unpack_large(parent, entry, is_root)?
            }
            _ => drop(entry.unpack_in(parent)?),
        }
    }
    // Last, since one may be read-only.
    directories.iter_mut().rev().try_for_each(|entry| entry.unpack_in(parent).map(drop))
}

/// The crate writes 8 KiB at a time, which takes a file system twice as long.
fn unpack_large(parent: &Path, entry: tar::Entry<'_, impl Read>, is_root: bool) -> io::Result<()> {
    let (name, header) = (entry.path()?.into_owned(), entry.header().clone());
    if !name.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir)) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let path = parent.join(name);
    refuse_links(parent, &path)?;
    fs::create_dir_all(path.parent().unwrap_or(parent))?;
    let mut file = File::create_new(path)?;
    io::copy(&mut BufReader::with_capacity(LARGE as usize, entry), &mut file)?;
    if is_root {
        fchown(&file, u32::try_from(header.uid()?).ok(), u32::try_from(header.gid()?).ok())?;
    }
    file.set_permissions(Permissions::from_mode(header.mode()?))?;
    file.set_modified(UNIX_EPOCH + Duration::from_secs(header.mtime()?.min(u32::MAX.into())))
}
