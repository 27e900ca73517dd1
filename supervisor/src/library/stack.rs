//! A running stack.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::{fmt, io};

use neo_harness_runstate::internal::model::ServiceView;

use super::error::Error;
use super::supervisor::Supervisor;
use crate::logs::Follower;
use crate::report::Report;
use crate::runtime::Runtime;

/// Services that are ready, and that run until this is stopped or dropped, or the process dies.
///
/// Dropping it is as strict as the command line: if a service died meanwhile, or something could
/// not be stopped, the drop panics, unless the thread is panicking already. Call
/// [`stop`](Self::stop) to judge the [`Report`] yourself.
#[must_use = "dropping a stack stops it"]
pub struct Stack {
    /// `None` once stopped.
    supervisor: Mutex<Option<Supervisor>>,
    /// As they were when the stack became ready.
    services: Vec<ServiceView>,
    /// Whether each takes values from its own output.
    captures: Vec<bool>,
    env: BTreeMap<String, String>,
    /// A fork of the host has a copy of this value, but not the children.
    owner: u32,
}

impl Stack {
    pub(super) fn start(runtime: Runtime) -> Result<Self, Error> {
        let supervisor = Supervisor::start(runtime)?;
        let (runtime, plan) = (&supervisor.runtime, supervisor.runtime.plan());
        Ok(Self {
            services: (0..plan.services.len())
                .map(|service| runtime.view(service).clone())
                .collect(),
            captures: plan.services.iter().map(|service| service.rules.captures).collect(),
            env: plan.exported(),
            supervisor: Mutex::new(Some(supervisor)),
            owner: std::process::id(),
        })
    }

    pub(super) fn index_of(&self, name: &str) -> Option<usize> {
        self.services.iter().position(|service| service.name == name)
    }

    /// `None` in a fork of the host.
    pub(super) fn with_supervisor<T>(&self, act: impl FnOnce(&mut Supervisor) -> T) -> Option<T> {
        self.is_owned().then(|| {
            self.supervisor.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(act)
        })?
    }

    fn is_owned(&self) -> bool {
        self.owner == std::process::id()
    }

    /// A service's port. `None` if it has none, or there is no such service.
    pub fn port(&self, service: &str) -> Option<u16> {
        self.find_port(service, |view| view.port)
    }

    /// The one of a service's `ports` that has this label.
    pub fn labelled_port(&self, service: &str, label: &str) -> Option<u16> {
        self.find_port(service, |view| Some(view.ports.get(label)?.number))
    }

    /// A port that is captured, or that a one-shot gives, is known only from the latest start.
    fn find_port(&self, service: &str, pick: impl Fn(&ServiceView) -> Option<u16>) -> Option<u16> {
        let index = self.index_of(service)?;
        let latest = || self.with_supervisor(|supervisor| pick(supervisor.runtime.view(index)));
        match pick(&self.services[index]) {
            Some(first) if !self.captures[index] => Some(first),
            first => latest().unwrap_or(first),
        }
    }

    /// The variables that the command line would give a test, such as `<NAME>_PORT`. They fit
    /// [`Command::envs`](std::process::Command::envs).
    pub fn env(&self) -> impl Iterator<Item = (&str, &str)> {
        self.env.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// All that a service wrote to stdout and stderr before this call, with invalid UTF-8 replaced.
    pub fn log(&self, service: &str) -> io::Result<String> {
        let unknown =
            || io::Error::new(io::ErrorKind::NotFound, format!("no service is named {service}"));
        let index = self.index_of(service).ok_or_else(unknown)?;
        self.with_supervisor(|supervisor| supervisor.runtime.flush_log(index));
        let mut log = Follower::new(self.services[index].log.clone());
        Ok(String::from_utf8_lossy(&log.chunks().flatten().collect::<Vec<_>>()).into_owned())
    }

    /// Checks that the services are alive and hold their listeners, stops them, and returns once
    /// everything is gone.
    #[must_use = "the report says whether the services lived throughout"]
    pub fn stop(mut self) -> Report {
        self.finish().expect("a stack is stopped once, by the process that started it")
    }

    fn finish(&mut self) -> Option<Report> {
        let mut supervisor =
            self.supervisor.get_mut().unwrap_or_else(PoisonError::into_inner).take()?;
        if !self.is_owned() {
            return None;
        }
        supervisor.runtime.release(std::thread::panicking());
        Some(supervisor.finish())
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        match self.finish() {
            Some(report) if std::thread::panicking() => {
                report.errors.iter().for_each(|text| eprintln!("{text}"))
            }
            Some(report) => assert!(report.passed(), "{}", report.errors.join("\n")),
            None => {}
        }
    }
}

impl fmt::Debug for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.services.iter().map(|service| (&service.name, service.port)))
            .finish()
    }
}
