//! Ports on which a stranger has a socket beside the service's.

use neo_harness_specs::*;

use crate::common::*;

/// `python3 bind.py NAME KIND:ADDRESS...` binds port 3000 so that others may too, and then becomes
/// the fixture NAME. It accepts nothing. An IPv6 socket is IPv6-only.
fn write_binder() {
    let binder = "import os, socket, sys
for place in sys.argv[2:]:
    kind, address = place.split(':', 1)
    family = socket.AF_INET6 if ':' in address else socket.AF_INET
    s = socket.socket(family, socket.SOCK_DGRAM if kind == 'udp' else socket.SOCK_STREAM)
    s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR if kind == 'udp' else socket.SO_REUSEPORT, 1)
    ':' in address and s.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    s.bind((address, 3000))
    kind == 'tcp' and s.listen()
    os.set_inheritable(s.detach(), True)
os.execvp('fixture', ['fixture', sys.argv[1]])";
    write("bind.py", binder);
}

fn stranger(places: &str) -> Job {
    write_binder();
    let job = shell(format!("exec python3 bind.py stranger {places}"));
    up("stranger");
    job
}

fn run(harness: &str, places: &str) -> Job {
    let service = format!(
        "--start 'python3 bind.py api {places}' --name api --port 3000 --ready 'text:is up' --live false"
    );
    shell(format!("{harness} run {service} -- true"))
}

#[test]
fn stranger_on_the_services_udp_port_is_no_pass_if_the_addresses_overlap() {
    world!();
    let stranger = stranger("udp:127.0.0.1");
    for harness in ["neo-harness", without_sock_diag()] {
        for places in ["udp:127.0.0.1", "udp:0.0.0.0"] {
            run(harness, places).exits(125).says("api shares UDP port 3000").says(stranger.pid());
        }
        for places in ["udp:127.0.0.2", "udp:::", "tcp:127.0.0.1", "udp:127.0.0.2 udp:127.0.0.2"] {
            run(harness, places).exits(0);
        }
    }
    assert_untouched("stranger");
}

#[test]
fn stranger_on_another_address_that_the_service_covers_is_no_pass() {
    world!();
    let stranger = stranger("tcp:127.0.0.5");
    run("neo-harness", "tcp:0.0.0.0")
        .exits(125)
        .says("api shares TCP port 3000")
        .says(stranger.pid());
    run("neo-harness", "tcp:127.0.0.1").exits(0);
}

#[test]
fn ipv6_only_listener_does_not_stand_in_for_an_ipv4_one_without_sock_diag() {
    world!();
    let server = "import os, socket, time
four, six = socket.create_server(('127.0.0.1', 3000)), socket.create_server(('::', 3000), family=socket.AF_INET6)
while not os.path.exists('close'):
    time.sleep(0.01)
four.close()
print('closed', flush=True)
time.sleep(600)";
    write("server.py", server);
    write("test.sh", "touch close; neo-harness logs s1 --until closed");
    let harness = without_sock_diag();
    shell(format!("{harness} run --start 'python3 server.py' --ready tcp:127.0.0.1:3000 --live false -- sh test.sh"))
        .exits(125)
        .says("no longer serves port 3000");
    let _stranger = stranger("tcp:::");
    shell(format!(
        "{harness} run --start 'fixture api listen=3000' --ready tcp:127.0.0.1:3000 -- true"
    ))
    .exits(0);
}
