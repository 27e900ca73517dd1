//! Acting on one service of a running stack.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use neo_harness_runstate::internal::sys::readable_among;

use super::error::Error;
use super::stack::Stack;
use super::supervisor::Supervisor;
use crate::config::values;
use crate::logs::LineSearch;
use crate::model::{Action, Answer, Intervention, Request};
use crate::report::explain_problem;

/// Another thread may take the wake-up that brings this one's answer.
const LONGEST_SLEEP: Duration = Duration::from_millis(20);

/// Each of these returns once the thing is done, and may be called from several threads at once.
/// They do what the commands of the same names do.
impl Stack {
    /// Starts what the service needs that is not running, and then the service, and returns once it
    /// is ready. If this fails, so does the stack's report, unless a later start or stop succeeds.
    pub fn start_service(&self, service: &str) -> Result<(), Error> {
        self.request(Action::Start, service)
    }

    /// Stops a service in the usual way, and leaves those that need it alone.
    pub fn stop_service(&self, service: &str) -> Result<(), Error> {
        self.request(Action::Stop { kill: false }, service)
    }

    /// Stops a service with SIGKILL at once, as in a crash.
    pub fn kill_service(&self, service: &str) -> Result<(), Error> {
        self.request(Action::Stop { kill: true }, service)
    }

    /// Stops a service, and starts it again on the same port.
    pub fn restart_service(&self, service: &str) -> Result<(), Error> {
        self.request(Action::Restart { kill: false }, service)
    }

    /// Puts a service's seeded data back, and restarts the running services that come after it.
    pub fn reset(&self, service: &str) -> Result<(), Error> {
        self.request(Action::Reset { keeps_dependents: false }, service)
    }

    /// Freezes a service's whole tree, as in a hang.
    pub fn pause(&self, service: &str) -> Result<(), Error> {
        self.request(Action::Intervene(Intervention::Pause), service)
    }

    /// Lets a paused service run again.
    pub fn resume(&self, service: &str) -> Result<(), Error> {
        self.request(Action::Intervene(Intervention::Resume), service)
    }

    /// Sends a signal, such as `SIGHUP`, to the service's program alone. If that ends it, it has died.
    pub fn signal(&self, service: &str, signal: &str) -> Result<(), Error> {
        let signal = values::signal(signal).map_err(Error::of)?;
        self.request(Action::Intervene(Intervention::Signal(signal)), service)
    }

    /// Returns the first line of the service's current start that matches a regular expression. It
    /// fails if none has come within `timeout`, or if the service ends first.
    pub fn wait_for_log(
        &self,
        service: &str,
        pattern: &str,
        timeout: Duration,
    ) -> Result<String, Error> {
        let pattern = values::pattern(pattern).map_err(Error::of)?;
        let index = self
            .index_of(service)
            .ok_or_else(|| Error::of(format!("no service is named {service}")))?;
        let look = || {
            self.with_supervisor(|supervisor| {
                supervisor.turn();
                supervisor.runtime.flush_log(index);
                supervisor.runtime.view(index).clone()
            })
        };
        let first = look().ok_or_else(forked)?;
        let run_dir = self
            .with_supervisor(|supervisor| supervisor.runtime.plan().dir.clone())
            .ok_or_else(forked)?;
        LineSearch {
            pattern: &pattern,
            limit: timeout,
            since: None,
            offset: 0,
            run_dir: run_dir.path(),
        }
        .wait(|| (look().unwrap_or_else(|| first.clone()), true))
        .map(|line| line.text)
        .map_err(Error::of)
    }

    fn request(&self, action: Action, service: &str) -> Result<(), Error> {
        let request = Request::new(action, vec![service.to_owned()]);
        let wake_source = self.with_supervisor(|supervisor| supervisor.runtime.wake_source());
        let wake_source = wake_source.ok_or_else(forked)?.map_err(Error::of)?;
        let id =
            self.with_supervisor(|supervisor| supervisor.submit(request)).ok_or_else(forked)?;
        loop {
            let turn = |supervisor: &mut Supervisor| {
                (supervisor.turn(), supervisor.runtime.take_answer(id))
            };
            match self.with_supervisor(turn).ok_or_else(forked)? {
                (_, Some(Answer { problems, .. })) if problems.is_empty() => return Ok(()),
                (_, Some(Answer { problems, .. })) => {
                    return Err(Error::new(
                        &problems.iter().map(explain_problem).collect::<Vec<_>>(),
                    ));
                }
                (due, None) => {
                    let latest = Instant::now() + LONGEST_SLEEP;
                    readable_among(
                        &[Some(wake_source.as_fd())],
                        Some(due.unwrap_or(latest).min(latest)),
                    );
                }
            }
        }
    }
}

fn forked() -> Error {
    Error::of("only the process that started a stack can control it, and this is a fork of it")
}
