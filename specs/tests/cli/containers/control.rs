//! Requests about a container.

use super::*;

#[test]
fn pause_freezes_the_server_and_stop_removes_it() {
    world!(engine: "redis");
    config(REDIS);
    let test = format!(
        "neo-harness pause cache
         timeout 0.5 redis-cli -p $CACHE_PORT ping && exit 1
         neo-harness signal cache HUP && exit 2
         neo-harness resume cache; {PING}
         neo-harness stop cache; [ -z \"$(docker ps -aq)\" ]
         neo-harness start cache; {PING}
         neo-harness pause cache"
    );
    run_script("--strict", &test).exits(0).says("would thaw");
    assert_all_gone();
}

#[test]
fn stranger_on_the_port_of_a_stopped_container_fails_the_run() {
    world!(engine: "redis");
    config(REDIS);
    run_script("--isolate", "neo-harness stop cache").exits(0);
    let test = "neo-harness stop cache; docker run -d -p $CACHE_PORT:6379 local/redis";
    run_script("", test).exits(125).says("another process has taken");
}

#[test]
fn kill_is_a_crash_that_keeps_only_what_is_in_a_volume() {
    world!(engine: "redis");
    config(REDIS);
    let test = "cli=\"redis-cli -p $CACHE_PORT\"
                $cli set saved 1; $cli save; $cli set unsaved 1
                neo-harness restart --kill cache; echo keys: $($cli keys '*').";
    run_script("--strict", test).exits(0).prints("keys: saved.");
    assert_all_gone();
}

#[test]
fn container_that_ignores_its_signal_is_forced() {
    world!(engine: "busybox");
    config(&busybox(
        "deaf",
        "trap '' TERM; echo up; sleep 600",
        "ready = 'log:up'\ngrace = '50ms'",
    ));
    harness("run --strict -- true").exits(125).says("--strict");
    let more = "ready = 'log:up'\nstop_signal = 'USR1'\nstop_status = [0]";
    config(&busybox("own", "trap 'exit 7' USR1; echo up; sleep 600 & wait", more));
    harness("run -- true").exits(125).says("7");
    assert_all_gone();
}

#[test]
fn named_volume_is_shared_within_a_run_and_not_the_developers() {
    world!(engine: "busybox");
    docker("run --rm -v data:/d local/busybox sh -c 'echo theirs >/d/note'");
    let step = |name, script, after| {
        busybox(name, script, &format!("oneshot = true\nvolumes = 'data:/d'\n{after}"))
    };
    config(
        &(step("one", "echo ours >>/d/note", "") + &step("two", "cat /d/note", "after = 'one'")),
    );
    run_script("", "neo-harness logs two").exits(0).prints("ours").omits("theirs");
    assert_eq!(at_engine(), ["data"]);
    assert_eq!(docker("run --rm -v data:/d local/busybox cat /d/note"), "theirs");
}

#[test]
fn example_goes_through_an_outage_a_crash_and_a_pause() {
    world!(engine: "postgres redis");
    docker("tag local/postgres postgres:18 && docker tag local/redis redis:8");
    shell("cp -r /run/examples/containers .").exits(0);
    harness("run -c containers/smoke.toml").exits(0).says("Ran 3 tests");
    assert_all_gone();
}
