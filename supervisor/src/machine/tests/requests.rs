//! Stopping, starting and pausing services by request.

use super::script::*;
use crate::machine::requests::START_TURN;
use crate::machine::run::REQUEST_PATIENCE;

/// With `s0` stopped by request.
fn stopped(rules: Rules) -> Script {
    let mut run = Script::serving(rules);
    run.give(request(0, STOP, &[0])).give(began(0)).give(gone(0));
    run
}

/// With a requested start of `s0` that has failed.
fn unmet() -> Script {
    let mut run = stopped(server());
    run.give(request(1, START, &[0]))
        .spawn(0)
        .on(exited(0, Exit::Code(1)), "stop s0")
        .give(gone(0))
        .journals(
            "[stopped]; [died]; write; #1 s0 exited with status 1 before it was ready with log",
        );
    run
}

#[test]
fn a_requested_stop_is_in_the_journal_first_and_is_no_death() {
    let mut run = Script::serving(pair());
    run.give(request(1, STOP, &[0, 0]))
        .journals("[stopping]; write; look and stop s0")
        .on(began(0), "")
        .on(exited(0, Exit::Signal(2)), "")
        .give(gone(0))
        .journals("[stopped]; write; #1 ok")
        .shows("stopped ready")
        .on(request(2, STOP, &[0]), "#2 ok");
    assert_eq!(run.machine.view(0).pid, None);
    run.pass_test().passes();
}

#[test]
fn a_kill_is_not_held_against_a_strict_run() {
    let killed = || {
        let mut run = Script::serving(server().strict());
        run.on(request(1, KILL, &[0]), "kill s0").give(began(0));
        run
    };
    killed().on(ended(0, End::Gone(forced())), "#1 ok").pass_test().passes();
    killed()
        .on(
            Cue::Latest(0, ServiceInput::StopCommandFailed("failed".into())),
            "warning: the stop_command of s0 failed",
        )
        .give(gone(0))
        .pass_test()
        .passes();
}

#[test]
fn several_services_stop_in_reverse_order_but_crash_at_once() {
    Script::serving(pair())
        .on(request(1, RESTART, &[0, 1]), "look and stop s1")
        .give(began(1))
        .on(gone(1), "look and stop s0")
        .give(began(0))
        .on(gone(0), "prepare s0")
        .spawn(0)
        .on(passed(0), "ready in 0ns; prepare s1")
        .spawn(1)
        .on(passed(1), "ready in 0ns; #1 ok");
    Script::serving(pair()).on(request(1, KILL, &[0, 1]), "kill s0; kill s1");
}

#[test]
fn a_start_brings_up_what_is_needed_and_leaves_a_running_service_alone() {
    let mut run = stopped(pair());
    run.on(request(1, START, &[1]), "#1 ok")
        .give(request(2, RESTART, &[1]))
        .give(began(1))
        .on(gone(1), "prepare s0")
        .spawn(0)
        .on(exited(0, SEGV), "stop s0")
        .on(
            gone(0),
            "#2 s0 died of SIGSEGV before it was ready with log, s1 could not be started: it needs s0, which is not running",
        )
        .shows("stopped died");
}

#[test]
fn a_one_shot_runs_again_and_its_variables_are_noted() {
    Script::serving(one(Role::Oneshot))
        .on(request(1, START, &[0]), "prepare s0")
        .spawn(0)
        .give(exited(0, Exit::SUCCESS))
        .give(passed(0))
        .journals("[done]; [variables]; ready in 0ns; write; #1 ok");
}

#[test]
fn a_failed_start_fails_the_run_unless_a_later_request_succeeds() {
    unmet()
        .give(TestInput::Exited(Exit::SUCCESS))
        .on(examined(), "s0 exited with status 1 before it was ready")
        .fails();
    unmet().on(request(2, STOP, &[0]), "#2 ok").shows("stopped").pass_test().passes();
    unmet().give(request(2, START, &[0])).spawn(0).give(passed(0)).pass_test().passes();
}

#[test]
fn nothing_starts_beside_a_survivor() {
    Script::serving(server().detached()).give(request(1, RESTART, &[0])).give(began(0)).on(
        ended(0, End::Gone(survived())),
        "part of s0 survived SIGKILL; #1 part of s0 survived SIGKILL with log",
    );
}

#[test]
fn a_paused_service_is_noted_first_and_thawed_for_the_teardown() {
    Script::serving(server())
        .give(request(1, PAUSE, &[0]))
        .journals("[paused]; write; pause s0")
        .on(request(2, RELOAD, &[0]), "")
        .on(intervened(0), "#1 ok; signal s0")
        .on(intervened(0), "#2 ok")
        .shows("paused")
        .on(request(3, RESUME, &[0]), "resume s0")
        .on(intervened(0), "#3 ok")
        .shows("ready")
        .give(request(4, PAUSE, &[0]))
        .on(Cue::Latest(0, ServiceInput::Intervened(Err("no".into()))), "#4 cannot pause s0: no")
        .shows("ready")
        .give(request(5, PAUSE, &[0]))
        .give(intervened(0))
        .give(TestInput::Exited(Exit::SUCCESS))
        .on(examined(), "resume s0")
        .passes();
}

#[test]
fn a_bad_request_changes_nothing() {
    let mut run = stopped(pair());
    run.on(request(1, PAUSE, &[1, 0]), "#1 cannot pause s0: it is not running, but stopped");
    run.give(request(2, STOP, &[1, 7]));
    assert!(format!("{:?}", run.effects).contains("the run has no service `s7`"));
    run.shows("stopped ready")
        .pass_test()
        .on(request(3, START, &[0]), "#3 the run is stopping, and takes no more requests")
        .passes();
    Script::starting(server())
        .on(request(1, START, &[0]), "")
        .on(request(2, STOP, &[0]), "")
        .waits(START_TURN, "#2 s0 is still starting, as part of the run's own start")
        .on(passed(0), "ready in 1s; #1 ok; spawn test");
}

#[test]
fn a_start_that_hangs_gives_way_to_a_stop_or_a_restart() {
    let hanging = || {
        let mut run = stopped(server());
        run.give(request(1, START, &[0])).spawn(0);
        run
    };
    hanging()
        .on(request(2, STOP, &[0]), "")
        .waits(START_TURN, "stop s0")
        .on(gone(0), "#1 s0 was stopped by another request before it was ready; #2 ok")
        .pass_test()
        .passes();
    hanging()
        .after(START_TURN)
        .on(request(2, RESTART, &[0]), "stop s0")
        .on(gone(0), "prepare s0")
        .spawn(0)
        .on(passed(0), "ready in 0ns; #1 ok; #2 ok");
    hanging()
        .after(START_TURN)
        .on(request(2, PAUSE, &[0]), "")
        .on(passed(0), "ready in 1s; #1 ok; pause s0");
}

#[test]
fn a_kill_hastens_a_stop_and_other_services_need_not_wait() {
    Script::serving(pair().strict())
        .give(request(1, STOP, &[0]))
        .give(began(0))
        .on(request(2, PAUSE, &[1]), "pause s1")
        .on(intervened(1), "#2 ok")
        .on(request(3, STOP, &[0]), "")
        .on(request(4, KILL, &[0]), "kill s0")
        .on(Input::Tick, "")
        .on(ended(0, End::Gone(forced())), "#1 ok; #3 ok; #4 ok")
        .pass_test()
        .passes();
}

#[test]
fn a_start_waits_for_a_needed_service_that_is_being_restarted() {
    let mut run = Script::serving(pair());
    run.give(request(1, STOP, &[1])).give(began(1)).give(gone(1));
    run.give(request(2, RESTART, &[0]))
        .on(request(3, START, &[1]), "")
        .give(began(0))
        .give(gone(0))
        .spawn(0)
        .on(passed(0), "ready in 0ns; #2 ok; prepare s1");
}

#[test]
fn the_end_of_the_run_waits_a_while_for_requests() {
    let ending = |action| {
        let mut run = Script::serving(server());
        run.give(request(1, action, &[0])).give(began(0));
        run.on(TestInput::Exited(Exit::SUCCESS), "").give(test_gone());
        run
    };
    let unfinished = "s0 was asked to start, and was not ready when the run ended; #1 the run began to stop before `restart` was done; examine";
    ending(RESTART)
        .give(gone(0))
        .spawn(0)
        .on(passed(0), "ready in 0ns; #1 ok; examine")
        .give(examined())
        .passes();
    ending(RESTART).waits(REQUEST_PATIENCE, unfinished).give(examined()).fails();
    ending(RESTART)
        .give(gone(0))
        .spawn(0)
        .waits(REQUEST_PATIENCE, unfinished)
        .give(examined())
        .fails();
    ending(STOP)
        .waits(REQUEST_PATIENCE, "#1 the run began to stop before `stop` was done; examine")
        .give(examined())
        .passes();
    Script::serving(server().holding())
        .give(request(1, RESTART, &[0]))
        .on(Input::Release, "")
        .waits(REQUEST_PATIENCE, unfinished);
}

#[test]
fn a_stop_does_not_take_what_a_start_is_about_to_need() {
    let mut run = Script::serving(pair());
    run.give(request(1, STOP, &[1])).give(began(1)).give(gone(1));
    run.give(request(2, STOP, &[0])).give(began(0)).give(gone(0));
    run.give(request(3, START, &[1]))
        .on(request(4, STOP, &[0]), "")
        .spawn(0)
        .on(passed(0), "ready in 0ns; prepare s1; look and stop s0")
        .spawn(1)
        .on(passed(1), "ready in 0ns; #3 ok");
}

#[test]
fn a_request_hears_only_of_its_own_services_and_a_death_is_a_warning_to_a_stop() {
    let mut run = Script::serving(pair().detached());
    run.give(request(1, STOP, &[0]))
        .give(request(2, STOP, &[1]))
        .give(began(1))
        .give(exited(0, SEGV));
    run.on(gone(0), "#1 (s0 died of SIGSEGV after it was ready)")
        .give(ended(1, End::Gone(forced())));
    assert!(format!("{:?}", run.effects).contains("warnings: [\"s1 did not stop when asked"));
}

#[test]
fn a_start_that_is_cut_short_is_told_the_cause_once() {
    let line = || Cue::Latest(0, ServiceInput::Failed(Failure::forbidden_line("s0", "x", "x")));
    let told = "s0 wrote a line that fail_on forbids";
    for (rules, teardown) in [(server().detached(), ""), (server(), "; stop test")] {
        let mut run = stopped(rules);
        run.give(request(1, START, &[0]))
            .spawn(0)
            .on(line(), &format!("{told}; #1 {told} with log{teardown}"));
    }
}

#[test]
fn only_the_part_of_a_start_that_is_unfinished_fails_the_run() {
    let mut run = Script::serving(pair().holding());
    run.give(request(1, RESTART, &[0, 1]))
        .give(began(1))
        .give(gone(1))
        .give(began(0))
        .give(gone(0));
    run.spawn(0).give(passed(0)).give(Input::Release).waits(
        REQUEST_PATIENCE,
        "s1 was asked to start, and was not ready when the run ended; #1 the run began to stop before `restart` was done; examine",
    );
}
