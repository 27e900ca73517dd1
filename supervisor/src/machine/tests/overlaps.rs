//! A request, or the teardown, that meets a service on its way out.

use super::script::*;
use crate::machine::requests::START_TURN;

/// With `s0` dead, but its tree still there.
fn dead() -> Script {
    let mut run = Script::serving(server().detached());
    assert_eq!(run.machine.view(0).pid, Some(3));
    run.give(exited(0, Exit::Code(1)));
    run
}

#[test]
fn a_start_waits_for_the_rest_of_a_service_that_has_exited() {
    Script::serving(server().with(|rules| rules.services[0].may_exit = true))
        .give(exited(0, Exit::SUCCESS))
        .on(request(1, START, &[0]), "")
        .on(gone(0), "prepare s0");
}

#[test]
fn the_stop_command_of_a_dead_service_may_fail() {
    let failed = Cue::Latest(0, ServiceInput::StopCommandFailed("failed".into()));
    dead().give(request(1, STOP, &[0])).on(failed, "warning: the stop_command of s0 failed");
}

#[test]
fn a_kill_does_not_hide_a_death_from_before_the_stop() {
    Script::serving(server().detached())
        .give(request(1, STOP, &[0]))
        .give(request(2, KILL, &[0]))
        .on(exited(0, Exit::Code(1)), "s0 exited with status 1 after it was ready");
}

#[test]
fn a_start_that_has_not_begun_is_called_off_by_a_stop_or_the_teardown() {
    for end in [request(2, STOP, &[0]), signal(Signal::SIGTERM, false)] {
        dead()
            .give(request(1, START, &[0]))
            .after(START_TURN)
            .give(end)
            .give(gone(0))
            .shows("stopped");
    }
}

#[test]
fn what_a_one_shot_has_left_running_is_stopped_in_the_teardown() {
    Script::starting(one(Role::Oneshot).holding())
        .give(exited(0, Exit::SUCCESS))
        .give(passed(0))
        .give(Input::Release)
        .on(examined(), "stop s0");
}

#[test]
fn a_needed_service_that_fails_to_start_is_dead_only_if_it_was_asked_for_by_name() {
    let mut run = Script::serving(pair());
    run.give(request(1, KILL, &[0, 1])).give(began(0)).give(began(1)).give(gone(0)).give(gone(1));
    for (id, named, states) in [(2, 1, "stopped died"), (3, 0, "died died"), (4, 1, "died died")] {
        run.give(request(id, START, &[named])).spawn(0).give(exited(0, Exit::Code(1)));
        run.give(ended(0, End::OrphanCrashed(SEGV))).give(gone(0)).shows(states);
    }
}

#[test]
fn only_a_stop_waits_for_a_start_that_is_about_to_need_its_service() {
    let services = [(Role::Server, &[][..]), (Role::Server, &[]), (Role::Server, &[0, 1])];
    let mut run = Script::serving(stack(&services));
    run.give(request(1, RESTART, &[1, 2]))
        .give(began(2))
        .give(gone(2))
        .give(began(1))
        .give(gone(1));
    run.on(request(2, RELOAD, &[0]), "signal s0")
        .give(intervened(0))
        .on(request(3, STOP, &[0]), "");
}

#[test]
fn a_stop_first_checks_the_listeners_unless_the_service_may_be_exiting() {
    for may_exit in [false, true] {
        let mut run = Script::serving(server().with(|rules| rules.services[0].may_exit = may_exit));
        run.give(request(1, STOP, &[0]));
        assert_eq!(
            run.effects.iter().any(|it| matches!(it, Effect::CheckListeners(..))),
            !may_exit
        );
    }
}

#[test]
fn an_orphans_crash_from_before_a_requested_stop_is_no_crash_while_stopping() {
    Script::serving(server())
        .give(request(1, STOP, &[0]))
        .on(ended(0, End::OrphanCrashed(SEGV)), "");
}
