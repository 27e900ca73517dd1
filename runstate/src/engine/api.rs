//! Docker's HTTP API, which Podman serves too.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

/// How long an engine may take over one request.
pub const PATIENCE: Duration = Duration::from_secs(60);
const JSON: &str = "application/json";
const LONGEST_HEAD: usize = 16 << 10;
const LONGEST_BODY: u64 = 16 << 20;

/// Why an engine has not done something.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    /// It may have done it all the same.
    #[error("the container engine at {0} cannot be reached: {1}")]
    Unreachable(PathBuf, io::Error),
    /// With the HTTP status.
    #[error("the engine says: {1}")]
    Refused(u16, String),
}

/// An engine that has answered.
#[derive(Clone, Debug)]
pub struct Engine {
    socket: PathBuf,
    /// Its own version of the API, since new engines refuse old ones.
    prefix: String,
}

struct Answer {
    status: u16,
    api_version: Option<String>,
    body: UnixStream,
}

impl Engine {
    /// Asks for its version.
    pub fn connect(socket: &Path) -> Result<Self, EngineError> {
        let mut engine = Self { socket: socket.to_owned(), prefix: String::new() };
        let version = engine.send("GET", "/_ping", JSON, &mut io::empty(), 0)?.api_version;
        let other = || engine.lost(io::Error::other("something else answers there"));
        engine.prefix = format!("/v{}", version.ok_or_else(other)?);
        Ok(engine)
    }

    /// `None` if the engine has no such thing.
    pub fn get(&self, path: &str) -> Result<Option<Value>, EngineError> {
        match self.call("GET", path, &Value::Null) {
            Ok(Value::Null) => Err(self.lost(io::ErrorKind::UnexpectedEof.into())),
            Err(EngineError::Refused(404, _)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Returns the answer, which is null if it is no JSON.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, EngineError> {
        self.read_json(&self.open(method, path, body)?)
    }

    /// Returns once the engine has agreed, with the answer still to be read.
    pub fn open(&self, method: &str, path: &str, body: &Value) -> Result<UnixStream, EngineError> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.agreed(self.send(method, path, JSON, &mut body.as_bytes(), body.len() as u64)?)
    }

    /// Sends a tar stream of this length.
    pub fn upload(&self, path: &str, tar: &mut dyn Read, length: u64) -> Result<(), EngineError> {
        self.agreed(self.send("PUT", path, "application/x-tar", tar, length)?).map(drop)
    }

    fn agreed(&self, answer: Answer) -> Result<UnixStream, EngineError> {
        match answer {
            Answer { status: ..400, body, .. } => Ok(body),
            Answer { status, body, .. } => {
                let message = self.read_json(&body)?["message"].as_str().map(str::to_owned);
                Err(EngineError::Refused(status, message.unwrap_or(format!("status {status}"))))
            }
        }
    }

    /// The rest of an answer.
    pub fn read_json(&self, answer: &UnixStream) -> Result<Value, EngineError> {
        let mut bytes = Vec::new();
        answer.take(LONGEST_BODY).read_to_end(&mut bytes).map_err(|cause| self.lost(cause))?;
        Ok(serde_json::from_slice(&bytes).unwrap_or_default())
    }

    /// For an answer that has broken off.
    pub fn lost(&self, cause: io::Error) -> EngineError {
        let cause = match cause.kind() {
            io::ErrorKind::WouldBlock => io::Error::other("it does not answer"),
            io::ErrorKind::UnexpectedEof => io::Error::other("it has closed the connection"),
            _ => cause,
        };
        EngineError::Unreachable(self.socket.clone(), cause)
    }

    /// In HTTP/1.0 an answer is not cut into chunks, so its socket can be polled and read as it is.
    fn send(
        &self,
        method: &str,
        path: &str,
        kind: &str,
        body: &mut dyn Read,
        length: u64,
    ) -> Result<Answer, EngineError> {
        let head = format!(
            "{method} {}{path} HTTP/1.0\r\nHost: localhost\r\nContent-Type: {kind}\r\n\
             Content-Length: {length}\r\n\r\n",
            self.prefix
        );
        let mut exchange = || {
            let mut stream = UnixStream::connect(&self.socket)?;
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.set_write_timeout(Some(PATIENCE))?;
            io::copy(&mut head.as_bytes().chain(&mut *body), &mut stream)?;
            read_head(stream)
        };
        exchange().map_err(|cause| self.lost(cause))
    }
}

/// `None` if the engine lacks that image, or cannot say.
pub fn image_id(socket: &Path, name: &str) -> Option<String> {
    let image = Engine::connect(socket).ok()?.get(&format!("/images/{name}/json")).ok()??;
    image["Id"].as_str().map(str::to_owned)
}

/// It reads no byte of the body.
fn read_head(mut stream: UnixStream) -> io::Result<Answer> {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_HEAD {
        stream.read_exact(&mut byte)?;
        head.extend(byte);
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    response.parse(&head).map_err(io::Error::other)?;
    let version = response.headers.iter().find(|it| it.name.eq_ignore_ascii_case("api-version"));
    Ok(Answer {
        status: response.code.ok_or(io::ErrorKind::InvalidData)?,
        api_version: version.map(|it| String::from_utf8_lossy(it.value).into_owned()),
        body: stream,
    })
}
