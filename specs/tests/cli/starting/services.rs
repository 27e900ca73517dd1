//! The order of services, and what each service key does.

use std::collections::HashSet;

use neo_harness_specs::*;

use crate::common::*;

/// A smoke.toml table for a fixture that listens on an automatic port after `steps`.
fn server(name: &str, steps: &str, more: &str) -> String {
    format!("[services.{name}]\ncommand = 'exec fixture {name} {steps}'\nport = 'auto'\n{more}\n")
}

#[test]
fn services_start_in_dependency_order_and_stop_in_reverse() {
    world!();
    let steps = "sleep=50 listen hold sleep=50";
    let web = server("web", steps, "after = ['api']");
    config(&(web + &server("db", steps, "") + &server("api", steps, "after = ['db']")));
    passes("");
    assert_order(&[
        "db listens",
        "api started",
        "api listens",
        "web started",
        "web listens",
        "test started",
    ]);
    assert_order(&[
        "test exits",
        "web SIGINT",
        "web exits",
        "api SIGINT",
        "api exits",
        "db SIGINT",
    ]);
}

#[test]
fn independent_services_start_and_stop_at_once() {
    world!();
    let needing =
        |name, other| server(name, &format!("up await={other} listen hold await-stop={other}"), "");
    config(&(needing("a", "b") + &needing("b", "a")));
    passes("--grace 10m");
}

#[test]
fn stop_order_holds_through_a_finished_one_shot() {
    world!();
    let seed = "[services.seed]\ncommand = 'true'\noneshot = true\nafter = ['db']\n";
    let api = server("api", "listen hold sleep=100", "after = ['seed']");
    config(&(server("db", "listen", "") + seed + &api));
    passes("");
    assert_order(&["api exits", "db SIGINT"]);
}

#[test]
fn flag_services_start_one_after_another_unless_parallel() {
    world!();
    passes(
        "--start 'fixture a sleep=100 listen' --port auto --start 'fixture b listen' --port auto",
    );
    assert_order(&["a listens", "b started"]);
    passes("--parallel --start 'fixture c await=d listen' --port auto --start 'fixture d'");
}

#[test]
fn only_starts_a_service_and_what_it_needs() {
    world!();
    let api = server("api", "listen", "after = ['db']");
    config(&(api + &server("db", "listen", "") + &server("web", "listen", "after = ['api']")));
    let test = "--test 'echo ${DB_PORT:+db} ${API_PORT:+api} ${WEB_PORT+web}'";
    shell(format!("WEB_PORT=1 neo-harness run --only api {test}"))
        .exits(0)
        .prints_lines(&["db api"]);
    assert!(started("db") && !started("web"));
}

#[test]
fn automatic_ports_do_not_collide_between_concurrent_runs() {
    world!();
    let late = |name| server(name, "await=go listen", "");
    config(&["a", "b", "c", "d"].map(late).concat());
    let test = "--test 'echo $A_PORT $B_PORT $C_PORT $D_PORT; fixture test await=end exit=0'";
    let runs = [(); 6].map(|()| harness(format!("run {test}")));
    wait_until("all to be spawned", || notes_of("d").len() == 6);
    cue("go");
    wait_until("all to be ready", || notes_of("test").len() == 6);
    cue("end");
    let ports = runs.map(|run| run.exits(0).stdout).concat();
    assert_eq!(ports.split_whitespace().collect::<HashSet<_>>().len(), 24);
}

#[test]
fn one_shot_is_ready_when_it_exits_0() {
    world!();
    passes(&format!("--start 'cat; fixture seed sleep=100 exit=0' --oneshot {API}"));
    assert_order(&["seed exits", "api started"]);
}

#[test]
fn one_shot_that_fails_fails_the_run() {
    world!();
    let step = "--start 'echo $((6 * 7)) conflicts; exit 3' --name migrate --oneshot";
    refused(&format!("{step} {API}")).says("migrate").says("42 conflicts").says(3);
}

#[test]
fn one_shot_has_no_time_limit_unless_it_sets_one() {
    world!();
    config(
        "ready_timeout = '50ms'\n[services.seed]\ncommand = 'sleep 600'\noneshot = true\nready_timeout = '100ms'",
    );
    fails_before_the_test("").says("seed").says("100ms");
    config("ready_timeout = '50ms'\n[services.seed]\ncommand = 'sleep 0.3'\noneshot = true");
    passes("");
}

#[test]
fn what_a_one_shot_leaves_running_is_gone_with_the_run() {
    world!();
    passes("--start 'setsid -f fixture helper; fixture step await=helper exit=0' --oneshot");
    assert_nothing_left();
}

#[test]
fn daemon_may_exit_0_while_its_descendants_serve() {
    world!();
    let redis = "redis-server --port $PORT --save \"\" --daemonize yes --pidfile redis.pid";
    config(&format!("[services.redis]\ncommand = '{redis}'\nport = 6400\ndaemon = true"));
    harness("run --strict -- redis-cli -p 6400 ping").exits(0).prints("PONG");
    assert_nothing_left();
}

#[test]
fn service_that_daemonizes_unannounced_fails_with_a_hint() {
    world!();
    fails_before_the_test("--start 'setsid -f fixture api' --port 3000").says("daemon");
    assert_nothing_left();
}

#[test]
fn daemon_has_died_when_it_exits_badly_or_its_descendants_are_gone() {
    world!();
    fails_before_the_test("--start 'setsid -f sleep 600; exit 1' --daemon --port 3000");
    let daemon = "--start 'setsid -f fixture api listen await=test exit=0' --daemon --port 3000";
    harness(format!("run {daemon} -- fixture test")).exits(125);
    assert_order(&["api exits", "test SIGINT"]);
}

#[test]
fn stop_signal_replaces_sigint() {
    world!();
    api_config("", "stop_signal = 'SIGQUIT'");
    passes("");
    assert_eq!(signals("api"), ["SIGQUIT"]);
}

#[test]
fn services_own_grace_beats_the_files_and_a_flag_beats_the_file() {
    world!();
    let api = |more| server("api", "listen stubborn", more);
    config(&format!("grace = '10m'\n{}", api("grace = '50ms'")));
    passes("");
    config(&format!("grace = '10m'\n{}", api("")));
    passes("--grace 50ms");
}

#[test]
fn stop_command_runs_before_the_ladder_with_the_services_variables() {
    world!();
    api_config("", "stop_command = 'curl -fs localhost:$PORT/drain'");
    passes("");
    assert_order(&["test exits", "api GET /drain", "api SIGINT"]);
}

#[test]
fn stop_command_runs_once_for_each_service_that_was_spawned() {
    world!();
    let stop = |name| format!("--name {name} --stop-command 'echo {name} >> stopped'");
    let (step, broken, never) = (stop("step"), stop("broken"), stop("never"));
    fails_before_the_test(&format!(
        "--start true --oneshot {step} --start false --port 3000 {broken} --start true {never}"
    ));
    assert_eq!(read("stopped"), "broken\nstep\n");
}

#[test]
fn one_shots_stop_command_waits_for_the_end_of_the_run() {
    world!();
    passes("--start true --oneshot --stop-command 'fixture down exit=0'");
    assert_order(&["test exits", "down started"]);
}

#[test]
fn stop_command_runs_after_a_launcher_crash() {
    world!();
    let run = run_in_progress("--start true --oneshot --stop-command 'echo down >> stopped'");
    run.end_with(SIGKILL);
    wait_until_all_gone();
    sweep("");
    assert_eq!(read("stopped"), "down\n");
}

#[test]
fn stop_command_of_an_abandoned_run_is_run_by_the_sweep() {
    world!();
    abandon("api", &format!("{API} --stop-command 'sleep 0.2; fixture down exit=0'"));
    sweep("");
    assert_order(&["down exits", "api SIGINT"]);
}

#[test]
fn stop_command_that_fails_gives_125_and_the_service_is_still_stopped() {
    world!();
    harness(format!("run {API} --stop-command 'exit 9' -- true")).exits(125).says("api").says(9);
    assert_interrupted_once("api");
}

#[test]
fn stop_command_that_hangs_is_ended_at_stop_timeout() {
    world!();
    api_config("", "stop_command = 'sleep 600'\nstop_timeout = '100ms'");
    harness("run -- true").exits(125).says("stop_command");
    assert_nothing_left();
}

#[test]
fn reuse_neither_starts_nor_signals_a_service_that_already_answers() {
    world!();
    bystander("mine", "listen=3000");
    api_config("", "reuse = true\nstop_command = 'fixture api exit=0'");
    passes("--report report.json").says("reus");
    assert_eq!(reported("api")["reused"], true);
    assert!(!started("api"));
    assert_untouched("mine");
}

#[test]
fn reuse_starts_the_service_when_nothing_answers() {
    world!();
    passes(&format!("--report report.json {API} --reuse"));
    assert_eq!(reported("api")["reused"], false);
    assert_interrupted_once("api");
}

#[test]
fn reuse_does_not_accept_a_holder_that_fails_the_probe() {
    world!();
    let holder = bystander("broken", "listen=3000");
    refused(&format!("{API} --reuse --ready http://localhost:3000/status/500"))
        .says(holder)
        .omits("--reuse");
}

#[test]
fn search_for_something_to_reuse_ends_with_the_ready_timeout() {
    world!();
    let probe = "--ready 'command:exec fixture probe'";
    refused(&format!("--ready-timeout 500ms {API} --reuse {probe}")).says("not ready after 500ms");
    assert_nothing_left();
}

#[test]
fn strict_turns_reuse_off() {
    world!();
    let holder = bystander("mine", "listen=3000");
    refused(&format!("--strict {API} --reuse")).says(holder);
}

#[test]
fn service_that_quits_at_the_end_of_stdin_stays_up() {
    world!();
    let vite = "--start 'exec fixture api needs-stdin sleep=100 listen' --port 3000";
    harness(format!("run {vite} --test 'sleep 0.1; curl -fs localhost:3000'")).exits(0);
}

#[test]
fn stdin_null_ends_a_services_input() {
    world!();
    config(&server("api", "needs-stdin", "stdin = 'null'"));
    fails_before_the_test("").says("api");
}

#[test]
fn service_never_reads_the_launchers_stdin() {
    world!();
    let run = "neo-harness run --start 'exec fixture api needs-stdin' --ready text:up -- cat";
    shell(format!("echo typed | {run}")).exits(0).prints_lines(&["typed"]);
}

#[test]
fn output_is_a_pipe_unless_tty_is_set() {
    world!();
    passes("--start 'test -p /dev/stdout && test -p /dev/stderr' --oneshot");
    config("[services.step]\ncommand = 'test -t 1 && test -t 2'\noneshot = true\ntty = true");
    passes("");
}

#[test]
fn nearest_node_modules_bin_comes_first_on_path() {
    world!();
    script("/tmp/node_modules/.bin/outside", "true");
    script("node_modules/.bin/hoisted", "echo hoisted");
    script("node_modules/.bin/tool", "echo far");
    script("web/node_modules/.bin/tool", "echo near");
    config("[test]\ncwd = 'web'\ncommand = 'tool; hoisted; outside'");
    harness("run").exits(127).prints_lines(&["near", "hoisted"]);
    harness("run -- hoisted").exits(0);
}
