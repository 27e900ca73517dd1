//! No test passes against a server that is not the run's.

use neo_harness_specs::*;

use crate::common::*;

const AUTO_API: &str = "[services.api]\ncommand = 'exec fixture api listen'\nport = 'auto'";

#[test]
fn service_is_ready_only_once_it_holds_its_port() {
    world!();
    never_ready("--start 'fixture api' --port 3000 --ready command:true");
    never_ready("--start 'fixture api' --port 3000 --ready 'log:is up'");
    passes("--start 'fixture api listen=127.0.0.2:3000' --port 3000 --ready command:true");
}

#[test]
fn stranger_on_the_port_of_a_stopped_service_is_no_pass() {
    world!();
    api_config("", "");
    detach("");
    harness("stop api").exits(0);
    harness("exec -- true").exits(0);
    let squatter = bystander("squatter", "listen=3000");
    harness("exec -- true").exits(125).says("api is stopped").says(squatter);
    let ended = Client::spawn("one", "", "").ended(125);
    assert_eq!(ended["errors"][0]["kind"], "port_taken");
    harness("down").exits(0);
    assert_untouched("squatter");
}

#[test]
fn only_the_test_itself_may_stand_in_for_a_service_that_it_has_stopped() {
    world!();
    api_config("", "");
    run_script(
        "",
        "neo-harness stop api; fixture mock listen=3000 & fixture test await=mock exit=0",
    )
    .exits(0);
    let run = run_script("", "neo-harness stop api; fixture second up await=squatter exit=0");
    up("second");
    let squatter = bystander("squatter", "listen=3000");
    run.exits(125).says(squatter);
}

#[test]
fn env_files_value_that_names_the_run_beats_the_callers() {
    world!();
    write(
        ".env",
        "BASE=localhost:${API_PORT}\nURL=redis://${BASE}\nPLAIN=file\nOWN=${OWN:-${API_PORT}}",
    );
    let test = "[test]\ncommand = 'echo $URL $PLAIN $OWN'";
    api_config("env_file = { path = '.env', expand = true }", test);
    let as_caller =
        |command: &str| shell(format!("export URL=stale PLAIN=mine OWN=mine; {command}"));
    let expected = ["redis://localhost:3000 mine mine"];
    as_caller("neo-harness run").exits(0).says("your URL is not used").prints_lines(&expected);
    as_caller("eval \"$(neo-harness up)\"; echo $URL $PLAIN $OWN").exits(0).prints_lines(&expected);
    as_caller("neo-harness test").exits(0).prints_lines(&expected);
    as_caller("neo-harness exec -- printenv URL").exits(0).prints("localhost:3000");
    shell("eval \"$(neo-harness env)\"; neo-harness test").exits(0).omits("warning");
    harness("down").exits(0);
    api_config("env_file = '.env'", test);
    shell("BASE=stale neo-harness run -- printenv BASE").exits(0).prints("localhost:${API_PORT}");
}

#[test]
fn tests_port_is_that_of_the_one_app() {
    world!();
    write(".env", "PORT=3000");
    bystander("dev", "listen=3000");
    let redis = "[services.db]\ncommand = 'redis-server --port $PORT --save \"\"'\nport = 'auto'";
    config(&format!(
        "env_file = '.env'\n{AUTO_API}\n{redis}\n[test]\ncommand = 'curl -s localhost:$PORT'"
    ));
    harness("run").exits(0).prints("hello from api");
    detach("");
    harness("test").exits(0).prints("hello from api");
    harness("exec -- sh -c 'curl -s localhost:$PORT'").exits(0).prints("hello from api");
    harness("down").exits(0);
}

#[test]
fn port_that_leads_to_a_stranger_is_refused_with_the_line_that_settles_it() {
    world!();
    write(".env", "PORT=3000");
    let web = "[services.web]\ncommand = 'exec fixture web listen'\nport = 'auto'";
    let stack = format!("env_file = '.env'\n{AUTO_API}\n{web}\n[test]\ncommand = 'true'");
    config(&stack);
    detach("");
    let dev = bystander("dev", "listen=3000");
    let line = "env.PORT = \"${API_PORT}\"";
    for command in ["run", "test", "exec -- true"] {
        harness(command).exits(125).says(dev).says(line);
    }
    config(&format!("{stack}\n{line}"));
    harness("test").exits(0);
    harness("down").exits(0);
    harness("run").exits(0);
}

#[test]
fn server_to_reuse_is_awaited_while_it_answers_503() {
    world!();
    let server = "import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self): self.send_response(200 if os.path.exists('well') else 503); self.end_headers()
server = http.server.HTTPServer(('127.0.0.1', 3000), Handler); print('up', flush=True); server.serve_forever()";
    write("server.py", server);
    let theirs = shell("exec python3 server.py");
    theirs.shows("up");
    api_config("", "reuse = true\nready = '/'");
    harness("run --ready-timeout 300ms -- true")
        .exits(125)
        .says("already in use")
        .says("answered 503");
    let run = harness("run -- true");
    run.shows("answered 503");
    write("well", "");
    run.exits(0).says("reused");
    std::fs::remove_file("well").unwrap();
    let run = harness("run -- true");
    run.shows("answered 503");
    theirs.end_with(SIGKILL);
    run.exits(0).omits("reused");
}
