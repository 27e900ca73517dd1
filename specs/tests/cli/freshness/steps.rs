//! One-shots: a build runs again, and a step that could do harm does not.

use neo_harness_specs::*;

use super::*;

fn stack_with(step: &str, keys: &str) {
    let db = r#"command = 'redis-server redis.conf --port $PORT'"#;
    write("redis.conf", "save ''\n");
    write("step.sh", "");
    write("migrations/1.sql", "");
    api_config(
        &format!(
            "[services.db]\n{db}\nport = 6379\n\
             [services.{step}]\ncommand = 'sh step.sh'\noneshot = true\nafter = ['db']\n{keys}"
        ),
        &format!("after = ['{step}']\n{TEST}"),
    );
    detach("");
}

#[test]
fn build_runs_again_before_what_it_builds_for() {
    world!();
    write("src/main.js", "1");
    write("make.sh", "mkdir -p dist; cp src/main.js dist/");
    config(&format!(
        "[services.prepare]\ncommand = 'sh make.sh'\noneshot = true\n\
         [services.api]\ncommand = 'cp dist/main.js /tmp/seen; exec fixture api listen'\n\
         port = 3000\nafter = ['prepare']\nsources = []\n{TEST}"
    ));
    detach("");
    refreshes_nothing("true");
    restarts_api("printf 2 >src/main.js", "reran prepare");
    assert_eq!(read("/tmp/seen"), "2");
    harness("restart prepare").exits(0);
    restarts_api("true", "prepare has run again");
}

#[test]
fn what_a_step_makes_as_a_suite_starts_it_counts_too() {
    world!();
    write("dist/main.js", "1");
    api_config(
        "[services.prepare]\ncommand = 'echo 2 >dist/main.js'\noneshot = true\nautostart = false",
        &format!("{TEST}\nneeds = ['prepare', 'api']"),
    );
    detach("");
    restarts_api("true", "dist/main.js has changed");
}

#[test]
fn data_step_outlives_an_edit_of_the_app_and_is_refused_after_its_own() {
    world!();
    stack_with("migrate", "");
    restarts_api("echo x >app.py", "app.py");
    write("migrations/2.sql", "");
    write("app.py", "y");
    let refusal = harness("test").exits(125);
    refusal.says("migrate: migrations/2.sql was added");
    for cure in ["neo-harness restart migrate", "--fresh", "`sources`", "rerun = true"] {
        refusal.says(cure);
    }
    assert_eq!(starts(), "db=1 migrate=1 api=2");
    harness("restart migrate").exits(0);
    restarts_api("true", "app.py");
    assert_eq!(starts(), "db=1 migrate=2 api=3");
}

#[test]
fn unknown_step_is_refused_until_the_config_says_more() {
    world!();
    stack_with("warm", "");
    write("app.py", "");
    harness("test").exits(125).says("warm: app.py was added");
    restarts_api(r#"sed -i '/^oneshot/a sources = ["step.sh"]' smoke.toml"#, "app.py");
    write("step.sh", "true");
    harness("test").exits(125).says("warm: step.sh has changed");
    restarts_api("sed -i '/^oneshot/a rerun = true' smoke.toml", "reran warm");
    assert_eq!(starts(), "db=1 warm=2 api=3");
}

#[test]
fn build_that_must_not_run_again_is_refused() {
    world!();
    stack_with("build", "rerun = false");
    write("app.py", "");
    harness("test").exits(125).says("build: app.py was added");
}

#[test]
fn server_is_not_restarted_without_the_steps_that_filled_it() {
    world!();
    stack_with("seed", "");
    write("redis.conf", "save ''\nmaxclients 50\n");
    harness("test").exits(125).says("seed: db restarts, and may lose its data");
    assert_eq!(starts(), "db=1 seed=1 api=1");
    restarts_api("sed -i '/^oneshot/a rerun = true' smoke.toml", "reran seed");
    assert_eq!(starts(), "db=2 seed=2 api=2");
}

#[test]
fn failed_refresh_is_explained_and_tried_again() {
    world!();
    stack_with("build", "");
    write("step.sh", "test -e /tmp/mended || { echo no such luck; exit 3; }");
    for _ in 0..2 {
        harness("exec -- fixture test up exit=0").exits(125).says("build").says("no such luck");
    }
    assert!(!started("test"));
    write("/tmp/mended", "");
    harness("test").exits(0).says("reran build");
    assert_eq!(status_of("api")["state"], "ready");
    harness("down").exits(0);
}
