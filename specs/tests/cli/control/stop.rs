//! `stop` and `restart`, with and without `--kill`.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn stop_returns_when_the_whole_tree_is_gone() {
    world!();
    let tree = "setsid -f fixture worker hold sleep=200; exec fixture api await=worker listen";
    detach(&format!("--start '{tree}' --name api --port 3000"));
    harness("stop api").exits(0);
    assert_interrupted_once("api");
    assert_interrupted_once("worker");
    assert_state("api", "stopped", 1);
    assert_eq!(records().len(), 0);
    harness("stop api").exits(0);
    harness("down").exits(0);
    assert_nothing_left();
}

#[test]
fn stop_leaves_dependents_alone() {
    world!();
    api_config("", "[services.web]\ncommand = 'exec fixture web'\nafter = 'api'");
    detach("");
    for request in ["stop", "start", "restart", "restart --kill"] {
        harness(format!("{request} api")).exits(0);
        assert_untouched("web");
    }
}

#[test]
fn stop_of_several_services_takes_dependents_first() {
    world!();
    let web = "command = 'exec fixture web hold sleep=100'\nready = 'log:is up'\nafter = 'api'";
    api_config("", &format!("[services.web]\n{web}"));
    detach("");
    harness("stop api web").exits(0);
    assert_order(&["web exits", "api SIGINT"]);
}

#[test]
fn stop_runs_the_stop_command_once_and_before_the_signal() {
    world!();
    api_config("", "stop_command = 'fixture stopper exit=0'");
    run_script("", "neo-harness stop api").exits(0);
    assert_order(&["stopper exits", "api SIGINT"]);
    assert_eq!(notes_of("stopper"), ["started", "exits"]);
}

#[test]
fn stop_command_that_fails_fails_the_stop_and_the_run() {
    world!();
    api_config("", "stop_command = 'exit 3'");
    run_script("", "neo-harness stop api || true").exits(125).says("stop_command");
    detach("");
    harness("stop api").exits(125).says("stop_command");
    harness("down").status();
    assert_nothing_left();
}

#[test]
fn stop_that_needs_sigkill_warns_and_fails_a_strict_run() {
    world!();
    let test = "neo-harness stop api 2>warning";
    run_script(&format!("--grace 100ms {STUBBORN_API}"), test).exits(0);
    assert!(read("warning").contains("SIGKILL"));
    run_script(&format!("--strict --grace 100ms {STUBBORN_API}"), test).exits(125).says("--strict");
}

#[test]
fn kill_sends_no_polite_signal_and_passes_a_strict_run() {
    world!();
    let tree = "setsid -f fixture worker stubborn; exec fixture api await=worker listen stubborn";
    let stack = format!("--strict --grace 10m --start '{tree}' --name api --port 3000");
    run_script(&stack, "neo-harness stop --kill api").exits(0).omits("warning");
    assert_eq!([signals("api"), signals("worker")].concat(), [""; 0]);
    assert_nothing_left();
}

#[test]
fn stop_command_runs_after_a_kill_and_its_failure_is_a_warning() {
    world!();
    api_config("", "stop_command = 'curl -s localhost:3000 || exit 3'");
    run_script("--strict", "neo-harness stop --kill api 2>warning").exits(0);
    assert!(read("warning").contains("warning: the stop_command of api"), "{}", read("warning"));
}

#[test]
fn restart_has_a_new_token_and_record_and_the_same_port() {
    world!();
    detach("--start 'exec fixture api listen' --name api --port auto");
    let (before, record, path) = (status_of("api"), records().remove(0), record_paths().remove(0));
    harness("restart api").exits(0);
    assert_interrupted_once("api");
    assert_state("api", "ready", 2);
    assert_eq!(records().len(), 1);
    assert!(!exists(path));
    assert_ne!(records()[0]["ownershipToken"], record["ownershipToken"]);
    assert_ne!(status_of("api")["pid"], before["pid"]);
    shell(format!("curl -fs localhost:{}", before["port"])).exits(0).prints("hello from api");
    harness("logs api").exits(0).prints_lines(&["api is up", "api is up"]);
}

#[test]
fn restart_works_from_exec() {
    world!();
    detach(API);
    let test = "neo-harness restart api; neo-harness restart --kill api; curl -fs localhost:3000";
    harness(format!("exec -- sh -ec '{test}'")).exits(0).prints("hello from api");
    assert_state("api", "ready", 3);
}

#[test]
fn restart_works_beside_a_run_that_holds() {
    world!();
    let run = harness(format!("run {API}"));
    up("api");
    wait_for_service("api", "ready");
    harness("restart api").exits(0);
    assert_state("api", "ready", 2);
    run.signal(SIGINT);
    wait_until_all_gone();
    assert_nothing_left();
}

#[test]
fn restarted_service_is_swept_after_a_crash() {
    world!();
    let mut run = run_in_progress(&format!("--on-crash leave {API}"));
    harness("restart api").exits(0);
    run.signal(SIGKILL);
    run.status();
    sweep("");
    assert_eq!(signals("api"), ["SIGINT", "SIGINT"]);
    assert_nothing_left();
}

#[test]
fn real_redis_keeps_a_key_through_a_crash() {
    world!();
    let redis = "redis-server --port $PORT --appendonly yes --appendfsync always";
    config(&format!("[services.redis]\ncommand = '{redis}'\nport = 'auto'"));
    let test = "redis-cli -p $REDIS_PORT set k v; neo-harness restart --kill redis; redis-cli -p $REDIS_PORT get k";
    harness(format!("run -- sh -ec '{test}'")).exits(0).prints_lines(&["OK", "v"]);
    assert_nothing_left();
}
