//! Variables, their precedence, expansion and env files.

use neo_harness_specs::*;

use crate::common::*;

/// The values that the test sees under an env file with this content.
#[track_caller]
fn from_env_file(content: &str, names: &str) -> Outcome {
    write(".env", content);
    config("env_file = '.env'");
    harness(format!("run -- printenv {names}")).exits(0)
}

/// Configures a service with these keys, after a one-shot that provides `FOUND` and `URL`.
fn after_discovery(keys: &str) {
    config(&format!(
        "[services.discover]
        command = 'echo FOUND=3000 >> $NEO_HARNESS_ENV; echo URL=a=b c >> $NEO_HARNESS_ENV'
        oneshot = true
        [services.api]
        after = ['discover']
        {keys}"
    ));
}

#[test]
fn every_child_knows_every_port_and_port_is_a_services_own_or_for_the_test_the_apps() {
    world!();
    let step = "--start 'echo ${PORT-none} $WEB_APP_PORT > seen' --oneshot";
    let web = "--start 'fixture web listen' --name web-app --port 3000";
    let run = harness(format!("run {step} {web} --test 'echo ${{PORT-none}} $WEB_APP_PORT'"));
    run.exits(0).prints_lines(&["3000 3000"]);
    assert_eq!(read("seen"), "none 3000\n");
}

#[test]
fn child_knows_its_run_its_spawn_and_the_state_directory() {
    world!();
    let record = "$NEO_HARNESS_STATE_DIR/run-$NEO_HARNESS_RUN/$NEO_HARNESS_SPAWN.json";
    let run = harness(format!("run --state-dir elsewhere --test 'cd /; cat {record}'"));
    assert_eq!(run.exits(0).json()["entry"], CHECKOUT);
    assert!(exists("elsewhere") && !exists(STATE));
}

#[test]
fn temporary_directory_is_shared_private_and_removed_with_the_run() {
    world!();
    let step = "--start 'mkdir $NEO_HARNESS_TMP/data' --oneshot";
    let test = "cd $NEO_HARNESS_TMP && ls && stat -c %a . && pwd > /tmp/checkout/path";
    harness(format!("run {step} --test '{test}'")).exits(0).prints_lines(&["data", "700"]);
    assert!(!exists(read("path").trim()));
}

#[test]
fn precedence_is_env_file_then_caller_then_harness_then_env() {
    world!();
    write(".env", "A=file\nB=file\nAPI_PORT=file\nNEO_HARNESS_TMP=file");
    api_config("env_file = '.env'\nenv = { NEO_HARNESS_TMP = 'env' }", "");
    let caller = "B=caller API_PORT=caller NEO_HARNESS_TMP=caller";
    let run = shell(format!("{caller} neo-harness run -- printenv A B API_PORT NEO_HARNESS_TMP"));
    run.exits(0).prints_lines(&["file", "caller", "3000", "env"]);
}

#[test]
fn services_own_variables_beat_the_shared_ones_and_stay_its_own() {
    world!();
    write("shared.env", "F=shared\nG=shared");
    write("own.env", "F=own");
    config(
        "env = { A = 'shared', B = 'shared' }
        env_file = 'shared.env'
        [services.step]
        command = 'echo $A $B $F $G > seen'
        oneshot = true
        env = { A = 'own' }
        env_file = 'own.env'",
    );
    harness("run --test 'echo $A $F'").exits(0).prints_lines(&["shared shared"]);
    assert_eq!(read("seen"), "own shared own shared\n");
}

#[test]
fn env_flag_is_repeatable_and_belongs_to_the_service_before_it() {
    world!();
    let step = "--start 'echo $A $B > seen' --oneshot --env A=x=y --env B=2";
    harness(format!("run {step} --test 'echo ${{A-none}}'")).exits(0).prints_lines(&["none"]);
    assert_eq!(read("seen"), "x=y 2\n");
}

#[test]
fn one_shot_hands_variables_to_later_children() {
    world!();
    after_discovery("command = ['fixture', 'api', 'listen=${FOUND}']\nready = 'tcp:${FOUND}'");
    let run = harness("run -- printenv URL FOUND").exits(0);
    run.prints_lines(&["a=b c", "3000"]);
}

#[test]
fn port_may_come_from_a_one_shot() {
    world!();
    after_discovery("command = 'fixture api listen'\nport = '${FOUND}'");
    harness("run -- printenv API_PORT").exits(0).prints_lines(&["3000"]);
}

#[test]
fn expansion_has_defaults_and_an_escape() {
    world!();
    config(
        "[test]\ncommand = ['printf', '%s\\n', '${SET}', '${UNSET:-a b}', '${EMPTY:-c}', '$${SET}', '$SET']",
    );
    let run = shell("SET='x  ${y}' EMPTY= neo-harness run").exits(0);
    run.prints_lines(&["x  ${y}", "a b", "c", "${SET}", "$SET"]);
}

#[test]
fn expansion_reaches_env_args_port_and_ready() {
    world!();
    script("server", r#"echo "$2 $URL" > seen; exec fixture api listen"#);
    config(
        "[services.api]
        entry = 'server'
        args = ['--port=${PORT}']
        port = '${WANTED:-3000}'
        env = { URL = 'http://localhost:${API_PORT}' }
        ready = ['http://localhost:${PORT}/${WANTED}']",
    );
    shell("WANTED=4000 neo-harness run -- true").exits(0);
    assert_eq!(read("seen"), "--port=4000 http://localhost:4000\n");
    assert_order(&["api GET /4000"]);
}

#[test]
fn variable_may_extend_the_callers_value() {
    world!();
    config("env = { LIST = 'first:${LIST}' }");
    shell("LIST=rest neo-harness run -- printenv LIST").exits(0).prints_lines(&["first:rest"]);
}

#[test]
fn values_are_never_expanded_into_shell_text() {
    world!();
    config("[test]\ncommand = 'echo \"${NAME}\" ${UNSET}'");
    let run = shell("NAME='$(touch injected)' neo-harness run").exits(0);
    run.prints_lines(&["$(touch injected)"]);
    assert!(!exists("injected"));
}

#[test]
fn unset_variable_is_an_error_and_starts_nothing() {
    world!();
    api_config("", "[services.web]\nafter = ['api']\ncommand = ['echo', '${MISSING}']");
    refused("").says("MISSING").says("smoke.toml");
}

#[test]
fn variable_that_a_one_shot_failed_to_provide_is_an_error() {
    world!();
    refused(&format!("--start true --oneshot {API} --env 'URL=${{MISSING}}'")).says("MISSING");
    assert_nothing_left();
}

#[test]
fn callers_variable_that_is_not_utf8_is_passed_on() {
    world!();
    shell(r#"ODD=$(printf 'a\377') neo-harness run -- printenv ODD > seen"#).exits(0);
    assert_eq!(std::fs::read("seen").unwrap(), b"a\xff\n");
}

#[test]
fn env_file_as_people_write_it_gives_the_documented_values() {
    world!();
    let content = "\u{feff}FIRST=1\n\n# a comment\nexport A=1\nB=\nP=pa$$word\nN=My App\n\
        D=\"two  words # kept\"\nS='$HOME'\nC=value # dropped\nT=trimmed  \nU=http://h/#top\n";
    let values = [
        "1",
        "1",
        "",
        "pa$$word",
        "My App",
        "two  words # kept",
        "$HOME",
        "value",
        "trimmed",
        "http://h/#top",
    ];
    for content in [content, &content.replace('\n', "\r\n")] {
        let printed = from_env_file(content, "FIRST A B P N D S C T U").stdout;
        assert_eq!(printed, values.join("\n") + "\n");
    }
}

#[test]
fn single_quotes_in_an_env_file_keep_all_but_a_doubled_backslash() {
    world!();
    from_env_file(r"W='\\\\host\new'", "W").prints_lines(&[r"\\host\new"]);
}

#[test]
fn reference_in_an_env_file_stays_literal_with_a_note() {
    world!();
    let run = from_env_file("A=1\nURL=x${A}", "URL");
    run.prints_lines(&["x${A}"]).says("URL").says("literal");
}

#[test]
fn bad_line_in_an_env_file_is_an_error_with_its_line() {
    world!();
    api_config("env_file = 'app.env'", "");
    for bad_line in ["no equals sign", "Q=\"never closed"] {
        write("app.env", format!("A=1\n\n{bad_line}\n"));
        refused("").says("app.env").says(3);
    }
}

#[test]
fn missing_env_file_is_an_error() {
    world!();
    api_config("", "env_file = 'absent.env'");
    refused("").says("absent.env");
}

#[test]
fn exports_file_outside_a_one_shot_is_refused_before_anything_starts() {
    world!();
    api_config("", "[services.late]\ncommand = ['cat', '${NEO_HARNESS_ENV}']\nafter = ['api']");
    refused("").says("NEO_HARNESS_ENV");
}
