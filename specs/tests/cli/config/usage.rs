//! Bad usage gives 125 with the cause, and starts nothing.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn unknown_flag_or_command_is_refused() {
    world!();
    refused(&format!("{API} --graec 1s")).says("--graec").says("--grace");
    for command in ["sweep", "up", "down", "status", "check", "init", "whoami"] {
        harness(format!("{command} --nonsense")).exits(125).says("--nonsense");
    }
    harness("nonsense").exits(125).says("nonsense");
    harness("").exits(125);
}

#[test]
fn bad_value_is_refused_and_quoted() {
    world!();
    for (flag, value) in [
        ("--grace", "soon"),
        ("--grace", "-1"),
        ("--timeout", "1e400"),
        ("--ready-timeout", "NaN"),
        ("--on-crash", "explode"),
        ("--port", "65536"),
        ("--ready", "gopher://localhost"),
        ("--ready", "log:(unclosed"),
        ("--ready", "tcp:99999"),
        ("--stop-signal", "SIGNOPE"),
        ("--env", "NO_EQUALS_SIGN"),
        ("--name", "../escape"),
        ("--cwd", "no-such-directory"),
        ("--only", "nobody"),
    ] {
        refused(&format!("--start 'fixture api' '{flag}={value}'"))
            .says(value.trim_start_matches("log:").trim_start_matches("tcp:"));
    }
    assert_nothing_left();
}

#[test]
fn service_flag_before_any_service_is_refused() {
    world!();
    refused("--port 3000 --start 'fixture api'").says("--port");
}

#[test]
fn two_services_with_one_name_or_port_are_refused() {
    world!();
    refused(&format!("{API} --start 'fixture api' --name api")).says("api");
    refused(&format!("{API} --start 'fixture api' --port 3000")).says(3000);
}

#[test]
fn two_tests_are_refused() {
    world!();
    refused(&format!("{API} --test true")).says("--test");
}

#[test]
fn bare_tcp_probe_with_no_port_is_refused() {
    world!();
    refused("--start 'fixture api' --ready tcp").says("port");
}

#[test]
fn missing_entry_is_refused() {
    world!();
    refused(&format!("{API} --entry api/missing.mjs")).says("api/missing.mjs");
}

#[test]
fn entry_outside_the_checkout_is_refused() {
    world!();
    script("/tmp/checkout-sibling/server", "fixture api");
    shell("ln -s /tmp/checkout-sibling link").exits(0);
    for entry in ["/tmp/checkout-sibling/server", "../checkout-sibling/server", "link/server"] {
        refused(&format!("{API} --entry {entry}")).says("outside");
    }
}

#[test]
fn entry_that_an_earlier_one_shot_builds_is_accepted() {
    world!();
    let build = "--start 'mkdir dist; echo fixture api listen > dist/api.sh' --oneshot";
    passes(&format!("{build} --entry dist/api.sh --interpreter sh --port auto"));
}

#[test]
fn run_with_no_service_and_no_test_is_refused() {
    world!();
    harness("run").exits(125).says("smoke.toml");
}

#[test]
fn longest_durations_do_not_overflow() {
    world!();
    let long = "18446744073709551615";
    let flags = format!("--grace {long} --timeout {long} --ready-timeout {long}");
    let mut run = harness(format!("run {flags} {API} -- true"));
    assert!(matches!(run.status().code(), Some(0 | 125)));
    run.output().omits("panicked");
    assert_nothing_left();
}

#[test]
fn help_version_and_completions_go_to_stdout() {
    world!();
    let help = harness("--help").exits(0).stdout;
    assert!(help.contains("Set up and test:\n  init ") && help.contains("--state-dir"), "{help}");
    assert!(help.contains("  sweep ") && !help.contains("client"), "{help}");
    harness("run --help").exits(0).prints("--ready");
    harness("--version").exits(0).prints("neo-harness");
    harness("completions bash").exits(0).prints("--ready-timeout");
    shell("neo-harness completions bash | bash -n").exits(0);
}

#[test]
fn closed_stdout_is_no_panic() {
    world!();
    for command in ["schema", "completions zsh", "status --json", "sweep --json", "brief"] {
        let closed = format!("(fixture late await=gone exit=0; neo-harness {command})");
        shell(format!("{closed} | (exec <&-; fixture gone up exit=0)")).exits(0).omits("panicked");
    }
}

#[test]
fn entry_that_a_one_shot_links_to_the_outside_is_refused() {
    world!();
    script("/tmp/elsewhere/server", "fixture api");
    refused("--start 'ln -s /tmp/elsewhere dist' --oneshot --entry dist/server").says("outside");
}
