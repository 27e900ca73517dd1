//! What is said of a start that takes long.

use super::script::*;
use crate::machine::readiness::{FIRST_REMINDER, NEXT_REMINDER};

fn patient(role: Role, limit: Option<u64>) -> Rules {
    one(role).holding().with(|it| it.services[0].ready_timeout = limit.map(Duration::from_secs))
}

fn refused(tries: u32) -> Cue {
    let answer = ProbeAnswer {
        probe: "tcp".into(),
        kind: Heard::Nobody,
        heard: "refused".into(),
        tries,
        hint: None,
    };
    progress(0, Progress::Unready(vec![answer]))
}

fn listens_on(ports: &[u16]) -> Cue {
    let addresses = ports.iter().map(|&port| ([127, 0, 0, 1], port).into());
    progress(0, Progress::ListensOn(addresses.collect()))
}

fn abandoned(script: &Script) -> Vec<String> {
    let wait = |effect: &Effect| match effect {
        Effect::Emit(Event::WaitAbandoned { service, wait }) => Some(format!("s{service} {wait}")),
        _ => None,
    };
    script.effects.iter().filter_map(wait).collect()
}

#[test]
fn a_wait_is_reported_after_ten_seconds_and_then_every_thirty_until_its_limit() {
    Script::starting(patient(Role::Server, Some(60)))
        .give(refused(2))
        .waits(Duration::from_secs(10), "find listeners s0")
        .on(listens_on(&[]), "s0 waits after 10.0s\n  probe  tcp refused (2 tries)")
        .give(refused(9))
        .waits(Duration::from_secs(30), "find listeners s0")
        .on(
            listens_on(&[2]),
            "s0 waits after 40.0s\n  probe  tcp refused (9 tries)\n  seen   it listens on 127.0.0.1:2 instead",
        )
        .waits(Duration::from_secs(20), "find listeners s0")
        .on(listens_on(&[]), "s0 was not ready after 1m; stop s0");
}

#[test]
fn a_one_shot_without_a_limit_is_reported_and_never_given_up() {
    let mut run = Script::starting(patient(Role::Oneshot, None));
    run.waits(FIRST_REMINDER, "find listeners s0").on(listens_on(&[]), "s0 waits after 10.0s");
    assert_eq!(run.machine.time_limit(), None);
    run.waits(NEXT_REMINDER, "find listeners s0");
}

#[test]
fn a_launcher_that_was_suspended_reports_once() {
    Script::starting(patient(Role::Server, None))
        .after(NEXT_REMINDER * 5)
        .on(Input::Tick, "find listeners s0")
        .waits(NEXT_REMINDER, "find listeners s0");
}

#[test]
fn nothing_is_said_or_due_once_it_is_ready() {
    let mut run = Script::starting(patient(Role::Server, None));
    run.waits(FIRST_REMINDER, "find listeners s0").give(passed(0)).on(listens_on(&[2]), "");
    assert_eq!(run.machine.deadline(), None);
}

#[test]
fn a_cancelled_run_names_only_what_it_was_probing() {
    let mut run = Script::starting(pair());
    run.give(refused(1)).after(Duration::from_secs(3)).give(signal(Signal::SIGTERM, false));
    assert_eq!(abandoned(&run), ["s0 after 3.0s\n  probe  tcp refused"]);
    assert_eq!(run.machine.deadline(), None);

    let mut ready = Script::serving(pair());
    assert!(abandoned(ready.give(signal(Signal::SIGTERM, false))).is_empty());
}
