//! `up --attach`, and the other ways to use a stack that is up.

use neo_harness_specs::*;

use crate::common::*;

const AUTO_API: &str =
    "[services.api]\ncommand = 'exec fixture api await=go listen'\nport = 'auto'";

#[test]
fn of_racing_callers_exactly_one_starts_the_run_and_all_get_it() {
    world!();
    config(AUTO_API);
    let callers: Vec<_> = (0..8).map(|_| harness("up --attach --json")).collect();
    noted("api started");
    cue("go");
    let documents: Vec<_> = callers.into_iter().map(|caller| caller.exits(0).json()).collect();
    assert_eq!(documents.iter().filter(|it| it["attached"] == false).count(), 1);
    let env = harness("env --json").exits(0).json();
    assert!(documents.iter().all(|it| it["run"] == env["run"] && it["env"] == env["env"]));
    assert_eq!(runs("").len(), 1);
    harness("up --attach").exits(0).prints("export API_PORT=");
    harness("down").exits(0);
    assert_nothing_left();
}

#[test]
fn caller_that_waited_for_a_start_that_failed_makes_its_own() {
    world!();
    config(AUTO_API);
    let first = harness("up --attach");
    noted("api started");
    let second = harness("up --attach --json");
    second.shows("which is starting");
    first.end_with(SIGTERM);
    cue("go");
    assert_eq!(second.exits(0).json()["attached"], false);
    harness("down").exits(0);
}

#[test]
fn second_plain_up_warns_and_down_all_ends_every_detached_run_here() {
    world!();
    config(AUTO_API);
    cue("go");
    harness("up").exits(0).omits("warning");
    harness("up --lane blue").exits(0).omits("warning");
    harness("up").exits(0).says("is up already").says("--attach");
    harness("up --attach").exits(125).says("2 runs of this config");
    shell(format!("{} neo-harness up --start 'fixture other'", in_checkout("/tmp/other"))).exits(0);
    let foreground = run_in_progress("--no-config");
    harness("down --all").exits(0);
    assert_eq!((runs("").len(), runs("--all").len()), (1, 2));
    harness("down --all").exits(0);
    assert_untouched("other");
    foreground.end_with(SIGTERM);
}

#[test]
fn attach_needs_a_config_file() {
    world!();
    harness("up --attach --lane blue").exits(125).says("config file");
    assert!(runs("").is_empty());
}

#[test]
fn exec_waits_for_a_server_that_its_watcher_is_restarting() {
    world!();
    script(
        "watch",
        "fixture first listen up await=edit exit=0; exec fixture second await=rebuilt listen",
    );
    config("[services.api]\ncommand = './watch'\nport = 3000\nlive_timeout = '30s'");
    detach("");
    cue("edit");
    noted("second started");
    let exec = harness("exec -- curl -fsS localhost:3000");
    wait_until("exec to begin", || names_in(STATE).len() == 2);
    cue("rebuilt");
    exec.exits(0).prints("hello from second");
    harness("down").exits(0);
}

#[test]
fn test_says_what_is_paused_stopped_or_dead_in_the_live_stack() {
    world!();
    api_config("", "[test]\ncommand = 'true'");
    detach("");
    harness("pause api").exits(0);
    harness("test").exits(0).says("api is paused");
    harness("stop api").exits(0);
    harness("test").exits(0).says("api, which was stopped").omits("paused");
    send(pid_in(&status_of("api")["pid"]), SIGKILL);
    wait_until("its death to be noted", || status_of("api")["state"] == "died");
    harness("test").exits(125).says("`neo-harness start api` brings it back");
    harness("down").exits(125);
}

#[test]
fn leftovers_of_an_earlier_run_are_told_apart_from_the_live_one() {
    world!();
    config("[services.step]\ncommand = 'echo hello'\noneshot = true");
    harness("run -- false").exits(1);
    detach("");
    harness("logs --last").exits(0).says("leave out --last for the live run's");
    shell("NEO_HARNESS_RUN=0123456789ab neo-harness down").exits(125).says("unset NEO_HARNESS_RUN");
    harness("down").exits(0);
}
