//! The final check: a service that is alive and holds its listener must also serve.

use neo_harness_specs::*;

use crate::common::*;

/// A smoke.toml with one service, `api`, which has half a second for the final check.
fn service(command: &str, keys: &str) {
    config(&format!("live_timeout = '500ms'\n[services.api]\ncommand = '{command}'\n{keys}\n"));
}

/// A Python server with one thread, which does `each` with every connection `c` that it accepts.
fn single_threaded(each: &str) {
    let server = format!(
        "import os, socket, sys, time
if len(sys.argv) > 1:
    s = socket.socket(socket.AF_UNIX)
    s.bind(sys.argv[1])
    s.listen(1)
else:
    s = socket.create_server(('127.0.0.1', 3000))
kept = []
while True:
    c, _ = s.accept()
    {each}"
    );
    write("server.py", server);
}

const HTTP: &str = "port = 3000\nready = 'http://localhost:3000/'";

#[test]
fn listener_that_accepts_nothing_is_no_pass() {
    world!();
    service("fixture api deaf", "port = 3000");
    for harness in ["neo-harness", without_sock_diag()] {
        let run = shell(format!("{harness} run --report report.json -- true")).exits(125);
        run.says("api no longer serves").says("port 3000 accepted no connection");
        assert_outcome("error", 125);
    }
    service("fixture api deaf=api.sock", "ready = 'socket:api.sock'");
    harness("run -- true").exits(125).says("api.sock accepted no connection");
    assert_nothing_left();
}

/// From 128 services on, threads share the check.
#[test]
fn large_stack_is_checked_whole() {
    world!();
    let service = |port| {
        let step = if [3000, 3070, 3129].contains(&port) { "deaf" } else { "listen" };
        format!("[services.s{port}]\ncommand = 'fixture s{port} {step}'\nport = {port}\n")
    };
    let services: String = (3000..3130).map(service).collect();
    config(&format!("live_timeout = '2s'\nready_timeout = '60s'\n{services}"));
    let run = harness("run -- true").exits(125);
    for port in [3000, 3070, 3129] {
        run.says(format!("port {port} accepted no connection"));
    }
    run.omits("s3001 no longer serves");
    assert_nothing_left();
}

#[test]
fn exec_and_down_make_the_same_check_and_a_failing_test_keeps_its_status() {
    world!();
    service("fixture api deaf", "port = 3000");
    harness("run -- sh -c 'exit 3'").exits(3);
    detach("");
    harness("exec -- true").exits(125).says("accepted no connection");
    harness("down").exits(125).says("accepted no connection");
}

#[test]
fn uvicorn_whose_app_breaks_under_reload_is_no_pass() {
    world!();
    let app = "async def app(scope, receive, send):
    await send({'type': 'http.response.start', 'status': 200})
    await send({'type': 'http.response.body'})\n";
    let uvicorn = "uvicorn app:app --reload --reload-delay 0.05 --lifespan off --port 3000";

    // The reloader may not have noted the file's time yet, so the file changes until it has.
    let break_app = "until neo-harness logs api --until ModuleNotFoundError --timeout 2s; do echo 'import gone' >app.py; done";
    for ready in ["['tcp', 'log:Started server']", "'http://localhost:3000/'"] {
        write("app.py", app);
        service(uvicorn, &format!("port = 3000\nready = {ready}\nlive_timeout = '3s'"));
        harness("run -- true").exits(0);
        run_script("", break_app)
            .exits(125)
            .says("api no longer serves")
            .says("No module named 'gone'");
    }
    assert_nothing_left();
}

#[test]
fn redis_under_sigstop_is_no_pass_unless_it_was_paused_by_request() {
    world!();
    let stop = "kill -STOP $(cat redis.pid)";
    for live in ["", "live = false"] {
        service(
            "redis-server --port 3000 --pidfile redis.pid",
            &format!("port = 3000\nready = ['tcp', 'text:Ready to accept']\n{live}"),
        );
        run_script("", stop).exits(125).says("api is suspended");
    }
    run_script("", "neo-harness pause api").exits(0);
    assert_nothing_left();
}

#[test]
fn suspended_program_or_daemon_without_a_port_is_no_pass() {
    world!();
    for (name, command, keys) in
        [("one", "fixture one", ""), ("two", "setsid -f fixture two", "daemon = true")]
    {
        service(command, keys);
        let run = harness(format!("run -- fixture test await=frozen-{name} exit=0"));
        freeze(up(name));
        cue(&format!("frozen-{name}"));
        run.exits(125).says("api is suspended");
    }
}

#[test]
fn server_that_accepts_nothing_and_exits_is_named_with_its_status() {
    world!();
    service("fixture api deaf sleep=20 exit=1", "port = 3000\nlive_timeout = '30s'");
    for _ in 0..20 {
        harness("run -- true").exits(125).says("api exited with status 1");
    }
}

#[test]
fn server_that_keeps_the_connection_open_passes() {
    world!();
    single_threaded("kept.append(c)");
    service("python3 server.py", "port = 3000\nlive_timeout = '30s'");
    for harness in ["neo-harness", without_sock_diag()] {
        shell(format!("{harness} run -- true")).exits(0).omits("cannot tell");
    }
    service("python3 server.py api.sock", "ready = 'socket:api.sock'\nlive_timeout = '30s'");
    harness("run -- true").exits(0).omits("cannot tell");
}

#[test]
fn server_that_is_busy_with_a_full_queue_passes() {
    world!();
    single_threaded("c.close(); kept or (kept.append(c), time.sleep(1.5))");
    service("python3 server.py api.sock", "ready = 'socket:api.sock'\nlive_timeout = '30s'");
    let fill = "import socket\nfor _ in range(3):\n    c = socket.socket(socket.AF_UNIX); c.setblocking(False); c.connect_ex('api.sock')";
    write("fill.py", fill);
    harness("run -- python3 fill.py").exits(0).omits("warning");
}

#[test]
fn server_that_waits_on_an_idle_client_gives_only_a_warning() {
    world!();
    single_threaded("c.recv(1) and (open('busy', 'w'), c.recv(1))");
    service("python3 server.py", "port = 3000");
    detach("");
    let mut client = std::net::TcpStream::connect("127.0.0.1:3000").unwrap();
    std::io::Write::write_all(&mut client, b"x").unwrap();
    wait_until("the server to wait on the client", || exists("busy"));
    harness("exec -- true").exits(0).says("cannot tell whether api still serves");
    harness("down").exits(0).says("cannot tell whether api still serves");
}

#[test]
fn http_probe_needs_an_answer_that_is_no_server_error() {
    world!();
    let answer = "c.recv(999); status = open('status').read().strip(); kept.append(c); \
                  status and c.sendall(f'HTTP/1.0 {status} x\\r\\nContent-Length: 0\\r\\n\\r\\n'.encode())";
    single_threaded(answer);
    let run = |keys: &str, status: &str| {
        service("python3 server.py", &format!("{HTTP}\n{keys}"));
        write("status", "200");
        run_script("", &format!("echo {status} >status"))
    };
    run("live_timeout = '30s'", "200").exits(0).omits("warning");
    run("live_timeout = '30s'", "404")
        .exits(0)
        .says("in the final check, http://localhost:3000/ answered 404");
    run("", "500").exits(125).says("http://localhost:3000/ answered 500");
    let late = "[services.late]\ncommand = 'fixture late'\nautostart = false";
    run(late, "503").exits(125);
    run(late, "503 >status; neo-harness start late; neo-harness stop late; echo 503").exits(0);
    service("python3 server.py", &format!("{HTTP}\nlive_timeout = '30s'"));
    write("status", "200");
    let recovering = run_script("", "echo 503 >status; touch tested");
    wait_until("the test", || exists("tested"));
    let_pass(200);
    write("status.new", "200");
    std::fs::rename("status.new", "status").unwrap();
    recovering.exits(0).omits("warning");
    single_threaded(
        &answer
            .replace("kept.append(c)", "status or kept.append(c)")
            .replace(".encode())", ".encode()); status and c.close()"),
    );
    run("", "").exits(125).says("http://localhost:3000/ did not answer in time");
    run("live = 'http://localhost:3000/'", "503").exits(125).says("answered 503");
    run("live = false", "").exits(0);
}

#[test]
fn limit_is_twice_what_the_passing_probe_took_and_a_post_is_not_repeated() {
    world!();
    service("fixture slow listen", "port = 3000\nready = 'http://localhost:3000/slow'");
    harness("run -- true").exits(0).omits("warning");
    service(
        "fixture api listen",
        "port = 3000\nready = { http = 'http://localhost:3000/', method = 'POST' }",
    );
    harness("run -- true").exits(0);
    assert_eq!(notes_of("api").iter().filter(|note| *note == "POST /").count(), 1);
}

#[test]
fn live_command_replaces_the_default_and_has_the_services_directory_and_variables() {
    world!();
    write("sub/well-3000", "");
    let keys =
        "port = 3000\ncwd = 'sub'\nenv.MARK = 'well-${PORT}'\nlive = ['command:test -e $MARK']";
    service("fixture api deaf", &format!("{keys}\nlive_timeout = '2s'"));
    harness("run -- true").exits(0);
    detach("");
    harness("exec -- true").exits(0);
    harness("exec -- rm sub/well-3000")
        .exits(125)
        .says("command:test -e $MARK exited with status 1");
    harness("down").exits(125).says("api no longer serves");
    assert_nothing_left();
}

#[test]
fn live_command_that_hangs_ends_with_the_limit_or_with_a_signal() {
    world!();
    service("fixture api", "live = 'command:fixture first'");
    harness("run -- true").exits(125).says("did not answer in time");
    service("fixture api", "live = 'command:fixture second'\nlive_timeout = '10m'");
    let run = harness("run -- true");
    up("second");
    run.end_with(SIGTERM);
    assert_nothing_left();
}

#[test]
fn external_and_reused_services_are_checked_with_their_probes() {
    world!();
    service("fixture api deaf", "port = 3000\nexternal = true");
    harness("run -- true").exits(125).says("accepted no connection");
    write("well", "");
    service("fixture api", "external = true\nready = 'command:test -e well'");
    harness("run -- true").exits(0);
    harness("run -- rm well").exits(125).says("command:test -e well exited with status 1");
    let other = bystander("other", "listen=3000");
    service("fixture api", "port = 3000\nreuse = true\nlive = 'http://localhost:3000/status/500'");
    harness("run -- true").exits(125).says("answered 500");
    service("fixture api", &format!("{HTTP}\nreuse = true"));
    harness("run -- true").exits(0);
    assert_untouched("other");
    harness(format!("run -- kill -STOP {other}")).exits(125).says("did not answer in time");
}

#[test]
fn live_that_cannot_be_asked_again_is_refused() {
    world!();
    for (live, words) in
        [("'log:up'", "cannot tell whether a service still serves"), ("'tpc'", "is no probe")]
    {
        service("fixture api", &format!("live = {live}"));
        refused("").says(words).says("smoke.toml:4");
    }
}
