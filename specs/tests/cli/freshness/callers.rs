//! Who refreshes a run, and when.

use neo_harness_specs::*;

use super::*;

#[test]
fn every_way_to_a_live_run_refreshes_it() {
    world!();
    api_is_up("");
    write("a.py", "");
    harness("exec -- true").exits(0).says("restarted api");
    write("b.py", "");
    let document = harness("up --attach --json").exits(0).json();
    assert!(text(&document["refreshed"][0]).contains("b.py was added"), "{document}");
    write("c.py", "");
    let client = Client::spawn("client", "", "");
    assert!(text(&client.event("ready")["refreshed"][0]).contains("c.py was added"));
    client.end("passed", 0);
    write("d.py", "");
    shell(r#"eval "$(neo-harness env)" && neo-harness test"#).exits(0).says("d.py was added");
    assert_state("api", "ready", 5);
}

#[test]
fn racing_callers_cause_one_restart() {
    world!();
    api_is_up("");
    write("a.py", "");
    let callers: Vec<_> = (0..8).map(|_| harness("exec -- curl -fs localhost:3000")).collect();
    callers.into_iter().for_each(|caller| drop(caller.exits(0)));
    assert_state("api", "ready", 2);
}

#[test]
fn command_inside_a_test_refreshes_nothing() {
    world!();
    api_is_up("");
    let inside = "touch a.py; neo-harness exec -- true";
    harness(format!("exec -- sh -c '{inside} && neo-harness up --attach'")).exits(0);
    assert_untouched("api");
}

#[test]
fn run_that_is_held_after_a_failure_stays_as_it_failed() {
    world!();
    api_config("", "[test]\ncommand = 'false'");
    let held = harness("run --hold-on-failure");
    held.shows("Ctrl-C");
    write("a.py", "");
    harness("exec -- true").exits(0);
    assert_untouched("api");
}

#[test]
fn edit_during_a_start_is_not_missed() {
    world!();
    config(&format!(
        "[services.api]\ncommand = 'fixture api await=go listen'\nport = 3000\n{TEST}"
    ));
    let starting = harness("up");
    noted("api started");
    write("a.py", "");
    cue("go");
    starting.exits(0);
    restarts_api("true", "a.py was added");
}

#[test]
fn dead_service_is_restarted_after_an_edit_and_its_death_still_fails_down() {
    world!();
    api_is_up("");
    harness("signal api KILL").exits(0);
    wait_for_service("api", "died");
    harness("test").exits(125);
    restarts_api("touch a.py", "a.py was added");
    harness("down").exits(125).says("SIGKILL");
}

#[test]
fn only_the_services_that_a_test_needs_are_refreshed() {
    world!();
    let web = "[services.web]\ncommand = 'fixture web'";
    api_config("", &format!("{web}\n[tests.api]\ncommand = 'true'\nneeds = ['api']"));
    detach("");
    write("a.py", "");
    harness("test api").exits(0);
    assert_eq!(starts(), "api=2 web=1");
}

#[test]
fn stopped_service_stays_stopped() {
    world!();
    api_is_up("");
    harness("stop api").exits(0);
    write("a.py", "");
    harness("exec -- true").exits(0);
    assert_state("api", "stopped", 1);
}

#[test]
fn failed_test_says_that_another_caller_has_disturbed_it() {
    world!();
    api_is_up("");
    harness("exec -- sh -c 'neo-harness restart api; false'").exits(1).omits("another");
    let test = harness("exec -- fixture test up await=go exit=1");
    up("test");
    restarts_api("touch a.py", "a.py was added");
    cue("go");
    test.exits(1).says("another").says("api");
}
