//! A runtime that runs only while its host calls it, with the summary of what it has seen.

use std::time::Instant;

use super::error::Error;
use super::warnings::warn;
use crate::model::{Event, Request, RequestId};
use crate::report::{Report, Summary};
use crate::runtime::Runtime;

pub struct Supervisor {
    pub runtime: Runtime,
    summary: Summary,
    requests: u64,
}

fn observer(summary: &mut Summary) -> impl FnMut(&Event) {
    |event| {
        summary.absorb(event);
        if let Event::Warning(text) = event {
            warn(text);
        }
    }
}

impl Supervisor {
    pub fn start(runtime: Runtime) -> Result<Self, Error> {
        let mut this =
            Self { summary: Summary::new(&runtime.info, runtime.plan()), runtime, requests: 0 };
        if this.runtime.run_until_holding(&mut observer(&mut this.summary)) {
            return Ok(this);
        }
        Err(Error::new(&this.finish().errors))
    }

    pub fn submit(&mut self, request: Request) -> RequestId {
        self.requests += 1;
        self.runtime.submit(RequestId(self.requests), request);
        RequestId(self.requests)
    }

    /// Returns when the next turn is due.
    pub fn turn(&mut self) -> Option<Instant> {
        self.runtime.turn(&mut observer(&mut self.summary))
    }

    pub fn finish(mut self) -> Report {
        self.runtime.finish(&mut observer(&mut self.summary));
        self.runtime.conclude(self.summary.conclusion());
        Report::of(&self.summary)
    }
}
