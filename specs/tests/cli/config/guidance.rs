//! Common mistakes, each answered with its cause and nothing lost.

use neo_harness_specs::*;

#[test]
fn timeout_says_where_a_service_that_ignores_its_port_does_listen() {
    world!();
    let run =
        harness("run --start 'fixture api listen=3005' --port 3000 --ready-timeout 2s -- true");
    run.exits(125).says("listens on 127.0.0.1:3005 instead");
}

#[test]
fn command_that_cannot_run_gets_the_likely_reason() {
    world!();
    write("crlf", "#!/bin/sh\r\n");
    harness("run -- ./crlf").exits(126).says("make it executable");
    shell("chmod +x crlf; neo-harness run -- ./crlf").exits(127).says("CRLF");
    harness("run -- 'npm test'").exits(127).says("--test");
    harness("run --start true --ready localhost:3000").exits(125).says("tcp:localhost:3000");
}

#[test]
fn test_that_calls_the_harness_for_ever_is_cut_off() {
    world!();
    config("[test]\ncommand = 'neo-harness run'");
    harness("run").exits(125).says("nested");
    assert_nothing_left();
}

#[test]
fn port_that_only_leaves_out_comes_from_no_env_file() {
    world!();
    write("test.env", "WEB_PORT=1");
    let services = "[services.api]\ncommand = 'fixture api'\n[services.web]\ncommand = 'true'\nport = 'auto'\n";
    config(&format!(
        "{services}[test]\nenv_file = 'test.env'\ncommand = ['echo', '${{WEB_PORT}}']"
    ));
    harness("run --only api").exits(125).says("--only leaves");
}

#[test]
fn down_names_an_abandoned_run_and_works_from_a_removed_directory() {
    world!();
    abandon("old", "--start 'fixture old'");
    harness("down").exits(125).says("abandoned").says("sweep");
    let run = detach("--start 'fixture api'");
    shell(format!("mkdir gone; cd gone; rmdir ../gone; neo-harness down --run {run}")).exits(0);
    assert_nothing_left();
}

#[test]
fn reports_on_a_standard_stream_neither_empty_nor_hold_it() {
    world!();
    let run = "neo-harness run -q --events /dev/stdout --report /dev/stdout -- echo during";
    shell(format!("{{ echo before; {run}; echo after; }} >out")).exits(0);
    let out = read("out");
    assert!(
        out.starts_with("before\n{") && out.contains("\nduring\n") && out.ends_with("\n}\nafter\n"),
        "{out}"
    );
    shell("neo-harness up --events /dev/stderr --start 'fixture api' 2>&1 | cat")
        .exits(0)
        .prints("run_started");
}

#[test]
fn logs_and_events_are_put_back_after_the_test_empties_their_directory() {
    world!();
    let api = "--start 'echo early; exec fixture api await=test' --ready text:early";
    let run = format!("run --log-dir out/logs --events out/events {api}");
    let test = "rm -r out; fixture test up await=api exit=1";
    harness(format!("{run} --test '{test}'")).exits(1).says("s1 | api is up");
    assert_eq!(read("out/logs/s1.log"), "early\napi is up\n");
    assert_eq!(read_json_lines("out/events")[0]["event"], "run_started");
}

#[test]
fn report_that_is_a_bind_mount_is_written_in_place() {
    world!();
    shell("touch outside report; mount --bind outside report").exits(0);
    harness("run --report report -- false").exits(1);
    assert_eq!(read_json("outside")["outcome"], "failed");
}

#[test]
fn dashes_with_no_test_after_them_start_nothing() {
    world!();
    harness("run --start 'fixture api' --").exits(125).says("no test");
    assert!(!started("api"));
}

#[test]
fn service_that_became_another_user_can_open_its_stderr() {
    world!(root);
    let step = "setpriv --reuid 65534 sh -c \"echo hello >/dev/stderr\"";
    harness(format!("run --start '{step}' --oneshot --log-dir logs -- true")).exits(0);
    assert_eq!(read("logs/s1.log"), "hello\n");
}

#[test]
fn entry_that_rejects_the_marker_is_pointed_to_pass_owner() {
    world!();
    write("app.py", "import argparse\nargparse.ArgumentParser().parse_args()");
    script("picky", "echo \"what is $1?\"; exit 1");
    script("broken", "echo no database; exit 1");
    for service in ["app.py --interpreter python3 --port auto", "picky --oneshot"] {
        harness(format!("run --entry {service} -- true")).exits(125).says("pass_owner = false");
    }
    for service in ["--entry broken --port auto", "--start 'exit 2' --port auto"] {
        harness(format!("run {service} -- true")).exits(125).omits("pass_owner");
    }
}

#[test]
fn url_of_another_protocol_is_answered_with_its_tcp_probe() {
    world!();
    for (url, probe) in [
        ("postgres://localhost:5432", "tcp:5432"),
        ("postgresql://app:secret@localhost/shop", "tcp:5432"),
        ("redis://127.0.0.1:6400/0", "tcp:127.0.0.1:6400"),
        ("htp://localhost:3000", "http"),
    ] {
        let run = harness(format!("run --start true --ready {url}"));
        run.exits(125).says(format!("did you mean `{probe}`?")).omits("secret");
    }
}
