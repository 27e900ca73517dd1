//! Coding agents' sandboxes and gVisor, whose rules are mocked with seccomp, mounts and strace.

use neo_harness_specs::*;

use crate::common::*;

/// Shell text before a command for which `socket(AF_UNIX)` gives EPERM, and /tmp is read-only
/// but for `TMPDIR`.
fn sandbox() -> &'static str {
    let filter = format!(
        "import ctypes, os, struct, sys
load, equal, give = 0x20, 0x15, 0x06
steps = [(load, 0, 0, 0), (equal, 0, 3, {}), (load, 0, 0, 16), (equal, 0, 1, 1),
         (give, 0, 0, 0x50000 | 1), (give, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack('HP', len(steps), ctypes.addressof(code))) == 0
os.execvp(sys.argv[1], sys.argv[1:])",
        nix::libc::SYS_socket
    );
    write("/tmp/filter.py", filter);
    mount_tmpfs("/tmp/agent", "mode=700");
    write(
        "/tmp/sandbox.sh",
        "mount --bind /tmp/notes /tmp/notes && mount -o remount,bind,ro /tmp || exit
unset NEO_HARNESS_STATE_DIR
[ $1 != exec ] || shift
TMPDIR=/tmp/agent exec python3 /tmp/filter.py \"$@\"",
    );
    "unshare --mount sh /tmp/sandbox.sh"
}

const STACK: &str = "[services.api]
command = 'exec fixture api listen'
port = 'auto'
ports = { admin = 'auto' }
[test]
command = 'curl -fs localhost:$API_PORT && echo $NEO_HARNESS_STATE_DIR'";

#[test]
fn run_test_and_client_need_neither_a_unix_socket_nor_tmp() {
    world!();
    config(STACK);
    let sandbox = sandbox();
    for command in ["run", "test", "run --isolate", "run -- neo-harness test"] {
        shell(format!("{sandbox} neo-harness {command}"))
            .exits(0)
            .prints("/tmp/agent/neo-harness-");
    }
    let client = Client::spawn("client", sandbox, "");
    client.event("ready");
    client.end("passed", 0);
    assert_nothing_left();
}

#[test]
fn what_needs_a_unix_socket_says_so() {
    world!();
    config(STACK);
    let sandbox = sandbox();
    let notifying = "run --start 'exec fixture api' --ready notify -- true";
    for command in ["up", "run -- neo-harness restart api", "run -- neo-harness down", notifying] {
        shell(format!("{sandbox} neo-harness {command}")).exits(125).says("forbids Unix sockets");
    }
    assert_nothing_left();
}

#[test]
fn automatic_ports_differ_without_unix_sockets() {
    world!();
    let ports: Vec<_> = (0..60).map(|label| format!("p{label} = 'auto'")).collect();
    let service = |number| {
        format!(
            "[services.s{number}]\ncommand = 'true'\noneshot = true\nports = {{ {} }}\n",
            ports.join(", ")
        )
    };
    config(&(0..12).map(service).collect::<String>());
    let count = "env | sed -n 's/^S.*_PORT=//p' | sort -u | wc -l";
    shell(format!("{} neo-harness run -- sh -c \"{count}\"", sandbox())).exits(0).prints(720);
}

#[test]
fn tmpdir_does_not_move_the_state_while_tmp_can_be_written() {
    world!();
    let run = "env -u NEO_HARNESS_STATE_DIR TMPDIR=$PWD neo-harness run -- printenv NEO_HARNESS_STATE_DIR";
    shell(run).exits(0).prints("/tmp/neo-harness-");
}

#[test]
fn crashed_run_is_cleared_where_any_group_has_a_priority() {
    world!();
    let run = harness(format!("run {API}"));
    run.shows("holding");
    crash(run);
    wait_until_all_gone();
    let gvisor = "strace -fo /dev/null -e trace=getpriority -e inject=getpriority:retval=20";
    shell(format!("{gvisor} neo-harness sweep")).exits(0).omits("unreadable");
    assert_nothing_left();
}

#[test]
fn lack_of_subreapers_is_named() {
    world!();
    let gvisor = "strace -o /dev/null -e trace=prctl -e inject=prctl:error=EINVAL";
    shell(format!("{gvisor} neo-harness run {API} -- true")).exits(125).says("lacks subreapers");
    assert!(!started("api"));
}
