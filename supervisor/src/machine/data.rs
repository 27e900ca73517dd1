//! The lifecycle of a service's data: fetched or filled, saved, and restored. The service and the
//! steps that fill it are its members, and other services wait until it is whole.

use super::io::{DataOutcome, Effect, Outbox, ServiceInput};
use super::readiness::Step;
use super::service::{Command, Data, Service, State};
use super::services::Services;
use crate::model::DataTask;

fn is_waiting(service: &Service) -> bool {
    matches!(service.state, State::Starting(Step::Waiting))
}

impl Services {
    /// Takes some service's data one step further. False if none can move.
    pub fn advance_data(&mut self, will_start: impl Fn(usize) -> bool, out: &mut Outbox) -> bool {
        (0..self.all.len()).any(|owner| {
            self.all[owner].rules.data_of == Some(owner)
                && !self.all[owner].is_copying
                && !self.members(owner).any(&will_start)
                && self.move_data(owner, out)
        })
    }

    fn move_data(&mut self, owner: usize, out: &mut Outbox) -> bool {
        let members = Vec::from_iter(self.members(owner));
        let (all, service) = (|| members.iter().map(|&it| &self.all[it]), &self.all[owner]);
        let has_lost_one = all().any(|it| !it.is_up() && !it.is_coming());
        let next = match service.data {
            Data::Absent { is_first } if all().any(is_waiting) => {
                return self.gather(owner, is_first, out);
            }
            Data::Filling | Data::Stopping if has_lost_one => Data::Absent { is_first: false },
            Data::Filling if all().all(Service::is_up) => {
                out.ask(Effect::NoteServer(service.id));
                self.all[owner].start_anew(out);
                Data::Stopping
            }

            Data::Stopping if is_waiting(service) && service.has_stopped_cleanly => {
                Data::Copying(DataTask::Save)
            }
            Data::Stopping if is_waiting(service) => {
                let name = &service.rules.name;
                out.warn(owner, format!("the data of {name} was not saved, since it did not stop when asked; `reset` will run its steps again"));
                Data::Unsaved
            }
            Data::Outdated if is_waiting(service) => Data::Copying(DataTask::Restore),
            _ => return false,
        };
        self.all[owner].set_data(next, out);
        true
    }

    /// Brings every member to its start, and fetches once all else that they need is up.
    fn gather(&mut self, owner: usize, is_first: bool, out: &mut Outbox) -> bool {
        let members = Vec::from_iter(self.members(owner));
        let needed = [self.missing_needs(&members), members.clone()].concat();
        let is_lost = |&&it: &&usize| !self.all[it].is_up() && !self.all[it].is_coming();
        if let Some(name) = needed.iter().find(is_lost).map(|&it| self.all[it].rules.name.clone()) {
            members.iter().for_each(|&it| self.all[it].command(Command::GiveUp(name.clone()), out));
        } else if let Some(&member) = members.iter().find(|&&it| self.all[it].is_up()) {
            self.all[member].is_requested = true;
            self.all[member].start_anew(out);
        } else if needed.iter().all(|&it| members.contains(&it) && is_waiting(&self.all[it])) {
            self.all[owner].set_data(Data::Copying(DataTask::Fetch { is_first }), out);
        } else {
            return false;
        }
        true
    }

    /// The answer to `Effect::CopyData`. A request may have wanted something else meanwhile.
    pub fn hear_of_data(&mut self, owner: usize, outcome: DataOutcome, out: &mut Outbox) {
        self.all[owner].is_copying = false;
        let Data::Copying(task) = self.all[owner].data else { return };
        self.all[owner].data = match (task, outcome) {
            (_, DataOutcome::Failed(failure)) => {
                let service = &mut self.all[owner];
                service.hear(service.id, ServiceInput::Failed(failure), out);
                Data::Absent { is_first: false }
            }
            (DataTask::Fetch { .. }, DataOutcome::Copied) => {
                let steps = Vec::from_iter(self.members(owner).filter(|&it| it != owner));
                steps.into_iter().for_each(|step| self.all[step].command(Command::Skip, out));
                Data::Saved
            }
            (_, DataOutcome::Copied) => Data::Saved,
            (DataTask::Fetch { .. }, DataOutcome::NoCopy) => Data::Filling,
            (DataTask::Save, DataOutcome::NoCopy) => Data::Unsaved,
            (DataTask::Restore, DataOutcome::NoCopy) => Data::Absent { is_first: false },
        };
    }
}

impl Service {
    fn set_data(&mut self, data: Data, out: &mut Outbox) {
        if let Data::Copying(task) = data {
            self.is_copying = true;
            out.ask(Effect::CopyData(self.id.service, task));
        }
        self.data = data;
    }

    fn start_anew(&mut self, out: &mut Outbox) {
        self.command(Command::Stop { kill: false }, out);
        self.command(Command::Start { is_requested: self.is_requested }, out);
    }
}
