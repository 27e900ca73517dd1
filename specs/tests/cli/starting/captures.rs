//! Values and ports that a service prints.

use neo_harness_specs::*;

use crate::common::*;

const CHOOSER: &str = "[services.web]
command = 'python3 -u -m http.server $PORT --bind 127.0.0.1'
env = { PORT = 0 }";
const PORT_PROBE: &str = r"{ log = 'port (?<PORT>\d+) \((?<url>\S+)\)', capture = true }";

fn printer(text: &str, rest: &str) {
    config(&format!(
        "[services.api]\ncommand = '{text}; exec fixture api'\n\
         ready = {{ log = 'on (?<PORT>\\S+)', capture = true }}\n{rest}"
    ));
}

#[test]
fn chosen_port_reaches_its_own_probes_later_services_the_test_and_the_report() {
    world!();
    config(&format!(
        "env = {{ BASE = 'http://127.0.0.1:${{WEB_PORT}}/', HOME_PAGE = '${{BASE}}' }}
{CHOOSER}
ready = [{PORT_PROBE}, 'http://localhost:${{PORT}}/', 'command:curl -fs $WEB_URL']
live = 'http://localhost:${{WEB_PORT}}/'
[services.client]
command = ['curl', '-fs', '${{WEB_URL}}']
oneshot = true
after = 'web'"
    ));
    let test = "curl -fs -o /dev/null $HOME_PAGE; test $BASE = $WEB_URL; echo $WEB_PORT";
    let port = run_script("--report report.json", test).exits(0).stdout;
    assert_eq!(reported("web")["port"].to_string(), port.trim());
}

#[test]
fn restart_captures_anew() {
    world!();
    config(&format!("{CHOOSER}\nready = {PORT_PROBE}"));
    detach("");
    harness("restart web").exits(0);
    let port = status_of("web")["port"].to_string();
    harness("exec -- sh -c 'curl -fs -o /dev/null $WEB_URL && echo $WEB_PORT'")
        .exits(0)
        .prints(port);
    harness("down").exits(0);
}

#[test]
fn capture_waits_for_the_end_of_the_line_or_of_the_output() {
    world!();
    config(
        r"[services.api]
command = 'printf on\ 40; sleep 0.05; echo 00; exec fixture api listen=4000'
ready = { log = 'on (?<PORT>\d+)', capture = true }
[services.key]
command = 'printf key=abc'
oneshot = true
ready = { log = 'key=(?<VALUE>\w+)', capture = true }",
    );
    run_script("", "echo $API_PORT $KEY_VALUE").exits(0).prints("4000 abc");
}

#[test]
fn captured_port_must_be_served_by_the_service_itself() {
    world!();
    printer("echo on 4000", "");
    fails_before_the_test("--ready-timeout 300ms").says("tcp:4000 refused");
    let stranger = shell("exec fixture stranger listen=4000");
    up("stranger");
    fails_before_the_test("").says("port 4000").says(stranger.pid());
    assert_untouched("stranger");
}

#[test]
fn captured_port_gets_the_final_check() {
    world!();
    printer("echo on 4000; exec fixture api deaf", "env = { PORT = 4000 }\nlive_timeout = '200ms'");
    run_script("", "true").exits(125).says("accepted no connection");
}

#[test]
fn capture_that_is_no_port_fails_with_its_line_and_leaves_nothing() {
    world!();
    for printed in ["http", "70000", "0"] {
        printer(&format!("echo on {printed}"), "");
        fails_before_the_test("").says(format!("`{printed}` is not a port")).says("smoke.toml:3");
        assert_nothing_left();
    }
}

#[test]
fn stale_value_does_not_stand_in_for_a_capture() {
    world!();
    printer("echo on 4000", "[services.early]\ncommand = ['echo', '${API_PORT}']");
    let run = shell("API_PORT=1 neo-harness run -- true");
    run.exits(125).says("`API_PORT` is not set").says("comes `after`").says("smoke.toml:5");
    assert!(!started("api"));
}

#[test]
fn bad_captures_are_refused_with_their_line() {
    world!();
    for (ready, words) in [
        (r"{ log = '(?<PORT>\d+)', capture = true }", "both give `API_PORT`"),
        ("{ log = '(?<a>.)(?<A>.)', capture = true }", "both give `API_A`"),
        (
            "[{ log = '(?<a>x)', capture = true }, { log = '(?<a>y)', capture = true }]",
            "both give `API_A`",
        ),
        ("{ log = '(.)', capture = true }", "needs a named group"),
        ("{ log = '(?<a.b>.)', capture = true }", "cannot name a variable"),
        ("{ log = '(', capture = true }", "not a regular expression"),
        ("[{ log = '(?<a>.)', capture = true }, 'http://:${API_B}']", "`API_B` is not set"),
    ] {
        api_config("", &format!("ready = {ready}"));
        refused("").says(words).says("smoke.toml:5");
    }
}
