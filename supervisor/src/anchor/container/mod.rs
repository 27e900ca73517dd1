//! The anchor of a container: it creates, follows and removes that through the engine's API.

mod client;
mod creation;
mod events;
mod running;

use std::io;
use std::path::Path;

use neo_harness_runstate::internal::engine::{Engine, Resources};
use neo_harness_runstate::internal::model::{Mark, ResourceKind, StopOutcome};

use super::launcher::Launcher;
use super::notes::Notes;
use super::protocol::{Message, Order};
use super::streams::Streams;
use crate::model::{Container, Job};
use crate::sys::SignalQueue;
use events::Events;

pub fn supervise(
    job: &Job,
    container: Container,
    orders: Vec<Order>,
    launcher: &mut Launcher,
    signals: &SignalQueue,
) -> io::Result<()> {
    job.mark.into_iter().for_each(Mark::apply);
    let capture = job.capture.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
    let streams = Streams::open(capture, None)?;
    let mut events = Events::new(launcher, signals, streams, orders, job.outlives_launcher);
    let engine = Engine::connect(&container.owner.engine).map_err(io::Error::other)?;
    let resources = Resources::at(Path::new(&job.record).with_file_name(""));
    let (stop_signal, may_finish) = (container.stop_signal, container.may_finish);
    let mut made = Vec::new();
    let ran = creation::create(&engine, &resources, container, job, &mut made, &mut events)
        .and_then(|it| {
            let terms = running::Terms { stop_signal, grace: job.stop.grace, may_finish };
            it.map(|container| running::run(&engine, container, terms, &mut events)).transpose()
        });
    let mut outcome = StopOutcome::default();
    match ran {
        Ok(was_forced) => outcome.forced = was_forced == Some(true),
        Err(cause) => {
            events.streams.pump(events.launcher);
            events.launcher.tell(&Message::Broken(cause.to_string()));
        }
    }
    // If this fails, the record stays, and the launcher or a sweep names what is left. If someone
    // has removed the run's state, only the anchors know of the volumes and the network.
    let has_records = made.iter().all(|record| resources.path(record.kind, &record.name).exists());
    for record in made.iter().filter(|it| it.kind == ResourceKind::Container || !has_records) {
        let _ = resources.clear(&engine, record);
    }
    if events.has_lost_launcher() {
        resources.clear_if_unused(&engine);
    }
    let Events { launcher, mut streams, .. } = events;
    streams.finish(launcher);
    Notes::open(job).finish(&outcome, launcher.exit.is_some());
    launcher.tell(&Message::Done(outcome));
    launcher.drain();
    Ok(())
}
