//! `client`, the command behind the plugins of test runners.

use neo_harness_specs::*;

use crate::common::*;

const AUTO_API: &str = "[services.api]\ncommand = 'exec fixture api up listen'\nport = 'auto'";

fn ready(name: &str, arguments: &str) -> (Client, String) {
    let client = Client::spawn(name, "", arguments);
    let run = text(&client.event("ready")["run"]).to_owned();
    (client, run)
}

#[test]
fn starts_a_run_says_where_its_services_are_and_ends_it_when_told() {
    world!();
    config(&format!("{AUTO_API}\n[services.job]\ncommand = 'true'\noneshot = true"));
    let (client, _) = ready("one", "");
    let ready = client.event("ready");
    let (api, job) = (named(&ready["services"], "api"), named(&ready["services"], "job"));
    assert_eq!((&ready["version"], &ready["attached"]), (&json!(1), &json!(false)));
    assert_eq!(api["port"].to_string(), text(&ready["env"]["API_PORT"]));
    assert_eq!((&job["url"], &job["state"]), (&Value::Null, &json!("done")));
    shell(format!("curl -fsS {}", text(&api["url"]))).exits(0).prints("hello from api");
    wait_until("the log", || exists(text(&api["log"])));
    assert_eq!(client.end("passed", 0)["logs"], Value::Null);
    assert_nothing_left();
}

#[test]
fn logs_stay_after_failed_tests() {
    world!();
    config(AUTO_API);
    let ended = ready("one", "").0.end("failed", 0);
    assert!(read(format!("{}/api.log", text(&ended["logs"]))).contains("api is up"));
}

#[test]
fn failed_start_is_told_with_its_service_kind_and_log() {
    world!();
    config("[services.api]\ncommand = 'echo no database; exit 3'\nport = 'auto'");
    let ended = Client::spawn("one", "", "").ended(125);
    let error = &ended["errors"][0];
    assert_eq!((text(&error["service"]), text(&error["kind"])), ("api", "died"));
    assert_eq!(error["logTail"], json!(["no database"]));
    assert!(text(&error["log"]).starts_with(text(&ended["logs"])) && exists(text(&error["log"])));
    config("[services.api]\ncomand = 'true'");
    assert_eq!(Client::spawn("two", "", "").ended(125)["errors"][0]["kind"], "setup");
    let usage = harness("client --no-such-flag").exits(125).json();
    assert_eq!((text(&usage["event"]), text(&usage["errors"][0]["kind"])), ("ended", "usage"));
}

#[test]
fn death_is_told_at_once_and_fails_the_verdict_even_after_a_revival() {
    world!();
    config(AUTO_API);
    let (owner, run) = ready("owner", "");
    let (worker, _) = ready("worker", &format!("--run {run}"));
    send(up("api"), SIGKILL);
    for client in [&owner, &worker] {
        let error = &client.event("died")["error"];
        assert_eq!((text(&error["service"]), text(&error["kind"])), ("api", "died"));
        assert!(text(&error["message"]).contains("SIGKILL"), "{error}");
    }
    let (late, _) = ready("late", &format!("--run {run}"));
    late.event("died");
    harness(format!("start api --run {run}")).exits(0);
    for client in [late, worker, owner] {
        let errors = client.end("passed", 125)["errors"].clone();
        assert_eq!((items(&errors).len(), &errors[0]["logTail"]), (1, &json!(["api is up"])));
    }
}

#[test]
fn run_ends_with_the_owner_with_stdin_and_with_the_command() {
    world!();
    config(AUTO_API);
    let owner = shell("exec sleep 100");
    let (client, _) = ready("one", &format!("--owner-pid 1 --owner-pid {}", owner.pid()));
    owner.end_with(SIGKILL);
    client.ended(0);
    assert!(living().is_empty());

    let closed = shell("(until [ -e done ]; do sleep 0.02; done) | neo-harness client");
    closed.shows("\"ready\"");
    write("done", "");
    closed.exits(0);
    assert!(living().is_empty());

    ready("two", "").0.job.end_with(SIGKILL);
    wait_until_all_gone();
}

#[test]
fn word_during_the_start_cancels_it() {
    world!();
    config("[services.api]\ncommand = 'exec fixture api up'\nport = 'auto'");
    let client = Client::spawn("one", "", "");
    up("api");
    assert_eq!(client.end("failed", 125)["errors"][0]["kind"], "cancelled");
    assert!(living().is_empty());
}

#[test]
fn clients_share_neither_a_run_nor_an_inherited_lane() {
    world!();
    config(AUTO_API);
    let first = Client::spawn("first", "NEO_HARNESS_LANE=blue", "");
    let run = first.event("ready")["run"].clone();
    let inherited = format!("NEO_HARNESS_LANE=blue NEO_HARNESS_RUN={}", text(&run));
    let second = Client::spawn("second", &inherited, "");
    assert_ne!(second.event("ready")["run"], run);
    harness("down --all").exits(0);
    first.end("passed", 0);
    second.end("passed", 0);
}

#[test]
fn attaches_to_a_live_or_enclosing_run_and_leaves_it_up() {
    world!();
    config(AUTO_API);
    let live = detach("");
    let (client, run) = ready("one", "");
    assert_eq!((run, &client.event("ready")["attached"]), (live, &json!(true)));
    harness("restart api").exits(0);
    client.end("passed", 0);
    assert_state("api", "ready", 2);
    harness("down").exits(0);
    assert_nothing_left();
    run_script("", "echo passed | neo-harness client").exits(0).prints("\"attached\":true");
}

#[test]
fn final_check_fails_a_run_of_its_own_and_one_that_stays_up() {
    world!();
    config(&format!("{AUTO_API}\nlive_timeout = '200ms'\nlive = 'command:test ! -e broken'"));
    for is_attached in [false, true] {
        is_attached.then(|| detach(""));
        let (client, _) = ready(&is_attached.to_string(), "");
        write("broken", "");
        assert_eq!(client.end("passed", 125)["errors"][0]["kind"], "not_serving");
        std::fs::remove_file("broken").unwrap();
    }
    harness("down").exits(0).says("are kept in");
}

#[test]
fn attached_client_tells_a_death_once_and_refuses_a_dead_stack() {
    world!();
    config(AUTO_API);
    detach("");
    let (client, _) = ready("one", "");
    send(up("api"), SIGKILL);
    client.event("died");
    assert_eq!(items(&client.end("passed", 125)["errors"]).len(), 1);
    assert_eq!(Client::spawn("two", "", "").ended(125)["errors"][0]["service"], "api");
    harness("down").exits(125);
}

#[test]
fn run_that_someone_else_ends_fails_its_client() {
    world!();
    config(AUTO_API);
    for is_attached in [false, true] {
        is_attached.then(|| detach(""));
        let (client, run) = ready(&is_attached.to_string(), "");
        harness(format!("down --run {run}")).exits(0);
        assert!(text(&client.ended(125)["errors"][0]["message"]).contains("ended while"));
    }
    let (client, _) = ready("killed", "");
    send(pid_in(&runs("")[0]["launcherPid"]), SIGKILL);
    assert!(text(&client.ended(125)["errors"][0]["message"]).contains("was killed"));
    wait_until_all_gone();
}

#[test]
fn clients_of_isolated_runs_get_published_ports_also_when_they_attach() {
    world!();
    api_config("isolate = true", "ports = { dns = '53/udp' }");
    let reaches_its_own = |client: &Client| {
        let api = client.event("ready")["services"][0].clone();
        assert!(api["port"] != 3000 && api["ports"] == json!({}), "{api}");
        shell(format!("curl -fs {}", text(&api["url"]))).exits(0);
        api["url"].clone()
    };
    let [(one, run), (two, _)] = ["one", "two"].map(|name| ready(name, ""));
    assert_ne!(reaches_its_own(&one), reaches_its_own(&two));
    let restarted = harness(format!("restart api --json --run {run}")).exits(0).json();
    assert_eq!(restarted["services"][0]["url"], reaches_its_own(&one));
    one.end("passed", 0);
    two.end("passed", 0);
    let run = detach("");
    let (attached, attached_to) = ready("three", "");
    assert_eq!(attached_to, run);
    reaches_its_own(&attached);
    attached.end("passed", 0);
    harness("down").exits(0);
}
