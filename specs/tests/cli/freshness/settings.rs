//! A config, its env files and the variables that it names.

use neo_harness_specs::*;

use super::*;

fn config_with(top: &str, keys: &str) {
    let command = r#"echo "$MODE" >/tmp/seen; exec fixture api listen"#;
    let idle = "[services.idle]\ncommand = 'sleep 600'";
    config(&format!(
        "{top}\n[services.api]\ncommand = '{command}'\nport = 3000\n{keys}\n{idle}\n{TEST}"
    ));
}

#[track_caller]
fn assert_seen(mode: &str) {
    assert_eq!(read("/tmp/seen").trim(), mode);
}

#[test]
fn changed_key_restarts_only_the_services_that_it_reaches() {
    world!();
    config_with("", "env = { MODE = 'a' }");
    detach("");
    refreshes_nothing(r"sed -i '1i # A comment.' smoke.toml");
    config_with("", "env = { MODE = 'b' }");
    restarts_api("true", "its config has changed");
    assert_seen("b");
    assert_eq!(starts(), "api=2 idle=1");
    config_with("env = { MODE = 'c' }", "");
    restarts_api("true", "its config has changed");
    assert_seen("c");
    assert_eq!(starts(), "api=3 idle=2");
}

#[test]
fn env_file_counts_by_its_values_and_the_tests_get_the_new_ones() {
    world!();
    write("/tmp/settings", "MODE=a\n");
    config_with("env_file = '/tmp/settings'", "");
    detach("");
    refreshes_nothing(r#"printf '# why\nMODE="a"\n' >/tmp/settings"#);
    write("/tmp/settings", "MODE=b\n");
    harness("exec -- printenv MODE")
        .exits(0)
        .prints_lines(&["b"])
        .says("/tmp/settings has changed");
    assert_seen("b");
}

#[test]
fn variable_counts_if_the_config_names_it_and_the_caller_sets_it() {
    world!();
    config_with("", "");
    shell("MODE=a OTHER=a neo-harness up").exits(0);
    refreshes_nothing("export OTHER=b");
    refreshes_nothing("export MODE=a");
    shell("MODE=secret-b neo-harness test").exits(0).says("the variable MODE").omits("secret-b");
    assert_seen("secret-b");
    restarts_api("true", "the variable MODE");
    assert_seen("a");
}

#[test]
fn what_the_run_has_exported_is_not_the_callers() {
    world!();
    config_with("env = { MODE = 'x-${MODE:-none}' }", "");
    shell(r#"eval "$(neo-harness up)" && test "$MODE" = x-none && neo-harness test"#)
        .exits(0)
        .omits("restarted");
}

#[test]
fn variable_that_the_run_only_passes_on_stays_the_callers() {
    world!();
    config_with("env = { MODE = '${MODE:-a}' }", "");
    detach("");
    for command in ["test", "test", "test --fresh", "test"] {
        shell(format!("MODE=b neo-harness {command}")).exits(0);
        assert_seen("b");
    }
    shell("MODE=b neo-harness exec -- printenv MODE").exits(0).prints_lines(&["b"]);
    assert_state("api", "ready", 1);
}

#[test]
fn change_that_a_live_run_cannot_take_is_refused_with_nothing_changed() {
    world!();
    config_with("", "");
    detach("");
    write("a.py", "");
    let edits = [
        ("s/3000/3001/", "a port of api has changed"),
        ("s/services.idle/services.other/", "the service other was added"),
        ("/idle/,+1d", "the service idle was removed"),
        ("1i isolate = true", "`isolate`"),
        ("1i [broken", "smoke.toml:1"),
    ];
    for (edit, words) in edits {
        config_with("", "");
        shell(format!("sed -i '{edit}' smoke.toml")).exits(0);
        harness("exec -- fixture test up exit=0").exits(125).says(words);
        harness("restart api").exits(125).says(words);
    }
    assert!(!started("test"));
    config_with("", "");
    assert_eq!(starts(), "api=1 idle=1");
    restarts_api("true", "a.py was added");
}

#[test]
fn start_and_restart_use_todays_config() {
    world!();
    config_with("", "env = { MODE = 'a' }");
    detach("");
    config_with("", "env = { MODE = 'b' }");
    harness("restart api").exits(0);
    assert_seen("b");
    harness("stop api").exits(0);
    config_with("", "env = { MODE = 'c' }");
    harness("start api").exits(0);
    assert_seen("c");
    refreshes_nothing("true");
}
