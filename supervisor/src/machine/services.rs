//! The order among services: each starts after those that it needs, and stops before them.

use neo_harness_runstate::internal::model::{Role, ServiceView};

use super::io::Outbox;
use super::readiness::Step;
use super::service::{Command, Data, Service, State};
use crate::plan::ServiceRules;

#[derive(Debug)]
pub struct Services {
    pub all: Vec<Service>,
    /// Each after those that it needs.
    order: Vec<usize>,
}

/// How the services that one needs are doing, directly or not. The worst counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Needs {
    Up,
    Missing(usize),
    Coming,
}

impl Services {
    pub fn new(rules: Vec<ServiceRules>, views: Vec<ServiceView>, order: Vec<usize>) -> Self {
        let service = |(index, (rules, view))| Service::new(index, rules, view);
        Self { all: rules.into_iter().zip(views).enumerate().map(service).collect(), order }
    }

    /// The order holds at once, and all else from a service's next start on.
    pub fn replan(&mut self, rules: Vec<ServiceRules>, order: Vec<usize>) {
        for (service, rules) in self.all.iter_mut().zip(rules) {
            service.rules.after.clone_from(&rules.after);
            service.next_rules = Some(rules);
        }
        self.order = order;
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.all.iter().position(|service| service.rules.name == name)
    }

    /// What these need and is not up. Need passes through a one-shot that is long gone.
    pub fn missing_needs(&self, services: &[usize]) -> Vec<usize> {
        let needed = self.needed_by(services.iter().copied());
        self.order
            .iter()
            .copied()
            .filter(|&service| needed[service] && !self.all[service].is_up())
            .collect()
    }

    /// A service that has data, and the steps that fill it.
    pub fn members(&self, owner: usize) -> impl Iterator<Item = usize> {
        (0..self.all.len()).filter(move |&it| self.all[it].rules.data_of == Some(owner))
    }

    /// Adds all that must start for these to: what they need, and all members of data that is not there.
    pub fn complete(&self, wanted: &mut Vec<usize>) {
        loop {
            let owners = wanted.iter().filter_map(|&it| Some((it, self.all[it].rules.data_of?)));
            let is_due = |&(it, owner): &(usize, usize)| {
                it != owner && !self.all[it].is_coming()
                    || matches!(self.all[owner].data, Data::Absent { .. })
            };
            let members = owners.filter(is_due).flat_map(|(_, owner)| self.members(owner));
            let mut more = Vec::from_iter(self.missing_needs(wanted).into_iter().chain(members));
            more.retain(|it| !wanted.contains(it));
            if more.is_empty() {
                return;
            }
            more.sort_unstable();
            more.dedup();
            wanted.splice(..0, more);
        }
    }

    /// The long-running services that run, and need this one.
    pub fn dependents(&self, service: usize) -> Vec<usize> {
        let runs = |it: &Service| {
            it.rules.role != Role::Oneshot
                && (it.is_coming() || matches!(it.state, State::Running { .. }))
        };
        (0..self.all.len())
            .filter(|&it| runs(&self.all[it]) && self.needed_by([it].into_iter())[service])
            .collect()
    }

    /// Whether the data that it has or fills is being made.
    pub fn is_making_data(&self, service: usize) -> bool {
        self.all[service].rules.data_of.is_some_and(|owner| match self.all[owner].data {
            Data::Saved | Data::Unsaved => false,
            Data::Absent { .. } | Data::Outdated => {
                self.members(owner).any(|it| self.all[it].is_coming())
            }
            Data::Filling | Data::Stopping | Data::Copying(_) => true,
        })
    }

    /// The member for want of which the data that it has or fills is not whole, and will not be.
    pub fn lacking_member(&self, service: usize) -> Option<usize> {
        let owner = self.all[service].rules.data_of.filter(|_| !self.is_making_data(service))?;
        let is_lacking = matches!(self.all[owner].data, Data::Absent { .. } | Data::Outdated);
        is_lacking.then(|| {
            self.members(owner).find(|&it| self.all[it].start_failure.is_some()).unwrap_or(owner)
        })
    }

    /// What the state of data says to `user`, which needs `needed`.
    fn need_of_data(
        &self,
        user: usize,
        needed: usize,
        will_start: &impl Fn(usize) -> bool,
    ) -> Needs {
        match self.all[needed].rules.data_of {
            Some(owner) if self.all[user].rules.data_of != Some(owner) => {
                match self.lacking_member(needed) {
                    _ if self.is_making_data(needed) || self.members(owner).any(will_start) => {
                        Needs::Coming
                    }
                    Some(member) => Needs::Missing(member),
                    None => Needs::Up,
                }
            }
            _ => Needs::Up,
        }
    }

    /// A step starts only on new data, and the service on none that is half there.
    fn is_held_for_data(&self, service: usize) -> bool {
        self.all[service].rules.data_of.is_some_and(|owner| match self.all[owner].data {
            Data::Filling => false,
            Data::Saved | Data::Unsaved => service != owner,
            _ => true,
        })
    }

    /// What is needed by those of these that are still to be let go on.
    pub fn awaited_by(&self, services: &[usize]) -> Vec<usize> {
        let is_held = |&service: &usize| {
            matches!(self.all[service].state, State::Starting(Step::Waiting) | State::Stopping(_))
        };
        let needed = self.needed_by(services.iter().copied().filter(is_held));
        (0..self.all.len()).filter(|&service| needed[service]).collect()
    }

    /// For each service, whether one of these needs it, directly or not.
    fn needed_by(&self, users: impl Iterator<Item = usize>) -> Vec<bool> {
        let mut needed = vec![false; self.all.len()];
        let mut pending: Vec<usize> =
            users.flat_map(|user| &self.all[user].rules.after).copied().collect();
        while let Some(service) = pending.pop() {
            if !std::mem::replace(&mut needed[service], true) {
                pending.extend(&self.all[service].rules.after);
            }
        }
        needed
    }

    /// For each service, whether one of these that is still there needs it.
    pub fn in_use_by(&self, users: impl Iterator<Item = usize>) -> Vec<bool> {
        self.needed_by(users.filter(|&user| self.all[user].has_tree))
    }

    /// Lets each waiting service go on once its needs are up, or give up once they will not be.
    /// `will_start` names those that a restart is still stopping. False if none has moved.
    pub fn start_what_is_due(
        &mut self,
        will_start: impl Fn(usize) -> bool,
        out: &mut Outbox,
    ) -> bool {
        let is_waiting =
            |service: &Service| matches!(service.state, State::Starting(Step::Waiting));
        if !self.all.iter().any(is_waiting) {
            return false;
        }
        let mut has_moved = false;
        // Of each service itself and all that it needs.
        let mut worst = vec![Needs::Up; self.all.len()];
        for &index in &self.order {
            let of =
                |&needed: &usize| worst[needed].max(self.need_of_data(index, needed, &will_start));
            let needs = self.all[index].rules.after.iter().map(of).max();
            let needs = needs.unwrap_or(Needs::Up);
            let command = match needs {
                _ if !is_waiting(&self.all[index]) => None,
                Needs::Up if self.is_held_for_data(index) => None,
                Needs::Up => Some(Command::Proceed),
                Needs::Missing(needed) => {
                    Some(Command::GiveUp(self.all[needed].rules.name.clone()))
                }
                Needs::Coming => None,
            };
            has_moved |= command.is_some();
            let service = &mut self.all[index];
            command.into_iter().for_each(|command| service.command(command, out));
            worst[index] = match service {
                _ if service.is_coming() || will_start(index) => Needs::Coming,
                _ if service.is_up() || matches!(needs, Needs::Missing(_)) => needs,
                _ => Needs::Missing(index),
            };
        }
        has_moved
    }

    /// A service goes only once nothing that needs it is left.
    pub fn tear_down_what_is_due(&mut self, out: &mut Outbox) {
        let in_use = self.in_use_by(0..self.all.len());
        for (service, is_in_use) in self.all.iter_mut().zip(in_use) {
            if service.has_tree && !is_in_use {
                service.tear_down(out);
            }
        }
    }
}
