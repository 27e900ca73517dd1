//! Keeping an isolated run from the host's database servers, whose clients prefer a Unix socket.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::model::Failure;
use crate::model::names::DATABASE_SOCKETS;
use crate::sys;

/// Covers the usual sockets, but for those of the servers on the `wanted` ports.
pub fn hide(wanted: &[u16]) -> Result<(), Failure> {
    // Each with whether a server is there now.
    let mut covers = Vec::new();
    for (dir, prefix, usual) in places() {
        let sockets = sockets_in(&dir, prefix);
        let is_wanted = |socket: &PathBuf| wanted.contains(&port_in(socket).unwrap_or(usual));
        let mut served = sockets.iter().filter(|it| !is_wanted(it) && sys::is_served(it));
        if prefix.is_empty() && !wanted.contains(&usual) && !sockets.iter().any(is_wanted) {
            covers.push((dir, served.next().is_some()));
        } else {
            // A dead one stays, since the run's own server could not replace it under a cover.
            covers.extend(served.map(|socket| (socket.clone(), true)));
        }
    }
    if covers.is_empty() {
        return Ok(());
    }
    let entered = sys::enter_own_mounts();
    for (path, is_served) in covers {
        let failed = match &entered {
            Ok(()) => sys::cover(&path).err().map(|cause| cause.to_string()),
            Err(cause) => Some(cause.to_string()),
        };
        // Docker's AppArmor profile allows no mount, which matters only beside a server.
        if let Some(cause) = failed.filter(|_| is_served && path.exists()) {
            let place = path.display();
            return Err(Failure::setup(format!("cannot hide the host's server at {place}: {cause}"))
                .next("stop that server, name its port in `host_ports`, or allow mounts (docker run --security-opt apparmor=unconfined)"));
        }
    }
    Ok(())
}

/// Takes the mounts of a run's launcher, if it sees other sockets than this process.
pub fn join(launcher: i32) -> io::Result<()> {
    let identity = |path: &Path| fs::metadata(path).map(|it| (it.dev(), it.ino())).ok();
    let differs = |path: PathBuf| {
        let theirs = format!("/proc/{launcher}/root{}", path.display());
        identity(&path) != identity(theirs.as_ref())
    };
    let mut paths =
        places().flat_map(|(dir, prefix, _)| sockets_in(&dir, prefix).into_iter().chain([dir]));
    if paths.any(differs) { sys::join_mounts(launcher) } else { Ok(()) }
}

fn places() -> impl Iterator<Item = (PathBuf, &'static str, u16)> {
    let existing = |&(dir, prefix, port)| Some((fs::canonicalize::<&str>(dir).ok()?, prefix, port));
    DATABASE_SOCKETS.iter().filter_map(existing)
}

fn sockets_in(dir: &Path, prefix: &str) -> Vec<PathBuf> {
    let is_socket = |entry: &fs::DirEntry| {
        entry.file_type().is_ok_and(|kind| kind.is_socket())
            && entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
    };
    dir.read_dir().into_iter().flatten().flatten().filter(is_socket).map(|it| it.path()).collect()
}

/// As in `.s.PGSQL.5433`.
fn port_in(socket: &Path) -> Option<u16> {
    socket.extension()?.to_str()?.parse().ok()
}
