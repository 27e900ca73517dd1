//! The harness's own words hold no secret.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn up_prints_no_value_of_an_env_file_and_eval_still_sets_them() {
    world!();
    write(".env", "TOKEN=tiger-lily\nSHORT=x1");
    api_config("env_file = '.env'\nenv = { URL = 'http://h/?${TOKEN}', PLAIN = 'shown' }", "");
    let printed = harness("up").exits(0);
    printed.prints("export PLAIN='shown'").prints("export API_PORT='3000'");
    assert!(
        !printed.stdout.contains("tiger") && !printed.stdout.contains("x1'"),
        "{}",
        printed.stdout
    );
    write("exports", &printed.stdout);
    let evaluated =
        "here=$PWD; cd /; PATH= NEO_HARNESS_STATE_DIR= . $here/exports; echo $TOKEN $SHORT $URL";
    shell(evaluated).exits(0).prints_lines(&["tiger-lily x1 http://h/?tiger-lily"]);
    harness("env").exits(0).prints("export TOKEN='tiger-lily'");
    assert_eq!(harness("up --attach --json").exits(0).json()["env"]["TOKEN"], "tiger-lily");
    harness("down").exits(0);
}

/// Lines of an env file. Some are valid, and `@@` is the secret.
const LINES: [&str; 12] = [
    "V=@@",
    "export V='@@'",
    "V=\"@@\" # note",
    "V=@@\nW=1",
    "V=\"@@",
    "V='@@' x",
    "V @@",
    "@@",
    "V=1\nW=\"a\n@@=\n\" x",
    "V=${UNSET}@@",
    "V=@@${",
    "V=${W:?@@}",
];

/// The rest of a service, which fails or leaks.
const USES: [&str; 16] = [
    "ready = 'http://localhost:1/${V}'",
    "ready = 'http://localhost:1/?id=${V}'",
    "ready = 'http://localhost:${V}/'",
    "ready = 'tcp:${V}'",
    "ready = 'file:${V}'",
    "ready = 'text:${V}'",
    "ready = 'command:echo $V; false'",
    "port = '${V}'",
    "grace = '${V}'",
    "stop_command = ['${V}']",
    "[test]\ncommand = 'fixture leak -- $V & fixture test await=leak exit=1'",
    "[test]\ncommand = ['${V}']",
    "ready = 'me:@@@localhost:5432'",
    "ready = 'http://me:@@@localhost:1/?token=@@'",
    "env = { API_KEY = '@@' oops }",
    "env.W = '@@'\nready = 'http://localhost:1/${W}'",
];

#[test]
fn secret_in_any_position_is_in_no_message_and_no_report() {
    world!();
    let mut state = 1_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    let reports = ["report.json", "junit.xml", "page.html", "events.jsonl", "summary.md"];
    // Every line once, and every use twice with a line that is valid.
    for round in 0..LINES.len() + 2 * USES.len() {
        let alphabet = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
        let length = [8, 40, 300][below(3)];
        let secret: String =
            (0..length).map(|_| char::from(alphabet[below(alphabet.len())])).collect();
        let line = LINES.get(round).unwrap_or(&LINES[below(4)]);
        let usage = USES[round % USES.len()].replace("@@", &secret);
        write(".env", line.replace("@@", &secret));
        let file =
            format!("{{ path = '.env', expand = {} }}", round < LINES.len() || below(2) == 0);
        config(&format!("env_file = {file}\n[services.api]\ncommand = 'fixture api'\n{usage}"));
        let flags = "--report report.json --junit junit.xml --html page.html --events events.jsonl";
        let test = if usage.starts_with("[test]") { "" } else { "-- false" };
        let github = "GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=summary.md";
        let mut run =
            shell(format!("{github} neo-harness run --ready-timeout 150ms {flags} {test}"));
        assert!(!run.status().success());
        let said = reports.map(read).concat() + &run.output().stderr;
        assert!(!said.contains(&secret[..8]), "{line} with {usage} gave\n{}", run.output().stderr);
    }
}
