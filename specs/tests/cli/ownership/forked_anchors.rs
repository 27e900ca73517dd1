//! Of the anchors that start together, one is executed and forks the others.

use neo_harness_specs::*;

use crate::common::*;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// Four independent servers. `b` has a longer entry than the others, so its anchor is the forker.
fn four_servers() {
    script("bin/a-long-name", "exec fixture b listen");
    let service = |name: &str| match name {
        "b" => "[services.b]\nentry = 'bin/a-long-name'\nport = 'auto'\n".to_owned(),
        _ => format!("[services.{name}]\ncommand = 'fixture {name} listen'\nport = 'auto'\n"),
    };
    config(&NAMES.map(service).concat());
}

/// Shell text for a passing run in which strace disturbs every process at a system call.
fn disturbed_run(call: &str, fault: &str) -> String {
    let strace = format!("strace -fo trace -e trace={call},execve -e inject={call}:{fault}");
    format!("{strace} neo-harness run {PASSING_TEST}")
}

fn anchors_executed() -> usize {
    read("trace").matches("[\"nh-anchor\"").count()
}

#[test]
fn anchors_that_start_together_cost_one_exec() {
    world!();
    four_servers();
    shell(format!("strace -fo trace -e trace=execve neo-harness run {PASSING_TEST}")).exits(0);
    assert_eq!(anchors_executed(), 2, "one for the services, and one for the test");
}

#[test]
fn each_has_its_own_marker_session_and_port_reservation() {
    world!();
    four_servers();
    let run = run_in_progress("");
    let records = Value::from(records());
    for name in NAMES {
        let (anchor, record) = (anchor_of(up(name)), named(&records, name));
        let owner = format!("--neo-harness-owner={}", record["ownershipToken"].as_str().unwrap());
        assert_eq!(anchor.argv[..3], ["nh-anchor", record["entry"].as_str().unwrap(), &owner]);
        assert_eq!(record["pgid"], anchor.pid);
        assert_eq!(
            [anchor.parent, anchor.group, anchor.session],
            [run.pid(), anchor.pid, anchor.pid]
        );
        let descriptors = format!("/proc/{}/fd", anchor.pid);
        let targets = names_in(&descriptors).into_iter();
        let targets = targets.flat_map(|fd| std::fs::read_link(format!("{descriptors}/{fd}")));
        let sockets = targets.filter(|target| target.to_string_lossy().starts_with("socket:"));
        assert_eq!(sockets.count(), 2, "{name} holds its channel and its reservation alone");
    }
    assert_eq!(read("/proc/net/unix").matches("@neo-harness/port/").count(), NAMES.len());
}

#[test]
fn sweep_proves_each_after_a_crash() {
    world!();
    four_servers();
    run_in_progress("--on-crash leave").end_with(SIGKILL);
    let verdicts: Vec<_> = sweep("").iter().map(|record| record["verdict"].clone()).collect();
    assert_eq!(verdicts, ["stopped"; 5]);
    NAMES.into_iter().for_each(assert_interrupted_once);
    assert_nothing_left();
}

#[test]
fn those_that_a_killed_forker_did_not_fork_are_executed() {
    world!();
    four_servers();
    shell(disturbed_run("recvmsg", "signal=KILL:when=2")).exits(0);
    assert_eq!(anchors_executed(), 5, "the forker, itself again, `c`, `d` and the test's");
    NAMES.into_iter().for_each(assert_interrupted_once);
    assert_nothing_left();
}

#[test]
fn sibling_is_kept_when_its_forker_dies_before_its_answer_is_read() {
    world!();
    four_servers();
    // The launcher is held just after it has placed its last order.
    let faults = "-e inject=recvmsg:signal=KILL:when=2 -e inject=shutdown:delay_exit=300ms";
    let strace = format!("strace -fo trace -e trace=recvmsg,shutdown,execve {faults}");
    shell(format!("{strace} neo-harness run {PASSING_TEST}")).exits(0);
    assert_eq!(anchors_executed(), 5, "the forker, itself again, `c`, `d` and the test's");
    assert_nothing_left();
}

#[test]
fn forker_that_is_stopped_is_replaced() {
    world!();
    four_servers();
    shell(disturbed_run("recvmsg", "signal=STOP:when=2")).exits(0);
    NAMES.into_iter().for_each(assert_interrupted_once);
    assert_nothing_left();
}

#[test]
fn stopped_sibling_that_its_forker_never_named_is_gone_too() {
    world!();
    four_servers();
    // A forker's fork is its first clone, and that returns late.
    let strace = "strace -Dfo /dev/null -e trace=clone -e inject=clone:delay_exit=600ms:when=1";
    let run = shell(format!("exec {strace} neo-harness run {PASSING_TEST}"));
    let anchors = wait_for("the forker and its first sibling", || {
        let anchors = living().into_iter().filter(|process| process.name == "nh-anchor");
        let pids: Vec<_> = anchors.map(|anchor| anchor.pid).collect();
        (pids.len() > 1).then_some(pids)
    });
    anchors.iter().for_each(|&pid| send(pid, SIGSTOP));
    run.exits(0);
    assert!(!anchors.into_iter().any(is_alive));
}

#[test]
fn forker_that_gives_up_early_is_still_an_anchor() {
    world!();
    four_servers();
    shell(disturbed_run("recvmsg", "error=ENOMEM:when=1")).exits(0);
    assert_eq!(anchors_executed(), 5, "one for each service, and the test's");
    assert_nothing_left();
}

#[test]
fn all_are_executed_where_descriptors_cannot_be_passed() {
    world!();
    four_servers();
    shell(disturbed_run("sendmsg", "error=ETOOMANYREFS")).exits(0);
    assert_eq!(anchors_executed(), 5);
    assert_nothing_left();
}

#[test]
fn those_whose_services_never_start_are_gone_when_the_run_ends() {
    world!();
    four_servers();
    // The first rename names the run's directory, and the third is the second service's record.
    let strace = "strace -o /dev/null -e trace=/rename -e inject=/rename:error=ENOSPC:when=3";
    shell(format!("{strace} neo-harness run {PASSING_TEST}")).exits(125).says("No space left");
    assert!(["b", "c", "d", "test"].iter().all(|name| !started(name)));
    assert_nothing_left();
}
