//! The sweep's flags and scope, and sweeps that race.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn dry_run_says_owned_and_changes_nothing() {
    world!();
    plant(record_for(marked("stale", "")));
    plant(record_for(4_000_000));
    plant("{");
    assert_eq!(sweep_verdicts("--dry-run"), ["dead", "malformed", "owned"]);
    assert_eq!(record_paths().len(), 3);
    assert_untouched("stale");
    assert_eq!(sweep_verdicts(""), ["dead", "malformed", "stopped"]);
}

#[test]
fn sweep_leaves_other_checkouts_alone_unless_all_is_given() {
    world!();
    in_checkout("/tmp/sibling");
    plant(record_with(marked("theirs", ""), "root", "/tmp/sibling"));
    plant(record_with(marked("homeless", ""), "root", "/tmp/deleted"));
    plant("{");
    assert_eq!(sweep_verdicts(""), ["malformed", "stopped"]);
    assert_interrupted_once("homeless");
    assert_untouched("theirs");
    assert_eq!(sweep_verdicts("--all"), ["stopped"]);
    assert_interrupted_once("theirs");
}

#[test]
fn plain_output_gives_each_record_its_verdict() {
    world!();
    let (stale, stranger) = (marked("stale", ""), bystander("stranger", ""));
    plant(record_for(stale));
    plant(record_for(stranger));
    let swept = harness("sweep 2>&1").exits(0);
    swept.prints("stopped").prints(stale).prints(ENTRY);
    swept.prints("mismatch").prints(stranger);
}

#[test]
fn sweep_with_no_state_directory_finds_nothing() {
    world!();
    assert_eq!(sweep("--all"), [] as [Value; 0]);
}

#[test]
fn every_run_and_up_sweeps_first() {
    world!();
    for (name, verb, test) in [("first", "run", "-- true"), ("second", "up", "")] {
        abandon(name, &format!("--start 'exec fixture {name} listen' --port 3000"));
        harness(format!("{verb} {API} {test}")).exits(0);
        assert_interrupted_once(name);
    }
}

#[test]
fn racing_sweeps_send_one_sigint_in_all() {
    world!();
    plant(record_for(marked("stale", "hold sleep=200")));
    for sweeper in [(); 4].map(|()| harness("sweep --json")) {
        sweeper.exits(0).omits("\"live\"");
    }
    assert_interrupted_once("stale");
    assert_nothing_left();
}

#[test]
fn sweep_that_meets_an_anchor_already_stopping_adds_no_sigint() {
    world!();
    let run = harness("run --grace 10m --start 'exec fixture api hold await=go'");
    up("api");
    run.end_with(SIGKILL);
    noted("api SIGINT");
    let mut sweeper = harness("sweep");
    let_pass(200);
    assert!(sweeper.is_running());
    cue("go");
    sweeper.exits(0);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn run_that_starts_during_a_sweep_waits_for_its_port_and_passes() {
    world!();
    abandon("old", "--grace 10m --start 'exec fixture old listen hold await=go' --port 3000");
    let sweeper = harness("sweep");
    noted("old SIGINT");
    let run = harness(format!("run {API} {PASSING_TEST}"));
    let_pass(200);
    cue("go");
    run.exits(0);
    sweeper.exits(0);
    assert_order(&["old exits", "api started", "test exits"]);
    assert_interrupted_once("old");
}

#[test]
fn killed_sweeper_leaves_the_record_for_the_next() {
    world!();
    plant(record_for(marked("stale", "stubborn")));
    let sweeper = harness("sweep --grace 10m");
    noted("stale SIGINT");
    sweeper.end_with(SIGKILL);
    assert_eq!(sweep_verdicts("--grace 50ms"), ["stopped"]);
    assert_nothing_left();
}

#[test]
fn sweep_gives_an_anchor_the_time_for_its_stop_command() {
    world!();
    abandon("api", "--grace 100ms --start 'fixture api' --stop-command 'sleep 1.5; touch cleaned'");
    assert_eq!(sweep_verdicts(""), ["stopped"]);
    assert!(exists("cleaned"));
}

#[test]
fn opening_sweep_leaves_other_checkouts_alone() {
    world!();
    abandon("api", "--start 'fixture api'");
    shell(format!("{} neo-harness run -- true", in_checkout("/tmp/sibling"))).exits(0);
    assert_untouched("api");
}

#[test]
fn sweep_of_hundreds_of_records_judges_and_clears_each() {
    world!();
    (0..300).for_each(|number| drop(plant(record_for(4_000_000 + number))));
    assert_eq!(sweep_verdicts(""), ["dead"; 300]);
    assert_nothing_left();
}

#[test]
fn stalled_sweeper_holds_the_next_one_up_only_for_a_while() {
    world!();
    let record = std::fs::File::open(plant(record_for(marked("stale", "")))).unwrap();
    record.lock().unwrap();
    assert_eq!(sweep_verdicts("--grace 100ms"), ["stopped"]);
    assert_nothing_left();
}

#[test]
fn unnamed_run_directory_is_removed_only_when_old_and_unlocked() {
    world!();
    let names = ["new-00000000000a", "new-00000000000b", "new-00000000000c"];
    let [young, locked, abandoned] = names;
    let make = format!("mkdir {young} {locked} {abandoned}; touch -d -1hour {locked} {abandoned}");
    shell(format!("umask 077; mkdir {STATE}; cd {STATE}; {make}")).exits(0);
    let lock = std::fs::File::open(format!("{STATE}/{locked}")).unwrap();
    lock.lock().unwrap();
    sweep("");
    assert_eq!(names_in(STATE), [young, locked]);
}

/// A sweep for which opening this path fails.
fn sweep_failing_at(path: &std::path::Path, error: &str) -> Job {
    let fault = format!("-P {} -e trace=/open -e inject=/open:error={error}", path.display());
    shell(format!("strace -fo /dev/null {fault} neo-harness sweep --json"))
}

#[test]
fn run_or_record_that_another_sweep_has_just_removed_is_passed_over() {
    world!();
    let record = plant(record_for(4_000_000));
    for vanished in [record.parent().unwrap(), &record] {
        assert_eq!(sweep_failing_at(vanished, "ENOENT").exits(0).json()["records"], json!([]));
    }
    assert_eq!(sweep_verdicts(""), ["dead"]);
}

#[test]
fn run_that_cannot_be_listed_fails_the_sweep_and_keeps_its_records() {
    world!();
    let record = plant(record_for(marked("stale", "")));
    let run = record.parent().unwrap();
    sweep_failing_at(run, "EIO").exits(125).says(run.display()).says("Input/output error");
    assert_untouched("stale");
    assert_eq!(sweep_verdicts(""), ["stopped"]);
}

/// Crashes a run with its anchor, and returns the server that outlives them. The limit leaves no room
/// for a mark.
fn leave_a_suspect() -> i32 {
    let run = shell(format!("exec prlimit --locks=1000 neo-harness run {STUBBORN_API}"));
    let api = up("api");
    kill_together(&[run.pid(), anchor_of(api).pid]);
    api
}

#[test]
fn run_that_is_refused_after_its_sweep_still_names_the_suspects() {
    world!();
    let suspect = leave_a_suspect();
    write("file", "");
    let run = harness("run --log-dir file/logs --start true --oneshot -- true");
    run.exits(125).says("file/logs").says(format!("[{suspect}] may be left"));
    assert_only_left(&[suspect]);
}

#[test]
fn library_names_the_suspects_of_its_sweep() {
    world!();
    let suspect = leave_a_suspect();
    config("[services.web]\ncommand = 'exec fixture web listen'\nport = 'auto'");
    let host = shell("library-host smoke.toml true");
    host.exits(0).says(format!("[{suspect}] may be left"));
    assert_only_left(&[suspect]);
}
