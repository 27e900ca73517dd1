//! What a sweep makes of each record.

use std::fs::File;
use std::time::{Duration, Instant, SystemTime};

use neo_harness_specs::*;

use crate::common::*;

/// A record that is proven is stopped although these are beside it, and all are cleared.
#[track_caller]
fn all_are_malformed(bad_records: &[impl ToString]) {
    for record in bad_records {
        plant(record.to_string());
    }
    plant(record_for(marked("good", "")));
    let mut expected = vec!["malformed"; bad_records.len()];
    expected.push("stopped");
    assert_eq!(sweep_verdicts("--all"), expected);
    assert_interrupted_once("good");
    assert_eq!(run_directories(), [""; 0]);
}

#[test]
fn exact_identity_is_stopped_and_its_record_cleared() {
    world!();
    let pgid = marked("stale", "");
    plant(record_for(pgid));
    let report = harness("sweep --json --grace 10m").exits(0).json();
    assert_eq!(report["version"], 1);
    let record = &report["records"][0];
    let keys = ["pgid", "entry", "verdict", "forced", "survivors", "suspects"];
    let values = json!(keys.map(|key| &record[key]));
    assert_eq!(values, json!([pgid, ENTRY, "stopped", false, [], []]));
    assert_interrupted_once("stale");
    assert_nothing_left();
}

#[test]
fn sigkill_comes_only_after_sigint_and_the_grace_period() {
    world!();
    plant(record_for(marked("stale", "stubborn")));
    let started = Instant::now();
    assert_eq!(sweep("--grace 700ms")[0]["forced"], true);
    assert!(started.elapsed() >= Duration::from_millis(700));
    assert_interrupted_once("stale");
}

#[test]
fn proven_leaders_group_and_descendants_are_stopped_with_it() {
    world!();
    let children = "(fixture member &); setsid fixture detached stubborn &";
    let leader = format!("fixture leader -- {ENTRY} {}", owner_argument(TOKEN));
    let _group = shell(format!("{children} exec {leader}"));
    let [leader, ..] = ["leader", "member", "detached"].map(up);
    plant(record_for(leader));
    assert_eq!(sweep_verdicts("--grace 500ms"), ["stopped"]);
    assert_interrupted_once("member");
    assert_nothing_left();
}

#[test]
fn fork_storm_with_no_anchor_above_it_is_swept_whole() {
    world!();
    plant(record_for(marked("storm", "hold storm=1500 stubborn")));
    assert_eq!(sweep_verdicts("--grace 50ms"), ["stopped"]);
    assert_nothing_left();
}

#[test]
fn leaderless_group_is_stopped_when_a_member_is_marked() {
    world!();
    let owner = owner_argument(TOKEN);
    let group = shell(format!("fixture member -- {ENTRY} {owner} & fixture plain &"));
    plant(record_for(group.pid()));
    group.exits(0);
    let _ = ["member", "plain"].map(up);
    assert_eq!(sweep_verdicts(""), ["stopped"]);
    assert_interrupted_once("member");
    assert_interrupted_once("plain");
}

#[test]
fn marked_program_is_swept_after_launcher_and_anchor_were_both_killed() {
    world!();
    script("daemon", r#"exec fixture api stubborn -- "$0" "$1""#);
    let run = harness("run --entry daemon");
    kill_together(&[run.pid(), anchor_of(up("api")).pid]);
    assert_eq!(sweep_verdicts("--grace 100ms"), ["stopped"]);
    assert_nothing_left();
}

#[test]
fn unmarked_program_gets_its_stop_signal_when_launcher_and_then_anchor_are_killed() {
    world!();
    let run = harness(format!("run {API}"));
    let anchor = anchor_of(up("api")).pid;
    freeze(run.pid());
    freeze(anchor);
    kill_together(&[run.pid()]);
    kill_together(&[anchor]);
    wait_until_all_gone();
    assert_interrupted_once("api");
    assert_eq!(sweep_verdicts(""), ["dead"]);
}

/// The kernel repeats the parent-death signal for each thread that dies as the program's parent.
/// That is one of the launcher's two threads or both, by the order in which they end.
#[test]
fn unmarked_program_gets_its_stop_signal_again_when_anchor_and_then_launcher_are_killed() {
    world!();
    let run = harness("run --start 'exec fixture api hold hold'");
    let anchor = anchor_of(up("api")).pid;
    freeze(run.pid());
    kill_together(&[anchor]);
    noted("api SIGINT");
    kill_together(&[run.pid()]);
    wait_until_all_gone();
    let received = signals("api");
    assert!(received == ["SIGINT"; 2] || received == ["SIGINT"; 3], "{received:?}");
    assert_eq!(sweep_verdicts(""), ["dead"]);
}

#[test]
fn unmarked_leaderless_members_are_named_as_suspects_and_not_signalled() {
    world!();
    let run = harness("run --start 'prlimit --locks=unlimited: fixture worker & exec fixture api'");
    let (worker, api) = (up("worker"), up("api"));
    kill_together(&[run.pid(), anchor_of(api).pid, api]);
    let swept = sweep("");
    assert_eq!(verdicts_in(&swept), ["mismatch"]);
    assert_eq!(swept[0]["suspects"], json!([worker]));
    assert_untouched("worker");
    assert_only_left(&[worker]);
}

#[test]
fn real_redis_which_overwrites_its_argv_is_swept() {
    world!();
    let redis = "--start 'exec redis-server --port 6400 --save \"\"' --ready tcp:6400";
    abandon("last", &format!("{redis} --start 'exec fixture last'"));
    shell("redis-cli -p 6400 ping").exits(0).prints("PONG");
    let swept = sweep("");
    assert_eq!(verdicts_in(&swept), ["stopped", "stopped"]);
    assert!(swept.iter().all(|record| record["forced"] == false));
    assert_nothing_left();
}

#[test]
fn suspended_anchor_is_woken_to_stop_its_own_tree() {
    world!();
    send(anchor_of(abandon("api", API)).pid, SIGSTOP);
    assert_eq!(sweep("--grace 10m")[0]["forced"], false);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn anchor_that_had_to_force_is_reported_as_forced() {
    world!();
    abandon("api", &format!("--grace 100ms {STUBBORN_API}"));
    assert_eq!(sweep("")[0]["forced"], true);
    assert_nothing_left();
}

#[test]
fn grace_flag_bounds_the_stop_of_an_abandoned_run() {
    world!();
    abandon("api", &format!("--grace 10m {STUBBORN_API}"));
    assert_eq!(sweep("--grace 100ms")[0]["forced"], true);
    assert_nothing_left();
}

#[test]
fn dead_group_is_cleared() {
    world!();
    plant(record_for(4_000_000));
    let zombie = shell("true");
    wait_for_state(zombie.pid(), 'Z');
    plant(record_for(zombie.pid()));
    assert_eq!(sweep_verdicts(""), ["dead", "dead"]);
    assert_nothing_left();
}

#[test]
fn zombie_leader_with_living_threads_is_not_taken_for_dead() {
    world!();
    let leader = marked("headless", "headless");
    wait_for_state(leader, 'Z');
    plant(record_for(leader));
    assert_eq!(sweep_verdicts("--grace 100ms"), ["stopped"]);
    assert_nothing_left();
}

#[test]
fn record_that_cannot_be_parsed_does_not_spoil_a_good_one() {
    world!();
    let whole = record_for(marked("named", "")).to_string();
    all_are_malformed(&["", "{", "[]", "null", "\0\0\0", &whole[..whole.len() - 1]]);
    assert_untouched("named");
}

#[test]
fn legacy_record_with_no_token_signals_nothing() {
    world!();
    let pgid = marked("named", "");
    all_are_malformed(&[
        json!({"version": 1, "pgid": pgid, "entry": ENTRY}),
        json!({"pgid": pgid, "match": "daemons/orchestrator/daemon.mjs"}),
        record_with(pgid, "ownershipToken", Value::Null),
    ]);
    assert_untouched("named");
}

#[test]
fn relative_entry_or_empty_or_spaced_token_signals_nothing_even_if_it_matches() {
    world!();
    let pairs = [("daemon.mjs", TOKEN), ("", TOKEN), (ENTRY, ""), (ENTRY, "a b")];
    let names = ["relative", "no-entry", "no-token", "spaced"];
    let matching = names.iter().zip(pairs).map(|(name, (entry, token))| {
        let pgid = bystander_with(name, "", &[entry, &owner_argument(token)]);
        json!({"version": 1, "pgid": pgid, "entry": entry, "ownershipToken": token})
    });
    all_are_malformed(&matching.collect::<Vec<_>>());
    names.into_iter().for_each(assert_untouched);
}

#[test]
fn pgid_that_is_not_an_integer_in_range_signals_nothing() {
    world!();
    let pgid = i64::from(marked("named", ""));
    let (wraps, fraction) = (pgid + (1 << 32), pgid as f64 + 0.5);
    let ids =
        json!([0, 1, -1, -pgid, 1_i64 << 31, wraps, fraction, pgid.to_string(), null, [pgid]]);
    all_are_malformed(&items(&ids).iter().cloned().map(record_for).collect::<Vec<_>>());
    assert_untouched("named");
}

#[test]
fn record_of_the_sweepers_own_group_is_malformed() {
    world!();
    let sweeper =
        "(fixture wait await=go exit=0; neo-harness sweep --json > swept.json; fixture done) &";
    let owner = owner_argument(TOKEN);
    let _group = shell(format!("{sweeper} exec fixture leader -- {ENTRY} {owner}"));
    plant(record_for(up("leader")));
    cue("go");
    up("done");
    assert_eq!(read_json("swept.json")["records"][0]["verdict"], "malformed");
    assert_untouched("leader");
}

#[test]
fn sweep_inside_an_abandoned_run_calls_it_live() {
    world!();
    let inside =
        "fixture api up await=go exit=0; neo-harness sweep --json > swept.json; fixture done";
    abandon("api", &format!("--start '{inside}'"));
    cue("go");
    assert_untouched("done");
    assert_eq!(read_json("swept.json")["records"][0]["verdict"], "live");
    assert_eq!(sweep_verdicts(""), ["stopped"]);
}

#[test]
fn record_of_another_host_namespace_or_format_is_kept_and_not_signalled() {
    world!();
    abandon("api", API);
    let original = records().remove(0);
    for (key, value) in [
        ("/born/host", json!("another-host")),
        ("/born/pidNamespace", json!(1)),
        ("/born/initStartTime", json!(1)),
        ("/version", json!(2)),
    ] {
        edit_records(|record| {
            *record = original.clone();
            *record.pointer_mut(key).unwrap() = value.clone();
            if key == "/born/host" {
                record["born"]["bootId"] = "another-boot".into();
            }
        });
        assert_eq!(sweep_verdicts("--all"), ["foreign"], "{key}");
        assert_untouched("api");
    }
    edit_records(|record| *record = original.clone());
    assert_eq!(sweep_verdicts(""), ["stopped"]);
}

#[test]
fn foreign_record_is_pruned_after_seven_days() {
    world!();
    let pgid = marked("named", "");
    let [young, old] = [6, 8].map(|days| {
        let path = plant(record_with(pgid, "version", 2));
        let then = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
        File::open(&path).unwrap().set_modified(then).unwrap();
        path
    });
    sweep("--all");
    assert!(exists(young) && !exists(old));
    assert_untouched("named");
}
