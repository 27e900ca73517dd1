//! The run as a whole: its test, signals and verdict.

use super::script::*;
use crate::machine::run::SAME_SIGNAL;

#[test]
fn a_test_that_overruns_cannot_pass_by_exiting_0_when_asked() {
    Script::serving(server())
        .waits(TIMEOUT, "the test timed out after 10s; examine")
        .on(examined(), "stop test")
        .on(TestInput::Exited(Exit::SUCCESS), "")
        .ends(Outcome::Timeout, 124);
}

#[test]
fn a_test_that_cannot_run_or_vanishes_is_an_error() {
    Script::serving(server())
        .on(TestInput::NotRunnable(127, Failure::setup("not found")), "not found; examine")
        .on(examined(), "stop test")
        .ends(Outcome::Error, 127);
    Script::serving(server()).on(test_gone(), "the anchor of the test was killed; stop s0").fails();
    Script::serving(server())
        .give(TestInput::Exited(Exit::SUCCESS))
        .on(TestInput::Gone(survived()), "part of the test survived SIGKILL; stop s0")
        .fails();
}

#[test]
fn strict_fails_only_a_pass_that_leaked_or_was_forced() {
    let untidy: [Cue; 3] = [
        TestInput::Leaked(vec![some_process()]).into(),
        TestInput::Gone(forced()).into(),
        ended(0, End::Gone(forced())),
    ];
    for input in untidy {
        Script::stopping(server().strict()).give(input.clone()).fails();
        Script::stopping(server()).give(input.clone()).passes();
        Script::serving(server().strict())
            .give(TestInput::Exited(Exit::Code(3)))
            .give(examined())
            .give(input)
            .ends(Outcome::Failed, 3);
    }
    Script::stopping(server().strict()).on(TestInput::Leaked(vec![]), "").passes();
}

#[test]
fn a_journal_that_cannot_be_written_fails_a_run_that_still_needs_it() {
    let full = || Input::JournalFailed(Failure::setup("no room"));
    Script::serving(server()).on(full(), "no room; stop test").fails();
    Script::stopping(server()).on(full(), "").passes();
}

#[test]
fn a_second_signal_skips_the_grace_once_unless_it_is_an_echo() {
    Script::serving(server())
        .on(signal(Signal::SIGINT, false), "stop test")
        .after(SAME_SIGNAL)
        .on(signal(Signal::SIGINT, false), "")
        .after(MOMENT)
        .on(signal(Signal::SIGTERM, false), "skip grace")
        .on(signal(Signal::SIGTERM, false), "")
        .on(TestInput::Exited(Exit::SUCCESS), "")
        .ends(Outcome::Cancelled, 130);
}

#[test]
fn a_second_hang_up_skips_the_grace_unless_the_terminal_has_closed() {
    let hang_up = |from_terminal| signal(Signal::SIGHUP, from_terminal);
    for (first, second, effect) in [
        (hang_up(false), hang_up(true), ""),
        (hang_up(true), hang_up(false), ""),
        (hang_up(false), hang_up(false), "skip grace"),
        (hang_up(true), signal(Signal::SIGTERM, false), "skip grace"),
    ] {
        Script::serving(server()).on(first, "stop test").after(2 * SAME_SIGNAL).on(second, effect);
    }
}

#[test]
fn only_a_terminals_sigint_is_not_repeated_to_the_test() {
    Script::serving(server())
        .on(signal(Signal::SIGINT, true), "await test")
        .after(2 * SAME_SIGNAL)
        .on(signal(Signal::SIGHUP, false), "skip grace");
}

#[test]
fn a_release_ends_a_holding_run_and_cancels_any_other() {
    let mut holding = Script::serving(server().holding());
    holding.journals("[ready]; ready in 0ns; [variables]; write; warn of unset");
    assert!(holding.machine.is_holding());
    assert_eq!(holding.machine.deadline(), None);
    holding.on(Input::Release, "examine").on(examined(), "stop s0").on(Input::Release, "");
    assert!(!holding.machine.is_holding());
    holding.passes();
    Script::serving(server()).on(Input::Release, "stop test").ends(Outcome::Cancelled, 143);
}

#[test]
fn every_suite_runs_once_the_last_is_gone_and_the_first_failure_counts() {
    let mut run = Script::serving(server().and_suite("b").and_suite("c"));
    run.on(TestInput::Exited(Exit::Code(3)), "")
        .on(test_gone(), "spawn test")
        .waits(TIMEOUT, "the suite b timed out after 10s; stop test")
        .on(TestInput::Exited(Exit::SUCCESS), "")
        .on(test_gone(), "spawn test");
    assert_eq!(run.machine.latest_test(), 2);
    run.on(TestInput::Exited(Exit::SUCCESS), "examine").give(examined()).ends(Outcome::Failed, 3);
}

#[test]
fn the_deadline_bounds_every_stage_but_not_a_stack_that_is_handed_over() {
    let limit = Duration::from_secs(2);
    let bounded = |rules: Rules| rules.with(|rules| rules.run.deadline = Some(limit));
    let reached = |stage: &str| format!("the run reached its deadline of 2s {stage}");
    let mut testing = Script::serving(bounded(server()));
    testing
        .waits(limit, &reached("during the test; stop test"))
        .give(TestInput::Exited(Exit::SUCCESS));
    testing.ends(Outcome::Timeout, 124);
    Script::serving(bounded(server().holding()))
        .waits(limit, &reached("while it held its services; stop s0"));
    Script::serving(bounded(server()))
        .give(TestInput::Exited(Exit::SUCCESS))
        .waits(limit, &reached("in the final check"));
    Script::starting(bounded(server().detached()))
        .waits(limit, &reached("before its services were ready; stop s0"))
        .ends(Outcome::Timeout, 124);
    assert_eq!(Script::serving(bounded(server().detached())).machine.deadline(), None);
}

#[test]
fn a_run_that_is_held_after_a_failure_ends_with_the_tests_status_whatever_happens_meanwhile() {
    let rules = || {
        server().with(|rules| {
            (rules.run.holds_on_failure, rules.run.deadline) = (true, Some(2 * TIMEOUT))
        })
    };
    for (end, wait) in [
        (Input::Release, MOMENT),
        (signal(Signal::SIGINT, true), MOMENT),
        (Input::Tick, 2 * TIMEOUT),
    ] {
        Script::serving(rules())
            .give(TestInput::Exited(Exit::Code(3)))
            .on(examined(), "held with 3")
            .give(test_gone())
            .on(request(1, RESUME, &[0]), "resume s0")
            .give(intervened(0))
            .on(exited(0, SEGV), "s0 died of SIGSEGV after it was ready")
            .after(wait)
            .on(end, "stop s0")
            .ends(Outcome::Failed, 3);
    }
    Script::serving(rules())
        .after(TIMEOUT)
        .give(Input::Tick)
        .on(examined(), "stop test; held with 124");
    Script::stopping(rules()).passes();
}

#[test]
fn a_ci_runners_sigterm_after_its_sigint_is_no_second_signal() {
    for (first, second, effect) in [
        (Signal::SIGINT, Signal::SIGTERM, ""),
        (Signal::SIGINT, Signal::SIGINT, "skip grace"),
        (Signal::SIGTERM, Signal::SIGTERM, "skip grace"),
    ] {
        let mut run = Script::serving(server().with(|rules| rules.run.expects_both_signals = true));
        run.give(signal(first, false)).after(2 * SAME_SIGNAL).on(signal(second, false), effect);
    }
}

#[test]
fn the_deadline_does_not_cut_the_teardown_short() {
    let mut run = Script::stopping(server().with(|rules| rules.run.deadline = Some(TIMEOUT)));
    assert_eq!(run.machine.deadline(), None);
    run.after(TIMEOUT).on(Input::Tick, "").passes();
}
