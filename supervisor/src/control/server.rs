//! The launcher's end of `control.sock`.

use std::collections::HashMap;
use std::io;
use std::os::unix::net::UnixListener;
use std::path::Path;

use mio::Registry;
use mio::Token;
use neo_harness_runstate::internal::sys::make_room_for;

use super::protocol::{Body, Connection, ProtocolError};
use crate::model::{Answer, Conclusion, Failure, Request, RequestId};
use crate::sys;

/// More would not fit the socket's buffer, nor anyone's screen.
const MOST_TOLD: usize = 20;

pub enum Asked {
    Request(RequestId, Request),
    Down,
}

pub struct Server {
    listener: UnixListener,
    /// The listener's. Each connection's is so much higher as its request's number says.
    token: Token,
    accepted: u64,
    /// Connections whose request has not come yet.
    greeted: HashMap<RequestId, Connection>,
    waiting: HashMap<RequestId, Connection>,
}

impl Server {
    /// It uses every token from `token` up.
    pub fn bind(path: &Path, registry: &Registry, token: Token) -> io::Result<Self> {
        let listener = sys::listen_unix(path)?;
        sys::register(registry, &listener, token)?;
        Ok(Self { listener, token, accepted: 0, greeted: HashMap::new(), waiting: HashMap::new() })
    }

    /// Call it when the poll names one of its tokens. A request goes on even if its sender dies.
    pub fn listen(&mut self, token: Token, registry: &Registry) -> Option<Asked> {
        if token == self.token {
            self.accept(registry);
            return None;
        }
        let id = RequestId((token.0 - self.token.0) as u64);
        let received = self.greeted.get_mut(&id)?.receive().transpose()?;
        self.waiting.extend(self.greeted.remove_entry(&id));
        match received {
            Ok(Body::Request(request)) => return Some(Asked::Request(id, request)),
            Ok(Body::Down) => return Some(Asked::Down),
            Ok(Body::Greeting | Body::Answer(_) | Body::Ended(_)) => {
                self.answer(id, Failure::refused(ProtocolError::Malformed).into())
            }
            Err(error) => self.answer(id, Failure::refused(error).into()),
        }
        None
    }

    fn accept(&mut self, registry: &Registry) {
        while let Ok((stream, _)) = self.listener.accept() {
            make_room_for(&stream);
            self.accepted += 1;
            let token = Token(self.token.0 + self.accepted as usize);
            if let Ok(connection) = Connection::new(stream)
                && sys::register(registry, &connection, token).is_ok()
            {
                // A `down` that has given up waiting takes no greeting, but its word stands.
                let _ = connection.send(&Body::Greeting);
                self.greeted.insert(RequestId(self.accepted), connection);
            }
        }
    }

    pub fn answer(&mut self, id: RequestId, mut answer: Answer) {
        answer.problems.truncate(MOST_TOLD);
        answer.warnings.truncate(MOST_TOLD);
        if let Some(connection) = self.waiting.remove(&id) {
            let _ = connection.send(&Body::Answer(answer));
        }
    }

    /// Tells all who are connected how the run went.
    pub fn end(mut self, mut conclusion: Conclusion, registry: &Registry) {
        self.accept(registry);
        conclusion.errors.truncate(MOST_TOLD);
        conclusion.warnings.truncate(MOST_TOLD);
        let body = Body::Ended(conclusion);
        self.greeted.values().chain(self.waiting.values()).for_each(|it| drop(it.send(&body)));
    }
}
