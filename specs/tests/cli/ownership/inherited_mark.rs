//! What a sweep can prove once the launcher and its anchors have all been killed.

use neo_harness_specs::*;

use crate::common::*;

/// It leaves its parent and its session, and shows nothing of the run.
const DETACHED: &str = "setsid -f env -i FIXTURE_NOTES=$FIXTURE_NOTES /tmp/bin/fixture";

fn service(top: &str, command: &str, rest: &str) {
    config(&format!("grace = '50ms'\n{top}\n[services.api]\ncommand = '{command}'\n{rest}"));
}

/// Leaves the fixture `daemon` behind, and nothing else.
fn crash_with_a_daemon() -> i32 {
    service("", &format!("{DETACHED} daemon; exec fixture api"), "");
    let run = harness("run");
    let (daemon, api) = (up("daemon"), up("api"));
    crash(run);
    wait_until("the program to end", || !is_alive(api));
    daemon
}

fn lock_limit(pid: i32) -> u64 {
    let limits = read(format!("/proc/{pid}/limits"));
    let row = limits.lines().find(|line| line.starts_with("Max file locks")).unwrap();
    row.split_whitespace().nth(3).unwrap().parse().unwrap()
}

fn bystander_with_limit(name: &str, limit: u64) -> Job {
    let job = shell(format!("exec prlimit --locks={limit}: fixture {name}"));
    up(name);
    job
}

fn scans_of_proc(command: &str) -> usize {
    shell(format!("strace -fo trace -e trace=open,openat neo-harness {command}")).exits(0);
    read("trace").matches("\"/proc\"").count()
}

#[test]
fn one_sweep_stops_detached_descendants_even_if_they_ignore_signals() {
    world!();
    service(
        "",
        &format!("{DETACHED} polite; {DETACHED} deaf stubborn; exec fixture api stubborn"),
        "",
    );
    let run = run_script("", &format!("{DETACHED} helper; exec fixture test"));
    for name in ["polite", "deaf", "api", "helper", "test"] {
        up(name);
    }
    crash(run);
    assert_eq!(sweep_verdicts("--dry-run"), ["owned", "owned"]);
    assert_untouched("polite");
    assert_eq!(sweep_verdicts(""), ["stopped", "stopped"]);
    assert_interrupted_once("polite");
    assert_nothing_left();
}

#[test]
fn one_sweep_leaves_nothing_of_redis_postgresql_and_nginx() {
    world!(root);
    write(
        "nginx.conf",
        "pid nginx.pid; error_log stderr; events {} http { access_log off; server { listen 8080; return 200; } }",
    );
    config(
        r#"env = { PATH = "${PATH}:/usr/sbin" }
[services.redis]
command = "redis-server --port $PORT --daemonize yes --save '' --pidfile $NEO_HARNESS_TMP/redis.pid"
daemon = true
port = 6379
[services.nginx]
command = "nginx -e stderr -p $PWD -c nginx.conf"
daemon = true
port = 8080
[services.postgres]
command = """
install -d -o nobody /tmp/pg; cd /tmp/pg; bin=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1)
as_nobody='setpriv --reuid nobody --regid nogroup --clear-groups'
$as_nobody $bin/initdb --no-sync -D data && $as_nobody $bin/pg_ctl -D data -o '-k /tmp/pg -p 5432' start"""
daemon = true
ready = ["tcp:5432", "text:ready to accept"]"#,
    );
    let run = run_in_progress("");
    crash(run);
    let names: Vec<_> = living().into_iter().map(|process| process.name).collect();
    for name in ["redis-server", "nginx", "postgres"] {
        assert!(names.iter().any(|it| it == name), "{name} did not outlive the crash: {names:?}");
    }
    harness("sweep").exits(0);
    assert_nothing_left();
}

#[test]
fn limit_that_differs_by_one_is_not_signalled() {
    world!();
    let mark = lock_limit(crash_with_a_daemon());
    let _bystanders =
        [bystander_with_limit("above", mark + 1), bystander_with_limit("below", mark - 1)];
    assert_eq!(sweep_verdicts(""), ["stopped"]);
    assert_interrupted_once("daemon");
    assert_untouched("above");
    assert_untouched("below");
}

#[test]
fn id_recycled_between_the_scan_and_the_pin_is_not_signalled() {
    world!();
    let daemon = crash_with_a_daemon();
    write("trace", "");
    let slow = "strace -o trace -e trace=pidfd_open -e inject=pidfd_open:delay_enter=300ms";
    let sweeper = shell(format!("exec {slow} neo-harness sweep"));
    wait_until("the pin", || read("trace").contains(&format!("pidfd_open({daemon},")));
    send(daemon, SIGKILL);
    recycle(daemon);
    let _heir = bystander_with_limit("heir", 1000);
    assert_eq!(up("heir"), daemon);
    sweeper.exits(0);
    assert_untouched("heir");
}

/// With one key of the record changed, its processes are not signalled. With all as it was, they are.
fn depends_on(key: &str, other: &str) {
    crash_with_a_daemon();
    let original = records().remove(0);
    edit_records(|record| record[key] = other.into());
    sweep("");
    assert_untouched("daemon");
    plant(original);
    assert_eq!(sweep_verdicts(""), ["stopped"]);
    assert_interrupted_once("daemon");
}

#[test]
fn mark_of_another_entry_is_not_signalled() {
    world!();
    depends_on("entry", "/tmp/checkout/other.toml");
}

#[test]
fn mark_of_another_token_is_not_signalled() {
    world!();
    depends_on("ownershipToken", TOKEN);
}

#[test]
fn mark_of_another_nonce_is_not_signalled() {
    world!();
    depends_on("markNonce", TOKEN);
}

#[test]
fn record_from_an_earlier_boot_or_another_launchers_file_proves_no_mark() {
    world!();
    crash_with_a_daemon();
    let original = records().remove(0);
    write("state.json", json!({"children": [original]}).to_string());
    assert_eq!(sweep_verdicts("--run-state state.json"), ["dead"]);
    edit_records(|record| record["born"]["bootId"] = "earlier".into());
    assert_eq!(sweep_verdicts(""), ["dead"]);
    assert_untouched("daemon");
}

#[test]
fn mark_stays_the_same_in_every_release() {
    world!();
    crash_with_a_daemon();
    edit_records(|record| {
        (record["entry"], record["ownershipToken"]) = (ENTRY.into(), TOKEN.into());
        record["markNonce"] = "000102030405060708090a0b0c0d0e0f".into();
    });
    let _marked = bystander_with_limit("marked", 8_565_723_843_711_195_695);
    assert_eq!(sweep_verdicts(""), ["stopped"]);
    assert_interrupted_once("marked");
}

#[test]
fn live_twin_in_another_checkout_is_not_signalled() {
    world!();
    let enter = in_checkout("/tmp/twin");
    let _twin =
        shell(format!("{enter} exec neo-harness run --start '{DETACHED} twin; exec sleep 600'"));
    up("twin");
    crash_with_a_daemon();
    assert_eq!(sweep_verdicts("--all"), ["live", "stopped"]);
    assert_interrupted_once("daemon");
    assert_untouched("twin");
}

#[test]
fn sweeper_below_a_marked_shell_signals_nothing() {
    world!();
    let mark = lock_limit(crash_with_a_daemon());
    let inner =
        "trap 'echo signalled' INT; prlimit --locks=unlimited: neo-harness sweep; echo alive";
    write("inner.sh", inner);
    shell(format!("prlimit --locks={mark}: sh inner.sh"))
        .exits(0)
        .prints("live")
        .prints("alive")
        .omits("signalled");
    assert_untouched("daemon");
    assert_eq!(sweep_verdicts(""), ["stopped"]);
}

#[test]
fn stranger_that_has_the_recorded_id_does_not_hide_the_mark_and_is_not_signalled() {
    world!();
    crash_with_a_daemon();
    recycle(pid_in(&records()[0]["pgid"]));
    let stranger = bystander("stranger", "");
    let swept = sweep("");
    assert_eq!((&swept[0]["pgid"], &swept[0]["suspects"]), (&json!(stranger), &json!([])));
    assert_interrupted_once("daemon");
    assert_untouched("stranger");
}

#[test]
fn what_a_spared_daemon_starts_after_the_crash_is_only_a_suspect() {
    world!();
    let later = format!(
        "fixture cue up await=crashed exit=0; {DETACHED} far; (fixture near &); fixture child"
    );
    write("gradle.sh", later);
    let command = format!(
        "setsid -f sh gradle.sh; {DETACHED} daemon; exec fixture api await=daemon await=cue listen"
    );
    service("spare = ['gradle.sh']", &command, "port = 3000");
    let run = run_in_progress("");
    // The anchor notes that it is alive before it passes an order on.
    harness("signal api SIGCONT").exits(0);
    crash(run);
    cue("crashed");
    let [far, near, child] = ["far", "near", "child"].map(up);
    let swept = sweep("");
    let listed = |key: &str| -> Vec<_> {
        named(&json!(swept), "api")[key].as_array().unwrap().iter().map(pid_in).collect()
    };
    assert!(listed("suspects").contains(&far) && listed("suspects").contains(&near), "{swept:?}");
    assert!(listed("spared").contains(&child), "{swept:?}");
    ["far", "near", "child"].into_iter().for_each(assert_untouched);
    assert_interrupted_once("daemon");
}

#[test]
fn finite_hard_limit_leaves_no_mark_and_the_suspects_are_named() {
    world!();
    let run = shell(format!("exec prlimit --locks=1000 neo-harness run {STUBBORN_API}"));
    let api = up("api");
    assert_eq!(lock_limit(api), 1000);
    crash(run);
    let swept = sweep("");
    assert_eq!((text(&swept[0]["verdict"]), &swept[0]["suspects"]), ("mismatch", &json!([api])));
}

#[test]
fn sweep_prints_the_stop_command_that_did_not_run() {
    world!();
    let crashed = |name: &str, stop_command: &str| {
        service(
            "",
            &format!("exec fixture {name} stubborn"),
            &format!("stop_command = {stop_command}"),
        );
        let run = harness("run");
        up(name);
        run
    };
    crash(crashed("one", r#"["docker", "rm", "my db"]"#));
    harness("sweep").exits(0).prints("stop_command of api did not run").prints("docker rm 'my db'");
    crash(crashed("two", "'touch stopped && true'"));
    assert_eq!(sweep("")[0]["missedStopCommand"], "touch stopped && true");
    crash(crashed("three", "'touch stopped && true'"));
    harness("run --no-config -- true").exits(0).says("did not run").says("touch stopped");
    assert!(!exists("stopped"));

    crashed("four", "'touch stopped'").end_with(SIGKILL);
    harness("sweep").exits(0).omits("did not run");
    assert!(exists("stopped"));
}

#[test]
fn anchor_that_finished_its_stop_costs_no_scan() {
    world!();
    assert_eq!(scans_of_proc("sweep"), 0);
    run_in_progress(API).end_with(SIGKILL);
    wait_until("every process to be reaped", || {
        names_in("/proc").iter().filter(|it| it.parse::<i32>().is_ok()).count() == 2
    });
    assert_eq!(record_paths().len(), 2);
    assert_eq!(scans_of_proc("sweep"), 0);
    assert_nothing_left();
}

#[test]
fn thousand_records_cost_one_scan() {
    world!();
    let daemon = crash_with_a_daemon();
    send(daemon, SIGKILL);
    wait_until_all_gone();
    let (mut record, path) = (records().remove(0), record_paths().remove(0));
    for index in 1..1000 {
        (record["pgid"], record["markNonce"]) =
            ((4_000_000 + index).into(), format!("{index:032x}").into());
        write(path.with_file_name(format!("{index:012x}.json")), record.to_string());
    }
    assert_eq!(scans_of_proc("sweep"), 1);
    assert_nothing_left();
}

#[test]
fn library_host_stops_what_a_killed_anchor_had_adopted() {
    world!();
    service("", &format!("{DETACHED} daemon; exec fixture api await=daemon listen"), "port = 3000");
    let mut host = shell("library-host smoke.toml fixture test up await=go exit=0");
    let (daemon, _) = (up("daemon"), up("test"));
    wait_until("the daemon to be adopted", || {
        process(daemon).unwrap().parent == anchor_of(daemon).pid
    });
    send(anchor_of(daemon).pid, SIGKILL);
    cue("go");
    assert!(!host.status().success());
    assert_interrupted_once("daemon");
    assert_nothing_left();
}

/// Crashes a run that has left the spared `gradle.sh`, and the fixture `daemon`, which is stubborn.
fn crash_with_a_spared_script(script: &str, more: &str) {
    write("gradle.sh", format!("fixture cue up await=crashed exit=0; {script}"));
    let command = format!(
        "setsid -f sh gradle.sh; {DETACHED} daemon stubborn; {more} exec fixture api await=daemon await=cue listen"
    );
    service("spare = ['gradle.sh']", &command, "port = 3000\ngrace = '500ms'");
    let run = run_in_progress("");
    harness("signal api SIGCONT").exits(0);
    crash(run);
    cue("crashed");
}

#[test]
fn young_descendant_of_a_spared_daemon_stays_spared_when_its_parent_ends_during_the_sweep() {
    world!();
    crash_with_a_spared_script(
        "(fixture worker & exec fixture parent up await-stop=daemon exit=0); sleep 600",
        "",
    );
    let [_, parent, daemon] = ["worker", "parent", "daemon"].map(up);
    sweep("");
    assert!(!is_alive(parent) && !is_alive(daemon));
    assert_untouched("worker");
}

#[test]
fn spared_daemon_is_not_signalled_by_a_sweep_that_runs_out_of_descriptors() {
    world!();
    crash_with_a_spared_script(
        "exec fixture worker -- gradle.sh",
        "for i in $(seq 40); do setsid -f sleep 600; done;",
    );
    let [_, daemon] = ["worker", "daemon"].map(up);
    shell("ulimit -n 24; exec neo-harness sweep").exits(0);
    assert_untouched("worker");
    assert!(!is_alive(daemon) && living().iter().all(|it| it.name != "sleep"));
}

#[test]
fn sweeper_that_has_the_recorded_id_still_finds_the_mark() {
    world!();
    crash_with_a_daemon();
    let id = pid_in(&records()[0]["pgid"]);
    recycle(id);
    let sweeper = harness("sweep");
    assert_eq!(sweeper.pid(), id);
    sweeper.exits(0);
    assert_interrupted_once("daemon");
}

#[test]
fn without_a_mark_a_spared_daemons_child_is_spared_even_if_its_id_is_lower() {
    world!();
    write("api.sh", "trap '' INT; (sh gradle.sh &); sleep 600");
    write("gradle.sh", "echo 300 >/proc/sys/kernel/ns_last_pid; fixture worker; true");
    config(
        "grace = '50ms'\nspare = ['gradle.sh']\n[services.api]\nentry = 'api.sh'\ninterpreter = 'sh'",
    );
    recycle(5000);
    let run = shell("exec prlimit --locks=1000 neo-harness run");
    assert!(up("worker") < run.pid());
    crash(run);
    assert_eq!(sweep_verdicts(""), ["stopped"]);
    assert!(living().iter().all(|it| it.name != "sleep"));
    assert_untouched("worker");
}
