//! `--fresh`, `--stale-ok` and `restart --all`.

use neo_harness_specs::*;

use super::*;

#[test]
fn fresh_replaces_the_run_and_does_not_inherit_its_failures() {
    world!();
    api_is_up("");
    for command in ["test --fresh", "up --fresh"] {
        let old = runs("")[0]["id"].clone();
        harness("signal api KILL").exits(0);
        wait_for_service("api", "died");
        harness(command).exits(0).says("SIGKILL");
        assert_eq!(runs("").len(), 1);
        assert_ne!(runs("")[0]["id"], old);
        assert_state("api", "ready", 1);
    }
    harness("down").exits(0);
    assert_nothing_left();
}

#[test]
fn fresh_takes_what_a_live_run_cannot_and_leaves_other_lanes() {
    world!();
    config(&format!("[services.idle]\ncommand = 'sleep 600'\n{TEST}"));
    let blue = detach("--lane blue");
    detach("");
    api_config("", TEST);
    harness("test").exits(125).says("--fresh");
    harness("test --fresh").exits(0);
    assert_eq!(runs("").len(), 2);
    assert!(runs("").iter().any(|run| run["id"] == blue));
}

#[test]
fn fresh_keeps_the_live_run_if_the_config_is_broken() {
    world!();
    api_is_up("");
    api_config("", &format!("after = ['nothing']\n{TEST}"));
    harness("test --fresh").exits(125).says("nothing");
    harness("up --fresh").exits(125).says("nothing");
    assert_untouched("api");
}

#[test]
fn stale_ok_uses_the_run_as_it_is_and_names_what_is_stale() {
    world!();
    api_is_up("");
    write("a.py", "");
    for command in ["test --stale-ok", "exec --stale-ok -- true", "up --attach --stale-ok"] {
        harness(command).exits(0).says("api is stale: a.py was added");
    }
    assert_untouched("api");
}

#[test]
fn restart_all_restarts_the_long_running_services_that_run() {
    world!();
    let idle = |name| format!("[services.{name}]\ncommand = 'sleep 600'\n");
    api_is_up(&format!("{}{}[services.c]\ncommand = 'true'\noneshot = true", idle("a"), idle("b")));
    harness("stop b").exits(0);
    harness("restart --all").exits(0);
    assert_eq!(starts(), "api=2 a=2 b=1 c=1");
    harness("restart --all api").exits(125);
}
