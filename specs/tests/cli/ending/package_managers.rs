//! A signal that stops at npm, or at its shell.

use neo_harness_specs::*;

use crate::common::*;

const RUN: &str = "neo-harness run -- fixture test";

/// Starts npm or npx in a project whose scripts `smoke` and `inner` are these.
fn npm(command: &str, smoke: &str, inner: &str) -> Job {
    write("package.json", json!({"scripts": {"smoke": smoke, "inner": inner}}).to_string());
    script("node_modules/.bin/neo-harness", "exec /tmp/bin/neo-harness \"$@\"");
    shell(format!(
        "export HOME=/tmp npm_config_offline=true npm_config_update_notifier=false\nexec {command}"
    ))
}

fn ends_with(signal: nix::sys::signal::Signal, command: &str, smoke: &str) {
    api_config("", "");
    let mut manager = npm(command, smoke, RUN);
    up("test");
    manager.signal(signal);
    manager.status();
    wait_until_all_gone();
    manager.output().says("cancelled by SIGTERM");
    assert_interrupted_once("api");
    assert_nothing_left();
}

fn outlives_npm(smoke: &str) {
    api_config("", "");
    let manager = npm("npm run smoke", &format!("{smoke} fixture last await=test exit=0"), RUN);
    manager.exits(0);
    let_pass(300);
    ["api", "test"].into_iter().for_each(assert_untouched);
}

#[test]
fn sigterm_to_npx_ends_the_run() {
    world!();
    ends_with(SIGTERM, &format!("npx {RUN}"), "");
}

#[test]
fn sigterm_to_npm_ends_the_run_of_a_script_that_another_has_called() {
    world!();
    ends_with(SIGTERM, "npm run smoke", "true && npm run inner >&2; true");
}

#[test]
fn sigkill_to_npm_ends_the_run_of_a_shell_script() {
    world!();
    write("smoke.sh", format!("{RUN}; true"));
    ends_with(SIGKILL, "npm run smoke", "sh smoke.sh");
}

#[test]
fn sigterm_to_npm_ends_an_up_that_is_starting() {
    world!();
    config("[services.step]\ncommand = 'fixture step'\noneshot = true");
    let manager = npm("npm run smoke", "neo-harness up; true", "");
    up("step");
    manager.signal(SIGTERM);
    wait_until_all_gone();
    assert_nothing_left();
}

#[test]
fn end_of_npm_after_a_signal_does_not_skip_the_grace_period() {
    world!();
    config(
        "[services.api]\ncommand = 'fixture api listen hold await=go'\nport = 3000\ngrace = '10m'",
    );
    let mut manager = npm("npm run smoke", &format!("{RUN}; true"), "");
    send(anchor_of(up("test")).parent, SIGINT);
    noted("api SIGINT");
    let_pass(200);
    manager.signal(SIGTERM);
    manager.status();
    let_pass(200);
    cue("go");
    noted("api exits");
}

#[test]
fn run_in_the_background_stays() {
    world!();
    outlives_npm(&format!("{RUN} &"));
}

#[test]
fn inner_script_in_the_background_stays() {
    world!();
    outlives_npm("npm run inner &");
}

#[test]
fn run_under_nohup_stays() {
    world!();
    api_config("", "");
    let mut manager = npm("npm run smoke", &format!("nohup {RUN}; true"), "");
    up("test");
    manager.signal(SIGTERM);
    manager.status();
    let_pass(300);
    assert_untouched("api");
}

#[test]
fn stack_that_is_up_stays() {
    world!();
    api_config("", "");
    npm("npm run smoke", "neo-harness up", "").exits(0);
    let_pass(300);
    assert_untouched("api");
    harness("down").exits(0);
}
