//! Real servers and watchers that keep their processes and listeners, and no longer work.

use neo_harness_specs::*;

use crate::common::*;

fn service(command: &str, keys: &str) {
    config(&format!(
        "live_timeout = '2s'\n[services.api]\ncommand = \'\'\'{command}\'\'\'\n{keys}\n"
    ));
}

const HANG: &str = "curl -sm 0.5 localhost:3000/hang || true";
const NODE: &str = "require('http').createServer((request, response) => {
    if (request.url == '/crash') throw new Error('no such luck');
    while (request.url == '/hang');
    response.end();
}).listen(process.env.APP_PORT ?? 3000)";

#[test]
fn server_that_one_request_has_hung_is_no_pass() {
    world!();
    write("app.js", NODE);
    let python = "import time
def wsgi(environ, respond):
    time.sleep(600 * (environ['PATH_INFO'] == '/hang'))
    respond('200 OK', [])
    return []
async def asgi(scope, receive, send):
    time.sleep(600 * (scope['path'] == '/hang'))
    await send({'type': 'http.response.start', 'status': 200})
    await send({'type': 'http.response.body'})";
    write("app.py", python);
    let servers =
        ["node app.js", "uvicorn app:asgi --lifespan off --port 3000", "gunicorn app:wsgi"];
    for (server, ready) in servers.into_iter().zip(["'tcp'", "'log:running on'", "'/'"]) {
        service(server, &format!("port = 3000\nready = {ready}\ngrace = '200ms'"));
        run_script("", "curl -fs localhost:3000").exits(0).omits("cannot tell");
        run_script("", HANG).exits(125).says("api no longer serves");
    }
    assert_nothing_left();
}

#[test]
fn living_client_does_not_excuse_a_server_that_polls_its_listener() {
    world!();
    write("app.js", NODE);
    service("node app.js", "port = 3000\ngrace = '200ms'");
    detach("");
    let mut client = std::net::TcpStream::connect("127.0.0.1:3000").unwrap();
    std::io::Write::write_all(&mut client, b"GET /hang HTTP/1.0\r\n\r\n").unwrap();
    harness(format!("exec -- sh -c '{HANG}'")).exits(125).says("api no longer serves");
    harness("down").exits(125);
}

#[test]
fn only_a_living_client_excuses_a_server_on_a_unix_socket() {
    world!();
    let server = "import socket, time
s = socket.socket(socket.AF_UNIX); s.bind('api.sock'); s.listen()
while not (c := s.accept()[0]).recv(1): pass
open('busy', 'w'); time.sleep(600)";
    write("server.py", server);
    service("python3 server.py", "ready = 'socket:api.sock'\nlive_timeout = '300ms'");
    detach("");
    let mut client = std::os::unix::net::UnixStream::connect("api.sock").unwrap();
    std::io::Write::write_all(&mut client, b"x").unwrap();
    wait_until("the server to hang", || exists("busy"));
    harness("exec -- true").exits(0).says("cannot tell");
    drop(client);
    harness("down").exits(125).says("accepted no connection");
}

#[test]
fn nginx_before_an_app_that_has_crashed_is_no_pass() {
    world!();
    write("app.js", NODE);
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let paths: String = paths.map(|it| format!("{it}_temp_path /tmp/{it};")).concat();
    let server = "server { listen 3000; location / { proxy_pass http://127.0.0.1:3001; } }";
    let top = "daemon off; master_process off; pid /tmp/nginx.pid; events {}";
    write("nginx.conf", format!("{top} http {{ access_log off; {paths} {server} }}"));
    let nginx = "/usr/sbin/nginx -e stderr -p . -c nginx.conf";
    for (command, words) in [
        (format!("node app.js & exec {nginx}"), "answered 502"),
        (format!("concurrently 'node app.js' '{nginx}'"), "no such luck"),
    ] {
        service(&command, "port = 3000\nready = '/'\nenv.APP_PORT = 3001\nstop_signal = 'SIGTERM'");
        harness("run -- true").exits(0);
        run_script("", "curl -s localhost:3000/crash").exits(125).says(words);
    }
}

const WORKER: &str = "const fs = require('fs');
const work = () => { if (fs.existsSync('poison')) { fs.rmSync('poison'); throw new Error('no such luck') } };
work(); setInterval(work, 10); console.log('working', fs.existsSync('again') ? 'again' : '')";
const WATCHERS: [(&str, &str); 3] = [
    ("node --watch worker.js", "Failed running"),
    ("nodemon worker.js", "app crashed"),
    ("concurrently 'node worker.js' 'sleep 600'", "exited with code 1"),
];

#[test]
fn worker_that_has_crashed_under_a_watcher_is_no_pass() {
    world!();
    write("worker.js", WORKER);
    for (watcher, line) in WATCHERS {
        let crashed = format!("neo-harness logs api --until '{line}'");
        service(watcher, "ready = 'log:working'");
        harness("run -- true").exits(0).omits("warning");
        let later = run_script("", &format!("touch poison; {crashed}"));
        later.exits(125).says("api has crashed").says("no such luck");
        write("poison", "");
        service(watcher, "");
        run_script("", &crashed).exits(125).says("api has crashed").says("no such luck");
    }
    assert_nothing_left();
}

#[test]
fn crash_under_a_watcher_shows_in_a_live_run_and_no_restart_request_hides_it() {
    world!();
    write("worker.js", WORKER);
    service("node --watch worker.js", "ready = 'log:working'\nlive_timeout = '200ms'");
    detach("");
    write("poison", "");
    wait_for_service("api", "died");
    harness("exec -- true").exits(125).says("api has crashed");
    harness("restart api").exits(0);
    harness("exec -- true").exits(0);
    harness("down").exits(125).says("api has crashed");
}

/// A test after which watcher.sh has printed its crash.
const CRASH: &str = ": >go; cat said";

fn write_watcher() {
    shell("mkfifo begin go said").exits(0);
    let crash = "cat go; echo \"Failed running 'worker.js'\"; echo >said";
    write("watcher.sh", format!("echo working; {crash}; sleep 600; true"));
}

fn delay_next_read_of_the_anchor() -> Job {
    let anchor = status_of("api")["pgid"].clone();
    let slow = "-o /dev/null -e trace=read -e inject=read:delay_enter=300ms:when=1";
    let tracer = shell(format!("exec strace {slow} -p {anchor}"));
    wait_until("strace", || !read(format!("/proc/{anchor}/status")).contains("TracerPid:\t0"));
    tracer
}

#[test]
fn line_that_a_slow_anchor_has_yet_to_read_fails_a_test_of_a_live_run() {
    world!();
    write_watcher();
    for (flag, rest, words) in
        [("--watch", "", "api has crashed"), ("", "fail_on = 'Failed'", "fail_on")]
    {
        service(&format!("sh watcher.sh {flag}"), &format!("ready = 'log:working'\n{rest}"));
        detach("");
        let _tracer = delay_next_read_of_the_anchor();
        harness(format!("exec -- sh -c '{CRASH}'")).exits(125).says(words);
        harness("down").exits(125);
    }
}

#[test]
fn suspended_launcher_hides_no_line_from_a_test() {
    world!();
    write_watcher();
    service("sh watcher.sh", "ready = 'log:working'\nfail_on = 'Failed'");
    detach("");
    let launcher = runs("")[0]["launcherPid"].clone();
    let test = harness(format!("exec -- sh -c 'kill -STOP {launcher}; {CRASH}'"));
    test.exits(125).says("is suspended").says(format!("kill -CONT {launcher}"));
    shell(format!("kill -CONT {launcher}; neo-harness down")).exits(125).says("fail_on");
}

#[test]
fn crash_that_is_read_after_the_final_check_fails_the_stop() {
    world!();
    write_watcher();
    // A shell's background job ignores SIGINT.
    for (end, rest) in [("", ""), ("&", "daemon = true\nstop_signal = 'SIGTERM'")] {
        service(&format!("sh watcher.sh --watch {end}"), &format!("ready = 'log:working'\n{rest}"));
        let run = run_script("", &format!("touch began; cat begin; rm began; {CRASH}"));
        wait_until("the test", || exists("began"));
        let _tracer = delay_next_read_of_the_anchor();
        shell(": >begin").exits(0);
        let stderr = run.exits(125).stderr;
        assert_eq!(stderr.matches("api has crashed").count(), 1, "{stderr}");
    }
}

#[test]
fn crash_that_the_watcher_has_mended_is_a_warning() {
    world!();
    write("worker.js", WORKER);
    let again = "neo-harness logs api --until 'working again' --timeout 2s";
    let retrying = ("concurrently --restart-tries 1 'node worker.js' 'sleep 600'", WATCHERS[2].1);
    for (watcher, line) in [WATCHERS[0], WATCHERS[1], retrying] {
        service(watcher, "ready = 'log:working'");
        let test = format!(
            "touch again poison; neo-harness logs api --until '{line}'
             until {again} 2>/dev/null; do echo >>worker.js; done; rm again"
        );
        run_script("", &test).exits(0).says("its watcher has restarted it");
    }
}

#[test]
fn watchers_words_from_another_program_mean_nothing() {
    world!();
    service("echo '[job] ffmpeg exited with code 1'; exec fixture api", "ready = 'log:is up'");
    harness("run -- true").exits(0).omits("warning");
}

#[test]
fn trace_of_the_stop_signal_does_not_count_for_fail_on() {
    world!();
    let stopped_by = |code: &str| {
        write(
            "server.py",
            format!("import asyncio, os, time\ndef up(): print('up', flush=True)\n{code}"),
        );
        service("python3 server.py", "ready = 'log:up'\nfail_on = '^Traceback'");
        harness("run -- true")
    };
    stopped_by("up(); time.sleep(600)").exits(0);
    stopped_by("async def main(): up(); await asyncio.sleep(600)\nasyncio.run(main())").exits(0);
    stopped_by("try: up(); time.sleep(600)\nfinally: 1 / 0").exits(125).says("fail_on forbids");
}

#[test]
fn installed_server_gets_its_own_stop_signal() {
    world!();
    script("bin/mysqld", "exec fixture db");
    service("cd bin && exec ./mysqld --port 1", "ready = 'log:is up'");
    passes("");
    assert_eq!(signals("db"), ["SIGTERM"]);
}
