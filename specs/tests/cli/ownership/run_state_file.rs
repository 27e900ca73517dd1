//! `sweep --run-state FILE`, for what other launchers write.

use neo_harness_specs::*;

use crate::common::*;

fn child(pgid: i32) -> Value {
    json!({"pgid": pgid, "entry": ENTRY, "ownershipToken": TOKEN})
}

fn run_state(children: Value) {
    write("state.json", json!({"children": children}).to_string());
}

#[test]
fn each_record_is_judged_by_itself_and_the_file_is_removed() {
    world!();
    let legacy = json!({"pgid": marked("legacy", ""), "entry": ENTRY});
    let (stranger, stale) = (bystander("stranger", ""), marked("stale", ""));
    run_state(json!([7, legacy, child(stranger), child(4_000_000), child(stale)]));
    let verdicts = sweep_verdicts("--run-state state.json");
    assert_eq!(verdicts, ["dead", "malformed", "malformed", "mismatch", "stopped"]);
    assert_untouched("legacy");
    assert_untouched("stranger");
    assert_interrupted_once("stale");
    assert!(!exists("state.json"));
}

#[test]
fn missing_file_is_fine() {
    world!();
    assert_eq!(sweep("--run-state state.json"), [] as [Value; 0]);
}

#[test]
fn empty_json_is_nothing_to_sweep_and_is_untouched() {
    world!();
    for content in ["{}", "null", "[]", "\u{feff}{\n}\n", " [ ]\n"] {
        write("state.json", content);
        assert!(sweep("--run-state state.json").is_empty());
        assert_eq!(read("state.json"), content);
        assert_eq!(names_in("."), [".git", "state.json"]);
    }
}

#[test]
fn some_other_json_file_is_refused_and_untouched() {
    world!();
    for content in [r#"{"name": "app", "scripts": {}}"#, "[1, 2]", "3"] {
        write("package.json", content);
        harness("sweep --run-state package.json").exits(125).says("package.json");
        assert_eq!(read("package.json"), content);
        assert_eq!(names_in("."), [".git", "package.json"]);
    }
}

#[test]
fn file_that_cannot_be_parsed_is_moved_aside() {
    world!();
    write("state.json", r#"{"children": [{"pgid": 7"#);
    harness("sweep --run-state state.json").exits(0);
    assert!(!exists("state.json"));
    assert_eq!(read("state.json.malformed"), r#"{"children": [{"pgid": 7"#);
}

#[test]
fn dry_run_keeps_the_file_whatever_it_holds() {
    world!();
    run_state(json!([child(marked("stale", ""))]));
    write("broken.json", "{");
    assert_eq!(sweep_verdicts("--dry-run --run-state state.json"), ["owned"]);
    harness("sweep --dry-run --run-state broken.json").exits(0);
    assert_eq!(names_in("."), [".git", "broken.json", "state.json"]);
    assert_untouched("stale");
}

#[test]
fn file_stays_while_a_record_must_be_kept() {
    world!();
    run_state(json!([child(marked("stale", ""))]));
    let denied = without_pidfd("EPERM");
    let swept = shell(format!("{denied} sweep --run-state state.json --json"));
    assert_eq!(swept.exits(0).json()["records"][0]["verdict"], "unreadable");
    assert_untouched("stale");
    assert_eq!(sweep_verdicts("--run-state state.json"), ["stopped"]);
}

#[test]
fn file_over_16_mib_is_refused_and_untouched() {
    world!();
    run_state(json!([child(marked("stale", ""))]));
    write("state.json", read("state.json") + &" ".repeat(16 << 20));
    harness("sweep --run-state state.json").exits(125).says("16");
    assert_eq!(names_in("."), [".git", "state.json"]);
    assert_untouched("stale");
}

#[test]
fn fifo_or_directory_is_refused_and_untouched() {
    world!();
    shell("mkfifo pipe && mkdir directory").exits(0);
    for name in ["pipe", "directory"] {
        harness(format!("sweep --run-state {name}")).exits(125).says(name);
    }
    assert_eq!(names_in("."), [".git", "directory", "pipe"]);
}

#[test]
fn racing_sweeps_of_one_file_send_one_sigint_in_all() {
    world!();
    run_state(json!([child(marked("stale", "hold await=go"))]));
    let first = harness("sweep --grace 10m --run-state state.json");
    noted("stale SIGINT");
    let second = harness("sweep --grace 10m --run-state state.json");
    let_pass(300);
    cue("go");
    first.exits(0);
    second.exits(0);
    assert_interrupted_once("stale");
}

#[test]
fn file_that_cannot_be_opened_or_removed_is_an_error() {
    world!();
    run_state(json!([]));
    harness("sweep --run-state state.json/below").exits(125);
    shell("mount --bind state.json state.json").exits(0);
    harness("sweep --run-state state.json").exits(125).says("state.json");
}

#[test]
fn file_of_exactly_16_mib_is_read() {
    world!();
    let empty = r#"{"children": []}"#;
    write("state.json", " ".repeat((16 << 20) - empty.len()) + empty);
    sweep("--run-state state.json");
    assert_eq!(names_in("."), [".git"]);
}

#[test]
fn only_a_file_with_something_like_a_record_is_removed_and_no_other_is_lost() {
    world!();
    for legacy in [json!({"entry": "daemon.mjs"}), json!({"pgid": 7001})] {
        run_state(json!([legacy]));
        sweep("--run-state state.json");
        assert_eq!(names_in("."), [".git"]);
    }
    for name in ["first", "second"] {
        run_state(json!([{"name": name}]));
        sweep("--run-state state.json");
    }
    assert!(read("state.json.malformed.1").contains("first"));
    assert!(read("state.json.malformed").contains("second"));
}
