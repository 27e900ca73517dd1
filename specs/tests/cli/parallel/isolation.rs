//! `--isolate`: a private network for each run.

use neo_harness_specs::*;

use crate::common::*;

const USER: &str = "setpriv --reuid 1234 --regid 1234 --clear-groups";

/// Serves this checkout's files on port 80, which needs no privilege inside.
const FILES: &str = "[services.web]
command = 'exec python3 -m http.server $PORT --bind 127.0.0.1'
port = 80";

/// Each copy must meet its own redis, while all the others are running too.
fn fifty_copies(prefix: &str) {
    config(
        "isolate = true
[services.redis]
command = \"exec redis-server --port $PORT --save '' --dbfilename $NEO_HARNESS_RUN\"
port = 6379
[test]
command = 'redis-cli config get dbfilename | grep -qx $NEO_HARNESS_RUN && touch ready/$NEO_HARNESS_RUN && flock -s gate true'",
    );
    shell("mkdir -m 777 ready").exits(0);
    let gate = std::fs::File::create("gate").unwrap();
    gate.lock().unwrap();
    let copies = [(); 50].map(|()| shell(format!("exec {prefix} neo-harness run -q")));
    wait_until("all copies to be up", || names_in("ready").len() == 50);
    gate.unlock().unwrap();
    for copy in copies {
        copy.exits(0);
    }
    assert_nothing_left();
}

#[test]
fn fifty_copies_with_one_port_pass_at_once() {
    world!();
    fifty_copies("");
}

#[test]
fn fifty_copies_pass_as_an_ordinary_user() {
    world!(root);
    fifty_copies(USER);
}

#[test]
fn stranger_on_the_host_neither_collides_nor_answers_nor_is_reused() {
    world!();
    bystander("stranger", "listen=3000");
    api_config("isolate = true", "reuse = true");
    passes("");
    assert_interrupted_once("api");
    harness("run --isolate --no-config -- curl -fs localhost:3000").exits(7);
    harness("run --no-isolate --strict -- true").exits(125).says("already in use");
    assert_untouched("stranger");
}

/// `up`, and all that works beside it, for whoever `prefix` makes the caller.
fn edit_loop(prefix: &str) {
    let run = |arguments: &str| shell(format!("exec {prefix} neo-harness {arguments}"));
    let top = "env = { URL = 'http://localhost:${WEB_PORT}/page' }";
    config(&format!(
        "{top}\n{FILES}\nports = {{ dns = '53/udp' }}\n[test]\ncommand = 'echo $URL; curl -fs $URL'"
    ));
    write("page", "mine");
    let env = run("up --isolate --json").exits(0).json()["env"].clone();
    let port = text(&env["WEB_PORT"]);
    assert!(port != "80" && env["WEB_DNS_PORT"].is_null(), "{env}");
    assert_eq!(run("env --json").exits(0).json()["env"], env);
    let from_outside =
        format!("curl -fs {} && curl -fs 'http://[::1]:{port}/page'", text(&env["URL"]));
    shell(&from_outside).exits(0).prints("minemine");
    run("test").exits(0).prints("localhost:80/page").prints("mine");
    run("exec -- neo-harness env").exits(0).prints("WEB_PORT='80'");
    run("exec -- neo-harness restart web").exits(0);
    run("restart web").exits(0);
    shell(&from_outside).exits(0);
    run("status").exits(0).prints("isolated").prints("ready, port 80");
    run("check").exits(0);
    run("down").exits(0);
    shell(&from_outside).exits(7);
    assert_nothing_left();
}

#[test]
fn up_publishes_its_ports_and_exec_joins() {
    world!();
    edit_loop("");
}

#[test]
fn ordinary_user_has_the_same_edit_loop_and_no_capabilities() {
    world!(root);
    edit_loop(USER);
    let test = "sh -c 'id -u; grep CapEff /proc/self/status; neo-harness run --isolate --no-config -- true'";
    let run = shell(format!("exec {USER} neo-harness run --isolate --no-config -- {test}"));
    run.exits(0).prints(1234).prints("0000000000000000");
}

#[test]
fn user_works_inside_unless_root_cannot_map_it() {
    world!(root);
    api_config("isolate = true", "user = 'nobody'");
    let limited = shell("setpriv --bounding-set -sys_admin,-setuid neo-harness run -- true");
    limited.exits(125).says("api has a `user`").says("--no-isolate");
    assert!(!started("api"));
    passes("");
}

#[test]
fn published_port_follows_a_port_that_is_captured_again() {
    world!();
    config(
        r"[services.web]
command = 'exec python3 -u -m http.server 0 --bind 127.0.0.1'
ready = { log = 'port (?<PORT>\d+)', capture = true }",
    );
    let fetch = "curl -fs -o /dev/null localhost:$WEB_PORT";
    shell(format!(
        "eval \"$(neo-harness up --isolate)\"; {fetch} && neo-harness restart web && {fetch}"
    ))
    .exits(0);
    harness("down").exits(0);
}

/// Answers only at the end of its input, with how much that was.
const COUNTER: &str = "import socket, sys
host, port = sys.argv[1], int(sys.argv[2])
server = socket.create_server((host, port), family=socket.AF_INET6 if ':' in host else socket.AF_INET)
print('listening', flush=True)
while True:
    with server.accept()[0] as client:
        size = len(client.makefile('rb').read())
        size and client.sendall(b'%d bytes' % size)";

const SENDER: &str = "import socket, sys
client = socket.create_connection(('127.0.0.1', int(sys.argv[1])))
client.sendall(b'x' * 5_000_000)
client.shutdown(socket.SHUT_WR)
print(client.makefile().read())";

#[test]
fn both_relays_pass_a_half_close_on_and_reach_an_ipv6_server() {
    world!();
    write("counter.py", COUNTER);
    write("sender.py", SENDER);
    let outside = shell("exec python3 counter.py ::1 5432");
    outside.shows("listening");
    config(
        "publish = ['8080:80', 81]\nhost_ports = [5432]\n[services.inside]\ncommand = 'python3 counter.py ::1 80'\nport = 80",
    );
    detach("--isolate");
    harness("env").exits(0).prints("INSIDE_PORT='8080'");
    shell("python3 sender.py 8080").exits(0).prints("5000000 bytes");
    harness("exec -- python3 sender.py 5432").exits(0).prints("5000000 bytes");
    shell("python3 sender.py 81").exits(1);
    harness("down").exits(0);
    assert_only_left(&[outside.pid()]);
}

#[test]
fn published_port_that_is_taken_is_refused_with_its_holder() {
    world!();
    let stranger = bystander("stranger", "listen=3000");
    api_config("publish = [3000]\nhost_ports = [1]", "");
    refused("--isolate").says("host's port 3000").says(stranger);
    assert_only_left(&[stranger]);
}

#[test]
fn relay_outlasts_a_killed_launcher_for_as_long_as_the_services_do() {
    world!();
    let outside = bystander("outside", "listen=5432");
    api_config(
        "publish = [3000]\nhost_ports = [5432]",
        "stop_command = 'curl -fs localhost:5432 && touch told'",
    );
    run_in_progress("--isolate").end_with(SIGKILL);
    wait_until("the run to end", || living().len() == 1);
    assert!(exists("told"));

    let run = harness("run --isolate --on-crash leave");
    run.shows("holding");
    run.end_with(SIGKILL);
    shell("curl -fs localhost:3000").exits(0);
    living().iter().filter(|it| it.name == "nh-relay").for_each(|relay| freeze(relay.pid));
    sweep("");
    assert_only_left(&[outside]);
}

#[test]
fn killed_relay_fails_the_run() {
    world!();
    api_config("publish = [3000]", "");
    let run = run_in_progress("--isolate");
    send(living().iter().find(|it| it.name == "nh-relay").unwrap().pid, SIGKILL);
    run.exits(125).says("relay was killed");
    assert_nothing_left();
}

#[test]
fn killed_anchor_leaves_the_relay_alone() {
    world!();
    config(
        "[services.web]\ncommand = 'exec fixture web listen'\nport = 80\n[services.api]\ncommand = 'exec fixture api'",
    );
    let port = harness("up --isolate --json").exits(0).json()["env"]["WEB_PORT"].clone();
    send(anchor_of(up("api")).pid, SIGKILL);
    wait_until("api to be cleared away", || record_paths().len() == 2);
    shell(format!("curl -fs localhost:{}", text(&port))).exits(0);
    harness("down").exits(125);
    assert_nothing_left();
}

#[test]
fn nested_run_shares_the_network_unless_it_is_isolated_too() {
    world!();
    let test = "neo-harness run -- curl -fs localhost:3000
        neo-harness run --isolate --start 'exec fixture inner listen' --port 3000 -- true
        neo-harness up --json --start 'exec fixture web listen' --port 4000 >inner.json
        fixture test up await=go exit=0
        neo-harness down --run $(cat inner)";
    let run = run_script(&format!("--isolate {API}"), test);
    up("test");
    let inner = text(&read_json("inner.json")["run"]).to_owned();
    harness("check").exits(0);
    harness(format!("exec --run {inner} -- curl -fs localhost:4000")).exits(0);
    harness(format!("env --run {inner}")).exits(125).says("publishes no port").omits("4000");
    harness(format!("client --run {inner}")).exits(125).prints("publishes no port");
    write("inner", inner);
    cue("go");
    run.exits(0);
}

#[test]
fn run_that_holds_publishes_its_ports_for_those_who_attach() {
    world!();
    config(FILES);
    let run = harness("run --isolate");
    wait_until("the run to be live", || !runs("").is_empty());
    let fetch = "eval \"$(neo-harness up --attach)\"; curl -fs localhost:$WEB_PORT/smoke.toml";
    shell(fetch).exits(0).prints("[services.web]");
    assert_eq!(runs("").len(), 1);
    run.end_with(SIGTERM);
    assert_nothing_left();
}

#[test]
fn flag_is_never_met_by_a_live_run_of_the_other_kind() {
    world!();
    api_config("", "[test]\ncommand = 'true'");
    detach("");
    harness("test --isolate")
        .exits(0)
        .says("not used, since it is not isolated")
        .omits("up already");
    assert_eq!(harness("up --attach --isolate --json").exits(0).json()["attached"], false);
    harness("down --all").exits(0);
}

#[test]
fn opening_sweep_and_its_warnings_come_before_the_user_namespace() {
    world!(root);
    let run = shell(format!("exec {USER} neo-harness run --on-crash leave {API}"));
    up("api");
    run.end_with(SIGKILL);
    shell(format!("exec {USER} neo-harness run --isolate -- true")).exits(0).says("crashed run");
    assert_nothing_left();
}

#[test]
fn failed_run_says_that_it_tried_to_reach_the_outside() {
    world!();
    let connect = |host: &str| {
        format!("python3 -c 'import socket; socket.create_connection((\"{host}\", 9))'")
    };
    for unrouted in ["192.0.2.9", "2001:db8::9"] {
        harness(format!("run --isolate -- {}", connect(unrouted)))
            .exits(1)
            .says("tried to reach the outside");
    }
    harness(format!("run --isolate -- {}", connect("localhost"))).exits(1).omits("outside");
}

#[test]
fn names_resolve_as_on_a_machine_that_is_online() {
    world!();
    let look_up = "import socket; [socket.getaddrinfo('localhost', 80, socket.AF_INET, flags=socket.AI_ADDRCONFIG), socket.getaddrinfo('::1', 80, socket.AF_INET6, flags=socket.AI_ADDRCONFIG)]";
    harness(format!("run --isolate -- python3 -c \"{look_up}\"")).exits(0);
}

#[test]
fn denied_namespaces_give_the_cause_and_the_cure_and_start_nothing() {
    world!();
    api_config("isolate = true\nhost_ports = [5432]", "");
    let filtered = "strace -o /dev/null -e trace=unshare -e inject=unshare:error=EPERM";
    let limited =
        "unshare --map-root-user sh -c 'echo 0 >/proc/sys/user/max_net_namespaces; exec \"$@\"' sh";
    let apparmor = format!(
        "unshare --mount sh -c 'mount --bind /tmp/kernel /proc/sys/kernel; exec \"$@\"' sh {filtered}"
    );
    write("/tmp/kernel/apparmor_restrict_unprivileged_userns", "1\n");
    for (prefix, words) in
        [(filtered, "seccomp"), (limited, "max_net_namespaces"), (&apparmor, "AppArmor")]
    {
        let run = shell(format!("{prefix} neo-harness run {PASSING_TEST}"));
        run.exits(125).says(words).says("--no-isolate");
        assert!(!started("api") && !started("test"));
        assert_nothing_left();
    }
    shell(format!("{filtered} neo-harness run --no-isolate {PASSING_TEST}")).exits(0);
}

#[test]
fn what_cannot_be_isolated_is_refused_with_its_line() {
    world!();
    for (top, rest, words, line) in [
        ("", "external = true", "cannot be isolated", 2),
        ("host_ports = [5432]", "ready = 'tcp:5432'", "the relay would answer", 5),
        ("host_ports = [5432]", "live = 'http://localhost:5432'", "the relay would answer", 5),
        ("host_ports = [3000]", "", "api has it too", 1),
        ("publish = ['80:1', '80:2']", "", "named twice", 1),
        ("publish = ['53/udp']", "", "is not a port", 1),
    ] {
        api_config(top, rest);
        refused("--isolate").says(words).says(format!("smoke.toml:{line}"));
    }
    api_config("isolate = true", "");
    let mut host = shell("library-host smoke.toml true");
    assert!(!host.status().success() && !started("api"));
    host.output().says("library cannot `isolate`");
}
