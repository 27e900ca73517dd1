//! What a launcher and its anchor say to each other. Both are the same executable, so the format
//! needs no version.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;

use neo_harness_runstate::Process;
use neo_harness_runstate::internal::model::StopOutcome;
use neo_harness_runstate::internal::sys::SpawnError;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{Exit, Groups, Intervention, Job, StopMode};

/// Where an executed anchor finds its end of the channel, and the reservation of its port.
pub const CHANNEL_FD: RawFd = 3;
pub const RESERVATION_FD: RawFd = 4;
/// Where it is told which siblings to fork, if the variable is set.
pub const SIBLINGS_FD: RawFd = 5;
pub const HAS_SIBLINGS: &str = "NEO_HARNESS_ANCHOR_HAS_SIBLINGS";

/// From the launcher.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Opens the gate: the record exists.
    Start(Box<Job>),
    Stop(StopMode),
    /// Answered by `Intervened`.
    Intervene(Intervention),
    /// Stop, with no grace period.
    SkipGrace,
    /// Send one `Output` when there is something new. Being asked each time keeps an anchor from
    /// filling the channel of a launcher that is stopped.
    ReportOutput,
    /// Log all that has been written so far, and answer `Flushed`.
    Flush,
    /// Tell of any death that is under way, and answer `Flushed`.
    ReportDeaths,
}

/// From the anchor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Started {
        pid: i32,
    },
    NotStarted(SpawnError),
    /// The anchor could not set itself up.
    Broken(String),
    /// A container has ended in a way that no status tells. The text follows its service's name.
    Lost(String),
    Output,
    Flushed,
    Matched(usize, Groups),
    /// The first that `fail_on` matches.
    ForbiddenLine {
        pattern: String,
        line: String,
    },
    /// The line with which a watcher has told of a crash, or `None` once it has restarted its program.
    WatcherCrash(Option<String>),
    Notified,
    LogFailed(String),
    /// The log is to be cut down once the run is over.
    LogOverLimit,
    /// So many bytes at the end of the log were written after the stop began.
    StopOutput(u64),
    Exited(Exit),
    /// Nothing is left of the tree, and nobody asked for that. With it comes the first status
    /// other than 0 with which an orphan ended.
    Emptied(Option<Exit>),
    /// A requested stop begins now, so whatever ended before has died.
    StopBegan,
    /// The error says why nothing was done.
    Intervened(Result<(), String>),
    OrphanCrashed(Exit),
    /// The first status other than 0 with which an orphan has exited since the stop began.
    OrphanExited(Exit),
    Leaked(Vec<Process>),
    /// Someone other than the launcher asked the anchor to stop.
    Interrupted(i32),
    StopCommandFailed(String),
    /// The last message.
    Done(StopOutcome),
}

/// One end of a socket that carries length-prefixed values. Neither direction ever blocks.
pub struct Channel<Sent, Received> {
    socket: UnixStream,
    inbox: Vec<u8>,
    outbox: Vec<u8>,
    is_closed: bool,
    types: PhantomData<fn(Sent) -> Received>,
}

impl<Sent: Serialize, Received: DeserializeOwned> Channel<Sent, Received> {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, inbox: Vec::new(), outbox: Vec::new(), is_closed: false, types: PhantomData }
    }

    /// A peer that is gone shows as a closed channel, so sending cannot fail.
    pub fn send(&mut self, value: &Sent) {
        let body = postcard::to_stdvec(value).expect("every protocol type can be serialized");
        self.outbox.extend(body.len().to_ne_bytes());
        self.outbox.extend(body);
        self.flush();
    }

    /// Sends what the socket takes now. False if some is left.
    pub fn flush(&mut self) -> bool {
        while !self.outbox.is_empty() {
            let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
            match rustix::net::send(&self.socket, &self.outbox, flags) {
                Ok(sent) => self.outbox = self.outbox.split_off(sent),
                Err(Errno::AGAIN) => return false,
                Err(_) => self.outbox.clear(),
            }
        }
        true
    }

    /// All that has arrived.
    pub fn receive(&mut self) -> Vec<Received> {
        while !self.is_closed {
            self.inbox.reserve(4096);
            let space = rustix::buffer::spare_capacity(&mut self.inbox);
            match rustix::net::recv(&self.socket, space, RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => break,
                Ok((0, _)) | Err(_) => self.is_closed = true,
                Ok(_) => {}
            }
        }
        let mut values = Vec::new();
        let mut rest = self.inbox.as_slice();
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((body, after)) = after.split_at_checked(usize::from_ne_bytes(*length))
        {
            values.extend(postcard::from_bytes::<Received>(body));
            rest = after;
        }
        self.inbox = rest.to_vec();
        values
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Tells the peer that nothing more will come, while this process lives on.
    pub fn hang_up(&self) -> io::Result<()> {
        self.socket.shutdown(std::net::Shutdown::Both)
    }
}

impl<Sent, Received> AsFd for Channel<Sent, Received> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
