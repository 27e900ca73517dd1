//! How a process becomes an anchor, and waits for its job.
//!
//! A library's host has no `neo-harness` to execute, so it executes itself, and a hook turns the
//! new process into an anchor before any of the host's code runs.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicBool, Ordering};

use neo_harness_runstate::internal::model::{ANCHOR_NAME, AnchorArgs};
use neo_harness_runstate::internal::sys::{ExitWatch, fork_siblings, readable_among};
use nix::sys::signal::Signal;
use nix::unistd::{getegid, geteuid, getgid, getuid};

use super::launcher::Launcher;
use super::protocol::{
    CHANNEL_FD, Channel, HAS_SIBLINGS, Message, Order, RESERVATION_FD, SIBLINGS_FD,
};
use super::supervise::supervise;
use crate::model::Job;
use crate::sys::{self, SignalQueue};

static HOOK_SAW_ARGUMENTS: AtomicBool = AtomicBool::new(false);

// The standard library takes the arguments from glibc at priority 99.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    // An anchor runs whatever its caller sends, which here would be with the host's privileges.
    if sys::is_secure_execution() {
        return;
    }
    HOOK_SAW_ARGUMENTS.store(std::env::args_os().next().is_some(), Ordering::Relaxed);
    enter_if_asked();
}

/// Whether executing this process's own file reaches the hook. From a shared library it would
/// run the host's `main` with an anchor's arguments, and so it would where the real and effective
/// ids differ, since that makes the execution a secure one.
pub fn can_reenter() -> bool {
    (getuid(), getgid()) == (geteuid(), getegid())
        && HOOK_SAW_ARGUMENTS.load(Ordering::Relaxed)
        && sys::is_in_own_executable(BEFORE_MAIN)
}

/// Becomes an anchor, and never returns, if this process was started as one.
pub fn enter_if_asked() {
    if std::env::args_os().next().is_none_or(|name| name != ANCHOR_NAME) {
        return;
    }
    let argv: Vec<_> = std::env::args_os().map(OsStringExt::into_vec).collect();
    let (Some(args), Some((channel, _reservation))) =
        (AnchorArgs::parse(&argv), take_descriptors())
    else {
        sys::exit_now(125)
    };
    let mut launcher = Launcher { channel: Channel::new(channel.into()), exit: None };
    if let Err(cause) = serve(&mut launcher, args.launcher) {
        launcher.tell(&Message::Broken(cause.to_string()));
        launcher.tell(&Message::Done(Default::default()));
    }
    sys::exit_now(0)
}

/// Returns the channel and the port's reservation: here, and in each sibling that it forks.
fn take_descriptors() -> Option<(OwnedFd, Option<OwnedFd>)> {
    // SAFETY: this new process has opened nothing, and takes each number once.
    let inherited = |fd| unsafe { sys::inherited(fd) };
    let own = (inherited(CHANNEL_FD)?, inherited(RESERVATION_FD));
    sys::set_name(ANCHOR_NAME).ok()?;
    let orders = std::env::var_os(HAS_SIBLINGS).and_then(|_| inherited(SIBLINGS_FD));
    let Some(mut given) = orders.and_then(fork_siblings).map(Vec::into_iter) else {
        return Some(own);
    };
    nix::unistd::setsid().ok()?;
    Some((given.next()?, given.next()))
}

fn serve(launcher: &mut Launcher, launcher_pid: i32) -> io::Result<()> {
    sys::adopt_orphans()?;
    let signals = SignalQueue::open(&[Signal::SIGCHLD, Signal::SIGINT, Signal::SIGTERM])?;
    // The channel's end alone would miss a launcher whose forked child still holds it. The watch
    // is on the right process only if that is still our parent afterwards.
    launcher.exit =
        ExitWatch::open(launcher_pid)?.filter(|_| nix::unistd::getppid().as_raw() == launcher_pid);
    match wait_at_gate(launcher, &signals) {
        Some((mut job, orders)) => match job.container.take() {
            Some(it) => super::container::supervise(&job, it, orders, launcher, &signals),
            None => supervise(*job, orders, launcher, &signals),
        },
        None => {
            launcher.tell(&Message::Done(Default::default()));
            Ok(())
        }
    }
}

/// The launcher sends the job once the record exists, so no program ever runs unrecorded.
/// Returns it with the orders that came behind it, or `None` if it is no longer wanted.
fn wait_at_gate(launcher: &mut Launcher, signals: &SignalQueue) -> Option<(Box<Job>, Vec<Order>)> {
    loop {
        let exit = launcher.exit.as_ref()?.as_fd();
        let sources = [Some(exit), Some(signals.as_fd()), Some(launcher.channel.as_fd())];
        if readable_among(&sources, None)[0] {
            return None;
        }
        if let Some(signal) = signals.next().filter(|&signal| signal != Signal::SIGCHLD) {
            launcher.tell(&Message::Interrupted(signal as i32));
            return None;
        }
        let mut orders = launcher.channel.receive().into_iter();
        let is_stop = |order: &Order| matches!(order, Order::Stop(_) | Order::SkipGrace);
        if launcher.channel.is_closed() || orders.as_slice().iter().any(is_stop) {
            return None;
        }
        if let Some(Order::Start(job)) = orders.next() {
            return Some((job, orders.collect()));
        }
    }
}
