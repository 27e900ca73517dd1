//! `test`: suites, and the stack that they run against.

use neo_harness_specs::*;

use crate::common::*;

const STACK: &str = r#"
env.API_URL = "http://localhost:${API_PORT}"
env.DOCS_URL = "${API_URL}/docs"
[services.db]
command = "exec fixture db listen"
port = "auto"
[services.api]
command = "exec fixture api listen"
port = "auto"
after = "db"
[services.mail]
command = "exec fixture mail listen"
port = "auto"
autostart = false
[tests.unit]
command = ["sh", "-c", "echo unit db=${DB_PORT} docs=$DOCS_URL"]
needs = ["db"]
[tests.letters]
command = "curl -fsS localhost:$MAIL_PORT"
needs = ["mail"]
"#;

fn junit_cases() -> Vec<String> {
    let names = shell("xmllint --xpath '//testcase[@classname=\"run\"]/@name' junit.xml").exits(0);
    names.stdout.split('"').skip(1).step_by(2).map(str::to_owned).collect()
}

#[test]
fn own_stack_has_only_what_the_suites_need_and_values_that_name_the_rest_are_unset() {
    world!();
    config(STACK);
    let run = shell("DOCS_URL=elsewhere neo-harness test unit").exits(0);
    assert!(run.stdout.ends_with("docs=\n"), "{}", run.stdout);
    assert_eq!(["db", "api", "mail"].map(started), [true, false, false]);
    harness("test").exits(0).prints("unit db=").prints("hello from mail");
    assert!(!started("api"));
    harness("run --only db -- sh -c 'echo \"[$API_URL]\"'").exits(0).prints("[]");
    assert_nothing_left();
}

#[test]
fn every_suite_runs_in_order_and_the_first_failure_gives_the_status() {
    world!();
    let suite =
        |name: &str, rest: &str| format!("[tests.{name}]\ncommand = 'fixture {name} up {rest}\n");
    let suites = [
        suite("a", "exit=0'"),
        suite("b", "exit=3'"),
        suite("c", "'\ntimeout = '200ms'"),
        suite("d", "exit=4'"),
    ];
    api_config("", &suites.concat());
    let run = harness("test --junit junit.xml --report report.json").exits(3);
    run.says("the suite b failed with status 3")
        .says("the suite c timed out")
        .says("the suite d failed");
    assert_order(&["a exits", "b started", "b exits", "d started"]);
    assert_eq!(junit_cases(), ["a", "b", "c", "d"]);
    assert_eq!(read("junit.xml").matches("<failure").count(), 3);
    let report = read_json("report.json");
    assert_eq!(
        (&report["test"]["exitCode"], &named(&report["tests"], "d")["exitCode"]),
        (&json!(3), &json!(4))
    );
    harness("test d a").exits(4);
    harness("test c b").exits(124);
    assert_nothing_left();
}

#[test]
fn death_of_a_service_fails_the_run_and_skips_the_suites_that_are_left() {
    world!();
    let suites = "[tests.a]\ncommand = 'curl localhost:3000/crash; fixture a'\n[tests.b]\ncommand = 'fixture b'";
    api_config("", suites);
    harness("test --junit junit.xml").exits(125).says("SIGSEGV");
    assert!(!started("b"));
    assert_eq!(junit_cases(), ["a", "b"]);
    assert_eq!(read("junit.xml").matches("<skipped").count(), 1);
}

#[test]
fn arguments_are_appended_as_they_are() {
    world!();
    config(
        "[test]\ncommand = \"printf '[%s]' first\\n\"\n[tests.list]\ncommand = ['printf', '<%s>']\n[tests.noted]\ncommand = 'true # why'",
    );
    let arguments = r#"-- 'a b' '$(touch ran); ${HOME}' ''"#;
    harness(format!("test {arguments}"))
        .exits(0)
        .prints("[first][a b][$(touch ran); ${HOME}][]")
        .omits("<");
    harness(format!("test list {arguments}")).exits(0).prints("<a b><$(touch ran); ${HOME}><>");
    assert!(!exists("ran"));
    harness("test noted").exits(0);
    harness("test noted -- x").exits(125).says("\"$@\"").says("smoke.toml:6");
}

#[test]
fn live_stack_is_used_started_on_demand_and_left_up() {
    world!();
    config(&format!(
        "{STACK}[test]\ncommand = 'printenv ONLY_TEST'\nenv.ONLY_TEST = 'x'\n[tests.env]\ncommand = 'echo [$ONLY_TEST] $OWN $(pwd)'\nenv.OWN = '${{DOCS_URL}}'\ncwd = 'sub'"
    ));
    write("sub/file", "");
    detach("");
    let (id, port) = (runs("")[0]["id"].clone(), status_of("api")["port"].clone());
    harness("test env")
        .exits(0)
        .says(text(&id))
        .prints(format!("[] http://localhost:{port}/docs {CHECKOUT}/sub"));
    harness("stop api").exits(0);
    harness("test letters").exits(0).prints("hello from mail");
    assert_state("api", "stopped", 1);
    harness("test").exits(0).prints("x");
    harness("exec").exits(0).prints("x");
    harness("exec --").exits(125).says("no command");
    assert_state("api", "ready", 2);
    assert_state("db", "ready", 1);
    harness("down").exits(0);
    assert_nothing_left();
}

#[test]
fn live_stack_that_lacks_or_has_lost_a_service_is_no_pass() {
    world!();
    config(STACK);
    detach("--only db");
    harness("test unit").exits(0);
    harness("test letters").exits(125).says("has no service `mail`");
    send(up("db"), SIGKILL);
    wait_for_service("db", "died");
    harness("test unit").exits(125).says("db died").omits("unit db=");
    harness("down").exits(125);
}

#[test]
fn run_of_another_lane_or_config_or_with_a_test_of_its_own_is_not_used() {
    world!();
    let stack = "[services.api]\ncommand = 'exec fixture api listen'\nport = 'auto'\n[test]\ncommand = 'printenv NEO_HARNESS_RUN'";
    config(stack);
    write("other.toml", stack);
    detach("--lane blue");
    detach("-c other.toml");
    let _testing = run_in_progress("");
    let ids: Vec<_> = runs("").iter().map(|run| text(&run["id"]).to_owned()).collect();
    let used =
        |arguments: &str| harness(format!("test {arguments}")).exits(0).stdout.trim().to_owned();
    assert!(!ids.contains(&used("")));
    assert!(ids.contains(&used("--lane blue")) && ids.contains(&used("-c other.toml")));
    let inside =
        harness("run -- sh -c 'printenv NEO_HARNESS_RUN; neo-harness test'").exits(0).stdout;
    assert_eq!(inside.lines().next(), inside.lines().nth(1));
}

#[test]
fn mistake_in_a_suite_is_refused_with_nothing_started() {
    world!();
    for (suites, arguments, words) in [
        ("[tests.e2e]\ncommand = 'true'", "e2f", "did you mean `e2e`"),
        ("[tests.e2e]\ncommand = 'true'\nneeds = ['apj']", "", "smoke.toml:7"),
        ("[test]\ncommand = 'true'\n[tests.e2e]\nneeds = 'api'", "", "has no `command`"),
        ("", "", "there is no test"),
    ] {
        api_config("", suites);
        harness(format!("test {arguments}")).exits(125).says(words);
    }
    assert!(!started("api"));
}
