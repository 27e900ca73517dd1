//! A command's end of `control.sock`.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use neo_harness_runstate::internal::model::{Controller, RunInfo};
use neo_harness_runstate::internal::store::RunDir;
use neo_harness_runstate::internal::sys::{Activity, ProcessStatus, readable_among};

use super::protocol::{Body, Connection, ProtocolError, VERSION};
use crate::model::{Answer, Conclusion, Request};
use crate::sys;

/// How often a launcher that has not answered is looked at.
const NEXT_LOOK: Duration = Duration::from_millis(50);
/// How long a launcher may be suspended: before it has the request, and afterwards.
const SUSPENDED_BEFORE: Duration = Duration::from_millis(300);
const SUSPENDED_MEANWHILE: Duration = Duration::from_secs(3);
/// For a launcher that cannot be seen to be suspended, as in a frozen container.
const GREETING_PATIENCE: Duration = Duration::from_secs(10);

/// Returns once the request is done, or the caller `gives_up`. The error says why there is no answer.
pub fn ask(
    dir: &RunDir,
    run: &RunInfo,
    request: Request,
    gives_up: &mut dyn FnMut() -> bool,
) -> Result<Answer, String> {
    if run.controller == Controller::Host {
        return Err(taken_by_library(run));
    }
    let mut caller = Caller::new(dir, run, gives_up)?;
    let mut connection = caller.connect()?.ok_or_else(|| caller.ended())?;
    caller.receive(&mut connection)?;
    connection
        .send(&Body::Request(request))
        .map_err(|cause| format!("cannot send the request to {}: {cause}", run.title()))?;
    caller.has_request = true;
    match caller.receive(&mut connection)? {
        Body::Answer(answer) => Ok(answer),
        _ => Err(ProtocolError::Malformed.to_string()),
    }
}

/// The connection of a `down`, unless the run had ended already.
pub struct AskedToEnd(Option<Connection>);

/// Asking through the run's own socket needs no pid, so it cannot reach anyone else.
pub fn ask_to_end(dir: &RunDir, run: &RunInfo) -> Result<AskedToEnd, String> {
    if run.controller == Controller::Host {
        let holder = format!("pid {}, which started it through the library", run.launcher);
        return Err(format!("{} takes no requests; it ends with {holder}", run.title()));
    }
    let connection = Caller::new(dir, run, &mut || false)?.connect()?;
    // This fails only if the launcher has ended meanwhile.
    Ok(AskedToEnd(connection.inspect(|it| drop(it.send(&Body::Down)))))
}

impl AskedToEnd {
    /// Call it once the launcher is gone.
    pub fn conclusion(self) -> Option<Conclusion> {
        let mut connection = self.0?;
        loop {
            if let Body::Ended(conclusion) = connection.receive().ok()?? {
                return Some(conclusion);
            }
        }
    }
}

/// Only commands of the launcher's own release can use its run while that is live.
pub fn check_release(run: &RunInfo) -> Result<(), String> {
    let (title, pid) = (run.title(), run.launcher);
    (run.protocol == VERSION).then_some(()).ok_or_else(|| {
        format!(
            "{title} was started by another release of neo-harness\n\
             end it with that release's `down`, or with `kill {pid}`, and start it again"
        )
    })
}

pub fn taken_by_library(run: &RunInfo) -> String {
    let (title, pid) = (run.title(), run.launcher);
    format!(
        "{title} takes no requests: pid {pid} started it through the library\nuse the methods of its `Stack`"
    )
}

struct Caller<'a> {
    dir: &'a RunDir,
    run: &'a RunInfo,
    frozen_since: Option<Instant>,
    began: Instant,
    has_request: bool,
    gives_up: &'a mut dyn FnMut() -> bool,
}

impl<'a> Caller<'a> {
    fn new(
        dir: &'a RunDir,
        run: &'a RunInfo,
        gives_up: &'a mut dyn FnMut() -> bool,
    ) -> Result<Self, String> {
        check_release(run)?;
        let (title, pid) = (run.title(), run.launcher);
        if run.lacks_socket {
            return Err(format!(
                "{title} takes no requests, since its sandbox forbids Unix sockets\n\
                 allow them there and start it again; a SIGTERM to pid {pid} ends it"
            ));
        }
        Ok(Self {
            dir,
            run,
            frozen_since: None,
            began: Instant::now(),
            has_request: false,
            gives_up,
        })
    }

    /// A run is live a moment before it listens, and a moment after. `None` once it has ended.
    fn connect(&mut self) -> Result<Option<Connection>, String> {
        use io::ErrorKind::{ConnectionRefused, NotFound, WouldBlock};
        loop {
            match sys::connect_unix(&self.dir.control_socket_path()).and_then(Connection::new) {
                Ok(connection) => return Ok(Some(connection)),
                Err(_) if !self.dir.is_live() => return Ok(None),
                Err(cause) if matches!(cause.kind(), NotFound | ConnectionRefused | WouldBlock) => {
                    self.check_awake()?
                }
                Err(cause) => return Err(format!("cannot reach {}: {cause}", self.run.title())),
            }
            std::thread::sleep(NEXT_LOOK / 10);
        }
    }

    fn receive(&mut self, connection: &mut Connection) -> Result<Body, String> {
        loop {
            match connection.receive() {
                Ok(Some(Body::Ended(_))) | Err(ProtocolError::Closed) => return Err(self.ended()),
                Ok(Some(body)) => return Ok(body),
                Ok(None) => {}
                Err(error) => return Err(error.to_string()),
            }
            if !readable_among(&[Some(connection.as_fd())], Some(Instant::now() + NEXT_LOOK))[0] {
                self.check_awake()?;
            }
        }
    }

    fn ended(&self) -> String {
        match self.has_request {
            true => {
                format!("the launcher of {} ended before the request was done", self.run.title())
            }
            false => format!("{} has just ended", self.run.title()),
        }
    }

    fn check_awake(&mut self) -> Result<(), String> {
        let (title, pid) = (self.run.title(), self.run.launcher);
        if (self.gives_up)() {
            return Err(format!("the wait for {title} was given up"));
        }
        let is_frozen = self.run.born.is_here()
            && ProcessStatus::of(pid).is_some_and(|status| status.activity == Activity::Frozen);
        self.frozen_since = is_frozen.then(|| self.frozen_since.unwrap_or_else(Instant::now));
        let (patience, consequence) = match self.has_request {
            true => (SUSPENDED_MEANWHILE, "the request goes on once you continue it"),
            false => (SUSPENDED_BEFORE, "nothing was changed; continue it"),
        };
        if self.frozen_since.is_some_and(|since| since.elapsed() > patience) {
            return Err(format!(
                "the launcher of {title} is suspended\n{consequence}: kill -CONT {pid}"
            ));
        }
        if !self.has_request && self.began.elapsed() > GREETING_PATIENCE {
            return Err(format!(
                "the launcher of {title}, pid {pid}, does not answer; nothing was changed"
            ));
        }
        Ok(())
    }
}
