//! The `command:` probes that are running. Each is supervised like any child.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use neo_harness_runstate::internal::model::{SpawnId, StopOutcome};

use super::anchors::{AnchorChange, Anchors, Task};
use super::children::Children;
use crate::anchor::{Message, Order};
use crate::config::ConfigError;
use crate::logs::tail;
use crate::model::{Exit, Failure, StopMode};
use crate::plan::{Plan, PreparedChild};
use crate::probe::Reply;

#[derive(Default)]
pub struct ProbeCommands(HashMap<SpawnId, ProbeCommand>);

struct ProbeCommand {
    service: String,
    reply: Reply,
    /// `None` once it has been told to stop.
    limit: Option<Instant>,
    heard: Option<Result<(), String>>,
}

impl ProbeCommands {
    pub fn run(
        &mut self,
        service: String,
        child: Result<PreparedChild, ConfigError>,
        limit: Duration,
        reply: Reply,
        children: &mut Children,
    ) {
        let spawned = child.map_err(std::io::Error::other).and_then(|child| {
            let spawn = child.spawn;
            children.spawn(Task::Probe(spawn), child).map(|()| spawn)
        });
        match spawned {
            Ok(spawn) => {
                let limit = Some(Instant::now() + limit);
                self.0.insert(spawn, ProbeCommand { service, reply, limit, heard: None });
            }
            Err(cause) => reply.send(Err(format!("could not be started: {cause}").into())),
        }
    }

    pub fn stop_those_of(&self, service: &str, anchors: &mut Anchors) {
        for (&spawn, _) in self.0.iter().filter(|(_, command)| command.service == service) {
            anchors.order(Task::Probe(spawn), &Order::Stop(StopMode::Plain));
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.values().filter_map(|command| command.limit).min()
    }

    pub fn stop_the_overdue(&mut self, anchors: &mut Anchors) {
        let now = Instant::now();
        for (&spawn, command) in &mut self.0 {
            if command.limit.take_if(|limit| *limit <= now).is_some() {
                command.heard.get_or_insert(Err("did not finish in time".to_owned()));
                anchors.order(Task::Probe(spawn), &Order::Stop(StopMode::Plain));
            }
        }
    }

    pub fn hear(&mut self, spawn: SpawnId, change: AnchorChange, plan: &Plan) -> Option<Failure> {
        let heard = match change {
            AnchorChange::Message(Message::Exited(Exit::SUCCESS)) => Ok(()),
            AnchorChange::Message(Message::Exited(exit)) => Err(exit.to_string()),
            AnchorChange::Message(Message::NotStarted(cause)) => {
                Err(format!("could not be started: {cause}"))
            }
            AnchorChange::Message(Message::Interrupted(_)) | AnchorChange::AnchorKilled => {
                Err("was stopped from outside".to_owned())
            }
            AnchorChange::Message(_) => return None,
            AnchorChange::Gone(StopOutcome { survivors, .. }) => {
                let ProbeCommand { service, reply, heard, .. } = self.0.remove(&spawn)?;
                let output = plan.probe_output_path(spawn);
                let last_line: String =
                    tail(&output, 1).iter().map(|line| format!(": {line}")).collect();
                let _ = std::fs::remove_file(output);
                let heard = heard.unwrap_or_else(|| Err("could not be started".to_owned()));
                reply.send(heard.map_err(|how| (how + &last_line).into()));
                return (!survivors.is_empty())
                    .then(|| Failure::survivors(Some(&service), &survivors));
            }
        };
        self.0.get_mut(&spawn)?.heard.get_or_insert(heard);
        None
    }
}
