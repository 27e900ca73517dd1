//! Pipes, terminals and files.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use nix::sys::termios::{OutputFlags, SetArg, Termios, tcgetattr, tcsetattr};
use rustix::fs::{FallocateFlags, fallocate, inotify};

/// A terminal's reading and writing end. It passes bytes through unchanged.
pub fn open_output_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let size = nix::pty::Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = nix::pty::openpty(&size, None)?;
    let mut modes = tcgetattr(&terminal.slave)?;
    modes.output_flags.remove(OutputFlags::OPOST);
    tcsetattr(&terminal.slave, SetArg::TCSANOW, &modes)?;
    Ok((terminal.master, terminal.slave))
}

/// A larger pipe wakes its reader less often. Where the user's quota forbids it, the old size does.
pub fn grow_pipe(pipe: impl AsFd, bytes: usize) {
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, bytes);
}

/// Frees a file's first bytes on disk, while offsets stay as they are.
pub fn discard_start(file: &File, bytes: u64) -> io::Result<()> {
    Ok(fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, bytes)?)
}

/// Works even after the file has lost its name.
pub fn reopen_to_read(file: &File) -> io::Result<File> {
    File::open(path_of(file))
}

/// Becomes readable when someone writes to the file. Reading it never blocks.
pub fn watch_writes(file: &File) -> io::Result<OwnedFd> {
    let watch = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
    inotify::add_watch(&watch, path_of(file), inotify::WatchFlags::MODIFY)?;
    Ok(watch)
}

/// Becomes readable when one of the directories is moved, or loses a name. Reading it never blocks.
pub fn watch_removals(directories: &[&Path]) -> io::Result<File> {
    use inotify::WatchFlags as On;
    let watch = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
    for &directory in directories {
        inotify::add_watch(&watch, directory, On::DELETE | On::MOVE_SELF)?;
    }
    Ok(watch.into())
}

fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// A pipe that a service can still open as /dev/stderr after it has become another user. Nobody
/// else can reach it, since it has no name.
pub fn open_output_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = rustix::pipe::pipe()?;
    let _ = rustix::fs::fchmod(&writer, rustix::fs::Mode::from_raw_mode(0o622));
    Ok((reader, writer))
}

/// The modes of the terminal on stdin, to be put back after a program that could not do so itself.
pub struct TerminalModes(Termios);

impl TerminalModes {
    pub fn save() -> Option<Self> {
        tcgetattr(io::stdin()).ok().filter(|_| is_in_foreground()).map(Self)
    }

    pub fn restore(self) {
        if is_in_foreground() {
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
        }
    }
}

fn is_in_foreground() -> bool {
    nix::unistd::tcgetpgrp(io::stdin()) == Ok(nix::unistd::getpgrp())
}

/// Points stdin, stdout and stderr at /dev/null, so that whoever reads them sees their end.
pub fn release_standard_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null)?;
    nix::unistd::dup2_stdout(&null)?;
    Ok(nix::unistd::dup2_stderr(&null)?)
}

/// Has the poll name `token` whenever the source becomes readable.
pub fn register(registry: &mio::Registry, source: impl AsFd, token: mio::Token) -> io::Result<()> {
    let fd = source.as_fd().as_raw_fd();
    registry.register(&mut mio::unix::SourceFd(&fd), token, mio::Interest::READABLE)
}
