//! Several ports for one service, and UDP.

use neo_harness_specs::*;

use crate::common::*;

/// `python3 udp.py NAME PORT` binds the port, once `bind` exists, and becomes the fixture NAME.
fn write_udp_server() {
    let server = "import os, socket, sys, time
print('not bound yet', flush=True)
while not os.path.exists('bind'):
    time.sleep(0.01)
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
s.bind(('127.0.0.1', int(sys.argv[2])))
os.set_inheritable(s.detach(), True)
os.execvp('fixture', ['fixture', sys.argv[1]])";
    write("udp.py", server);
}

fn udp_stranger(port: u16) -> Job {
    write_udp_server();
    write("bind", "");
    let job = shell(format!("exec python3 udp.py stranger {port}"));
    up("stranger");
    job
}

#[test]
fn labelled_ports_are_variables_and_appear_in_status_and_the_report() {
    world!();
    config(
        "[services.my-api]
command = 'exec fixture api listen listen=$MY_API_GRPC_PORT'
port = 'auto'
ports = { grpc = 'auto', dns-v2 = '5353/udp', spare = 'auto/udp' }
ready = ['tcp', 'tcp:${MY_API_GRPC_PORT}']",
    );
    let test = "echo $MY_API_PORT $MY_API_GRPC_PORT $MY_API_DNS_V2_PORT $MY_API_SPARE_PORT
                neo-harness status --json >status.json";
    let printed = run_script("--report report.json", test).exits(0).stdout;
    let ports: Vec<u16> = printed.split_whitespace().map(|port| port.parse().unwrap()).collect();
    assert!(ports[0] != ports[1] && ports[1] != ports[3] && ports[0] != ports[3], "{ports:?}");
    let expected = json!({"grpc": ports[1], "dns-v2": 5353, "spare": ports[3]});
    assert_eq!(reported("my-api")["ports"], expected);
    assert_eq!(read_json("status.json")["runs"][0]["services"][0]["ports"], expected);
}

#[test]
fn automatic_ports_stay_reserved_while_an_anchor_outlives_its_launcher() {
    world!();
    config("[services.api]\ncommand = 'exec fixture api'\nports = { a = 'auto', b = 'auto/udp' }");
    let run = run_in_progress("--on-crash leave");
    let ports = status_of("api")["ports"].clone();
    run.end_with(SIGKILL);
    let is_reserved = |label: &str| {
        read("/proc/net/unix").contains(&format!("@neo-harness/port/{}", ports[label]))
    };
    assert!(is_reserved("a") && is_reserved("b"));
    harness("sweep").exits(0);
    wait_until("the ports to be free", || !is_reserved("a") && !is_reserved("b"));
}

#[test]
fn labelled_port_that_is_in_use_is_refused_in_its_own_protocol_only() {
    world!();
    let stranger = udp_stranger(4000);
    let _web = shell("exec fixture web listen=4001");
    up("web");
    api_config("", "ports = { dns = '4000/udp' }");
    refused("").says("UDP port 4000 is already in use").says(stranger.pid());
    api_config("", "ports = { admin = 4001 }");
    refused("").says("port 4001 is already in use");
    api_config("", "ports = { a = '4000/tcp', b = '4001/udp' }");
    passes("");
    assert_untouched("stranger");
}

#[test]
fn stranger_that_takes_a_labelled_port_during_the_test_is_no_pass() {
    world!();
    api_config("", "ports = { dns = '4000/udp' }");
    let run = run_script("", "fixture test up await=stranger exit=0");
    up("test");
    let stranger = udp_stranger(4000);
    run.exits(125).says("UDP port 4000").says(stranger.pid());
}

#[test]
fn udp_service_is_ready_once_it_has_bound_its_port() {
    world!();
    write_udp_server();
    config("[services.dns]\ncommand = 'python3 udp.py dns $PORT'\nport = 'auto/udp'");
    for harness in ["neo-harness", without_sock_diag()] {
        let run = shell(format!("{harness} run --ready-timeout 300ms -- true"));
        run.exits(125).says("udp:").says("is not bound");
        write("bind", "");
        shell(format!("{harness} run -- sh -c 'neo-harness restart dns'")).exits(0);
        std::fs::remove_file("bind").unwrap();
    }
}

#[test]
fn udp_service_that_closes_its_port_is_no_pass() {
    world!();
    let server = "import socket, time
with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as s:
    s.bind(('127.0.0.1', 5353))
    s.recv(1)
print('closed', flush=True)
time.sleep(600)";
    write("server.py", server);
    let test = "bash -c 'echo >/dev/udp/127.0.0.1/5353'; neo-harness logs s1 --until closed";
    let run = run_script("--start 'python3 server.py' --port 5353/udp", test);
    run.exits(125).says("no longer serves UDP port 5353");
}

#[test]
fn ports_of_a_service_that_is_left_out_are_unset() {
    world!();
    let other = "[services.db]\ncommand = 'false'\nports = { admin = 'auto' }";
    api_config("env = { ADMIN = 'localhost:${DB_ADMIN_PORT}' }", other);
    shell("DB_ADMIN_PORT=1 neo-harness run --only api -- sh -c 'echo [$DB_ADMIN_PORT$ADMIN]'")
        .exits(0)
        .prints("[]");
}

#[test]
fn bad_ports_are_refused_with_their_line() {
    world!();
    let many: Vec<_> = (0..65).map(|index| format!("p{index} = 'auto'")).collect();
    for (ports, words, line) in [
        ("{ a-b = 1, A_B = 2 }", "both give `API_A_B_PORT`", 5),
        ("{ db = 1 }\n[services.api-db]\ncommand = 'true'\nport = 2", "both give `API_DB_PORT`", 8),
        ("{ a = 3000 }", "api has the port 3000 twice", 5),
        ("{ a = '53/sctp' }", "`53/sctp` is not a port", 5),
        ("{ 'a b' = 1 }", "`a b` is not a name", 5),
        (&format!("{{ {} }}", many.join(", ")), "limit of 64", 5),
    ] {
        api_config("", &format!("ports = {ports}"));
        refused("").says(words).says(format!("smoke.toml:{line}"));
    }
}
