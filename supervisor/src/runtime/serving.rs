//! The final check that services still serve: all of them at once, without blocking the loop.

use std::sync::Arc;
use std::time::Instant;

use mio::Waker;
use neo_harness_runstate::internal::model::{ServiceState, ServiceView, SpawnId};

use super::children::Children;
use super::inbox::Inbox;
use super::probe_commands::ProbeCommands;
use crate::model::{Event, Failure};
use crate::probe::{LiveCheck, ProbeEvent, shared_ports};
use crate::sys::for_each_in_parallel;

pub struct ServingCheck {
    /// Each with its service's index.
    open: Vec<(usize, LiveCheck)>,
    failures: Vec<(Option<SpawnId>, Failure)>,
    waker: Arc<Waker>,
}

fn should_serve(service: &ServiceView) -> bool {
    matches!(service.state, ServiceState::Ready | ServiceState::Reused)
}

impl ServingCheck {
    pub fn begin<'a>(services: impl Iterator<Item = &'a ServiceView>, waker: Arc<Waker>) -> Self {
        let (indices, services): (Vec<_>, Vec<_>) =
            services.enumerate().filter(|(_, service)| should_serve(service)).unzip();
        let spawn_of = |failure: &Failure| {
            services.iter().find(|it| failure.service.as_ref() == Some(&it.name))?.spawn
        };
        let failures = shared_ports(&services).into_iter().map(|it| (spawn_of(&it), it)).collect();
        let checks = services.iter().map(|&service| LiveCheck::begin(service.clone()));
        let mut open: Vec<_> = indices.into_iter().zip(checks).collect();
        for_each_in_parallel(&mut open, |(_, check)| check.look());
        Self { open, failures, waker }
    }

    pub fn deadline(&self) -> Instant {
        self.open.iter().map(|(_, check)| check.deadline()).min().unwrap_or_else(Instant::now)
    }

    /// Makes the tries that are due. Once all is known, the failures, each with the spawn that it
    /// is about. A service that `view` shows to be stopped or paused meanwhile is let off.
    pub fn turn<'a>(
        &mut self,
        view: impl Fn(usize) -> &'a ServiceView,
        commands: &mut ProbeCommands,
        children: &mut Children,
        inbox: &mut Inbox,
    ) -> Option<Vec<(Option<SpawnId>, Failure)>> {
        let now = Instant::now();
        self.open.retain_mut(|(index, check)| {
            let is_current =
                should_serve(view(*index)) && view(*index).spawn == check.service.spawn;
            for event in if is_current { check.turn(&self.waker) } else { Vec::new() } {
                if let (ProbeEvent::RunCommand(text, limit, reply), Some(context)) =
                    (event, &check.plan.command_context)
                {
                    let name = &check.service.name;
                    let child = children.plan.bind_live_probe(
                        name,
                        context,
                        &text,
                        children.tokens.next_token(),
                    );
                    commands.run(name.clone(), child, limit, reply, children);
                }
            }
            let Some(result) =
                (if is_current { check.result(now) } else { Some(Default::default()) })
            else {
                return true;
            };
            commands.stop_those_of(&check.service.name, &mut children.anchors);
            inbox.remarks.extend(result.warnings.into_iter().map(Event::Warning));
            self.failures.extend(result.failure.map(|failure| (check.service.spawn, failure)));
            false
        });
        self.open.is_empty().then(|| std::mem::take(&mut self.failures))
    }

    pub fn give_up(self, commands: &ProbeCommands, children: &mut Children) {
        for (_, check) in self.open {
            commands.stop_those_of(&check.service.name, &mut children.anchors);
        }
    }
}
