//! What a forked launcher tells the `up` or `client` that has forked it: one JSON object a line.

use std::io::Write;
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;

use neo_harness_runstate::internal::model::FORMAT_VERSION;
use neo_harness_runstate::internal::store::{RunDir, RunView};
use neo_harness_runstate::internal::sys::network_namespace;
use rustix::net::{SendFlags, send};
use serde::{Deserialize, Serialize};

use super::announcement::Announcement;
use crate::model::{Cancellation, Conclusion, ErrorReport, Event, Failure};
use crate::report::Summary;
use crate::sys;

/// `client` prints these as they are.
#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Message {
    Ready(Announcement),
    Died { version: u32, error: ErrorReport },
    Ended(Conclusion),
}

pub struct Caller {
    pub(super) channel: UnixStream,
    /// What it has left open, of which a launcher that is ready holds nothing.
    pub(super) descriptors: Vec<RawFd>,
    /// What the launcher has done to a live run before it was ready.
    pub(super) refreshed: Vec<String>,
    /// Its network, which the launcher may leave.
    network: Option<u64>,
    /// What the socket has had no room for.
    unsent: Vec<u8>,
    /// The run, while the caller is using it.
    used: Option<String>,
    cut_short: Option<Failure>,
    /// Another launcher's run, with what has gone wrong in it.
    attached_to: Option<(RunDir, Vec<ErrorReport>)>,
}

impl Caller {
    /// Call it before anything is opened.
    pub(super) fn new(channel: UnixStream) -> Self {
        Self {
            channel,
            descriptors: sys::inherited_descriptors(),
            network: network_namespace(),
            unsent: Vec::new(),
            refreshed: Vec::new(),
            used: None,
            cut_short: None,
            attached_to: None,
        }
    }

    pub(super) fn attach(&mut self, run: RunDir) {
        self.attached_to = Some((run, Vec::new()));
    }

    pub(super) fn tell_ready(&mut self, run: &RunView, attached: bool) -> Result<(), Failure> {
        let mut announcement = Announcement::of(run, self.network).map_err(Failure::setup)?;
        (announcement.attached, announcement.refreshed) = (attached, self.refreshed.clone());
        self.used = Some(run.info.title());
        self.tell_at_once(&Message::Ready(announcement));
        Ok(())
    }

    pub(super) fn observe(&mut self, event: &Event, summary: &Summary) {
        match event {
            Event::Failure(failure) if self.used.is_some() || self.attached_to.is_some() => {
                let index = summary.failures.len() - 1;
                let error = match &mut self.attached_to {
                    Some((run, errors)) => {
                        let services = run.view().map(|view| view.services).unwrap_or_default();
                        let error = ErrorReport::quoting(failure.clone(), &services);
                        errors.push(error.clone());
                        error
                    }
                    None => summary.error(index, &summary.explain(index)),
                };
                if self.used.is_some() && error.service.is_some() {
                    self.tell(&Message::Died { version: FORMAT_VERSION, error });
                }
            }
            Event::Cancelled(_) => {
                self.cut_short = self.used.take().as_deref().map(Failure::cut_short)
            }
            Event::Released => self.used = None,
            _ => {}
        }
    }

    /// A run that was cancelled has not given its caller what that has asked for.
    pub(super) fn tell_end(&mut self, summary: &Summary) {
        let mut conclusion = summary.conclusion();
        if let Some((run, errors)) = self.attached_to.take() {
            conclusion.run = Some(run.id());
            conclusion.errors.iter_mut().zip(errors).for_each(|(told, quoting)| *told = quoting);
            let services = run.view().map(|view| view.services).unwrap_or_default();
            conclusion = conclusion.with_logs(services.iter().map(|service| &service.log));
        }
        let is_by_request = summary.cancellation == Some(Cancellation::Request);
        if let Some(failure) = self.cut_short.take().or(is_by_request.then(|| summary.cancelled()))
        {
            conclusion.fail(failure);
        }
        self.tell_at_once(&Message::Ended(conclusion));
    }

    /// A caller that does not read must not keep the run from its signals.
    fn tell(&mut self, message: &Message) {
        self.unsent.extend(format!("{}\n", serde_json::json!(message)).bytes());
        let sent = send(&self.channel, &self.unsent, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        self.unsent.drain(..sent.unwrap_or(0));
    }

    fn tell_at_once(&mut self, message: &Message) {
        self.tell(message);
        // A caller that is gone shows as the end of this socket, which ends the run.
        let _ = self.channel.write_all(&std::mem::take(&mut self.unsent));
    }
}
