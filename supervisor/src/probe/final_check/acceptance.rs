//! Whether a listener accepts a connection. The kernel completes one even if nothing ever will.

use std::io;
use std::net::Shutdown;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use neo_harness_runstate::internal::sys::readable_among;
use rustix::io::Errno;
use rustix::net::RecvFlags;

use crate::model::Place;
use crate::probe::address::explain;
use crate::probe::round::SHORTEST_PAUSE;
use crate::sys;

pub struct Acceptance {
    pub place: Place,
    connection: Option<Connection>,
    /// A quick server has closed the first connection by then.
    answer_due: Option<Instant>,
    /// Why the last connection failed, unless the listener is only behind.
    pub refusal: Option<String>,
}

enum Connection {
    Tcp(TcpStream),
    /// With the length of the queue before it.
    Unix(UnixStream, usize),
}

impl Acceptance {
    pub fn new(place: Place) -> Self {
        Self { place, connection: None, answer_due: None, refusal: None }
    }

    /// Connects, or looks what has become of the connection. It waits for `SHORTEST_PAUSE` at most.
    pub fn has_happened(&mut self) -> bool {
        let Some(connection) = &self.connection else {
            self.connect();
            self.answer_due = Some(Instant::now() + SHORTEST_PAUSE);
            return false;
        };
        let socket = match connection {
            Connection::Tcp(stream) => stream.as_fd(),
            Connection::Unix(stream, _) => stream.as_fd(),
        };
        if let Some(due) = self.answer_due.take().filter(|&due| due > Instant::now()) {
            readable_among(&[Some(socket)], Some(due));
        }
        let seen = match (
            rustix::net::recv(socket, &mut [0; 4096], RecvFlags::DONTWAIT),
            connection,
            &self.place,
        ) {
            (Ok(_), ..) => Some(true),
            (Err(Errno::AGAIN), Connection::Tcp(stream), _) => sys::is_accepted(stream),
            (Err(Errno::AGAIN), Connection::Unix(_, before), Place::Socket(path)) => {
                (sys::unix_sockets(path).queued > *before).then_some(false)
            }
            (Err(_), ..) => None,
        };
        // A connection also leaves the queue when the listener closes, so that must still be open.
        seen.unwrap_or_else(|| {
            self.connect();
            self.refusal.is_none()
        })
    }

    fn connect(&mut self) {
        let opened = self.open();
        self.refusal = opened
            .as_ref()
            .err()
            .filter(|cause| !sys::is_full_queue(cause))
            .map(|cause| explain(cause).text);
        self.connection = opened.ok();
    }

    /// Most servers close a connection that has ended, which is the quickest proof.
    fn open(&self) -> io::Result<Connection> {
        Ok(match &self.place {
            Place::Tcp(endpoint) => {
                let stream = sys::open_connection(*endpoint)?;
                let _ = stream.shutdown(Shutdown::Write);
                Connection::Tcp(stream)
            }
            Place::Socket(path) => {
                let before = sys::unix_sockets(path).queued;
                let stream = sys::connect_unix(path)?;
                let _ = stream.shutdown(Shutdown::Write);
                Connection::Unix(stream, before)
            }
            Place::Udp(_) => return Err(io::ErrorKind::Unsupported.into()),
        })
    }
}
