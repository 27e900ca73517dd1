//! What an `exec` makes of the run that it is attached to.

use neo_harness_runstate::internal::model::{RunInfo, ServiceView};
use neo_harness_runstate::internal::store::{JournalEntry, RunView};

use super::script::*;
use crate::machine::attached::{NEXT_LOOK, SETTLING_PATIENCE};

/// Of a run whose only service has died once, and is ready again.
pub fn attached_view() -> RunView {
    let service = ServiceView { deaths: 1, ..Script::serving(server()).machine.view(0).clone() };
    let journal = serde_json::to_vec(&JournalEntry::Run(RunInfo::new("/".into()).into())).unwrap();
    let mut view = RunView::read(&[&journal[..], b"\n"].concat()[..]).unwrap();
    view.services.push(service);
    view
}

struct Exec {
    script: Script,
    view: RunView,
    /// Of the check that was last asked for.
    stage: Stage,
}

impl Exec {
    fn new() -> Self {
        let view = attached_view();
        let mut script = Script::attached(stack(&[]), Some(Attached::new(&view, Purpose::Tests)));
        script.on(Input::Tick, "observe");
        Self { script, view, stage: Stage::BeforeTest }
    }

    fn testing() -> Self {
        let mut exec = Self::new();
        exec.sees(|_| {}, "spawn test");
        exec
    }

    fn finished() -> Self {
        let mut exec = Self::testing();
        exec.script.on(TestInput::Exited(Exit::SUCCESS), "examine");
        exec
    }

    #[track_caller]
    fn passes_on(&mut self, change: impl Fn(&mut Observation)) {
        self.sees(&change, "check serving");
        self.sees(&change, "").passes();
    }

    #[track_caller]
    fn sees(&mut self, change: impl FnOnce(&mut Observation), expected: &str) -> &mut Script {
        if let Some(&Effect::Check(stage)) = self.script.effects.last() {
            self.stage = stage;
        }
        let mut seen = Observation {
            stage: self.stage,
            view: self.view.clone(),
            findings: Vec::new(),
            serving: Vec::from_iter((self.stage == Stage::Serving).then_some((0, Serving::Passed))),
            has_launcher_ended: false,
            suspended: None,
        };
        change(&mut seen);
        let expected = expected.replace("RUN", &self.view.info.title());
        self.script.on(Input::Observed(Box::new(seen)), &expected)
    }
}

fn state(state: ServiceState) -> impl Fn(&mut Observation) {
    move |seen| seen.view.services[0].state = state
}

fn lose_listener(seen: &mut Observation) {
    seen.findings.push((seen.view.services[0].spawn, Failure::lost_listener("s0", &PORT)));
}

#[test]
fn only_a_death_that_is_new_or_stands_fails_an_exec() {
    Exec::finished().passes_on(|_| {});
    Exec::finished().passes_on(state(ServiceState::Stopped));
    Exec::finished()
        .sees(|seen| seen.view.services[0].deaths = 2, "s0 died during the test")
        .fails();
    let mut exec = Exec::new();
    let refused = exec.sees(state(ServiceState::Died), "s0 died before the command began");
    assert!(format!("{:?}", refused.effects).contains("`neo-harness logs s0 --run"));
    refused.fails();
    Exec::testing().sees(
        |seen| (seen.stage, seen.view.services[0].state) = (Stage::Journal, ServiceState::Died),
        "",
    );
}

#[test]
fn a_finding_counts_only_against_the_spawn_that_should_be_running() {
    Exec::finished().sees(lose_listener, "s0 no longer serves port 1").fails();
    let of_an_earlier_spawn = |seen: &mut Observation| {
        lose_listener(seen);
        seen.view.services[0].spawn = Some(ids().spawn);
    };
    Exec::finished().passes_on(of_an_earlier_spawn);
    let mut exec = Exec::finished();
    exec.sees(|_| {}, "check serving");
    exec.sees(lose_listener, "s0 no longer serves port 1").fails();
}

#[test]
fn a_service_in_transit_gets_a_while_to_come_to_rest() {
    let may_be_exiting = |seen: &mut Observation| {
        lose_listener(seen);
        seen.view.services[0].may_exit = true;
    };
    let mut exec = Exec::finished();
    exec.sees(may_be_exiting, "").waits(NEXT_LOOK, "examine");
    exec.passes_on(state(ServiceState::Stopped));

    let mut exec = Exec::new();
    exec.sees(state(ServiceState::Starting), "")
        .after(SETTLING_PATIENCE)
        .on(Input::Tick, "observe");
    exec.sees(state(ServiceState::Starting), "s0 was still starting before the command began")
        .fails();
}

#[test]
fn the_end_of_the_run_fails_an_exec_until_its_final_check() {
    Exec::testing()
        .sees(|seen| seen.view.is_stopping = true, "RUN was stopped during the test; stop test");
    Exec::testing()
        .sees(|seen| seen.has_launcher_ended = true, "RUN ended during the test; stop test");
    let mut exec = Exec::finished();
    exec.passes_on(|_| {});
    exec.sees(|seen| seen.has_launcher_ended = true, "").passes();
}

#[test]
fn a_lost_listener_has_its_live_timeout_to_come_back_before_the_command() {
    let mut exec = Exec::new();
    exec.sees(lose_listener, "").after(TIMEOUT - MOMENT).give(Input::Tick);
    exec.sees(lose_listener, "").after(MOMENT).give(Input::Tick);
    exec.sees(lose_listener, "s0 no longer serves port 1").fails();
    let mut exec = Exec::new();
    exec.sees(lose_listener, "").waits(NEXT_LOOK, "observe");
    exec.sees(|_| {}, "spawn test");
    let stranger = |seen: &mut Observation| {
        seen.findings
            .push((seen.view.services[0].spawn, Failure::foreign_listener("s0", &PORT, None)))
    };
    Exec::new().sees(stranger, "port 1 is served by a process that s0 did not start");
}

#[test]
fn a_reused_service_has_no_log_to_point_to() {
    let mut exec = Exec::finished();
    exec.view.services[0].state = ServiceState::Reused;
    let failed = exec.sees(lose_listener, "s0 no longer serves port 1");
    assert!(!format!("{:?}", failed.effects).contains("neo-harness logs"));
}

#[test]
fn a_request_during_the_final_check_repeats_it_unless_it_has_seen_something_wrong() {
    let interrupted_by_restart = |suspicion: Option<Failure>, expected| {
        let mut exec = Exec::finished();
        exec.sees(|_| {}, "check serving");
        exec.sees(|seen| seen.serving = vec![(0, Serving::Interrupted(suspicion))], expected);
        exec
    };
    let suspended = Some(Failure::suspended("s0"));
    interrupted_by_restart(suspended, "s0 is suspended, and does not serve").script.fails();
    let mut exec = interrupted_by_restart(None, "");
    exec.script.waits(NEXT_LOOK, "check serving");
    exec.sees(|_| {}, "").passes();
}
