//! `check`, and the hooks of a coding agent.

use neo_harness_specs::*;

use crate::common::*;

const SETTINGS: &str = ".claude/settings.json";

/// Runs `check --hook` from another directory, with this on its stdin.
fn hook(input: Value) -> Job {
    write("/tmp/hook.json", input.to_string());
    shell("cd / && neo-harness check --hook < /tmp/hook.json")
}

/// The commands that the settings run for an event.
fn commands_for(event: &str) -> Vec<String> {
    let settings = read_json(SETTINGS);
    let groups = items(&settings["hooks"][event]).iter();
    let hooks = groups.flat_map(|group| items(&group["hooks"]));
    let commands = hooks.filter(|hook| hook["type"] == "command");
    commands.map(|hook| text(&hook["command"]).to_owned()).collect()
}

#[test]
fn check_is_green_with_nothing_running_or_a_healthy_run() {
    world!();
    api_config("", "");
    harness("check").exits(0);
    assert!(!started("api"));
    detach("");
    harness("check").exits(0);
}

#[test]
fn check_names_an_abandoned_run_and_its_fix_and_signals_nothing() {
    world!();
    abandon("api", API);
    let id = records().remove(0)["run"].take();
    harness("check 2>&1").exits(1).prints(text(&id)).prints("sweep");
    assert_untouched("api");
    shell(format!("{} neo-harness check", in_checkout("vendor/inner"))).exits(0);
    sweep("");
    harness("check").exits(0);
}

#[test]
fn check_names_the_place_of_a_config_error() {
    world!();
    api_config("", "redy = 'tcp'");
    harness("check 2>&1").exits(1).prints("smoke.toml:5").prints("ready");
}

#[test]
fn red_check_blocks_the_end_of_a_turn_once() {
    world!();
    let stop =
        |active| json!({"hook_event_name": "Stop", "cwd": CHECKOUT, "stop_hook_active": active});
    hook(stop(false)).exits(0);
    abandon("api", API);
    hook(stop(false)).exits(2).says("sweep").prints_lines(&[]);
    hook(stop(true)).exits(0);
    hook(json!({"cwd": "/tmp", "stop_hook_active": false})).exits(0);
}

#[test]
fn hook_input_that_cannot_be_parsed_does_not_block() {
    world!();
    let mut check = shell("echo '{' | neo-harness check --hook");
    assert!(matches!(check.status().code(), Some(0 | 125)));
}

#[test]
fn brief_with_nothing_in_flight_succeeds() {
    world!();
    harness("brief").exits(0);
}

#[test]
fn install_adds_three_hooks_that_work() {
    world!();
    write("src/file", "");
    shell("cd src && neo-harness hooks install --agent").exits(0);
    let id = detach(API);
    shell(&commands_for("SessionStart")[0]).exits(0).prints(id);
    config("graec = 1");
    write("input.json", json!({"cwd": CHECKOUT}).to_string());
    for event in ["Stop", "SubagentStop"] {
        shell(format!("exec < input.json; {}", commands_for(event)[0])).exits(2);
    }
}

#[test]
fn install_keeps_what_is_there_and_is_idempotent() {
    world!();
    let mine =
        r#"{"Stop": [{"hooks": [{"type": "command", "command": "make lint"}]}], "PreToolUse": []}"#;
    write(SETTINGS, format!(r#"{{"zebra": 1, "hooks": {mine}, "apple": ["é"]}}"#));
    harness("hooks install --agent").exits(0);
    let (once, settings) = (read(SETTINGS), read_json(SETTINGS));
    let kept = json!([settings["zebra"], settings["apple"], settings["hooks"]["PreToolUse"]]);
    assert_eq!(kept, json!([1, ["é"], []]));
    assert!(once.find("zebra") < once.find("apple"), "keys keep their order");
    assert_eq!(commands_for("Stop")[0], "make lint");
    assert_eq!(commands_for("Stop").len(), 2);
    harness("hooks install --agent").exits(0);
    assert_eq!(read(SETTINGS), once);
}

#[test]
fn install_refuses_settings_that_it_cannot_understand() {
    world!();
    for content in ["{ // comment\n}", "[]", r#"{"hooks": 3}"#, r#"{"hooks": {"Stop": {}}}"#] {
        write(SETTINGS, content);
        harness("hooks install --agent").exits(125).says("settings.json");
        assert_eq!(read(SETTINGS), content);
    }
}
