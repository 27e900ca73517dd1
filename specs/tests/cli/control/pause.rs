//! `pause` and `resume`, and every way in which a paused tree can end.

use neo_harness_specs::*;

use crate::common::*;

/// A server with a child in its group and a worker in a session of its own.
const TREE: &str = "--start 'fixture child & setsid -f fixture worker; exec fixture api await=child await=worker listen' --name api --port 3000 --grace 10m";
const MEMBERS: [&str; 3] = ["api", "child", "worker"];

fn paused_run(flags: &str) -> Job {
    let run = run_in_progress(&format!("{flags} {TREE}"));
    harness("pause api").exits(0);
    MEMBERS.iter().for_each(|name| wait_for_state(up(name), 'T'));
    run
}

#[test]
fn pause_freezes_the_whole_tree_until_resume() {
    world!();
    let _run = paused_run("");
    assert_state("api", "paused", 1);
    shell("curl -s --max-time 0.2 localhost:3000").exits(28);
    harness("pause api").exits(0);
    harness("resume api").exits(0);
    assert_state("api", "ready", 1);
    MEMBERS.iter().for_each(|name| noted(&format!("{name} SIGCONT")));
    shell("curl -fs localhost:3000").exits(0);
    assert_untouched("test");
}

#[test]
fn pause_catches_a_process_that_keeps_moving_to_a_new_child() {
    world!();
    script("hop", "echo >>hops; [ -e enough ] || ./hop &");
    detach("--start './hop; exec fixture api listen' --name api --port 3000");
    for _ in 0..20 {
        harness("pause api").exits(0);
        let hops = read("hops");
        let_pass(20);
        assert_eq!(read("hops").len(), hops.len(), "it ran while paused");
        harness("resume api").exits(0);
        wait_until("it to run again", || read("hops") != hops);
    }
    write("enough", "");
}

#[test]
fn pause_freezes_a_process_whose_main_thread_has_ended() {
    world!();
    detach("--start 'exec fixture api listen=3000 headless' --name api");
    wait_for_state(up("api"), 'Z');
    harness("pause api").exits(0);
    shell("curl -s --max-time 0.2 localhost:3000").exits(28);
    harness("resume api").exits(0);
    shell("curl -fs localhost:3000").exits(0);
}

#[test]
fn paused_service_stops_politely() {
    world!();
    let _run = paused_run("");
    harness("stop api").exits(0).omits("SIGKILL");
    MEMBERS.iter().for_each(|name| assert_interrupted_once(name));
}

#[test]
fn stop_command_finds_a_frozen_service_running() {
    world!();
    api_config("", "stop_command = 'curl -fs localhost:3000'\nstop_timeout = '10m'");
    for freeze in ["pause api", "signal api SIGSTOP"] {
        run_script("--strict", &format!("neo-harness {freeze}; neo-harness stop api")).exits(0);
    }
}

#[test]
fn run_passes_and_stops_politely_with_a_service_left_paused() {
    world!();
    run_script(&format!("--strict {TREE}"), "neo-harness pause api").exits(0);
    MEMBERS.iter().for_each(|name| assert_interrupted_once(name));
    assert_nothing_left();
}

#[test]
fn paused_service_is_resumed_for_the_stop_of_its_dependents() {
    world!();
    let web =
        "command = 'exec fixture web'\nafter = 'api'\nstop_command = 'curl -fs localhost:3000'";
    api_config("", &format!("[services.web]\n{web}"));
    run_script("--strict", "neo-harness pause api").exits(0);
}

#[test]
fn paused_service_that_is_killed_never_runs_again() {
    world!();
    let _run = paused_run("");
    harness("stop --kill api").exits(0);
    for name in MEMBERS {
        assert!(!is_alive(up(name)) && !notes_of(name).contains(&"SIGCONT".to_owned()), "{name}");
    }
}

#[test]
fn paused_tree_stops_politely_when_the_launcher_is_killed() {
    world!();
    paused_run("").end_with(SIGKILL);
    wait_until_all_gone();
    MEMBERS.iter().for_each(|name| assert_interrupted_once(name));
}

#[test]
fn paused_tree_that_a_crash_leaves_is_swept_politely() {
    world!();
    paused_run("--on-crash leave").end_with(SIGKILL);
    sweep("");
    MEMBERS.iter().for_each(|name| assert_interrupted_once(name));
    assert_nothing_left();
}

#[test]
fn paused_tree_is_stopped_when_its_anchor_is_killed() {
    world!();
    let run = paused_run("");
    send(anchor_of(up("api")).pid, SIGKILL);
    run.exits(125).says("anchor");
    assert_nothing_left();
}

#[test]
fn pause_leaves_a_spared_process_running() {
    world!();
    let api = "setsid -f fixture cache; exec fixture api await=cache listen";
    config(&format!("spare = ['fixture cache']\n[services.api]\ncommand = '{api}'\nport = 3000"));
    detach("");
    harness("pause api").exits(0);
    assert_untouched("cache");
    harness("restart --kill api").exits(0);
    assert_untouched("cache");
}

#[test]
fn process_that_is_spared_only_after_the_pause_is_not_left_frozen() {
    world!();
    let api = "fixture cache & exec fixture api await=cache listen";
    config(&format!("spare = ['fixture cache']\n[services.api]\ncommand = '{api}'\nport = 3000"));
    detach("");
    harness("pause api").exits(0);
    send(up("api"), SIGKILL);
    wait_for_service("api", "died");
    harness("stop --kill api").exits(0).says("spare");
    noted("cache SIGCONT");
    // The kernel hangs up on a group that loses its session's leader while it is stopped.
    assert_eq!(signals("cache"), [""; 0]);
    assert!(is_alive(up("cache")));
}
