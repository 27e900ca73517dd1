//! Copying a test's output into a log, on its way to the anchor's own stdout and stderr.
//!
//! A reader that stalls holds up the test, as it would without the copy, but not the anchor.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use neo_harness_runstate::internal::sys::readable_among_or_room_in;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;
use rustix::stdio;

use super::launcher::Launcher;
use super::log::Log;
use crate::model::Capture;
use crate::sys;

/// How long a test that is being stopped waits for a reader that takes nothing.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Tee {
    streams: Vec<Stream>,
    log: Log,
    /// What has been logged and is still to be passed on, with the index of its stream.
    queue: VecDeque<(usize, Vec<u8>)>,
    /// The program's stdout and stderr, until it has them.
    ends: Option<[OwnedFd; 2]>,
}

struct Stream {
    /// `None` once it has ended, or its sink has.
    source: Option<OwnedFd>,
    sink: OwnedFd,
}

impl Tee {
    pub fn open(capture: &Capture) -> io::Result<Self> {
        let mut streams = Vec::new();
        let mut intercept = |sink: BorrowedFd<'_>| -> io::Result<OwnedFd> {
            let (source, end) = sys::open_output_pipe()?;
            rustix::io::ioctl_fionbio(&source, true)?;
            streams.push(Stream { source: Some(source), sink: sink.try_clone_to_owned()? });
            Ok(end)
        };
        let file = |fd| rustix::fs::fstat(fd).map(|stat| (stat.st_dev, stat.st_ino));
        let stdout = intercept(stdio::stdout())?;
        let stderr = if file(stdio::stdout())? == file(stdio::stderr())? {
            // Only one pipe keeps the order between the two.
            stdout.try_clone()?
        } else if io::stderr().is_terminal() {
            stdio::stderr().try_clone_to_owned()?
        } else {
            intercept(stdio::stderr())?
        };
        let (log, ends) = (Log::new(capture), Some([stdout, stderr]));
        Ok(Self { streams, log, queue: VecDeque::new(), ends })
    }

    pub fn ends(&self) -> Option<[BorrowedFd<'_>; 2]> {
        self.ends.as_ref().map(|ends| ends.each_ref().map(AsFd::as_fd))
    }

    pub fn close_ends(&mut self) {
        self.ends = None;
    }

    /// `pump` has work when one of these is readable.
    pub fn sources(&self) -> [Option<BorrowedFd<'_>>; 2] {
        let source = |index: usize| self.streams.get(index)?.source.as_ref().map(AsFd::as_fd);
        if self.queue.is_empty() { [source(0), source(1)] } else { [None; 2] }
    }

    /// Or when this has room.
    pub fn awaited_sink(&self) -> Option<BorrowedFd<'_>> {
        self.queue.front().map(|&(index, _)| self.streams[index].sink.as_fd())
    }

    pub fn pump(&mut self) {
        if self.queue.is_empty() {
            self.take_in();
        }
        self.pass_on();
    }

    /// Passes on all that has been written by now. An order cuts the wait for a reader short.
    pub fn catch_up(&mut self, launcher: &Launcher, is_stopping: bool) {
        self.take_in();
        self.pass_on();
        while let Some(sink) = self.awaited_sink() {
            let exit = launcher.exit.as_ref().map(AsFd::as_fd).filter(|_| !is_stopping);
            let deadline = exit.is_none().then(|| Instant::now() + PATIENCE);
            let orders = [exit, exit.and(Some(launcher.channel.as_fd()))];
            readable_among_or_room_in(&orders, Some(sink), deadline);
            if !has_room(sink) {
                return;
            }
            self.pass_on();
        }
    }

    fn take_in(&mut self) {
        for (index, stream) in self.streams.iter_mut().enumerate() {
            let Some(source) = &stream.source else { continue };
            let waiting = rustix::io::ioctl_fionread(source).unwrap_or(0);
            let mut bytes = vec![0; (waiting as usize).max(1)];
            match rustix::io::read(source, &mut bytes[..]) {
                Ok(0) => stream.source = None,
                Ok(length) => {
                    // The output itself matters more than its copy.
                    let _ = self.log.write(&bytes[..length]);
                    let pieces = bytes[..length].chunks(PIPE_BUF);
                    self.queue.extend(pieces.map(|piece| (index, piece.to_vec())));
                }
                Err(_) => {}
            }
        }
    }

    /// Others share the sinks, so they cannot be made non-blocking. But a pipe that has room takes
    /// `PIPE_BUF` bytes without blocking.
    fn pass_on(&mut self) {
        while let Some((index, piece)) = self.queue.front_mut() {
            let index = *index;
            let stream = &mut self.streams[index];
            if !has_room(stream.sink.as_fd()) {
                return;
            }
            match rustix::io::write(&stream.sink, piece) {
                Ok(written) if written < piece.len() => drop(piece.drain(..written)),
                Ok(_) => drop(self.queue.pop_front()),
                Err(Errno::AGAIN | Errno::INTR) => return,
                // The test's next write fails, as it would have at the sink.
                Err(_) => {
                    stream.source = None;
                    self.queue.retain(|&(other, _)| other != index);
                }
            }
        }
    }
}

/// A sink that is broken counts too, since a write to it returns at once.
fn has_room(sink: BorrowedFd<'_>) -> bool {
    poll(&mut [PollFd::new(&sink, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1)
}
