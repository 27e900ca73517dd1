//! From a service's turn to its readiness.

use super::script::*;

fn unready(heard: &str, tries: u32) -> Cue {
    let answer = ProbeAnswer {
        probe: "tcp".into(),
        kind: Heard::Nobody,
        heard: heard.into(),
        tries,
        hint: None,
    };
    progress(0, Progress::Unready(vec![answer]))
}

fn answered_by(holders: &[Holder]) -> Cue {
    progress(
        0,
        Progress::ProbesPassed(holders.iter().map(|holder| (PORT, holder.clone())).collect()),
    )
}

fn reusable() -> Rules {
    server().with(|rules| rules.services[0].reuse = ReuseRule::NotOtherWorktrees)
}

#[test]
fn services_start_in_order_and_stop_in_reverse_through_a_finished_step() {
    let services =
        [(Role::Server, &[][..]), (Role::Oneshot, &[0]), (Role::Server, &[1]), (Role::Server, &[])];
    let mut run = Script::new(stack(&services));
    run.on(Input::Tick, "prepare s0; prepare s3")
        .spawn(3)
        .on(prepared(0), "check ports s0")
        .on(free(0), "spawn s0")
        .on(spawned(0), "probe s0")
        .journals("[starting]; probe s0")
        .shows("starting waiting waiting starting")
        .after(Duration::from_secs(1))
        .on(passed(0), "ready in 1s; prepare s1")
        .spawn(1)
        .journals("[starting]")
        .on(exited(1, Exit::SUCCESS), "take exports s1; probe s1")
        .on(ended(1, End::Emptied(None)), "")
        .on(gone(1), "")
        .give(passed(1))
        .journals("[done]; ready in 0ns; prepare s2")
        .spawn(2)
        .on(passed(2), "ready in 0ns")
        .give(passed(3))
        .journals("[ready]; ready in 1s; [variables]; write; spawn test")
        .on(TestInput::Exited(Exit::SUCCESS), "examine")
        .give(examined())
        .journals("[run stopping]; [stopping]; [stopping]; [stopping]; write")
        .on(test_gone(), "stop s2; stop s3")
        .on(gone(2), "stop s0")
        .on(gone(0), "")
        .shows("stopped done stopped stopping");
    assert_eq!(run.machine.ending(), None);
    run.passes();
}

#[test]
fn a_service_without_autostart_starts_only_if_needed() {
    let services = [(Role::Server, &[][..]), (Role::Server, &[0]), (Role::Server, &[])];
    let rules = stack(&services).with(|rules| {
        (rules.services[0].autostart, rules.services[2].autostart) = (false, false);
    });
    Script::new(rules).on(Input::Tick, "prepare s0").shows("waiting waiting stopped");
}

#[test]
fn a_reused_service_is_neither_started_nor_stopped_nor_controlled() {
    Script::new(reusable())
        .on(Input::Tick, "prepare s0")
        .on(prepared(0), "seek s0")
        .on(unready("nothing yet", 0), "")
        .on(passed(0), "identify s0")
        .on(progress(0, Progress::Occupied(vec![Occupant::default()])), "reused; spawn test")
        .on(request(1, STOP, &[0]), "#1 cannot stop s0: it is reused, so it is not this run's")
        .on(TestInput::Exited(Exit::Code(3)), "examine")
        .on(examined(), "")
        .on(test_gone(), "")
        .shows("reused")
        .ends(Outcome::Failed, 3);
}

#[test]
fn another_worktrees_listener_is_reused_only_with_anywhere() {
    let worktrees = Some(Worktrees { ours: "/b".into(), theirs: "/a".into() });
    let found = vec![Occupant::default(), Occupant { worktrees, ..Occupant::default() }];
    for (anywhere, state) in [(false, "died"), (true, "reused")] {
        Script::new(reusable().with(|rules| {
            rules.services[0].reuse =
                if anywhere { ReuseRule::Anywhere } else { ReuseRule::NotOtherWorktrees }
        }))
        .give(Input::Tick)
        .give(prepared(0))
        .give(passed(0))
        .give(progress(0, Progress::Occupied(found.clone())))
        .shows(state);
    }
}

#[test]
fn only_the_first_start_looks_for_something_to_reuse() {
    Script::new(reusable())
        .give(Input::Tick)
        .give(prepared(0))
        .on(unready("refused", 1), "check ports s0")
        .on(passed(0), "")
        .give(free(0))
        .give(spawned(0))
        .give(passed(0))
        .give(request(1, RESTART, &[0]))
        .give(began(0))
        .on(gone(0), "prepare s0")
        .on(prepared(0), "check every port s0");
}

#[test]
fn only_the_service_that_is_late_times_out_and_its_last_answer_is_news_once() {
    let mut run = Script::starting(stack(&[(Role::Server, &[]), (Role::Server, &[])]));
    run.on(unready("refused", 1), "waiting: tcp refused")
        .on(unready("refused", 2), "")
        .on(unready("hangs", 3), "waiting: tcp hangs")
        .after(MOMENT)
        .spawn(1)
        .waits(TIMEOUT - MOMENT, "find listeners s0")
        .on(passed(0), "")
        .on(
            progress(0, Progress::ListensOn(vec![([127, 0, 0, 1], 2).into()])),
            "s0 was not ready after 10s; stop s0; stop s1",
        );
    assert!(format!("{:?}", run.effects).contains("it listens on 127.0.0.1:2 instead"));
    run.on(unready("late", 4), "").on(passed(1), "").fails();
}

#[test]
fn a_taken_port_stops_the_start() {
    Script::new(server())
        .give(Input::Tick)
        .give(prepared(0))
        .on(
            progress(0, Progress::PortTaken(PORT, Occupant::default())),
            "s0 cannot start: port 1 is already in use",
        )
        .fails();
}

#[test]
fn only_the_services_own_answer_makes_it_ready() {
    let stranger = || answered_by(&[Holder::Unknown, Holder::Service, Holder::Stranger(None)]);
    Script::starting(server())
        .on(stranger(), "port 1 is served by a process that s0 did not start; stop s0")
        .fails();
    Script::starting(server().with(|rules| rules.services[0].kind = ServiceKind::External))
        .on(stranger(), "ready in 0ns; spawn test");
    Script::starting(server()).on(
        answered_by(&[Holder::Unknown]),
        "warning: cannot check that port 1 is served by s0: its processes cannot be read; ready in 0ns; spawn test",
    );
    let mut run = Script::starting(server());
    for _ in 0..3 {
        run.on(answered_by(&[Holder::Nobody]), "probe again s0");
    }
    run.on(
        answered_by(&[Holder::Nobody]),
        "port 1 answers, but nothing of s0 listens there; stop s0",
    );
}

#[test]
fn nothing_starts_after_a_failure() {
    Script::new(server())
        .give(Input::Tick)
        .give(prepared(0))
        .on(Input::Failed(Failure::setup("no room")), "no room")
        .on(free(0), "")
        .fails();
}

#[test]
fn an_earlier_start_has_no_say() {
    let mut run = Script::serving(server());
    let earlier = run.machine.latest_start(0);
    run.give(request(1, RESTART, &[0])).give(began(0)).give(gone(0)).spawn(0);
    for late in [passed(0), exited(0, SEGV), gone(0)] {
        let Cue::Latest(_, input) = late else { unreachable!() };
        run.give(Input::Service(earlier, input)).journals("");
    }
    run.on(passed(0), "ready in 0ns; #1 ok");
    let view = run.machine.view(0);
    assert_eq!((view.starts, view.deaths, view.serves.len(), view.log_start), (2, 0, 1, 7));
}
