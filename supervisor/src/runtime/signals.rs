//! This process's signals, as data, along with the one that a package manager fails to pass on.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use neo_harness_runstate::internal::sys::{ExitWatch, readable_among};
use nix::sys::signal::{SigSet, Signal};
use rustix::event::epoll;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::package_manager::watch_package_managers;
use crate::sys;

/// The signals that cancel a run.
pub const CANCELLING: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

pub struct Signals {
    delivery: SignalDelivery<UnixStream, WithRawSiginfo>,
    managers: Vec<ExitWatch>,
    /// Readable when either is. Most commands have no manager, and need none.
    either: Option<OwnedFd>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let managers = watch_package_managers();
        // `nohup` ignores SIGHUP on purpose. A shell ignores SIGINT for every `&`.
        let is_wanted = |&signal: &Signal| signal != Signal::SIGHUP || !sys::is_ignored(signal);
        let wanted: SigSet =
            CANCELLING.into_iter().filter(is_wanted).chain([Signal::SIGCHLD]).collect();
        let (reader, writer) = UnixStream::pair()?;
        let sources = managers.iter().map(AsFd::as_fd).chain([reader.as_fd()]);
        let either = (!managers.is_empty()).then(|| any_of(sources)).transpose()?;
        let numbers = wanted.iter().map(|signal| signal as i32);
        let delivery = SignalDelivery::with_pipe(reader, writer, WithRawSiginfo, numbers)?;
        wanted.thread_unblock()?;
        Ok(Self { delivery, managers, either })
    }

    /// Each with whether a terminal sent it.
    pub fn pending(&mut self) -> Vec<(Signal, bool)> {
        let managers: Vec<_> = self.managers.iter().map(|it| Some(it.as_fd())).collect();
        let is_abandoned =
            !managers.is_empty() && readable_among(&managers, Some(Instant::now())).contains(&true);
        let known = |info: libc::siginfo_t| {
            Some((Signal::try_from(info.si_signo).ok()?, sys::sent_by_terminal(&info)))
        };
        let mut pending: Vec<_> = self.delivery.pending().filter_map(known).collect();
        let is_cancelled = pending.iter().any(|(signal, _)| CANCELLING.contains(signal));
        // Their end after Ctrl-C is no second signal, which would skip the grace period.
        if is_cancelled || is_abandoned {
            self.managers.clear();
            pending.extend((!is_cancelled).then_some((Signal::SIGTERM, false)));
        }
        pending
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.either.as_ref().map_or(self.delivery.get_read().as_fd(), AsFd::as_fd)
    }
}

fn any_of<'a>(sources: impl Iterator<Item = BorrowedFd<'a>>) -> io::Result<OwnedFd> {
    let set = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    for source in sources {
        epoll::add(&set, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
    }
    Ok(set)
}
