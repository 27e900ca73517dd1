//! Services under a debugger or `strace`.

use neo_harness_specs::*;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use crate::common::*;

#[test]
fn paused_service_stays_frozen_when_its_tracer_lets_go() {
    world!();
    let _run = run_in_progress("--start 'fixture api listen' --name api --port 3000");
    let api = Pid::from_raw(up("api"));
    ptrace::seize(api, Options::empty()).and_then(|()| ptrace::interrupt(api)).unwrap();
    wait_for_state(api.as_raw(), 't');
    harness("pause api").exits(0);
    ptrace::detach(api, None).unwrap();
    wait_for_state(api.as_raw(), 'T');
}

#[test]
fn exec_waits_for_an_anchor_that_is_behind_with_a_forbidden_line() {
    world!();
    script("api", "fixture api up await=print exit=0; echo panic; exec fixture rest");
    config("[services.api]\ncommand = './api'\nready = 'text:is up'\nfail_on = 'panic'");
    detach("");
    let anchor = Pid::from_raw(pid_in(&status_of("api")["pgid"]));
    let exec = harness("exec -- fixture test up await=rest exit=0");
    let test = up("test");
    ptrace::seize(anchor, Options::empty()).and_then(|()| ptrace::interrupt(anchor)).unwrap();
    wait_for_state(anchor.as_raw(), 't');
    cue("print");
    wait_until("the test to end", || !is_alive(test));
    let_pass(200);
    ptrace::detach(anchor, None).unwrap();
    exec.exits(125).says("fail_on");
}
