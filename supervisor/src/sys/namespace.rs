//! Making and entering namespaces.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{chdir, chroot, fchdir, getcwd, getegid, geteuid};

use super::process::{exit_now, fork};

/// Moves this process to a new network with no interface up.
pub fn enter_new_network() -> io::Result<()> {
    Ok(unshare(CloneFlags::CLONE_NEWNET)?)
}

/// Moves this process, which must have one thread, to a user namespace in which it has every
/// capability. True if all ids are mapped there, and not only its own.
pub fn enter_new_users(may_map_all: bool) -> io::Result<bool> {
    let (user, group) = (geteuid(), getegid());
    let enter = || Ok(once_alone(|| unshare(CloneFlags::CLONE_NEWUSER))?);
    if may_map_all { map_all_ids_after(enter) } else { enter() }?;
    let is_missing = |map| fs::read(map).map(|text| text.is_empty());
    let missing = [is_missing("/proc/self/uid_map")?, is_missing("/proc/self/gid_map")?];
    if missing[0] {
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    }
    if missing[1] {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    Ok(missing == [false; 2])
}

/// Only a process that stays outside may map other ids than its own.
fn map_all_ids_after(enter: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let (pid, (mut cue, mut entered)) = (std::process::id(), io::pipe()?);
    // SAFETY: a process that changes its user namespace has one thread.
    let Some(mapper) = (unsafe { fork() })? else {
        drop(entered);
        if cue.read_exact(&mut [0]).is_ok() {
            for map in ["uid_map", "gid_map"] {
                let own = fs::read_to_string(format!("/proc/self/{map}")).unwrap_or_default();
                let numbers: Vec<_> = own.split_whitespace().collect();
                let same = numbers.chunks_exact(3).map(|it| format!("{0} {0} {1}\n", it[0], it[2]));
                let _ = fs::write(format!("/proc/{pid}/{map}"), same.collect::<String>());
            }
        }
        exit_now(0)
    };
    let result = enter().and_then(|()| entered.write_all(&[0]));
    drop(entered);
    while nix::sys::wait::waitpid(mapper, None) == Err(Errno::EINTR) {}
    result
}

/// Moves this process to the network of another, if that is still the namespace `expected`. True
/// if that took its user namespace too.
pub fn join_network(pid: i32, expected: u64) -> io::Result<bool> {
    let open = |kind| File::open(format!("/proc/{pid}/ns/{kind}"));
    let (users, network) = (open("user")?, open("net")?);
    if network.metadata()?.ino() != expected {
        return Err(Errno::ESRCH.into());
    }
    let has_own_users = users.metadata()?.ino() != fs::metadata("/proc/self/ns/user")?.ino();
    if has_own_users {
        once_alone(|| setns(&users, CloneFlags::CLONE_NEWUSER))?;
    }
    setns(&network, CloneFlags::CLONE_NEWNET)?;
    Ok(has_own_users)
}

/// Takes another process's mounts and root, and stays at the same path.
pub fn join_mounts(pid: i32) -> io::Result<()> {
    let open = |name| File::open(format!("/proc/{pid}/{name}"));
    let (mounts, root, cwd) = (open("ns/mnt")?, open("root")?, getcwd());
    once_alone(|| setns(&mounts, CloneFlags::CLONE_NEWNS))?;
    fchdir(root).and_then(|()| chroot("."))?;
    // A directory that was removed has no path.
    Ok(cwd.map_or(Ok(()), |cwd| chdir(&cwd))?)
}

/// Only a lone thread can change these namespaces, and one that has been joined lingers a moment.
fn once_alone(change: impl Fn() -> nix::Result<()>) -> nix::Result<()> {
    let give_up = Instant::now() + Duration::from_secs(1);
    loop {
        match change() {
            Err(Errno::EINVAL) if Instant::now() < give_up => {
                std::thread::sleep(Duration::from_micros(200));
            }
            result => return result,
        }
    }
}

/// Whether AppArmor takes the capabilities of a new user namespace away, as on Ubuntu 24.04.
pub fn apparmor_restricts_namespaces() -> bool {
    let setting = fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    setting.is_ok_and(|setting| setting.trim() == "1")
}

/// False in a user namespace whose map could not be written.
pub fn has_mapped_users() -> bool {
    !fs::read("/proc/self/uid_map").is_ok_and(|map| map.is_empty())
}
