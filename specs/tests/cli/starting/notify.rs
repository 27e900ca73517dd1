//! Who can pass a `notify` probe.

use neo_harness_specs::*;

use crate::common::*;

const OTHER_USER: &str = "setpriv --reuid 5678 --regid 5678 --clear-groups";

fn sockets_in_tmp() -> Vec<String> {
    names_in("/tmp").into_iter().filter(|name| name.contains("notify")).collect()
}

/// A service that gives its socket away, and a process outside its tree that writes there.
fn notified_by_a_stranger(flags: &str, user: &str) -> Job {
    let service = "--start 'echo $NOTIFY_SOCKET > socket; exec fixture api' --ready notify";
    let run = harness(format!("run --ready-timeout 3s {service} {flags} {PASSING_TEST}"));
    up("api");
    let stranger = format!("{user} setsid -f fixture stranger notify=READY=1");
    shell(format!("NOTIFY_SOCKET=$(cat socket) {stranger}")).exits(0);
    up("stranger");
    run
}

#[test]
fn service_that_has_become_another_user_can_notify() {
    world!(root);
    passes(&format!("--start 'exec {OTHER_USER} fixture api notify=READY=1' --ready notify"));
    assert_eq!(sockets_in_tmp(), [""; 0]);
}

#[test]
fn helper_that_is_gone_before_its_message_is_read_can_notify() {
    world!();
    let helper = "fixture helper up await=go notify=READY=1 exit=0";
    let service = format!("--start '{helper}; exec fixture api' --ready notify");
    let run = harness(format!("run {service} {PASSING_TEST}"));
    let anchor = anchor_of(up("helper")).pid;
    // The launcher would continue its anchor.
    run.signal(SIGSTOP);
    wait_for_state(run.pid(), 'T');
    send(anchor, SIGSTOP);
    wait_for_state(anchor, 'T');
    cue("go");
    up("api");
    send(anchor, SIGCONT);
    run.signal(SIGCONT);
    run.exits(0);
}

#[test]
fn process_outside_the_tree_cannot_notify() {
    world!();
    notified_by_a_stranger("", "").exits(125).says("READY=1");
}

#[test]
fn another_user_outside_the_tree_cannot_notify() {
    world!(root);
    notified_by_a_stranger("", OTHER_USER).exits(125).says("READY=1");
}

#[test]
fn external_service_is_notified_from_outside_its_tree() {
    world!();
    notified_by_a_stranger("--external", "").exits(0);
}

#[test]
fn socket_of_a_killed_anchor_is_removed() {
    world!();
    let service = "--start 'exec fixture api notify=READY=1' --ready notify";
    let run = run_in_progress(service);
    assert_eq!(sockets_in_tmp().len(), 1);
    send(anchor_of(up("api")).pid, SIGKILL);
    run.exits(125);
    assert_eq!(sockets_in_tmp(), [""; 0]);
}
