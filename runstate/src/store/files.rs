//! Opening, locking and removing files in a directory that may hold anything.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::unistd::geteuid;

/// A record can hold little more than the largest config file does.
pub(crate) const RECORD_LIMIT: u64 = 2 << 20;

pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create_new(true).mode(0o600).open(path)
}

/// Opens a regular file of this user's. A symlink is not followed, and a FIFO does not block.
pub(crate) fn open_own_file(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    open_and_measure(path, options).map(|(file, _)| file)
}

fn open_and_measure(path: &Path, options: &mut OpenOptions) -> io::Result<(File, u64)> {
    let not_ours = || io::Error::new(io::ErrorKind::InvalidData, "not a regular file of this user");
    let file = match options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path) {
        Err(cause) if matches!(cause.raw_os_error(), Some(libc::ELOOP | libc::ENXIO)) => {
            return Err(not_ours());
        }
        other => other?,
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.uid() != geteuid().as_raw() {
        return Err(not_ours());
    }
    Ok((file, metadata.len()))
}

/// Reads a file that never changes. Fails with `InvalidData` for what can be no record.
pub(crate) fn read_own_file(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, size) = open_and_measure(path, OpenOptions::new().read(true))?;
    if size > RECORD_LIMIT {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "too large for a record"));
    }
    let mut bytes = vec![0; size as usize];
    file.read_exact(&mut bytes).map(|()| bytes)
}

/// Removes a file or a tree, without following symlinks.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == io::ErrorKind::IsADirectory => {
            // Tools such as Go's module cache leave read-only directories behind.
            fs::remove_dir_all(path).or_else(|_| {
                make_writable(path);
                fs::remove_dir_all(path)
            })
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

fn make_writable(dir: &Path) {
    let _ = fs::set_permissions(dir, Permissions::from_mode(0o700));
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_writable(&entry.path());
        }
    }
}

/// Takes an exclusive lock. The wait is bounded, because the holder may be stopped.
pub fn lock_within(file: &File, patience: Duration) -> bool {
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return true,
            Err(TryLockError::WouldBlock) if began.elapsed() < patience => {
                std::thread::sleep(Duration::from_millis(2));
            }
            Err(_) => return false,
        }
    }
}

pub(crate) fn is_older(path: &Path, age: Duration) -> bool {
    let modified = fs::symlink_metadata(path).and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}
