//! `start`, and services that wait for it.

use neo_harness_specs::*;

use crate::common::*;

/// `web` needs the step `migrate`, which needs `db`. None starts with the run.
const ON_DEMAND: &str = "
[services.db]
command = 'exec fixture db listen'
port = 'auto'
autostart = false
[services.migrate]
command = 'exec fixture migrate exit=0'
oneshot = true
after = 'db'
autostart = false
[services.web]
command = 'exec fixture web listen'
port = 'auto'
after = 'migrate'
autostart = false";

#[test]
fn service_without_autostart_has_its_port_before_it_starts() {
    world!();
    api_config("", ON_DEMAND);
    let test =
        "url=localhost:$DB_PORT; curl -s $url || echo closed; neo-harness start db; curl -s $url";
    run_script("", test).exits(0).prints_lines(&["closed", "hello from db"]);
    assert!(!started("web") && !started("migrate"));
    assert_nothing_left();
}

#[test]
fn service_without_autostart_starts_when_needed_or_named_by_only() {
    world!();
    api_config("", &format!("after = 'db'\n{ON_DEMAND}"));
    passes("");
    assert_order(&["db listens", "api started"]);
    assert!(!started("web"));
    passes("--only web");
    assert!(started("web"));
}

#[test]
fn start_brings_up_what_the_service_needs_first() {
    world!();
    api_config("", ON_DEMAND);
    detach("");
    assert_state("web", "stopped", 0);
    harness("start web").exits(0);
    assert_order(&["db listens", "migrate started", "migrate exits", "web listens"]);
    assert_state("db", "ready", 1);
    assert_state("migrate", "done", 1);
    assert_state("web", "ready", 1);
}

#[test]
fn one_shot_runs_again_only_when_it_is_named() {
    world!();
    api_config("", ON_DEMAND);
    detach("");
    harness("start web").exits(0);
    harness("restart web").exits(0);
    assert_state("migrate", "done", 1);
    harness("start migrate").exits(0);
    assert_state("migrate", "done", 2);
    assert_eq!(notes_of("migrate"), ["started", "exits", "started", "exits"]);
    assert_untouched("db");
}

#[test]
fn start_of_a_running_service_changes_nothing() {
    world!();
    detach(API);
    harness("start api").exits(0);
    assert_state("api", "ready", 1);
    assert_untouched("api");
}

#[test]
fn start_that_fails_shows_the_output_of_that_start_alone() {
    world!();
    let api = "if [ -e broken ]; then echo bad config; exit 3; fi; exec fixture api listen";
    detach(&format!("--start '{api}' --name api --port 3000"));
    write("broken", "");
    let failed = harness("restart api").exits(125);
    failed.says("before it was ready").says("bad config").omits("api is up");
    assert_state("api", "died", 2);
}

#[test]
fn start_fails_when_a_need_fails() {
    world!();
    api_config("", &ON_DEMAND.replace("exit=0", "exit=3"));
    detach("");
    harness("start web").exits(125).says("migrate").says("web");
    assert!(!started("web"));
    assert_untouched("api");
}

#[test]
fn start_does_not_take_a_stranger_on_the_port_for_the_service() {
    world!();
    detach(API);
    harness("stop api").exits(0);
    let stranger = bystander("stranger", "listen=3000");
    harness("start api").exits(125).says("already in use").says(stranger);
    harness("down").status();
    assert_untouched("stranger");
}

#[test]
fn log_and_file_probes_see_only_the_new_start() {
    world!();
    let once = "[ -e flag ] || { echo serving; touch flag; }; exec fixture api";
    for probe in ["log:serving", "file:flag"] {
        shell("rm -f flag").exits(0);
        detach(&format!("--ready-timeout 2s --start '{once}' --name api --ready {probe}"));
        harness("restart api").exits(125).says("not ready").says(probe);
        harness("down").status();
    }
    assert_nothing_left();
}

#[test]
fn log_and_file_probes_pass_again() {
    world!();
    let api = "echo serving; touch flag; exec fixture api";
    detach(&format!("--start '{api}' --name api --ready log:serving --ready file:flag"));
    harness("restart api").exits(0);
    assert_state("api", "ready", 2);
}
