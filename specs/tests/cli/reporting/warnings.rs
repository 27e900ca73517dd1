//! A run that passes with a warning.

use neo_harness_specs::*;

use crate::common::*;

const ODD: &str = "--start 'exec fixture api listen hold exit=66' --name api --port 3000";

#[track_caller]
fn assert_every_report_has(words: &str, arguments: &str) {
    write("summary.md", "");
    let reports = "--report report.json --junit junit.xml --html page.html --events events";
    let actions = "GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=summary.md";
    shell(format!("{actions} neo-harness run {reports} {arguments}")).exits(0);
    for file in ["report.json", "junit.xml", "page.html", "summary.md"] {
        assert!(read(file).contains(words), "{file} lacks {words:?}");
    }
    assert!(!read("junit.xml").contains("<error"));
}

#[test]
fn every_report_has_it() {
    world!();
    assert_every_report_has("status 66", &format!("{ODD} -- true"));
    assert!(read_json_lines("events").iter().any(|event| event["event"] == "warning"));
    assert_every_report_has("leaked", "--test 'sleep 600 &'");
    assert_every_report_has("SIGKILL", &format!("--grace 50ms {STUBBORN_API} -- true"));
    abandon("crashed", "-- fixture crashed");
    assert_every_report_has("which a crashed run left", "-- true");
}

#[test]
fn logs_are_kept_only_after_a_warning() {
    world!();
    passes(&format!("--report report.json {API}")).omits("kept");
    assert_eq!(read_json("report.json")["warnings"], json!([]));
    harness("logs --last").exits(125);
    passes(&format!("--report report.json {ODD}")).says("are kept in");
    assert_eq!(read(text(&reported("api")["log"])), "api is up\n");
    detach(ODD);
    assert!(harness("down --json").exits(0).json()["logs"].is_string());
}

#[test]
fn warning_of_an_exec_keeps_the_logs_of_its_run() {
    world!();
    detach(API);
    harness("exec -- sh -c 'sleep 600 &'").exits(0).says("leaked");
    harness("down").exits(0).says("are kept in");
}
