//! `--report`, `--junit`, `--events` and GitHub Actions.

use neo_harness_specs::*;

use crate::common::*;

const REPORTS: &str = "--report report.json --junit junit.xml";
const IN_GITHUB: &str = "GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=summary.md";

/// How many failures and errors the JUnit file holds. It must be well-formed.
#[track_caller]
fn junit_problems() -> u64 {
    let count = shell("xmllint --xpath 'count(//failure | //error)' junit.xml");
    count.exits(0).json().as_u64().unwrap()
}

#[test]
fn report_of_a_pass_describes_the_run() {
    world!();
    let run = harness(format!("run {REPORTS} {API} -- printenv NEO_HARNESS_RUN")).exits(0);
    assert_outcome("passed", 0);
    let (report, api) = (read_json("report.json"), reported("api"));
    assert_eq!(report["version"], 1);
    assert_eq!(report["run"], run.stdout.trim());
    assert_eq!(report["test"]["exitCode"], 0);
    assert_eq!(report["test"]["leaked"], json!([]));
    assert!(api["readyMs"].is_number());
    let facts = ["port", "reused", "forced", "survivors"].map(|key| &api[key]);
    assert_eq!(json!(facts), json!([3000, false, false, []]));
    assert_eq!(junit_problems(), 0);
    assert!(read("junit.xml").contains("api"));
}

#[test]
fn reports_are_written_however_the_run_ends() {
    world!();
    for (arguments, outcome, status) in [
        ("--test 'exit 3'", "failed", 3),
        ("--timeout 50ms -- sleep 600", "timeout", 124),
        ("--start false --port 3000 -- true", "error", 125),
    ] {
        harness(format!("run {REPORTS} {arguments}")).exits(status);
        assert_outcome(outcome, status);
        assert!(junit_problems() > 0, "{outcome}");
    }
    run_in_progress(REPORTS).end_with(SIGTERM);
    assert_outcome("cancelled", 143);
    assert!(junit_problems() > 0);
}

#[test]
fn killed_run_leaves_no_old_pass() {
    world!();
    harness(format!("run {REPORTS} -- true")).exits(0);
    run_in_progress(REPORTS).end_with(SIGKILL);
    assert_eq!(read_json("report.json")["outcome"], "error");
    assert!(junit_problems() > 0);
}

#[test]
fn config_error_leaves_no_old_pass() {
    world!();
    passes(REPORTS);
    config("graec = 1");
    harness(format!("run {REPORTS} -- true")).exits(125);
    assert_outcome("error", 125);
    assert!(junit_problems() > 0);
}

#[test]
fn report_that_cannot_be_written_starts_nothing() {
    world!();
    write("file", "");
    for flag in ["--report", "--junit", "--events", "--html", "--log-dir"] {
        refused(&format!("{flag} file/below {API}")).says("file/below");
    }
}

#[test]
fn report_that_cannot_be_written_at_the_end_is_no_pass() {
    world!();
    harness("run --report report.json --test 'rm report.json; mkdir report.json'")
        .exits(125)
        .says("report.json");
    assert!(std::path::Path::new("report.json").is_dir());
}

/// The JSON report and the last event both say that the run ended in an error.
#[track_caller]
fn assert_error_with_cause(cause: &str) {
    assert_outcome("error", 125);
    let errors = read_json("report.json")["errors"].to_string();
    assert!(errors.contains(cause), "{errors}");
    let last = read_json_lines("events").pop().unwrap();
    assert_eq!((text(&last["event"]), text(&last["outcome"])), ("run_ended", "error"));
}

#[test]
fn report_that_fails_at_the_end_fails_the_others_too() {
    world!();
    let test = "--test 'rm junit.xml; mkdir junit.xml'";
    harness(format!("run {REPORTS} --events events {test}")).exits(125);
    assert_error_with_cause("junit.xml");
    harness("run --report report.json --events events --junit /dev/full -- true").exits(125);
    assert_error_with_cause("/dev/full");
    harness("run --report report.json --events /dev/full -- true").exits(125);
    assert_outcome("error", 125);
}

#[test]
fn down_tells_of_a_report_that_could_not_be_written() {
    world!();
    detach(&format!("{REPORTS} --events events {API}"));
    shell("rm junit.xml; mkdir junit.xml").exits(0);
    harness("down").exits(125).says("junit.xml");
    assert_error_with_cause("junit.xml");
}

#[test]
fn up_that_cannot_print_its_variables_leaves_nothing_and_reports_no_pass() {
    world!();
    let slow = "--start 'exec fixture api hold sleep=200' --ready text:up";
    harness(format!("up {REPORTS} --events events {slow} >/dev/full")).exits(125).says("stdout");
    assert_nothing_left();
    assert_error_with_cause("hand the run over");
}

#[test]
fn usage_error_leaves_no_old_pass_and_touches_no_other_file() {
    world!();
    passes(&format!("{REPORTS} --events events"));
    harness(format!("run {REPORTS} --events events --timeout 5x -- true")).exits(125);
    assert_error_with_cause("5x");
    assert!(junit_problems() > 0);
    write("mine", "precious");
    harness("run my-test --report mine").exits(125);
    assert_eq!(read("mine"), "precious");
}

#[test]
fn two_reports_may_share_a_stream_but_not_a_file() {
    world!();
    refused(&format!("--report same --junit ./same {API}")).says("named twice");
    passes("--report /dev/stdout --junit /dev/stdout").prints("outcome").prints("<testsuites");
}

#[test]
fn service_output_cannot_break_the_xml() {
    world!();
    write("noise", b"]]></failure><a b=\"&\x00\x01\x1b[31m\xff\xef\xbf\xbe needle\n");
    fails_before_the_test("--junit junit.xml --start 'cat noise' --port 3000");
    assert!(junit_problems() > 0);
    assert!(read("junit.xml").contains("needle"));
}

#[test]
fn events_tell_the_run_in_order() {
    world!();
    passes(&format!("--events events.jsonl {API}"));
    let events = read_json_lines("events.jsonl");
    let mut names = events.iter().map(|event| text(&event["event"]));
    for expected in [
        "run_started",
        "spawned",
        "service_ready",
        "spawned",
        "exited",
        "stopping",
        "stopped",
        "run_ended",
    ] {
        assert!(names.any(|name| name == expected), "{expected} in {events:#?}");
    }
    assert_eq!(names.next(), None);
    for event in &events {
        assert_eq!(event["run"], events[0]["run"]);
        for key in ["version", "time", "spawn", "parent"] {
            assert!(event.get(key).is_some(), "{key} in {event}");
        }
    }
}

#[test]
fn events_are_written_as_they_happen_and_carry_no_token_or_variable() {
    world!();
    api_config("env = { KEY = 'hunter2' }", "ready = 'http://localhost:3000/?key=${KEY}'");
    let run = run_in_progress("--events events.jsonl");
    wait_until("the event", || read("events.jsonl").contains("service_ready"));
    let records = records();
    run.end_with(SIGINT);
    let events = read("events.jsonl");
    assert!(events.contains("cancelled") && !events.contains("hunter2"), "{events}");
    for record in records {
        assert!(events.contains(text(&record["spawn"])));
        assert!(!events.contains(text(&record["ownershipToken"])));
    }
}

#[test]
fn events_of_a_failure_carry_no_variable() {
    world!();
    let service = "command = ['sh', '-c', 'echo $0; exec sleep 600', '${KEY}']";
    let probe = "ready = 'http://localhost:3000/?key=${KEY}'";
    config(&format!("[services.api]\n{service}\n{probe}"));
    shell("KEY=hunter2 neo-harness run --ready-timeout 200ms --events events.jsonl -- true")
        .exits(125);
    let events = read("events.jsonl");
    assert!(events.contains("failure") && !events.contains("hunter2"), "{events}");
}

#[test]
fn failure_in_github_actions_is_annotated_and_summarised() {
    world!();
    write("summary.md", "earlier step\n");
    let run = "neo-harness run --start false --name backend --port 3000 -- true 2>&1";
    let shown = shell(format!("{IN_GITHUB} {run}")).exits(125).stdout;
    let annotation = shown.lines().find(|line| line.starts_with("::error"));
    assert!(annotation.unwrap().contains("backend"));
    let summary = read("summary.md");
    assert!(summary.starts_with("earlier step\n") && summary.contains("backend"));
    shell(run).exits(125).omits("::error");
}

#[test]
fn pass_in_github_actions_is_summarised_and_leaves_stdout_to_the_test() {
    world!();
    let run = shell(format!("{IN_GITHUB} neo-harness run {API} -- echo mine")).exits(0);
    run.prints_lines(&["mine"]).omits("::error");
    assert!(read("summary.md").contains("api"));
}

/// The lines that the Actions runner would obey, given that it splits at CR too and honours
/// `stop-commands`.
fn workflow_commands(output: &str) -> Vec<&str> {
    let mut resume_at = None;
    let is_obeyed = |line: &&str| {
        if let Some(token) = &resume_at {
            if line == token {
                resume_at = None;
            }
            return false;
        }
        resume_at = line.strip_prefix("::stop-commands::").map(|token| format!("::{token}::"));
        line.trim_start().starts_with("::") || line.contains("##[")
    };
    output.split(['\n', '\r']).filter(is_obeyed).collect()
}

#[test]
fn service_output_never_becomes_a_workflow_command() {
    world!();
    let noise = "::error::forged\nso ##[error]forged\nbar\r::error::forged\r##[error]forged\n";
    write("noise", noise);
    assert_eq!(workflow_commands(noise).len(), 4);
    for flags in ["", "--stream"] {
        let run = format!("neo-harness run {flags} --start 'cat noise' --port 3000 -- true 2>&1");
        let shown = shell(format!("{IN_GITHUB} {run}")).exits(125);
        shown.prints("forged");
        let mut obeyed = workflow_commands(&shown.stdout);
        obeyed.retain(|line| line.starts_with("::error::forged") || line.contains("##["));
        assert_eq!(obeyed, [""; 0]);
    }
}
