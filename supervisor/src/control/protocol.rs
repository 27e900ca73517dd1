//! What is said on `control.sock`: one JSON object a line, each with its version.
//!
//! The launcher greets, the command sends one request, and the launcher answers when that is done.
//! Because of the greeting, no request is left for a suspended launcher to do later. Only `Down`
//! is sent without waiting for it, so that such a launcher ends once it is continued.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};

use crate::model::{Answer, Conclusion, Request};

pub const VERSION: u32 = 2;
pub const LINE_LIMIT: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Body {
    Greeting,
    Request(Request),
    Answer(Answer),
    Down,
    /// The journal's last line again, which a full disk may not have taken.
    Ended(Conclusion),
}

#[derive(Serialize, Deserialize)]
struct Line<B> {
    version: u32,
    body: B,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error(
        "the other side speaks version {0} of the control protocol, and this one {VERSION}; use one release of neo-harness for both"
    )]
    Version(u32),
    #[error("a line of the control protocol is malformed")]
    Malformed,
    #[error("a line of the control protocol is over the limit of 1 MiB")]
    TooLong,
    #[error("the connection was closed")]
    Closed,
}

pub fn encode(body: &Body) -> Vec<u8> {
    let mut line =
        serde_json::to_vec(&Line { version: VERSION, body }).expect("every body is valid JSON");
    line.push(b'\n');
    line
}

pub fn decode(line: &[u8]) -> Result<Body, ProtocolError> {
    match serde_json::from_slice::<Line<serde::de::IgnoredAny>>(line) {
        Ok(Line { version: VERSION, .. }) => serde_json::from_slice(line)
            .map(|line: Line<Body>| line.body)
            .map_err(|_| ProtocolError::Malformed),
        Ok(Line { version, .. }) => Err(ProtocolError::Version(version)),
        Err(_) => Err(ProtocolError::Malformed),
    }
}

/// One end of a connection. It never blocks.
pub struct Connection {
    stream: BufReader<UnixStream>,
    unfinished: Vec<u8>,
}

impl Connection {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self { stream: BufReader::new(stream), unfinished: Vec::new() })
    }

    /// Each side sends one line at a time, which must fit the socket's buffer.
    pub fn send(&self, body: &Body) -> io::Result<()> {
        self.stream.get_ref().write_all(&encode(body))
    }

    /// `None` until a whole line has come.
    pub fn receive(&mut self) -> Result<Option<Body>, ProtocolError> {
        let room = (LINE_LIMIT - self.unfinished.len()) as u64;
        match (&mut self.stream).take(room).read_until(b'\n', &mut self.unfinished) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(None),
            _ if self.unfinished.ends_with(b"\n") => {
                decode(&std::mem::take(&mut self.unfinished)).map(Some)
            }
            _ if self.unfinished.len() == LINE_LIMIT => Err(ProtocolError::TooLong),
            _ => Err(ProtocolError::Closed),
        }
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.get_ref().as_fd()
    }
}
