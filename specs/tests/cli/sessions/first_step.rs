//! The deadline, signals and report files apply from a command's first step, before it has a run.

use neo_harness_specs::*;

use crate::common::*;

const TEST: &str = "[test]\ncommand = 'true'";
/// A client's stdin stays open.
const USERS: [&str; 3] = ["test", "up --attach", "client <>/tmp/stdin"];

fn each_reaches(deadline: &str) {
    shell("[ -e /tmp/stdin ] || mkfifo /tmp/stdin").exits(0);
    for command in USERS {
        write("report.json", "");
        let outcome = harness(format!("{command} {deadline} --report report.json")).exits(124);
        assert!(format!("{}{}", outcome.stdout, outcome.stderr).contains("deadline of 300ms"));
        assert_outcome("timeout", 124);
    }
}

#[test]
fn deadline_ends_the_wait_for_a_run_that_is_starting() {
    world!();
    let stack = format!("[services.step]\ncommand = 'fixture step'\noneshot = true\n{TEST}");
    config(&stack);
    let starting = harness("up");
    up("step");
    each_reaches("--deadline 300ms");
    config(&format!("deadline = '300ms'\n{stack}"));
    each_reaches("");
    starting.end_with(SIGTERM);
    assert_nothing_left();
}

#[test]
fn deadline_ends_the_wait_for_a_needed_service() {
    world!();
    let late = "[services.late]\ncommand = 'fixture late'\nport = 3001\nautostart = false";
    api_config("", &format!("{late}\n{TEST}"));
    detach("");
    each_reaches("--deadline 300ms --only late");
    harness("stop late").exits(0);
    harness("down").exits(0);
}

#[test]
fn deadline_ends_the_wait_for_a_fifo() {
    world!();
    shell("mkfifo fifo.env fifo.toml").exits(0);
    api_config("env_file = 'fifo.env'", TEST);
    each_reaches("--deadline 300ms");
    harness("run --config fifo.toml --deadline 300ms").exits(124);
    assert_nothing_left();
}

#[test]
fn old_pass_is_replaced_by_every_failure() {
    world!();
    shell("mkfifo /tmp/stdin").exits(0);
    let is_replaced_by = |command: &str| {
        harness("run --no-config --junit junit.xml -- true").exits(0);
        assert!(!read("junit.xml").contains("<error"));
        harness(format!("{command} --junit junit.xml")).exits(125);
        assert!(read("junit.xml").contains("<error"), "{command}");
    };
    api_config("", TEST);
    detach("");
    USERS.iter().for_each(|command| is_replaced_by(&format!("{command} --only absent")));
    send(up("api"), SIGKILL);
    wait_for_service("api", "died");
    is_replaced_by("client <>/tmp/stdin");
    config("[services.api]\ncomand = 'true'");
    USERS.into_iter().for_each(is_replaced_by);
    is_replaced_by("client --no-such-flag");
    harness("down").exits(125);
}

#[test]
fn fifo_that_nobody_reads_is_refused_as_a_report_log_or_step_summary() {
    world!();
    api_config("", TEST);
    shell("mkdir logs && mkfifo fifo logs/api.log").exits(0);
    let flags = ["--report fifo", "--junit fifo", "--html fifo", "--events fifo", "--log-dir logs"];
    let summary = "GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=fifo";
    let jobs = ["run", "up"].into_iter().flat_map(|command| {
        let flagged = flags.map(|flag| harness(format!("{command} {flag}")));
        flagged.into_iter().chain([shell(format!("{summary} neo-harness {command}"))])
    });
    for job in jobs.collect::<Vec<_>>() {
        job.exits(125).says("FIFO");
    }
    assert!(!started("api"));
    assert_nothing_left();
}

#[test]
fn fifo_with_a_reader_gets_its_report() {
    world!();
    api_config("", TEST);
    shell("mkfifo fifo; cat fifo >report.json & neo-harness run --report fifo && wait").exits(0);
    assert_outcome("passed", 0);
}

#[test]
fn racing_callers_start_one_run_although_the_config_is_replaced() {
    world!();
    // The first caller has its turn for as long as it waits for its env file.
    shell("mkfifo slow.env").exits(0);
    api_config("env_file = 'slow.env'", "");
    let first = harness("up --attach --json");
    let writer = std::fs::File::options().write(true).open("slow.env").unwrap();
    api_config("", "");
    shell("cp smoke.toml new.toml && mv new.toml smoke.toml").exits(0);
    harness("up --attach --deadline 300ms").exits(124);
    let second = harness("up --attach --json");
    drop(writer);
    assert_eq!(first.exits(0).json()["run"], second.exits(0).json()["run"]);
    harness("down").exits(0);
}

#[test]
fn stream_shows_what_a_live_run_prints_during_the_test() {
    world!();
    let talker =
        "echo before; until [ -e asked ]; do sleep 0.01; done; echo during; exec sleep 600";
    let test = "[test]\ncommand = 'touch asked; fixture test await=seen exit=0'";
    config(&format!("[services.api]\ncommand = '{talker}'\nready = 'log:before'\n{test}"));
    detach("");
    let streaming = harness("test --stream");
    streaming.shows("api | during");
    cue("seen");
    streaming.exits(0).omits("before");
    harness("down").exits(0);
}
