//! Keeping a stack in the foreground: `--hold` and `--hold-on-failure`.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn hold_runs_no_test_and_lets_test_use_the_stack() {
    world!();
    api_config("", "[test]\ncommand = 'fixture test exit=0'");
    let run = harness("run --hold");
    run.shows("holding");
    assert!(!started("test"));
    harness("test").exits(0).says("is up already");
    harness("run --hold -- true").exits(125).says("cannot be used with");
    run.end_with(SIGINT);
    assert_nothing_left();
}

#[test]
fn failed_test_keeps_the_stack_and_its_files_until_ctrl_c_or_down() {
    world!();
    // It listens, and so is ready, before it prints that line.
    let restart = "neo-harness restart api; neo-harness logs api --until 'is up' >/dev/null";
    script("test", &format!("touch $NEO_HARNESS_TMP/trace.zip; {restart}; exit 3"));
    api_config("", "[test]\ncommand = './test'");
    for (command, ends_by_down) in [("run", true), ("test", false)] {
        let run = harness(format!("{command} --hold-on-failure --report report.json"));
        run.shows("Ctrl-C");
        let id = text(&runs("")[0]["id"]).to_owned();
        run.output()
            .says("failed with status 3")
            .says("api is up")
            .says("3000")
            .says(format!("down --run {id}"));
        assert_outcome("failed", 3);
        harness("exec -- sh -c 'ls $NEO_HARNESS_TMP; curl -fsS localhost:3000'")
            .exits(0)
            .prints("trace.zip")
            .prints("hello");
        match ends_by_down {
            true => drop(harness(format!("down --run {id}")).exits(0)),
            false => run.signal(SIGINT),
        }
        run.exits(3);
        assert_outcome("failed", 3);
        assert_nothing_left();
    }
    harness("run --hold-on-failure -- true").exits(0);
}
