//! `--isolate` with only some of root's capabilities, as in containers.

use neo_harness_specs::*;

use crate::common::*;

const LOW_PORT: &str = "python3 -c \"import socket; socket.create_server(('127.0.0.1', 81))\"";

fn without(capabilities: &str, arguments: &str) -> Job {
    shell(format!("exec setpriv --bounding-set {capabilities} neo-harness {arguments}"))
}

#[test]
fn root_of_a_container_keeps_its_power_over_other_users() {
    world!(root);
    api_config("isolate = true", "user = 'nobody'");
    shell("mkdir -m 700 theirs && chown 1234:1234 theirs").exits(0);
    let test = "-- sh -c 'touch theirs/file && chown 33:33 theirs/file && curl -fs localhost:3000'";
    for lacking in ["-net_admin", "-sys_admin,-net_admin,-sys_ptrace"] {
        without(lacking, &format!("run {test}")).exits(0);
        without(lacking, "up").exits(0);
        without(lacking, &format!("exec {test}")).exits(0);
        without(lacking, "down").exits(0);
        assert_nothing_left();
    }
}

#[test]
fn lacking_capability_is_named_where_nothing_can_stand_in() {
    world!(root);
    let run = "run --isolate -- true";
    without("-sys_admin,-setfcap", run).exits(125).says("CAP_SETFCAP").omits("seccomp");
    let filtered = "strace -o /dev/null -e trace=unshare -e inject=unshare:error=ENOSPC";
    shell(format!("setpriv --bounding-set -net_admin {filtered} neo-harness {run}"))
        .exits(125)
        .says("--cap-add NET_ADMIN")
        .omits("seccomp");
    assert_nothing_left();
}

#[test]
fn low_ports_are_open_although_proc_sys_is_read_only() {
    world!(root);
    shell("mount --bind -o ro /proc/sys /proc/sys").exits(0);
    config(
        "isolate = true\n[services.web]\ncommand = 'exec fixture web listen'\nport = 80\nuser = 'nobody'",
    );
    let container = "setpriv --bounding-set -sys_admin,-net_admin,-sys_ptrace";
    for (prefix, state) in [
        ("", "root"),
        (container, "root"),
        ("setpriv --reuid 1234 --regid 1234 --clear-groups", "user"),
    ] {
        let harness = format!("{prefix} neo-harness --state-dir /tmp/{state}");
        shell(format!("{harness} up && {harness} exec -- {LOW_PORT}")).exits(0);
        let web = living().into_iter().find(|it| it.name == "fixture" && it.pid != 1).unwrap();
        assert!(read(format!("/proc/{}/status", web.pid)).contains("CapPrm:\t0000000000000400"));
        shell(format!("{harness} down")).exits(0);
    }
}
