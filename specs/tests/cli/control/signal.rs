//! `signal`: one signal, for the program alone.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn signal_reaches_the_program_and_none_of_its_children() {
    world!();
    let api = "fixture child & exec fixture api await=child listen stubborn";
    detach(&format!("--start '{api}' --name api --port 3000"));
    for (spelling, name) in [("SIGHUP", "SIGHUP"), ("usr1", "SIGUSR1"), ("12", "SIGUSR2")] {
        harness(format!("signal api {spelling}")).exits(0);
        noted(&format!("api {name}"));
    }
    assert_eq!(signals("api").len(), 3);
    assert_untouched("child");
    assert_state("api", "ready", 1);
}

#[test]
fn signal_reaches_a_program_that_is_given_as_plain_shell_text() {
    world!();
    detach("--start 'fixture api listen stubborn' --name api --port 3000");
    harness("signal api hup").exits(0);
    noted("api SIGHUP");
    assert_state("api", "ready", 1);
}

#[test]
fn signal_reaches_a_daemon() {
    world!();
    detach("--start 'setsid -f fixture api listen stubborn' --daemon --name api --port 3000");
    harness("signal api hup").exits(0);
    noted("api SIGHUP");
}

#[test]
fn signal_is_refused_when_a_daemon_has_two_main_processes() {
    world!();
    let twins = "setsid -f fixture twin; setsid -f fixture api await=twin listen";
    detach(&format!("--start '{twins}' --daemon --name api --port 3000"));
    harness("signal api hup").exits(125).says(up("api")).says(up("twin"));
    assert_untouched("api");
    assert_untouched("twin");
}

#[test]
fn service_that_ends_of_a_signal_has_died() {
    world!();
    for signal in ["kill", "term"] {
        run_script(API, &format!("neo-harness signal api {signal}; exec fixture test"))
            .exits(125)
            .says("during the test");
    }
    assert_nothing_left();
}

#[test]
fn test_that_ends_right_after_a_fatal_signal_does_not_pass() {
    world!();
    for _ in 0..10 {
        harness(format!("run {API} -- neo-harness signal api kill")).exits(125).says("SIGKILL");
    }
}
