//! What people write by habit either works, or is refused with what to write instead.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn bare_dollar_before_one_of_the_harnesss_variables_is_refused() {
    world!();
    for keys in [
        "env.URL = 'http://localhost:$API_PORT'",
        "ready = 'http://localhost:$API_PORT/'",
        "[test]\ncommand = ['curl', 'localhost:$API_PORT']",
    ] {
        api_config("", keys);
        harness("run").exits(125).says("`$API_PORT` is not expanded").says("${API_PORT}");
    }
    assert!(!started("api"));
    let test = "[test]\ncommand = ['sh', '-c', 'echo $API_PORT $A $B']";
    api_config("env = { A = 'pa$word$SUPPORT', B = '$${API_PORT}' }", test);
    harness("run").exits(0).prints_lines(&["3000 pa$word$SUPPORT ${API_PORT}"]);
}

#[test]
fn bare_number_that_was_meant_as_milliseconds_is_refused() {
    world!();
    for key in ["ready_timeout", "live_timeout", "grace"] {
        api_config(&format!("{key} = 30000"), "");
        refused("").says("\"30000ms\"").says("smoke.toml:1");
        api_config("", &format!("{key} = 3601"));
        refused("").says("give it a unit");
    }
    api_config("ready_timeout = 3600\ngrace = '30000s'\ntimeout = 30000", "");
    refused("--grace 5000").says("give it a unit");
    passes("");
}

#[test]
fn keys_of_other_tools_are_answered_with_ours() {
    world!();
    for (theirs, ours) in
        [("depends_on", "after"), ("environment", "env"), ("healthcheck", "ready")]
    {
        api_config("", &format!("{theirs} = 1"));
        refused("").says(format!("did you mean `{ours}`?"));
    }
}

#[test]
fn path_is_a_probe_on_the_services_port() {
    world!();
    api_config("", "ready = ['/health', { http = '/status/418', status = 418 }]");
    passes("");
    assert!(notes_of("api").contains(&"GET /health".to_owned()));
    harness("run --start true --ready /health -- true").exits(125).says("`/health` needs a port");
}

#[test]
fn logs_takes_several_services() {
    world!();
    let step = |name| format!("--start 'echo from {name}' --name {name} --oneshot ");
    detach(&["a", "b", "c"].map(step).concat());
    harness("logs a c").exits(0).prints_lines(&["a | from a", "c | from c"]);
    harness("logs a c --until x").exits(125).says("one service");
    harness("down").exits(0);
}

#[test]
fn value_may_begin_with_a_hash() {
    world!();
    write(".env", "A=#336699\nB= # note\nC=#a #b\nD=\"x\nE=#y\"\n# F=#z");
    for expand in [true, false] {
        config(&format!("env_file = {{ path = '.env', expand = {expand} }}"));
        let run = harness("run --test 'echo \"$A|$B|$C|$D|$E$F\"'");
        run.exits(0).prints_lines(&["#336699||#a|x", "E=#y|"]);
    }
}

#[test]
fn capture_is_whole_or_refused() {
    world!();
    for (length, status) in [(65_536, 0), (65_537, 125), (900_000, 125)] {
        write("line", format!("key={}\n", "x".repeat(length)));
        let ready = r"ready = { log = 'key=(?<KEY>\S+)', capture = true }";
        config(&format!("[services.api]\ncommand = 'cat line; exec fixture api'\n{ready}"));
        let run = harness("run --test 'echo ${#API_KEY}'").exits(status);
        match status {
            0 => run.prints(length),
            _ => run.says("over the limit of 64 KiB"),
        };
    }
}

#[test]
fn procfile_with_lone_carriage_returns_is_refused() {
    world!();
    write("Procfile", "web: serve\rworker: work\r");
    harness("init").exits(125).says("lone carriage returns");
}

#[test]
fn too_many_ports_probes_or_names_are_refused() {
    world!();
    let ports: String = (0..64).map(|label| format!("p{label}='auto',")).collect();
    let service = |number| format!("[services.s{number}]\ncommand='true'\nports={{{ports}}}\n");
    config(&(0..1000).map(service).collect::<String>());
    refused("").says("ports are over the limit of 5,000");
    api_config("", &format!("ready = [{}]", "'tcp',".repeat(100_000)));
    refused("").says("probes are over the limit of 5,000");
    api_config("", "");
    detach("");
    shell("neo-harness stop $(seq 50000)").exits(125).says("over the limit of 1,000");
    shell("neo-harness stop $(yes api | head -50000)").exits(0);
    harness("down").exits(0);
}

#[test]
fn slow_restart_shows_the_logs_latest_line() {
    world!();
    let command = "[ -e broken ] && echo Build failed; while [ -e broken ]; do sleep 0.02; done; exec fixture api listen";
    config(&format!("[services.api]\ncommand = '{command}'\nport = 3000"));
    detach("");
    write("broken", "");
    let restart = harness("restart api");
    restart.shows("Build failed");
    std::fs::remove_file("broken").unwrap();
    restart.exits(0).says("for api, which is starting");
    harness("down").exits(0);
}
