//! Daemons that a run starts on demand, and that its user's other programs then share.

use neo_harness_specs::*;

use crate::common::*;

const LEFT: &str = "per-user daemon";

fn step(command: &str, rest: &str) {
    write("step.sh", command);
    config(&format!("[services.step]\ncommand = 'sh step.sh'\noneshot = true\n{rest}"));
}

/// The user opens a session on the default server, in which the fixture `mine` runs.
fn open_session(command: &str) {
    shell(format!("tmux new -d -s mine '{command}'")).exits(0);
    up("mine");
}

fn has_tmux() -> bool {
    living().iter().any(|process| process.name == "tmux: server")
}

#[test]
fn session_on_the_default_tmux_server_is_left_and_all_else_is_stopped() {
    world!();
    step("tmux new -d sleep 600; setsid -f fixture leak", "");
    detach("");
    open_session("(fixture orphan &); exec fixture mine await=orphan await=leak");
    harness("down").exits(0).says(LEFT).says("tmux new").says(up("mine"));
    ["mine", "orphan"].into_iter().for_each(assert_untouched);
    assert_interrupted_once("leak");
    assert!(run_directories().is_empty());
}

#[test]
fn what_detaches_from_a_window_is_left_after_a_step_that_left_only_tmux() {
    world!();
    step("tmux new -d sleep 600", "");
    detach("");
    open_session("setsid -f fixture mine; exec sleep 600");
    harness("down").exits(0).says(up("mine"));
    assert_untouched("mine");
}

#[test]
fn holder_of_a_services_port_is_stopped_below_tmux() {
    world!();
    let service = "command = 'tmux new -d fixture api listen=3000; exec sleep 600'\nport = 3000";
    config(&format!("[services.api]\n{service}"));
    detach("");
    open_session("exec fixture mine listen=4000");
    harness("down").exits(0).says(LEFT);
    assert_interrupted_once("api");
    assert_untouched("mine");
}

#[test]
fn sweep_keeps_to_the_same_rules_even_from_a_window() {
    world!();
    let api =
        "[services.api]\ncommand = 'sleep 600'\nexternal = true\nport = 3000\nafter = ['step']";
    step("tmux new -d fixture api await=go listen=3000; setsid -f fixture leak", api);
    let run = harness("run -- fixture test");
    run.shows("started api");
    cue("go");
    up("test");
    open_session("exec fixture mine");
    crash(run);
    shell("tmux new -d 'neo-harness sweep >said; touch swept'").exits(0);
    wait_until("the sweep", || exists("swept"));
    assert!(read("said").contains("spared"), "{}", read("said"));
    ["api", "leak"].into_iter().for_each(assert_interrupted_once);
    assert_untouched("mine");
    assert!(run_directories().is_empty());
}

#[test]
fn launcher_that_loses_its_anchors_leaves_it() {
    world!();
    let daemon = "command = 'setsid -f fixture api listen stubborn'\ndaemon = true\nport = 3000";
    step("tmux new -d sleep 600", &format!("[services.api]\n{daemon}\ngrace = '300ms'"));
    let run = run_in_progress("");
    open_session("exec fixture mine");
    for anchor in [up("api"), up("mine")].map(anchor_of) {
        send(anchor.pid, SIGKILL);
    }
    run.exits(125).says(LEFT);
    assert_untouched("mine");
    assert!(!is_alive(up("api")));
}

#[test]
fn pause_and_kill_leave_it() {
    world!();
    let command = "tmux new -d sleep 600; exec fixture api listen";
    config(&format!("[services.api]\ncommand = '{command}'\nport = 3000"));
    detach("");
    open_session("exec fixture mine");
    harness("pause api").exits(0);
    assert_untouched("mine");
    harness("stop --kill api").exits(0).says(LEFT);
    harness("down").exits(0);
    assert_untouched("mine");
}

#[test]
fn private_server_and_that_of_a_daemon_are_stopped() {
    world!();
    step("tmux -f /dev/null -L own new -d sleep 600; tmux -S socket new -d sleep 600", "");
    passes("").omits(LEFT);
    assert_nothing_left();
    let daemon = "command = 'tmux new -d fixture api listen=3000'\ndaemon = true\nport = 3000";
    config(&format!("[services.api]\n{daemon}"));
    passes("").omits(LEFT);
    assert_nothing_left();
}

#[test]
fn daemon_of_a_test_or_a_probe_is_named_and_is_no_leak() {
    world!();
    api_config("", "ready = ['tcp', 'command:tmux new -d sleep 600']");
    let test = "mkdir -m 700 /tmp/keys; gpg-agent --homedir /tmp/keys --daemon";
    run_script("--strict", test).exits(0).says("a probe leaves").says("(gpg-agent").omits("leaked");
    assert!(has_tmux() && living().iter().any(|process| process.name == "gpg-agent"));
}

#[test]
fn name_in_a_command_line_is_not_enough() {
    world!();
    step("setsid -f fixture leak -- tmux sccache gpg-agent --daemon '[mux]'", "");
    harness("run -- fixture test await=leak exit=0").exits(0).omits(LEFT);
    assert_nothing_left();
}
