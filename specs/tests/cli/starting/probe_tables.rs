//! Probes with options: a count of lines, a file that has stopped changing, HTTP on a Unix socket.

use neo_harness_specs::*;

use crate::common::*;

fn service(command: &str, rest: &str) {
    config(&format!("[services.api]\ncommand = '{command}'\n{rest}"));
}

#[test]
fn counted_line_must_come_that_often() {
    world!();
    let ready = "ready = { log = 'ready', count = 2 }";
    service("echo ready ready; exec fixture api", ready);
    fails_before_the_test("--ready-timeout 300ms").says("has matched fewer than 2 lines");
    service("echo ready; echo restarting; printf ready; exec fixture api", ready);
    passes("");
}

#[test]
fn stable_file_passes_only_once_it_has_stopped_changing() {
    world!();
    service("while :; do echo >>out; done", "ready = { file = 'out', stable = '5s' }");
    fails_before_the_test("--ready-timeout 300ms").says("has changed in the last 5s");
    let writer = "for n in $(seq 20); do echo $n >out; sleep 0.02; done; exec fixture api";
    service(writer, "ready = { file = 'out', stable = '${STABLE:-1s}' }");
    run_script("", "cat out").exits(0).prints_lines(&["20"]);
    service("exec fixture api", "ready = { file = 'out', stable = 0.01 }");
    never_ready("");
}

const UNIX_SERVER: &str = "import http.server, os, socketserver
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200 if self.path == '/health' and self.headers['Host'] == 'app.test' else 503)
        self.end_headers()
if os.path.exists('app.sock'):
    os.remove('app.sock')
server = socketserver.UnixStreamServer('app.sock', Handler)
server.timeout = 0.01
while not os.path.exists('hang'):
    server.handle_request()
print('hung', flush=True)
os.set_inheritable(server.fileno(), True)
os.execvp('fixture', ['fixture', 'api'])";

#[test]
fn http_on_a_unix_socket_is_probed_and_checked_at_the_end() {
    world!();
    write("server.py", UNIX_SERVER);
    let probe =
        |path: &str| format!("ready = {{ http = 'http://app.test{path}', socket = 'app.sock' }}");

    service("python3 server.py", &probe("/other"));
    fails_before_the_test("--ready-timeout 2s").says("at app.sock answered 503");
    service("python3 server.py", &probe("/health"));
    passes("");
    service("python3 server.py", &(probe("/health") + "\nlive_timeout = '200ms'"));
    run_script("", "touch hang; neo-harness logs api --until hung")
        .exits(125)
        .says("did not answer in time");
}

#[test]
fn strangers_unix_socket_is_not_probed_over_http() {
    world!();
    let stranger = shell("exec fixture stranger unix=app.sock");
    up("stranger");
    service("exec fixture api", "ready = { http = 'http://localhost/', socket = 'app.sock' }");
    refused("").says("already in use").says(stranger.pid());
}

#[test]
fn table_that_mixes_kinds_is_refused_with_its_line() {
    world!();
    for (ready, words) in [
        ("{ log = 'a', file = 'b' }", "exactly one of"),
        ("{}", "exactly one of"),
        ("{ log = 'a', stable = 1 }", "`stable` goes with `file`"),
        ("{ file = 'a', capture = true }", "`capture` goes with `log`"),
        ("{ socket = 'a' }", "`socket` goes with `http`"),
        ("{ log = 'a', ca = 'b' }", "`ca` goes with `http`"),
        ("{ log = 'a', count = 0 }", "1 or more"),
        ("{ log = 'a', cuont = 2 }", "did you mean `count`"),
    ] {
        service("exec fixture api", &format!("ready = {ready}"));
        refused("").says(words).says("smoke.toml:3");
    }
}
