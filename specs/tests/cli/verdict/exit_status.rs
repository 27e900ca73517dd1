//! Exit 0 means that the test passed against this run's own, living services.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn test_against_real_redis_and_node_passes() {
    world!();
    let server =
        "require('http').createServer((_, reply) => reply.end('ok')).listen(process.env.PORT)";
    write("api.cjs", server);
    let redis = "--start 'redis-server --port 6400 --save \"\"' --ready tcp:6400";
    let api = "--entry api.cjs --interpreter node --port auto --ready 'http://localhost:${PORT}/'";
    let test = "redis-cli -p 6400 ping && curl -fsS localhost:$S2_PORT";
    let run = harness(format!("run --strict {redis} {api} --test '{test}'")).exits(0);
    run.prints_lines(&["PONG", "ok"]);
    assert_nothing_left();
}

#[test]
fn tests_own_status_is_the_runs() {
    world!();
    for status in [0, 1, 42, 255] {
        harness(format!("run {API} --test 'exit {status}'")).exits(status);
    }
}

#[test]
fn test_that_dies_of_a_signal_gives_128_and_its_number() {
    world!();
    harness("run -- fixture test die=SIGSEGV").exits(139);
    harness("run -- fixture test die=SIGKILL").exits(137);
    harness("run -- fixture test die=SIGINT").exits(130);
}

#[test]
fn test_past_its_timeout_gives_124() {
    world!();
    harness(format!("run --timeout 200ms {API} -- sleep 600")).exits(124).says("200ms");
    assert_nothing_left();
}

#[test]
fn test_that_exits_0_when_its_time_is_up_still_gives_124() {
    world!();
    harness("run --timeout 0.3 -- fixture test").exits(124);
}

#[test]
fn test_that_cannot_be_run_gives_126_and_one_not_found_127() {
    world!();
    write("not-executable", "true");
    harness(format!("run {API} -- ./not-executable")).exits(126).says("not-executable");
    harness(format!("run {API} -- no-such-test")).exits(127).says("no-such-test");
    harness("run --test no-such-test").exits(127);
    assert_nothing_left();
}

#[test]
fn service_that_exits_0_before_it_is_ready_fails_at_once_with_its_output() {
    world!();
    let service = "--start 'echo $((6 * 7)) reasons' --name api --port 3000";
    fails_before_the_test(service).says("api").says("42 reasons");
    assert_nothing_left();
}

#[test]
fn service_that_is_not_found_gives_125() {
    world!();
    config("[services.api]\ncommand = ['no-such-server']");
    fails_before_the_test("").says("api").says("no-such-server");
}

#[test]
fn failed_start_stops_the_earlier_services_and_never_starts_the_later() {
    world!();
    fails_before_the_test(&format!("{API} --start false --port 3001 --start 'fixture later'"));
    assert_interrupted_once("api");
    assert!(!started("later"));
    assert_nothing_left();
}

#[test]
fn service_that_dies_during_the_test_stops_the_test() {
    world!();
    let service = "--start 'exec fixture api listen await=test exit=0' --name backend --port 3000";
    harness(format!("run {service} -- fixture test")).exits(125).says("backend");
    assert_interrupted_once("test");
    assert_nothing_left();
}

#[test]
fn service_that_dies_with_no_test_ends_the_run() {
    world!();
    let run = harness(format!("run {API} --start 'fixture worker' --name worker"));
    send(up("worker"), SIGTERM);
    run.exits(125).says("worker");
    assert_nothing_left();
}

#[test]
fn server_that_dies_under_a_living_watcher_is_no_pass() {
    world!();
    let watcher = "--start 'fixture api listen await=test exit=1; fixture watcher' --name api";
    let test = "fixture test up await=watcher exit=0";
    harness(format!("run {watcher} --port 3000 -- {test}")).exits(125).says("api");
    assert_order(&["api exits", "test exits"]);
}

#[test]
fn server_that_a_watcher_restarted_still_passes() {
    world!();
    let watcher = "--start 'fixture api listen await=test exit=1; fixture again listen'";
    harness(format!("run {watcher} --port 3000 -- fixture test up await=again exit=0")).exits(0);
}

#[test]
fn service_that_crashes_as_the_tests_last_act_is_no_pass() {
    world!();
    harness(format!("run {STUBBORN_API} -- curl -fs localhost:3000/crash")).exits(125).says("api");
    assert_order(&["api GET /crash"]);
}

#[test]
fn service_that_crashes_while_stopping_is_no_pass() {
    world!();
    for signal in ["SEGV", "ABRT", "BUS", "ILL", "FPE"] {
        let service = format!("--start 'exec fixture api listen hold die=SIG{signal}' --port 3000");
        harness(format!("run {service} -- true")).exits(125).says(signal);
    }
    assert_eq!(signals("api"), ["SIGINT"; 5]);
}

#[test]
fn crash_while_stopping_is_seen_through_the_services_shell() {
    world!();
    harness("run --start 'fixture api listen hold die=SIGSEGV' --port 3000 -- true").exits(125);
    assert_interrupted_once("api");
}

#[test]
fn service_that_dies_of_the_teardowns_own_signal_leaves_the_status_alone() {
    world!();
    for ending in ["die=SIGINT", "exit=130", "exit=1"] {
        let service = format!("--start 'exec fixture api listen hold {ending}' --port 3000");
        passes(&service);
        harness(format!("run {service} --test 'exit 3'")).exits(3);
    }
}

#[test]
fn bystander_that_already_serves_the_port_is_named_and_lives() {
    world!();
    let holder = bystander("squatter", "listen=3000");
    refused(API).says(3000).says(holder).says("fixture squatter");
    refused("--start 'fixture api' --ready http://localhost:3000/").says(holder);
    assert_untouched("squatter");
}

#[test]
fn bystander_on_the_other_loopback_address_is_named_too() {
    world!();
    let holder = bystander("squatter", "listen=[::1]:3000");
    refused(API).says(holder);
}

#[test]
fn bystander_that_takes_the_port_while_the_service_boots_is_no_pass() {
    world!();
    let service = "--start 'exec fixture api' --ready http://localhost:3000/";
    let run = harness(format!("run {service} {PASSING_TEST}"));
    up("api");
    let holder = bystander("squatter", "listen=3000");
    run.exits(125).says(holder).says("external");
    assert!(!started("test"));
    assert_untouched("squatter");
}

#[test]
fn bystander_that_takes_the_port_during_the_test_is_no_pass() {
    world!();
    let watcher = "--start 'fixture api listen await=test exit=0; fixture watcher' --port 3000";
    let run = harness(format!("run {watcher} -- fixture test up await=squatter exit=0"));
    up("watcher");
    let holder = bystander("squatter", "listen=3000");
    run.exits(125).says(holder);
    assert_untouched("squatter");
}

#[test]
fn listener_of_a_sibling_service_is_not_this_ones() {
    world!();
    let sibling = "--start 'exec fixture sibling await=api listen=3000'";
    fails_before_the_test(&format!("{sibling} --start 'exec fixture api' --port 3000"));
    assert_order(&["sibling listens"]);
}

#[test]
fn listener_in_a_detached_descendant_is_the_services_own() {
    world!();
    passes("--start 'setsid -f fixture api listen; exec sleep 600' --port 3000");
    assert_nothing_left();
}

#[test]
fn external_service_may_have_its_listener_elsewhere() {
    world!();
    let service = "--start 'exec fixture client' --port 3000 --external";
    let run = harness(format!("run {service} {PASSING_TEST}"));
    up("client");
    bystander("engine", "listen=3000");
    run.exits(0);
    assert_interrupted_once("client");
    assert_untouched("engine");
}

#[test]
fn strict_fails_a_passing_run_that_needed_sigkill() {
    world!();
    harness(format!("run --strict --grace 50ms {STUBBORN_API} -- true")).exits(125).says("api");
    harness(format!("run --strict --grace 50ms {STUBBORN_API} --test 'exit 3'")).exits(3);
}

#[test]
fn strict_fails_a_passing_test_that_leaked() {
    world!();
    config("strict = true");
    passes("");
    let leaky = "setsid -f fixture leak; fixture test await=leak exit=0";
    harness(format!("run --test '{leaky}'")).exits(125).says("fixture leak");
    assert_nothing_left();
}

#[test]
fn bystander_that_shares_the_port_on_the_other_loopback_address_is_no_pass() {
    world!();
    let run = harness(format!("run {API} -- fixture test up await=squatter exit=0"));
    up("test");
    let holder = bystander("squatter", "listen=[::1]:3000");
    run.exits(125).says(holder);
}

#[test]
fn service_that_the_test_kills_as_its_last_act_is_no_pass() {
    world!();
    let service = "--start 'echo $$ > pid; exec fixture api' --name api --ready text:up";
    for _ in 0..10 {
        harness(format!("run {service} --test 'read pid < pid; kill -9 $pid'"))
            .exits(125)
            .says("SIGKILL");
    }
}
