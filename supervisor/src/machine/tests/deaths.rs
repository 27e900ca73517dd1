//! Which ends of a service fail the run.

use super::script::*;
use crate::machine::service::{EXIT_PATIENCE, STATUS_PATIENCE};

fn may_exit(role: Role) -> Rules {
    one(role).with(|rules| rules.services[0].may_exit = true)
}

fn lost_listener() -> Input {
    Input::Examined(vec![Failure::lost_listener("s0", &PORT)])
}

fn stop_command_failed() -> Cue {
    Cue::Latest(0, ServiceInput::StopCommandFailed("failed".to_owned()))
}

#[test]
fn a_death_is_named_once_with_its_moment() {
    let emptied = || ended(0, End::Emptied(None));
    Script::starting(server())
        .on(exited(0, Exit::SUCCESS), "s0 exited with status 0 before it was ready; stop s0")
        .on(emptied(), "")
        .fails();
    Script::starting(one(Role::Oneshot))
        .on(exited(0, Exit::Code(1)), "the one-shot s0 exited with status 1; stop s0");
    Script::starting(one(Role::Daemon))
        .on(exited(0, Exit::SUCCESS), "")
        .on(emptied(), "s0 died before it was ready; stop s0");
    Script::serving(server())
        .on(exited(0, SEGV), "s0 died of SIGSEGV during the test; stop test")
        .on(ended(0, End::OrphanCrashed(SEGV)), "")
        .on(TestInput::Exited(Exit::SUCCESS), "")
        .on(test_gone(), "stop s0")
        .on(gone(0), "")
        .shows("died")
        .fails();
    Script::serving(server().holding()).on(gone(0), "s0 died after it was ready");
}

#[test]
fn an_orphans_crash_is_a_death_only_for_a_daemon() {
    let crash = || ended(0, End::OrphanCrashed(SEGV));
    Script::serving(server()).on(crash(), "");
    Script::serving(one(Role::Daemon)).on(crash(), "s0 died of SIGSEGV during the test; stop test");
}

#[test]
fn a_failed_examination_overrules_a_passing_test() {
    let examined = |findings| {
        let mut run = Script::serving(server());
        run.on(TestInput::Exited(Exit::SUCCESS), "examine").give(findings);
        run
    };
    examined(lost_listener()).waits(STATUS_PATIENCE, "s0 no longer serves port 1").fails();
    examined(lost_listener())
        .on(exited(0, Exit::Code(1)), "s0 exited with status 1 during the test")
        .fails();
    examined(Input::Examined(vec![Failure::setup("no /proc")])).fails();
}

#[test]
fn only_a_run_that_would_pass_checks_that_its_services_serve() {
    let finished = |exit| {
        let mut run = Script::serving(server());
        run.all_serve = false;
        run.give(TestInput::Exited(exit)).give(test_gone());
        run
    };
    finished(Exit::Code(3)).on(examined(), "stop s0").ends(Outcome::Failed, 3);
    finished(Exit::SUCCESS).on(examined(), "check serving").on(served(), "stop s0").passes();
    finished(Exit::SUCCESS)
        .give(examined())
        .on(
            Input::Served(vec![(0, Serving::Failed(Failure::suspended("s0")))]),
            "s0 is suspended, and does not serve; stop s0",
        )
        .fails();
}

#[test]
fn an_odd_status_at_the_stop_is_a_warning_and_one_that_is_not_listed_a_failure() {
    let listed = |role| one(role).with(|rules| rules.services[0].stop_status = Some(vec![0, 66]));
    let odd = "warning: s0 exited with status 2 when it was asked to stop; set stop_status to the statuses that are right";
    let unlisted = "s0 exited with status 2 when it was asked to stop";
    let (two, orphan) = (exited(0, Exit::Code(2)), ended(0, End::OrphanExited(Exit::Code(2))));
    Script::stopping(server()).on(two.clone(), odd).passes();
    for usual in [Exit::Code(1), Exit::Code(143), Exit::Signal(2)] {
        Script::stopping(server()).on(exited(0, usual), "");
    }
    Script::stopping(listed(Role::Server))
        .on(orphan.clone(), "")
        .on(exited(0, Exit::Code(66)), "")
        .passes();
    Script::stopping(listed(Role::Server)).on(two.clone(), unlisted).fails();
    Script::stopping(listed(Role::Daemon))
        .on(exited(0, Exit::SUCCESS), "")
        .on(orphan, unlisted)
        .fails();
    Script::stopping(listed(Role::Daemon)).on(two.clone(), unlisted).fails();
    Script::stopping(server().with(|rules| rules.services[0].stop_status = Some(vec![66])))
        .on(exited(0, Exit::SUCCESS), "s0 exited with status 0 when it was asked to stop");
    Script::serving(listed(Role::Server))
        .give(request(1, KILL, &[0]))
        .give(began(0))
        .on(two.clone(), "");
    Script::starting(listed(Role::Server)).give(signal(Signal::SIGTERM, false)).on(two, "");
}

#[test]
fn a_forbidden_line_fails_the_run_even_in_a_start_that_is_tried_again() {
    let line =
        Cue::Latest(0, ServiceInput::Failed(Failure::forbidden_line("s0", "panic", "a panic")));
    let mut run = Script::serving(server().detached());
    run.give(request(1, RESTART, &[0]))
        .give(began(0))
        .give(gone(0))
        .spawn(0)
        .give(line)
        .shows("died");
    assert_eq!(
        Failure::noted_death(run.machine.view(0), When::DuringTest).details,
        [("cause".to_owned(), "s0 wrote a line that fail_on forbids: a panic".to_owned())]
    );
    run.give(request(2, STOP, &[0])).give(gone(0)).give(Input::Release).give(examined()).fails();
}

#[test]
fn while_stopping_only_a_crash_or_a_leftover_spoils_a_pass() {
    Script::stopping(server()).on(exited(0, Exit::Signal(9)), "").passes();
    for crash in [exited(0, SEGV), exited(0, Exit::Code(139)), ended(0, End::OrphanCrashed(SEGV))] {
        Script::stopping(server())
            .on(crash, "s0 crashed with SIGSEGV while stopping")
            .shows("died")
            .on(ended(0, End::Gone(survived())), "part of s0 survived SIGKILL")
            .fails();
    }
    Script::stopping(server()).on(stop_command_failed(), "the stop_command of s0 failed").fails();
}

#[test]
fn a_service_that_may_exit_does_so_only_when_ready_and_with_status_0() {
    Script::serving(may_exit(Role::Server))
        .on(exited(0, Exit::SUCCESS), "stop s0")
        .on(stop_command_failed(), "warning: the stop_command of s0 failed")
        .on(gone(0), "")
        .shows("stopped")
        .pass_test()
        .passes();
    Script::serving(may_exit(Role::Daemon))
        .on(exited(0, Exit::SUCCESS), "")
        .on(ended(0, End::Emptied(None)), "stop s0");
    Script::serving(may_exit(Role::Daemon)).on(
        ended(0, End::Emptied(Some(Exit::Code(2)))),
        "s0 exited with status 2 during the test; stop test",
    );
    Script::serving(may_exit(Role::Server))
        .on(exited(0, Exit::Code(1)), "s0 exited with status 1 during the test; stop test");
    Script::starting(may_exit(Role::Server))
        .on(exited(0, Exit::SUCCESS), "s0 exited with status 0 before it was ready; stop s0");
    Script::serving(server())
        .on(exited(0, Exit::SUCCESS), "s0 exited with status 0 during the test; stop test");
}

#[test]
fn the_final_check_waits_for_a_service_that_may_be_exiting() {
    let examined = || {
        let mut run = Script::serving(may_exit(Role::Server));
        run.give(TestInput::Exited(Exit::SUCCESS)).give(test_gone());
        run
    };
    examined().on(lost_listener(), "").on(exited(0, Exit::SUCCESS), "stop s0").passes();
    examined()
        .on(lost_listener(), "")
        .waits(EXIT_PATIENCE, "s0 no longer serves port 1; stop s0")
        .fails();
    let stranger = Input::Examined(vec![Failure::foreign_listener("s0", &PORT, None)]);
    examined().on(stranger, "port 1 is served by a process that s0 did not start; stop s0").fails();
}

#[test]
fn a_death_found_just_before_a_requested_stop_fails_the_run_but_not_the_request() {
    Script::serving(server().detached())
        .on(request(1, STOP, &[0]), "look and stop s0")
        .on(exited(0, SEGV), "s0 died of SIGSEGV after it was ready")
        .on(stop_command_failed(), "warning: the stop_command of s0 failed")
        .give(gone(0))
        .shows("died")
        .give(Input::Release)
        .give(examined())
        .fails();
    Script::serving(may_exit(Role::Server))
        .give(request(1, STOP, &[0]))
        .on(exited(0, Exit::SUCCESS), "")
        .on(stop_command_failed(), "warning: the stop_command of s0 failed")
        .give(gone(0))
        .pass_test()
        .passes();
}

#[test]
fn a_detached_run_outlives_a_service_only_once_it_is_ready() {
    let died = || Cue::Latest(0, ServiceInput::Failed(Failure::died("s0", None, When::AfterReady)));
    Script::serving(server().detached())
        .on(died(), "s0 died after it was ready")
        .on(Input::Release, "examine")
        .on(examined(), "stop s0")
        .fails();
    Script::starting(server().detached()).on(died(), "s0 died after it was ready; stop s0");
    Script::serving(server().detached())
        .on(Input::Failed(Failure::setup("no room")), "no room; stop s0");
}

#[test]
fn a_revived_service_serves_again_but_its_death_still_fails_the_run() {
    let mut run = Script::serving(server().detached());
    run.give(exited(0, Exit::Code(1)))
        .on(request(1, START, &[0]), "stop s0")
        .on(stop_command_failed(), "warning: the stop_command of s0 failed")
        .on(gone(0), "prepare s0")
        .spawn(0)
        .give(passed(0))
        .shows("ready");
    assert_eq!(run.machine.view(0).deaths, 1);
    run.give(Input::Release).give(examined()).fails();
}
