//! Ways for a test to pass against something other than this run's living services.

use neo_harness_specs::*;

#[test]
fn stranger_that_takes_an_unprobed_port_after_the_ready_line_is_no_pass() {
    world!();
    config("[services.api]\ncommand = 'fixture api'\nports.admin = 4000\nready = 'text:is up'");
    let run = harness("run -- fixture test up await=go exit=0");
    up("test");
    let stranger = bystander("stranger", "listen=4000");
    cue("go");
    run.exits(125).says(stranger);
    assert_untouched("stranger");
}

#[test]
fn another_name_or_address_of_this_machine_is_checked_like_localhost() {
    world!();
    write("/tmp/hosts", "::1 app.test\n127.0.0.1 app.test\n");
    shell("mount --bind /tmp/hosts /etc/hosts && ip address add 198.51.100.7/32 dev lo").exits(0);
    let stranger = bystander("stranger", "listen=0.0.0.0:4000");
    for host in ["app.test", "198.51.100.7"] {
        let run = |port| {
            harness(format!(
                "run --start 'fixture api listen=0.0.0.0:4001' --ready http://{host}:{port} -- true"
            ))
        };
        run(4000).exits(125).says(stranger);
        run(4001).exits(0);
    }
}

#[test]
fn daemon_that_crashes_while_its_worker_serves_on_is_no_pass() {
    world!();
    let daemon =
        "setsid -f fixture worker listen; setsid -f fixture master up await=test die=SIGABRT";
    harness(format!("run --start '{daemon}' --daemon --port auto -- fixture test"))
        .exits(125)
        .says("SIGABRT");
    assert_nothing_left();
}

#[test]
fn exec_keeps_to_the_runs_timeout_strictness_and_spared_daemons() {
    world!();
    config(
        "timeout = '200ms'\nstrict = true\nspare = ['keeper']\n[services.api]\ncommand = 'fixture api'",
    );
    detach("");
    harness("exec -- fixture slow").exits(124);
    harness("exec --timeout 10m -- sh -c 'sleep 600 &'").exits(125).says("--strict");
    script("start", "setsid -f fixture keeper >/dev/null 2>&1; fixture test await=keeper exit=0");
    harness("exec --timeout 10m -- ./start").exits(0);
    harness("down").exits(0);
    assert_untouched("keeper");
}
