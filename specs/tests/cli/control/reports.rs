//! What `--report` and `--events` say of requests.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn report_counts_starts_and_gives_the_last_exit_code() {
    world!();
    api_config("", "[services.idle]\ncommand = 'exec fixture idle'\nautostart = false");
    run_script("--report report.json", "neo-harness restart api; neo-harness stop --kill api")
        .exits(0);
    assert_outcome("passed", 0);
    let fields = |name| json!([reported(name)["starts"], reported(name)["exitCode"]]);
    assert_eq!(fields("api"), json!([2, 137]));
    assert_eq!(fields("idle"), json!([0, null]));
}

#[test]
fn events_tell_of_each_request_and_its_answer() {
    world!();
    let test = "neo-harness restart --kill api; neo-harness signal api cont; neo-harness stop api; neo-harness pause api || true";
    run_script(&format!("--events events.jsonl {API}"), test).exits(0);
    let events = read_json_lines("events.jsonl");
    let fields = |name: &str, keys: &[&str]| -> Value {
        let chosen =
            events.iter().filter(|event| event["event"] == name && event["service"] == "api");
        chosen.map(|event| keys.iter().map(|key| event[key].clone()).collect::<Value>()).collect()
    };
    assert_eq!(
        fields("requested", &["request", "action", "kill", "signal"]),
        json!([
            [1, "restart", true, null],
            [2, "signal", false, "SIGCONT"],
            [3, "stop", false, null],
            [4, "pause", false, null]
        ])
    );
    assert_eq!(
        fields("answered", &["request", "ok"]),
        json!([[1, true], [2, true], [3, true], [4, false]])
    );
    let spawns = fields("spawned", &["spawn"]);
    assert_ne!(spawns[0], spawns[1]);
    assert_eq!(fields("stopped", &["spawn"]), spawns);
}
