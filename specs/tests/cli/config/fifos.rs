//! Files of variables that are FIFOs: read when they are written to, and no obstacle to a signal.

use neo_harness_specs::*;

use crate::common::*;

/// Waits until a launcher has a FIFO of this name open.
fn wait_for_reader(name: &str) {
    let is_it = |pid: i32, fd: &String| {
        std::fs::read_link(format!("/proc/{pid}/fd/{fd}")).is_ok_and(|path| path.ends_with(name))
    };
    let has_it = |pid: i32| names_in(format!("/proc/{pid}/fd")).iter().any(|fd| is_it(pid, fd));
    wait_until("a reader of the FIFO", || living().iter().any(|process| has_it(process.pid)));
}

const STEP: &str = "[services.step]\ncommand = 'mkfifo $NEO_HARNESS_ENV'\noneshot = true";
const TEST: &str = "[test]\ncommand = 'echo $A$B'";

#[test]
fn signal_ends_the_wait_for_a_fifo() {
    world!();
    shell("mkfifo fifo.env").exits(0);
    for (top, rest, fifo) in [("env_file = 'fifo.env'", "", "fifo.env"), ("", STEP, "step.env")] {
        api_config(top, rest);
        for command in ["run", "up"] {
            let waiting = harness(format!("{command} --report report.json"));
            wait_for_reader(fifo);
            waiting.end_with(SIGTERM);
            assert_outcome("cancelled", 143);
            assert_nothing_left();
        }
    }
}

#[test]
fn fifo_is_read_to_its_end_however_late_that_comes() {
    world!();
    shell("mkfifo fifo.env").exits(0);
    let exports = format!("{STATE}/run-*/step.env");
    for (top, name, path) in
        [("env_file = 'fifo.env'", "fifo.env", "fifo.env"), (STEP, "step.env", &exports)]
    {
        config(&format!("{top}\n{TEST}"));
        let run = harness("run");
        wait_for_reader(name);
        shell(format!("(echo A=1; sleep 0.1; echo B=2) >$(ls {path})")).exits(0);
        run.exits(0).prints_lines(&["12"]);
    }
}

#[test]
fn one_shots_ready_timeout_ends_the_wait_for_its_fifo() {
    world!();
    config(&format!("{STEP}\nready_timeout = '1s'"));
    fails_before_the_test("").says("step");
    assert_nothing_left();
}
