//! With `--json`, a failure is a document too.

use neo_harness_specs::*;

use crate::common::*;

#[track_caller]
fn error_of(arguments: &str, status: i32, kind: &str) -> Value {
    let document = harness(format!("{arguments} --json")).exits(status).json();
    assert_eq!((&document["version"], &document["ok"]), (&json!(1), &json!(false)));
    assert_eq!(document["errors"][0]["kind"], kind, "{document}");
    document["errors"][0].clone()
}

#[test]
fn up_and_down_name_the_service_and_give_its_log() {
    world!();
    let error = error_of("up --start 'echo boom; exit 3' --name api --port 3000", 125, "died");
    assert_eq!((&error["service"], &error["logTail"]), (&json!("api"), &json!(["boom"])));
    assert_eq!(read(text(&error["log"])), "boom\n");
    error_of("up -c missing.toml", 125, "setup");
    error_of("up --ttl never", 125, "usage");
    error_of("down", 125, "setup");

    detach(API);
    assert_eq!(harness("down --json").exits(0).json()["ok"], true);
    detach("--start 'exec fixture db listen' --name db --port 3000");
    send(up("db"), SIGKILL);
    wait_for_service("db", "died");
    assert_eq!(read(text(&error_of("down", 125, "died")["log"])), "db is up\n");
}

#[test]
fn control_commands_tell_of_success_refusal_and_a_failed_start() {
    world!();
    api_config("", "[services.bad]\ncommand = 'echo boom; exit 3'\nport = 3001\nautostart = false");
    detach("");
    let stopped = harness("stop api --json").exits(0).json();
    assert_eq!(named(&stopped["services"], "api")["state"], "stopped");
    assert_eq!(error_of("start bad", 125, "died")["logTail"], json!(["boom"]));
    error_of("pause api", 125, "refused");
    error_of("restart nobody", 125, "refused");
    error_of("signal api SIGNOPE", 125, "usage");
    harness("down").exits(125);
}

#[test]
fn offset_leaves_out_what_the_log_held_before() {
    world!();
    config("[services.api]\ncommand = 'echo old; echo new; exec fixture api'\nready = 'log:is up'");
    detach("");
    harness("logs api --offset 4").exits(0).prints_lines(&["new", "api is up"]);
    assert_eq!(harness("logs api --offset 4 --until . --json").exits(0).json()["line"], "new");
    let error = error_of("logs api --offset 4 --until old --timeout 50ms", 124, "timeout");
    assert_eq!(error["logTail"], json!(["old", "new", "api is up"]));
    harness("stop api").exits(0);
    assert_eq!(error_of("logs api --until never", 125, "no_line")["service"], "api");
    harness("down").exits(0);
}

#[test]
fn url_follows_the_probe_of_a_service_without_a_port() {
    world!();
    let service = "--start 'exec fixture api listen=127.0.0.2:3000' --ready http://127.0.0.2:3000";
    let up = harness(format!("up --json {service}")).exits(0).json();
    assert_eq!(up["services"][0]["url"], "http://127.0.0.2:3000");
    harness("down").exits(0);
}

#[test]
fn labelled_and_captured_ports_are_given_too() {
    world!();
    config(
        "[services.api]\ncommand = 'echo on 3000; exec fixture api listen=3000'\n\
         ports = { admin = 3001 }\nready = { log = 'on (?<PORT>\\d+)', capture = true }",
    );
    let api = harness("up --json").exits(0).json()["services"][0].clone();
    assert_eq!((&api["port"], &api["ports"]), (&json!(3000), &json!({ "admin": 3001 })));
    harness("down").exits(0);
}
