//! Every probe passes when it should, and not before.

use neo_harness_specs::*;

use crate::common::*;

/// With these steps the service becomes ready under `probe`, and not before them.
#[track_caller]
fn is_ready_only_after(steps: &str, probe: &str) {
    let service = format!("--start 'exec fixture api await=go {steps}' --ready '{probe}'");
    let run = harness(format!("run {service} {PASSING_TEST}"));
    noted("api started");
    let_pass(100);
    assert!(!started("test"), "it was ready too soon");
    cue("go");
    run.exits(0);
}

/// A service that runs `script` and then holds, with this probe.
fn holding_after(script: &str, probe: &str) -> String {
    write("service.sh", format!("{script}\nexec sleep 600"));
    format!("--start 'exec sh service.sh' --ready '{probe}'")
}

#[test]
fn service_with_a_port_and_no_probe_waits_for_tcp() {
    world!();
    passes("--start 'exec fixture api sleep=100 listen' --port auto");
    assert_order(&["api listens", "test started"]);
}

#[test]
fn service_with_no_port_and_no_probe_is_ready_once_started() {
    world!();
    harness("run --start 'exec fixture api await=test' -- fixture test up await=api exit=0")
        .exits(0);
}

#[test]
fn tcp_probe_waits_until_it_connects() {
    world!();
    is_ready_only_after("listen=3000", "tcp:3000");
}

#[test]
fn every_spelling_of_a_network_probe_works() {
    world!();
    for probe in [
        "tcp",
        "3000",
        "tcp:127.0.0.1:3000",
        "tcp:localhost:${PORT}",
        "http://127.0.0.1:3000",
        "http-get://localhost:3000/health",
    ] {
        passes(&format!("{API} --ready '{probe}'"));
    }
}

#[test]
fn localhost_means_either_loopback_address() {
    world!();
    for address in ["127.0.0.1", "[::1]", "0.0.0.0", "[::]"] {
        let probes = [
            "tcp:3000",
            "tcp:localhost:3000",
            "http://localhost:3000",
            "http://app.localhost:3000",
        ];
        let probes = probes.map(|probe| format!(" --ready {probe}")).concat();
        passes(&format!("--start 'exec fixture api listen={address}:3000' {probes}"));
    }
}

#[test]
fn ipv6_literal_is_a_host() {
    world!();
    let probes = "--ready 'tcp:[::1]:3000' --ready 'http://[::1]:3000/'";
    passes(&format!("--start 'exec fixture api listen=[::1]:3000' {probes}"));
}

#[test]
fn all_probes_must_pass() {
    world!();
    passes("--start 'exec fixture api listen sleep=200' --port 3000 --ready tcp --ready text:up");
    assert_order(&[&format!("api up {}", up("api")), "test started"]);
}

#[test]
fn timeout_names_the_service_the_probe_and_the_logs_tail() {
    world!();
    let service = holding_after("echo still compiling", "tcp:3000");
    let run = fails_before_the_test(&format!("--ready-timeout 1s {service} --name backend"));
    run.says("backend").says("1s").says(3000).says("still compiling");
    assert_nothing_left();
}

#[test]
fn ready_timeout_counts_from_each_services_own_spawn() {
    world!();
    let slow = "[services.slow]\ncommand = 'sleep 2.1'\noneshot = true";
    api_config("ready_timeout = '2s'", &format!("after = ['slow']\n{slow}"));
    passes("");
}

#[test]
fn log_probe_waits_for_a_matching_line() {
    world!();
    is_ready_only_after("up", r"log:^\w+ is (up|on)$");
}

#[test]
fn text_probe_is_literal_and_reads_stderr_too() {
    world!();
    passes(&holding_after("echo 'ready (100%) [ok]' >&2", "text:(100%) [ok]"));
    let near_miss = holding_after("echo axb", "text:a.b");
    never_ready(&near_miss);
}

#[test]
fn ready_line_may_have_colour_codes() {
    world!();
    let line = r"printf '\033[32mLocal\033[0m:\033]8;;http://x\007 \033[1mready\033[22m\r\n'";
    passes(&holding_after(line, "log:^Local: ready$"));
}

#[test]
fn ready_line_may_come_in_two_writes_even_inside_a_colour_code() {
    world!();
    passes(&holding_after(r"printf 'rea\033[3'; sleep 0.1; echo 2mdy", "text:ready"));
}

#[test]
fn ready_line_may_lack_a_newline() {
    world!();
    passes(&holding_after("printf ready", "text:ready"));
}

#[test]
fn ready_line_is_found_amid_a_flood_and_invalid_utf8() {
    world!();
    let flood = r"seq 30000; printf '\377\376 ready\n'; seq 30000";
    passes(&holding_after(flood, "text:ready"));
}

#[test]
fn ready_text_is_found_at_the_end_of_a_very_long_line() {
    world!();
    passes("--start 'exec fixture api spew=300000' --ready 'text:xxapi is up'");
}

#[test]
fn text_split_over_two_lines_does_not_match() {
    world!();
    let service = holding_after("echo rea; echo dy", r"log:rea\s*dy");
    never_ready(&service);
}

#[test]
fn log_of_an_earlier_run_does_not_make_a_service_ready() {
    world!();
    passes(&format!("--log-dir logs {}", holding_after("echo ready", "text:ready")));
    let silent = holding_after("", "text:ready");
    never_ready(&format!("--log-dir logs {silent}"));
}

#[test]
fn unflushed_python_is_ready_or_the_timeout_names_the_cure() {
    world!();
    write("app.py", "import time\nprint('serving')\ntime.sleep(600)");
    let python = "--start 'exec python3 app.py' --ready text:serving";
    let mut run = harness(format!("run --ready-timeout 1s {python} -- true"));
    if !run.status().success() {
        run.exits(125).says("buffer").says("tty");
    }
    passes(&format!("{python} --tty"));
}

#[test]
fn file_probe_waits_for_the_file() {
    world!();
    passes(&holding_after("sleep 0.1; fixture api exit=0; touch ready", "file:ready"));
    assert_order(&["api exits", "test started"]);
}

#[test]
fn file_left_from_before_the_spawn_does_not_count_until_it_is_written_again() {
    world!();
    write("ready", "old");
    let idle = holding_after("", "file:ready");
    never_ready(&idle);
    assert_eq!(read("ready"), "old");
    passes(&holding_after("echo newer > ready", "file:ready"));
}

#[test]
fn socket_probe_waits_until_it_connects() {
    world!();
    is_ready_only_after("unix=api.sock", "socket:api.sock");
}

#[test]
fn socket_file_with_no_listener_is_not_ready() {
    world!();
    shell("fixture old unix=api.sock exit=0").exits(0);
    never_ready("--start 'sleep 600' --ready socket:api.sock");
}

#[test]
fn socket_that_a_bystander_serves_is_no_pass() {
    world!();
    bystander("squatter", "unix=api.sock");
    fails_before_the_test("--start 'sleep 600' --ready socket:api.sock").says("fixture squatter");
    assert_untouched("squatter");
}

#[test]
fn command_probe_is_repeated_until_it_exits_0() {
    world!();
    is_ready_only_after("listen=3000", "command:curl -fs localhost:3000");
    assert_nothing_left();
}

#[test]
fn command_probe_has_the_services_variables_and_an_empty_stdin() {
    world!();
    let probe = r#"command:cat && test "${PORT}:${COLOUR%d}" = 3000:re"#;
    passes(&format!("{API} --env COLOUR=red --ready '{probe}'"));
}

#[test]
fn command_probe_is_supervised_like_any_child() {
    world!();
    let probe = "command:setsid -f fixture orphan; fixture probe await=orphan";
    let run = harness(format!("run {API} --ready '{probe}' -- true"));
    let anchor = anchor_of(up("probe"));
    assert!(records().iter().any(|record| record["pgid"] == anchor.pid));
    run.end_with(SIGKILL);
    wait_until_all_gone();
}

#[test]
fn command_probe_that_hangs_is_stopped_at_the_timeout() {
    world!();
    never_ready(&format!("{API} --ready 'command:sleep 600'"));
    assert_nothing_left();
}

#[test]
fn timeout_shows_what_a_command_probe_last_said() {
    world!();
    let probe = "--ready 'command:echo $((6 * 7)) tables missing; exit 2'";
    fails_before_the_test(&format!("--ready-timeout 1s {API} {probe}")).says("42 tables missing");
}

#[test]
fn notify_probe_waits_for_ready() {
    world!();
    is_ready_only_after("notify=READY=1", "notify");
}

#[test]
fn other_notifications_are_not_ready() {
    world!();
    let service = "--start 'exec fixture api notify=STATUS=READY=1 notify=READY=10' --ready notify";
    never_ready(service);
}

#[test]
fn notify_socket_is_drained_for_the_whole_run() {
    world!();
    let service =
        "--start 'exec fixture api notify=READY=1 await=test chatter=2000' --ready notify";
    harness(format!("run {service} -- fixture test up await=api exit=0")).exits(0);
}

#[test]
fn answer_to_an_earlier_probe_does_not_upset_a_server_that_binds_again() {
    world!();
    write(
        "server.js",
        "const held = [];
        const server = require('http').createServer((_, response) => {
            held.push(response);
            if (held.length == 1) return console.log('up');
            if (held.length > 2) return response.end();
            server._handle.close();
            response.end();
            setTimeout(() => held[0].end(), 50);
            setTimeout(() => require('http').createServer((_, r) => r.end()).listen(3000, '127.0.0.1'), 100);
        }).listen(3000, '127.0.0.1');",
    );
    let probes = "--ready log:up --ready http://127.0.0.1:3000/";
    harness(format!(
        "run --start 'exec node server.js' --port 3000 {probes} -- curl -fs 127.0.0.1:3000"
    ))
    .exits(0);
}

#[test]
fn hundreds_of_log_probes_that_match_at_once_all_pass() {
    world!();
    let probes: Vec<_> = (1..=600).map(|line| format!("log:^{line}$")).collect();
    config(&format!("[services.api]\ncommand = 'seq 600; exec fixture api'\nready = {probes:?}"));
    for _ in 0..3 {
        passes("--ready-timeout 30s");
    }
}
