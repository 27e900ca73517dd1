//! Finding the run that a request is for, and requests that change nothing.

use neo_harness_specs::*;

use crate::common::*;

const REQUESTS: [&str; 7] = [
    "stop api",
    "stop --kill api",
    "start api",
    "restart api",
    "pause api",
    "resume api",
    "signal api hup",
];

#[track_caller]
fn assert_each_is_refused(reason: &str) {
    for request in REQUESTS.map(harness) {
        request.exits(125).says(reason);
    }
}

#[test]
fn unknown_service_spoils_the_whole_request() {
    world!();
    detach(API);
    for request in [
        "stop api apo",
        "restart api apo",
        "pause api apo",
        "start apo",
        "signal apo hup",
        "logs apo --until x",
    ] {
        harness(request).exits(125).says("no service `apo`").says("api");
    }
    harness("signal api SIGNOPE").exits(125).says("SIGNOPE");
    harness("logs api --until '('").exits(125);
    assert_untouched("api");
    harness("down").exits(0);
}

#[test]
fn request_without_a_run_is_refused() {
    world!();
    api_config("", "");
    assert_each_is_refused("no run is live");
    assert_nothing_left();
}

#[test]
fn request_to_a_run_that_is_stopping_is_refused() {
    world!();
    let api = "--grace 10m --start 'exec fixture api listen hold await=go' --name api --port 3000";
    let run = harness(format!("run {api} -- true"));
    noted("api SIGINT");
    assert_each_is_refused("stopping");
    cue("go");
    run.exits(0);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn request_to_a_dead_launcher_is_refused() {
    world!();
    abandon("test", &format!("{API} -- fixture test"));
    assert_each_is_refused("is abandoned");
    assert_untouched("api");
}

#[test]
fn request_to_a_suspended_launcher_is_refused_and_not_done_later() {
    world!();
    let run = run_in_progress(API);
    freeze(run.pid());
    assert_each_is_refused("suspended");
    run.signal(SIGCONT);
    harness("start api").exits(0);
    assert_state("api", "ready", 1);
    assert_eq!(signals("api"), [""; 0]);
}

#[test]
fn reused_service_is_not_controlled() {
    world!();
    bystander("mine", "listen=3000");
    detach(&format!("{API} --reuse"));
    assert_each_is_refused("reused");
    harness("logs api --until x").exits(125).says("reused");
    assert_state("api", "reused", 0);
    assert_untouched("mine");
}

#[test]
fn service_that_is_not_running_cannot_be_paused_or_signalled() {
    world!();
    detach(API);
    harness("stop api").exits(0);
    for request in ["pause api", "resume api", "signal api hup"] {
        harness(request).exits(125).says("not running");
    }
    harness("down").exits(0);
}

#[test]
fn request_does_not_spoil_the_runs_own_start() {
    world!();
    let api = "command = 'exec fixture api up await=go listen'\nport = 3000";
    config(&format!(
        "[services.api]\n{api}\n[services.web]\ncommand = 'exec fixture web'\nafter = 'api'"
    ));
    let run = harness("run -- true");
    up("api");
    wait_for_service("api", "starting");
    assert_state("web", "waiting", 0);
    harness("stop api").exits(125).says("still starting");
    cue("go");
    run.exits(0);
}

#[test]
fn request_goes_to_the_run_of_its_test_or_to_the_one_named() {
    world!();
    let id = detach("--lane other --start 'exec fixture other' --name api --ready 'log:is up'");
    run_script(API, "cd /; neo-harness stop api").exits(0);
    assert_untouched("other");
    let _run = run_in_progress(API);
    harness("stop api").exits(125).says("--run");
    harness(format!("stop api --run {id}")).exits(0);
    assert_interrupted_once("other");
}

#[test]
fn test_finds_neo_harness_even_if_it_is_not_on_the_path() {
    world!();
    let without = "PATH=/usr/bin:/bin /tmp/bin/neo-harness";
    let api = "--start 'exec /tmp/bin/fixture api listen' --name api --port 3000";
    write("test.sh", "neo-harness restart api; echo ${PATH%:*}; ls ${PATH##*:}");
    let expected = ["/tmp/checkout/node_modules/.bin:/usr/bin:/bin", "neo-harness"];
    shell(format!("{without} run {api} -- sh -e test.sh")).exits(0).prints_lines(&expected);
    shell(format!("{without} run {api} -- neo-harness restart api")).exits(0);
    detach(api);
    shell(format!("{without} exec -- sh -e test.sh")).exits(0).prints_lines(&expected);
    let path = std::env::var("PATH").unwrap();
    harness("exec -- printenv PATH").exits(0).prints(format!(":{path}\n"));
}
