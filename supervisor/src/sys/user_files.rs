//! Writing files that users care about.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::files::reopen_to_read;

/// A FIFO's reader may have been started together with us.
const READER_PATIENCE: Duration = Duration::from_secs(1);
const STALL_PATIENCE: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };

pub fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Replaces a file whole, through a symlink and with its mode kept. One that cannot be renamed
/// over, such as a bind mount, is written in place.
pub fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    make_parent(path)?;
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    replace_at_once(&path, text).or_else(|cause| match cause.kind() {
        io::ErrorKind::ResourceBusy
        | io::ErrorKind::PermissionDenied
        | io::ErrorKind::ReadOnlyFilesystem => fs::write(&path, text),
        _ => Err(cause),
    })
}

fn replace_at_once(path: &Path, text: &str) -> io::Result<()> {
    let mut draft = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(Path::new(".")))?;
    if let Ok(old) = path.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.persist(path)?;
    Ok(())
}

/// What goes to a device or a pipe cannot be taken back, and what is behind /dev/stdout is not
/// ours to empty.
pub fn is_stream(path: &Path) -> bool {
    is_callers_stream(path) || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}

pub fn is_callers_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|known| path.starts_with(known))
}

pub fn is_fifo(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.file_type().is_fifo())
}

/// The number in a path such as /dev/fd/3, unless it is a standard stream's.
pub fn descriptor_named(path: &Path) -> Option<RawFd> {
    let number = ["/dev/fd", "/proc/self/fd"].iter().find_map(|dir| path.strip_prefix(dir).ok())?;
    number.to_str()?.parse().ok().filter(|&fd| fd > 2)
}

/// Whether the caller left this descriptor open. All that we open ourselves close on exec.
pub fn is_inherited(fd: RawFd) -> bool {
    // SAFETY: it only reads the flags, and fails for a number that is not open.
    unsafe { libc::fcntl(fd, libc::F_GETFD) == 0 }
}

/// All that the caller left open, but for the standard streams.
pub fn inherited_descriptors() -> Vec<RawFd> {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    entries.filter_map(|it| descriptor_named(&it.path())).filter(|&fd| is_inherited(fd)).collect()
}

/// Points an inherited descriptor at /dev/null, so that whoever reads it sees its end.
pub fn release_inherited(fd: RawFd) -> io::Result<()> {
    let null = File::options().write(true).open("/dev/null")?;
    // SAFETY: no Rust value owns an inherited descriptor, and the number stays open.
    if is_inherited(fd) && unsafe { libc::dup2(null.as_raw_fd(), fd) } == -1 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

pub fn open_to_append(path: &Path) -> io::Result<File> {
    // Opened anew, a redirected stream would have an offset of its own, and writes would collide.
    match path.to_str() {
        Some("/dev/stdout") => Ok(io::stdout().as_fd().try_clone_to_owned()?.into()),
        Some("/dev/stderr") => Ok(io::stderr().as_fd().try_clone_to_owned()?.into()),
        _ => open_without_blocking(path),
    }
}

fn open_without_blocking(path: &Path) -> io::Result<File> {
    let began = Instant::now();
    loop {
        match File::options().append(true).create(true).custom_flags(libc::O_NONBLOCK).open(path) {
            Err(cause) if cause.raw_os_error() == Some(libc::ENXIO) && is_fifo(path) => {
                if began.elapsed() > READER_PATIENCE {
                    return Err(io::Error::other("it is a FIFO, and nothing reads it"));
                }
                std::thread::sleep(Duration::from_millis(5));
            }
            opened => return opened,
        }
    }
}

/// A reader that has stalled must not keep a run from its signals and its deadline.
pub fn write_patiently(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                if poll(&mut [PollFd::new(file, PollFlags::OUT)], Some(&STALL_PATIENCE)) == Ok(0) {
                    return Err(io::Error::other("its reader has taken nothing for 5s"));
                }
            }
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

/// Test runners empty their results directory as they start, with our open files in it.
pub fn restore_if_removed(file: &File, path: &Path) -> io::Result<()> {
    if file.metadata()?.nlink() == 0 && !is_stream(path) {
        make_parent(path)?;
        io::copy(&mut reopen_to_read(file)?, &mut File::create(path)?)?;
    }
    Ok(())
}
