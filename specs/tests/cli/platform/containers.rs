//! PID 1, other PID namespaces, and tight limits.

use neo_harness_specs::*;

use crate::common::*;

const CONTAINER: &str = "exec unshare --pid --fork --mount-proc --kill-child";

/// The pid, in the spec's namespace, of a container's PID 1.
fn pid_one_of(container: &Job) -> i32 {
    let child = living().into_iter().find(|process| process.parent == container.pid());
    child.expect("the container runs").pid
}

#[test]
fn harness_as_pid_1_reaps_orphans_and_keeps_the_tests_status() {
    world!();
    let helper = "(fixture orphan await=go exit=0 &);";
    write(
        "entrypoint",
        format!("{helper} exec neo-harness run {API} -- fixture test up await=end exit=3"),
    );
    let container = shell(format!("{CONTAINER} sh entrypoint"));
    up("test");
    let is_orphan = |process: &Process| process.argv.get(1).is_some_and(|name| name == "orphan");
    let orphan = wait_for("the orphan", || living().into_iter().find(is_orphan)).pid;
    cue("go");
    wait_until("the orphan to be reaped", || process(orphan).is_none());
    cue("end");
    container.exits(3);
    assert_eq!(signals("api"), ["SIGINT"]);
}

#[test]
fn harness_as_pid_1_obeys_signals_and_exits_with_128_and_their_number() {
    world!();
    let container = shell(format!("{CONTAINER} neo-harness run {API} -- fixture test"));
    up("test");
    send(pid_one_of(&container), SIGTERM);
    container.exits(143);
    assert_order(&["test exits", "api SIGINT", "api exits"]);
    assert_nothing_left();
}

#[test]
fn zombies_under_a_pid_1_that_never_reaps_count_as_dead() {
    world!();
    let crash = format!(
        "neo-harness run --on-crash leave {API} & fixture wait await=api exit=0; kill -9 $!; wait"
    );
    write(
        "job",
        format!("{crash}\nneo-harness sweep --json --grace 10m > swept.json\nfixture done"),
    );
    let _container = shell(format!("{CONTAINER} sh -c 'sh job & exec sleep 600'"));
    up("done");
    let swept = read_json("swept.json");
    assert_eq!(verdicts_in(items(&swept["records"])), ["stopped"]);
    assert_eq!(swept["records"][0]["survivors"], json!([]));
    assert_eq!(signals("api"), ["SIGINT"]);
    assert_eq!(run_directories(), [""; 0]);
}

#[test]
fn state_shared_with_another_pid_namespace_is_foreign_there() {
    world!();
    abandon("api", API);
    let swept = shell(format!("{CONTAINER} neo-harness sweep --all --json")).exits(0);
    assert_eq!(swept.json()["records"][0]["verdict"], "foreign");
    shell(format!("{CONTAINER} neo-harness run -- true")).exits(0);
    assert_untouched("api");
    assert_eq!(sweep_verdicts(""), ["stopped"]);
}

#[test]
fn live_run_in_a_container_is_untouched_from_outside() {
    world!();
    let container =
        shell(format!("{CONTAINER} neo-harness run {API} -- fixture test up await=go exit=0"));
    up("test");
    let verdicts = sweep_verdicts("--all");
    assert!(verdicts == ["live"; 2] || verdicts == ["foreign"; 2], "{verdicts:?}");
    assert_eq!(records().len(), 2);
    cue("go");
    container.exits(0);
}

#[test]
fn proc_of_another_pid_namespace_is_not_trusted() {
    world!();
    plant(record_for(marked("named", "")));
    let without_own_proc = "unshare --pid --fork neo-harness";
    shell(format!("{without_own_proc} run {API} -- true")).exits(125).says("/proc");
    shell(format!("{without_own_proc} sweep")).status();
    assert!(!started("api"));
    assert_untouched("named");
    assert_eq!(sweep_verdicts(""), ["stopped"]);
}

#[test]
fn with_pidfd_open_denied_a_run_is_refused_and_a_sweep_signals_nothing() {
    world!();
    abandon("old", "--start 'exec fixture old'");
    for error in ["EPERM", "ENOSYS"] {
        let denied = without_pidfd(error);
        shell(format!("{denied} run {API} -- true")).exits(125).says("pidfd");
        let swept = shell(format!("{denied} sweep --json")).exits(0).json();
        assert_eq!(swept["records"][0]["verdict"], "unreadable");
    }
    assert!(!started("api"));
    assert_untouched("old");
    assert_eq!(sweep_verdicts(""), ["stopped"]);
}

#[test]
fn any_limit_on_descriptors_gives_a_pass_or_a_refusal_and_no_leak() {
    world!();
    let run = format!("neo-harness run --ready-timeout 2s {API} -- true");
    holds_under_each_limit((4..40).chain([64]), |limit| {
        format!("exec prlimit --nofile={limit} {run}")
    });
}

#[test]
fn sweep_short_of_descriptors_never_clears_the_record_of_a_living_process() {
    world!();
    let stale = marked("stale", "");
    let record = plant(record_for(stale));
    for limit in 4..24 {
        shell(format!("exec prlimit --nofile={limit} neo-harness sweep")).status();
        assert!(exists(&record) || !is_alive(stale), "forgotten with {limit}");
    }
    assert_nothing_left();
}

#[test]
fn many_services_fit_a_low_soft_limit_which_children_still_get() {
    world!();
    let service = |n| format!("[services.s{n}]\ncommand = ['sleep', '600']\n");
    config(&(0..40).map(service).collect::<String>());
    shell("ulimit -Sn 64; neo-harness run --test 'ulimit -Sn'").exits(0).prints_lines(&["64"]);
    assert_nothing_left();
}

#[test]
fn exec_watches_a_run_only_from_its_own_pid_namespace() {
    world!();
    detach(API);
    harness("exec -- true").exits(0);
    shell("unshare --pid --fork --mount-proc neo-harness exec -- true")
        .exits(125)
        .says("another PID namespace");
}
