//! `--deadline`: a limit on the whole run.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn it_ends_a_one_shot_that_hangs_and_shows_its_log() {
    world!();
    config(
        "deadline = '500ms'\n[services.migrate]\ncommand = 'echo waiting for a lock; exec fixture migrate'\noneshot = true",
    );
    for command in ["run --report report.json -- true", "up --report report.json"] {
        harness(command)
            .exits(124)
            .says("deadline of 500ms")
            .says("migrate, which was not done")
            .says("waiting for a lock");
        assert_outcome("timeout", 124);
        assert_nothing_left();
    }
}

#[test]
fn it_ends_a_test_also_against_a_live_stack_which_outlives_it() {
    world!();
    api_config("deadline = '10m'", "[test]\ncommand = 'fixture test'");
    harness("test --deadline 500ms").exits(124).says("deadline");
    detach("--deadline 3s");
    harness("exec -- fixture slow").exits(124).says("deadline of 3s during the test");
    assert_state("api", "ready", 1);
    harness("down").exits(0);
}
