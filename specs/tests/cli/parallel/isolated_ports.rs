//! A port's number means something else on each side of a private network.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn values_outside_name_the_published_ports() {
    world!();
    let top = "publish = ['8080:80', '9090:8080']
host_ports = ['15432:5432']
env_file = '.env'
[env]
URL = 'redis://:secret@localhost:6379/1'
IMPLIED = 'redis://127.0.0.1/1'
LIST = '[::1]:6379,app.localhost:3000,example.com:3000,localhost:30001'
SETTINGS = 'host=localhost port=6379'
CACHE_PORT = '6379'
TIMEOUT = '3000'
NAMED = 'http://localhost:${API_WEB_PORT} http://localhost:8080'
HOSTS = 'postgres://localhost/app'
PROBED = 'http://localhost:4000'
STATS = 'udp://localhost:8125'";
    let rest = "ports = { redis = 6379, web = 80, stats = '8125/udp' }
[services.probed]
command = 'exec fixture probed listen=4000'
ready = 'tcp:4000'";
    write(".env", "FILED=http://localhost:3000/x\n");
    api_config(top, rest);
    let env = harness("up --isolate --json").exits(0).json()["env"].clone();
    let (api, redis) = (text(&env["API_PORT"]), text(&env["API_REDIS_PORT"]));
    for (name, value) in [
        ("URL", format!("redis://:secret@localhost:{redis}/1")),
        ("IMPLIED", format!("redis://127.0.0.1:{redis}/1")),
        ("LIST", format!("[::1]:{redis},app.localhost:{api},example.com:3000,localhost:30001")),
        ("SETTINGS", format!("host=localhost port={redis}")),
        ("CACHE_PORT", redis.to_owned()),
        ("TIMEOUT", "3000".to_owned()),
        ("NAMED", "http://localhost:8080 http://localhost:9090".to_owned()),
        ("HOSTS", "postgres://localhost:15432/app".to_owned()),
        ("FILED", format!("http://localhost:{api}/x")),
    ] {
        assert_eq!(env[name], value, "{name}");
    }
    assert!(env["STATS"].is_null(), "{env}");
    shell(format!("curl -fs {}", text(&env["PROBED"]))).exits(0);
    harness("exec -- printenv URL").exits(0).prints("localhost:6379/1");
    harness("down").exits(0);
}

#[test]
fn client_that_has_not_asked_for_isolation_refuses_beside_a_stranger() {
    world!();
    api_config("isolate = true", "");
    let unhindered = Client::spawn("unhindered", "", "");
    unhindered.event("ready");
    unhindered.end("passed", 0);

    let stranger = bystander("stranger", "listen=3000");
    let is_refused = || {
        harness("client").exits(125).prints("neo-harness test").prints(stranger).omits("\"ready\"");
    };
    is_refused();
    let asking = Client::spawn("asking", "", "--isolate");
    asking.event("ready");
    asking.end("passed", 0);
    detach("");
    is_refused();
    harness("exec -- sh -c 'echo passed | neo-harness client'").exits(0).prints("\"ready\"");
    harness("down").exits(0);
    assert_untouched("stranger");
}

#[test]
fn runs_own_relay_is_no_stranger_to_a_client() {
    world!();
    api_config("isolate = true\npublish = [3000]", "");
    detach("");
    let client = Client::spawn("client", "", "");
    client.event("ready");
    client.end("passed", 0);
    harness("down").exits(0);
}

#[test]
fn run_outside_is_refused_to_commands_inside() {
    world!();
    let plain = detach(API);
    let isolated = detach("--isolate --start 'exec fixture web listen' --port 3000");
    let inside = |command: String| {
        let own = "--isolate --start 'exec fixture own listen' --port 3000";
        harness(format!("run {own} -- neo-harness {command}")).exits(125)
    };
    inside(format!("exec --run {plain} -- fixture test up exit=0")).says("another network");
    assert!(!started("test"));
    for run in [plain, isolated] {
        inside(format!("env --run {run}")).says("another network").omits("export");
        inside(format!("client --run {run}")).prints("another network");
    }
    harness("down --all").exits(0);
}
