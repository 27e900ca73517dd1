//! A container from its start to its exit.

use std::error::Error;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use neo_harness_runstate::internal::engine::{Engine, EngineError, PATIENCE};
use neo_harness_runstate::internal::sys::{ExitWatch, ProcessStatus, readable_among};
use neo_harness_runstate::internal::tree::OwnedResource;
use nix::sys::signal::Signal;
use serde_json::Value;

use super::events::{Events, Wish};
use crate::anchor::protocol::{Message, Order};
use crate::model::{Exit, Intervention, read_frames};
use crate::probe::expected_ports;
use crate::sys;

/// The engine passes the last output on after it has told of the exit.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

pub struct Terms {
    /// `None` for the image's.
    pub stop_signal: Option<i32>,
    pub grace: Duration,
    /// Whether it may exit 0, unless it runs a server.
    pub may_finish: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Serving,
    Asked { until: Instant },
    Killed { until: Instant },
}

struct Running<'a, 'b> {
    engine: &'a Engine,
    container: OwnedResource,
    events: &'a mut Events<'b>,
    /// `None` once it has ended.
    output: Option<UnixStream>,
    unfinished_frame: Vec<u8>,
    /// The engine answers here when the container has exited.
    exit: UnixStream,
    /// Its first process, unless that is hidden. It tells of a death up to a second sooner.
    process: Option<(i32, ExitWatch)>,
    stage: Stage,
    is_paused: bool,
    /// If a look at it has told of its exit. Podman's `wait` can miss a quick one.
    status: Option<i64>,
}

/// Returns whether it had to be forced. An error means that it has not started.
pub fn run(
    engine: &Engine,
    container: OwnedResource,
    Terms { stop_signal, grace, may_finish }: Terms,
    events: &mut Events<'_>,
) -> Result<bool, Box<dyn Error>> {
    let open =
        |action: &str| engine.open("POST", &format!("{}/{action}", container.path()), &Value::Null);
    // Both come before the start, so that neither a first line nor a quick exit is missed.
    let (output, exit) =
        (open("attach?stream=1&stdout=1&stderr=1")?, open("wait?condition=next-exit")?);
    open("start")?;
    let started = engine.call("GET", &(container.path() + "/json"), &Value::Null)?;
    let pid = || sys::visible_pid(started["State"]["Pid"].as_i64(), container.id());
    let process =
        pid().and_then(|pid| Some((pid, ExitWatch::open(pid).ok()??))).filter(|_| pid().is_some());
    let own = std::process::id().cast_signed();
    events.launcher.tell(&Message::Started { pid: process.as_ref().map_or(own, |it| it.0) });
    let of_image = started["Config"]["StopSignal"].as_str().filter(|name| !name.is_empty());
    let stop_signal =
        stop_signal.map_or(of_image.unwrap_or("SIGTERM").to_owned(), |it| it.to_string());
    let mut running = Running {
        engine,
        container,
        events,
        output: Some(output),
        unfinished_frame: Vec::new(),
        exit,
        process,
        stage: Stage::Serving,
        is_paused: false,
        status: status_in(&started),
    };
    if let Err(cause) =
        running.serve(&stop_signal, grace).and_then(|()| running.tell_exit(may_finish))
    {
        running.events.launcher.tell(&Message::Lost(format!("was lost: {cause}")));
    }
    Ok(matches!(running.stage, Stage::Killed { .. }) && running.events.wish != Wish::Kill)
}

impl Running<'_, '_> {
    /// Returns once it has ended, or the engine has something to say of it.
    fn serve(&mut self, stop_signal: &str, grace: Duration) -> Result<(), EngineError> {
        while self.status.is_none() {
            let deadline = match self.stage {
                Stage::Serving => None,
                Stage::Asked { until } | Stage::Killed { until } => Some(until),
            };
            let [output, process] = [
                self.output.as_ref().map(AsFd::as_fd),
                self.process.as_ref().map(|it| it.1.as_fd()),
            ];
            let ready = self.events.wait(&[output, Some(self.exit.as_fd()), process], deadline);
            self.take_output(Instant::now());
            // A death that is under way must show before an order can hide it.
            if ready[1]
                || ready[2]
                || self.status.is_some()
                || !self.events.orders.is_empty() && self.is_dying()
            {
                return Ok(());
            }
            while let Some(order) = self.events.orders.pop_front() {
                match order {
                    Order::Intervene(how) if self.events.wish == Wish::Run => {
                        let result = self.intervene(how).map_err(|cause| cause.to_string());
                        self.events.launcher.tell(&Message::Intervened(result));
                    }
                    order => self.events.follow(&order),
                }
            }
            self.advance_stop(stop_signal, grace)?;
        }
        Ok(())
    }

    fn is_dying(&self) -> bool {
        self.process
            .as_ref()
            .is_some_and(|it| ProcessStatus::of(it.0).is_none_or(|it| it.is_ending()))
    }

    fn advance_stop(&mut self, stop_signal: &str, grace: Duration) -> Result<(), EngineError> {
        let (now, wish) = (Instant::now(), self.events.wish);
        if self.stage == Stage::Serving && wish != Wish::Run {
            self.events.streams.mark_stop(self.events.launcher);
        }
        let signal;
        (signal, self.stage) = match self.stage {
            Stage::Serving if wish == Wish::Run => return Ok(()),
            Stage::Serving if wish == Wish::Stop => {
                (stop_signal, Stage::Asked { until: now + grace })
            }
            Stage::Asked { until } if wish == Wish::Stop && now < until => return Ok(()),
            Stage::Killed { until } if now < until => return Ok(()),
            Stage::Killed { .. } => return Err(self.engine.lost(io::ErrorKind::WouldBlock.into())),
            Stage::Serving | Stage::Asked { .. } => {
                ("SIGKILL", Stage::Killed { until: now + PATIENCE })
            }
        };
        if std::mem::take(&mut self.is_paused) && signal != "SIGKILL" {
            let _ = self.act("unpause");
        }
        match self.act(&format!("kill?signal={}", signal.replace('+', "%2B"))) {
            // It has just ended.
            Err(EngineError::Refused(..)) => Ok(()),
            other => other,
        }
    }

    fn intervene(&mut self, how: Intervention) -> Result<(), Box<dyn Error>> {
        match (how, self.is_paused) {
            (Intervention::Pause, false) => self.act("pause")?,
            (Intervention::Pause, true) => {}
            (Intervention::Resume, true) => self.act("unpause")?,
            // As for a process, it undoes a SIGSTOP.
            (Intervention::Resume, false) => self.act("kill?signal=SIGCONT")?,
            (Intervention::Signal(_), true) => {
                return Err("a signal would thaw a paused container; resume it first".into());
            }
            (Intervention::Signal(signal), false) => self.signal(signal)?,
        }
        self.is_paused = how == Intervention::Pause;
        Ok(())
    }

    fn signal(&self, signal: Signal) -> Result<(), EngineError> {
        self.act(&format!("kill?signal={}", signal as i32))
    }

    fn act(&self, action: &str) -> Result<(), EngineError> {
        self.engine
            .call("POST", &format!("{}/{action}", self.container.path()), &Value::Null)
            .map(drop)
    }

    /// Logs one piece of output, if it comes by then. Returns whether it did.
    fn take_output(&mut self, deadline: Instant) -> bool {
        let is_ready = |it: &&UnixStream| readable_among(&[Some(it.as_fd())], Some(deadline))[0];
        let Some(mut stream) = self.output.as_ref().filter(is_ready) else { return false };
        let mut buffer = vec![0; 256 << 10];
        let Ok(length @ 1..) = stream.read(&mut buffer) else {
            self.output = None;
            self.status = self.status.or_else(|| status_in(&self.inspect()));
            return false;
        };
        self.unfinished_frame.extend_from_slice(&buffer[..length]);
        // A terminal's output has no frames.
        let output = match self.container.description["Config"]["Tty"] == true {
            true => std::mem::take(&mut self.unfinished_frame),
            false => read_frames(&mut self.unfinished_frame),
        };
        self.events.streams.take_in(&output, self.events.launcher);
        self.events.streams.pump(self.events.launcher);
        true
    }

    fn await_status(&mut self) -> Result<i64, EngineError> {
        if let Some(status) = self.status {
            return Ok(status);
        }
        // The engine may tell of the exit only once all output has been taken.
        let deadline = Instant::now() + PATIENCE;
        while !readable_among(
            &[Some(self.exit.as_fd()), self.output.as_ref().map(AsFd::as_fd)],
            Some(deadline),
        )[0] && Instant::now() < deadline
        {
            self.take_output(Instant::now());
        }
        let status = self.engine.read_json(&self.exit)?["StatusCode"].as_i64();
        status.ok_or_else(|| self.engine.lost(io::ErrorKind::UnexpectedEof.into()))
    }

    fn inspect(&self) -> Value {
        self.engine.get(&(self.container.path() + "/json")).ok().flatten().unwrap_or_default()
    }

    fn tell_exit(&mut self, may_finish: bool) -> Result<(), EngineError> {
        let status = self.await_status()?;
        while self.take_output(Instant::now() + LAST_OUTPUT) {}
        self.events.streams.pump_the_rest(self.events.launcher);
        let runs_server = || {
            expected_ports(self.engine, &self.container.description).is_ok_and(|it| !it.is_empty())
        };
        let how = match status {
            _ if self.stage != Stage::Serving => None,
            0 => (may_finish && runs_server())
                .then_some("exited with status 0, but it runs a server"),
            _ => (self.inspect()["State"]["OOMKilled"] == true)
                .then_some("was killed for lack of memory"),
        };
        how.into_iter().for_each(|how| self.events.launcher.tell(&Message::Lost(how.to_owned())));
        self.events.launcher.tell(&Message::Exited(Exit::Code(status as i32)));
        while let Some(order) = self.events.orders.pop_front() {
            self.events.follow(&order);
        }
        Ok(())
    }
}

fn status_in(description: &Value) -> Option<i64> {
    let state = &description["State"];
    state["ExitCode"].as_i64().filter(|_| state["Status"] == "exited")
}
