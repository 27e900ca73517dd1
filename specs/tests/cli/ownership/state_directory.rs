//! A state directory that is unsafe, broken or holds odd things.

use std::os::unix::fs::symlink;

use neo_harness_specs::*;

use crate::common::*;

/// With this record in place of a real one, a sweep still stops a proven process and clears the run.
#[track_caller]
fn is_malformed_and_spoils_nothing() {
    plant(record_for(marked("good", "")));
    assert_eq!(sweep_verdicts("--all"), ["malformed", "stopped"]);
    assert_eq!(run_directories(), [""; 0]);
}

#[test]
fn default_state_directory_is_per_user_and_private() {
    world!();
    let run = shell(
        "unset NEO_HARNESS_STATE_DIR; umask 0; neo-harness run -- printenv NEO_HARNESS_STATE_DIR",
    );
    run.exits(0).prints_lines(&["/tmp/neo-harness-0"]);
    assert_eq!(mode("/tmp/neo-harness-0"), 0o700);
}

#[test]
fn symlinked_state_directory_is_refused() {
    world!();
    shell(format!("mkdir -m 700 /tmp/target && ln -s /tmp/target {STATE}")).exits(0);
    for spelling in ["", "/", "/."] {
        refused(&format!("--state-dir {STATE}{spelling} {API}")).says(STATE);
    }
    harness("sweep").exits(125).says(STATE);
    assert_eq!(names_in("/tmp/target"), [""; 0]);
}

#[test]
fn state_directory_that_others_can_write_is_refused() {
    world!();
    plant(record_for(marked("named", "")));
    for mode in ["770", "707", "1777"] {
        shell(format!("chmod {mode} {STATE}")).exits(0);
        refused(API).says(STATE);
        harness("sweep").exits(125).says(STATE);
    }
    assert_untouched("named");
    shell(format!("chmod 700 {STATE}")).exits(0);
    assert_eq!(sweep_verdicts(""), ["stopped"]);
}

#[test]
fn read_only_state_directory_is_refused() {
    world!();
    mount_tmpfs(STATE, "mode=700,ro");
    refused(API).says(STATE);
}

#[test]
fn full_state_directory_is_refused() {
    world!();
    mount_tmpfs(STATE, "mode=700,size=16k");
    shell(format!("cat /dev/zero > {STATE}/filler")).exits(1);
    refused(API).says(STATE);
    assert_nothing_left();
}

#[test]
fn state_directory_that_fills_at_any_point_leaks_nothing() {
    world!();
    holds_under_each_limit((1..12).chain([100]), |inodes| {
        mount_tmpfs(STATE, &format!("mode=700,nr_inodes={inodes}"));
        format!("exec neo-harness run {API} -- true")
    });
}

#[test]
fn read_only_log_directory_is_refused() {
    world!();
    mount_tmpfs("logs", "ro");
    refused(&format!("--log-dir logs {API}")).says("logs");
}

#[test]
fn full_log_directory_is_reported_and_the_service_goes_on() {
    world!();
    mount_tmpfs("logs", "size=16k");
    let service = "--start 'exec fixture api spew=1000000' --name api --ready 'text:is up'";
    let mut run = harness(format!("run --log-dir logs {service} {PASSING_TEST}"));
    run.status();
    run.output().says("api").says("No space left");
    assert_order(&["test exits", "api SIGINT"]);
    assert_nothing_left();
}

#[test]
fn state_directory_deleted_during_a_run_leaks_nothing() {
    world!();
    harness(format!("run {API} --test 'rm -r {STATE}; exit 3'")).exits(3);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn state_directory_deleted_before_the_next_spawn_starts_nothing_unrecorded() {
    world!();
    let recorded = "test -e $NEO_HARNESS_STATE_DIR/run-*/$NEO_HARNESS_SPAWN.json";
    let mut run =
        harness(format!("run {API} --start 'rm -r {STATE}' --oneshot --test '{recorded}'"));
    assert!(matches!(run.status().code(), Some(0 | 125)));
    assert_nothing_left();
    assert_interrupted_once("api");
}

#[test]
fn record_that_is_a_fifo_is_malformed() {
    world!();
    shell(format!("mkfifo {}", vacant_record_path().display())).exits(0);
    is_malformed_and_spoils_nothing();
}

#[test]
fn record_that_is_a_directory_is_malformed() {
    world!();
    write(vacant_record_path().join("file"), "");
    is_malformed_and_spoils_nothing();
}

#[test]
fn record_that_is_a_symlink_is_not_followed() {
    world!();
    write("outside.json", record_for(marked("named", "")).to_string());
    symlink("/tmp/checkout/outside.json", vacant_record_path()).unwrap();
    is_malformed_and_spoils_nothing();
    assert!(exists("outside.json"));
    assert_untouched("named");
}

#[test]
fn huge_record_is_malformed() {
    world!();
    shell(format!("truncate -s 100G {}", vacant_record_path().display())).exits(0);
    is_malformed_and_spoils_nothing();
}

#[test]
fn deeply_nested_record_is_malformed() {
    world!();
    plant(format!("{{\"pgid\":{}{}}}", "[".repeat(20_000), "]".repeat(20_000)));
    is_malformed_and_spoils_nothing();
}

#[test]
fn nothing_in_run_state_makes_a_sweep_touch_a_file_outside_it() {
    world!();
    write("keep/precious.json", "{");
    let mut record = record_for(marked("stale", ""));
    for key in ["run", "spawn", "name"] {
        record[key] = "../../checkout/keep/precious".into();
    }
    let run = plant(record).parent().unwrap().to_owned();
    symlink("/tmp/checkout/keep", run.join("tmp")).unwrap();
    symlink("/tmp/checkout/keep/precious.json", run.join("journal.jsonl")).unwrap();
    for name in ["run-00000000beef", "new-00000000beef", "logs-00000000beef"] {
        symlink("/tmp/checkout/keep", format!("{STATE}/{name}")).unwrap();
    }
    sweep("--all");
    assert!(!exists(run));
    assert_eq!(names_in("keep"), ["precious.json"]);
    assert_eq!(read("keep/precious.json"), "{");
}

#[test]
fn sweep_leaves_other_files_in_the_state_directory_alone() {
    world!();
    plant("{");
    let mine = ["notes.json", "run-books/list.json"].map(|name| format!("{STATE}/{name}"));
    mine.iter().for_each(|path| write(path, "{"));
    assert_eq!(sweep_verdicts("--all"), ["malformed"]);
    assert!(mine.iter().all(exists));
}

#[test]
fn record_of_an_earlier_boot_is_dead_even_if_it_matches() {
    world!();
    abandon("api", API);
    let original = records().remove(0);
    edit_records(|record| record["born"]["bootId"] = "11111111-2222-3333-4444-555555555555".into());
    assert_eq!(sweep_verdicts(""), ["dead"]);
    assert_eq!(records().len(), 0);
    assert_untouched("api");
    plant(original);
    assert_eq!(sweep_verdicts(""), ["stopped"]);
}

#[test]
fn record_in_a_run_directory_that_others_can_write_aims_no_sweep() {
    world!();
    let record = plant(record_for(marked("stale", "")));
    let run = record.parent().unwrap().display();
    shell(format!("chmod 777 {run}")).exits(0);
    assert_eq!(sweep(""), [] as [Value; 0]);
    assert_untouched("stale");
    shell(format!("chmod 700 {run}")).exits(0);
    assert_eq!(sweep_verdicts(""), ["stopped"]);
}
