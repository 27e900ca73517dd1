//! The socket for sd_notify messages, and who has written to it.

use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use neo_harness_runstate::internal::sys::{ExitWatch, ProcessStatus, ancestors, descendants};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, UnixCredentials, recvmsg};

/// The most descriptors that one message can carry.
const SCM_MAX_FD: usize = 253;

/// Binds a datagram socket for `only_user`, or else for any user who can reach its directory, and
/// returns a name for it that fits an address. It moves this process into that directory.
pub fn bind_notify(path: &Path, only_user: Option<u32>) -> io::Result<(UnixDatagram, PathBuf)> {
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    super::check_unix_sockets()?;
    std::env::set_current_dir(dir)?;
    let socket = UnixDatagram::bind(name)?;
    socket.set_nonblocking(true)?;
    rustix::net::sockopt::set_socket_passcred(&socket, true)?;
    std::fs::set_permissions(name, PermissionsExt::from_mode(only_user.map_or(0o666, |_| 0o600)))?;
    if only_user.is_some() {
        std::os::unix::fs::lchown(name, only_user, None)?;
    }
    let through_proc = || Path::new(&format!("/proc/{}/cwd", std::process::id())).join(name);
    Ok((socket, if path.as_os_str().len() < 100 { path.to_owned() } else { through_proc() }))
}

/// Who sent a message, in the kernel's words.
pub struct Sender(UnixCredentials);

/// The length and sender of the next message, if there is one.
pub fn receive_notification(socket: &UnixDatagram, buffer: &mut [u8]) -> Option<(usize, Sender)> {
    let mut control = nix::cmsg_space!(UnixCredentials, [RawFd; SCM_MAX_FD]);
    let parts = &mut [IoSliceMut::new(buffer)];
    let message =
        recvmsg::<()>(socket.as_raw_fd(), parts, Some(&mut control), MsgFlags::empty()).ok()?;
    let mut sender = None;
    for item in message.cmsgs().ok()? {
        match item {
            ControlMessageOwned::ScmCredentials(credentials) => sender = Some(Sender(credentials)),
            // `systemd-notify` waits until the one that it has sent is closed.
            ControlMessageOwned::ScmRights(passed) => {
                for fd in passed {
                    let _ = nix::unistd::close(fd);
                }
            }
            _ => {}
        }
    }
    Some((message.bytes, sender?))
}

impl Sender {
    /// Whether it is below this process. A helper such as `socat` can be gone before anyone looks.
    /// Then only its user is known, which must be ours or that of a process below us.
    pub fn is_descendant(&self) -> bool {
        let (own, line) = (std::process::id().cast_signed(), ancestors(self.0.pid()));
        // Pid 0 is a process of another PID namespace.
        if line.len() > 1 || self.0.pid() == 0 || ProcessStatus::of(self.0.pid()).is_some() {
            return line.contains(&own);
        }
        let may_share_user = |pid: i32| {
            match procfs::process::Process::new(pid).and_then(|process| process.status()) {
                Ok(status) => status.ruid == self.0.uid(),
                // `hidepid` hides the processes of other users.
                Err(_) => ExitWatch::open(pid).is_ok_and(|watch| watch.is_some()),
            }
        };
        descendants(own).into_iter().chain([own]).any(may_share_user)
    }
}
