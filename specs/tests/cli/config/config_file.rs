//! Finding and reading smoke.toml, its errors and limits, and `schema`.

use neo_harness_specs::*;

use crate::common::*;

/// A smoke.toml whose test prints a word.
fn echoing(word: &str) -> String {
    format!("[test]\ncommand = 'echo {word}'")
}

#[test]
fn nearest_smoke_toml_is_used_unless_another_is_named() {
    world!();
    config(&echoing("root"));
    write("app/smoke.toml", echoing("app"));
    write("app/src/other.toml", echoing("other"));
    shell("cd app/src && neo-harness run").exits(0).prints_lines(&["app"]);
    harness("run -c app/src/other.toml").exits(0).prints_lines(&["other"]);
    harness("run -c absent.toml").exits(125).says("absent.toml");
}

#[test]
fn smoke_toml_above_the_checkout_is_not_used() {
    world!();
    api_config("", "");
    shell(format!("{} neo-harness run -- true", in_checkout("vendor/inner"))).exits(0);
    assert!(!started("api"));
}

#[test]
fn service_flags_or_no_config_set_the_file_aside() {
    world!();
    api_config("", "");
    passes("--no-config");
    passes("--start true --oneshot");
    assert!(!started("api"));
}

#[test]
fn directory_with_no_git_is_a_checkout_too() {
    world!();
    script("/tmp/plain/step", "true");
    write("/tmp/plain/smoke.toml", "[services.step]\nentry = 'step'\noneshot = true");
    passes("-c /tmp/plain/smoke.toml");
    shell("cd /tmp/plain && neo-harness run --entry step --oneshot -- true").exits(0);
}

#[test]
fn paths_in_the_file_are_relative_to_it() {
    world!();
    write("app/data/vars.env", "A=found");
    let step = "oneshot = true\ncommand = 'echo $PWD $A >> /tmp/checkout/seen'";
    let second = "after = ['first']\ncwd = 'data'\nenv_file = 'data/vars.env'";
    let services = format!("[services.first]\n{step}\n[services.second]\n{step}\n{second}");
    write("app/smoke.toml", format!("{services}\n[test]\ncommand = 'pwd'"));
    harness("run -c app/smoke.toml").exits(0).prints_lines(&["/tmp/checkout/app"]);
    assert_eq!(read("seen"), "/tmp/checkout/app\n/tmp/checkout/app/data found\n");
    harness("run -c app/smoke.toml -- pwd").exits(0).prints_lines(&[CHECKOUT]);
}

#[test]
fn cwd_flag_is_relative_to_the_working_directory() {
    world!();
    write("app/web/file", "");
    shell("cd app && neo-harness run --start 'test -e file' --oneshot --cwd web -- true").exits(0);
}

#[test]
fn command_line_test_replaces_only_the_command() {
    world!();
    write("e2e/test.env", "B=2");
    config("[test]\ncommand = 'false'\ncwd = 'e2e'\nenv = { A = '1' }\nenv_file = 'e2e/test.env'");
    harness("run --test 'echo $PWD $A $B'").exits(0).prints_lines(&["/tmp/checkout/e2e 1 2"]);
}

#[test]
fn timeout_is_set_at_the_top_or_in_the_test_and_a_flag_beats_both() {
    world!();
    for toml in ["timeout = '50ms'", "timeout = 600\n[test]\ntimeout = 0.05"] {
        config(toml);
        harness("run -- sleep 600").exits(124);
        harness("run --timeout 10m -- sleep 0.15").exits(0);
    }
}

#[test]
fn crlf_a_bom_and_trailing_spaces_change_nothing() {
    world!();
    let clean = "[services.step]\noneshot = true\n\ncommand = '''\ntrue\ntouch done\n'''\n";
    config(&format!("\u{feff}{}", clean.replace("= true", "= true  ").replace('\n', "\r\n")));
    passes("");
    assert!(exists("done"));
}

#[test]
fn misspelt_key_is_shown_with_its_line_and_a_suggestion() {
    world!();
    api_config("", "redy = 'tcp'");
    refused("").says("smoke.toml:5").says("redy = 'tcp'").says("`ready`");
    api_config("grase = '1s'", "");
    refused("").says("smoke.toml:1").says("grase").says("`grace`");
}

#[test]
fn unknown_name_in_after_is_shown_with_its_line_and_a_suggestion() {
    world!();
    api_config("", "after = ['postgress']\n[services.postgres]\ncommand = 'fixture api'");
    refused("").says("smoke.toml:5").says("postgress").says("`postgres`");
}

#[test]
fn cycle_is_spelt_out() {
    world!();
    let link = |name, next| format!("[services.{name}]\ncommand = 'true'\nafter = ['{next}']\n");
    api_config("", &(link("alpha", "beta") + &link("beta", "gamma") + &link("gamma", "alpha")));
    refused("").says("smoke.toml").says("cycle").says("alpha").says("beta").says("gamma");
    api_config("", "after = ['api']");
    refused("").says("api -> api");
}

#[test]
fn bad_value_is_shown_with_its_line() {
    world!();
    for line in [
        "grace = 'soon'",
        "oneshot = 'yes'",
        "ready = 'log:('",
        "ready = { http = 'http://localhost', satus = [200] }",
        "stop_signal = 'SIGNOPE'",
        "stdin = 'keyboard'",
        "env = { A = '${UNCLOSED' }",
        "port = 3001",
        "ready = 'never closed",
    ] {
        api_config("", line);
        refused("").says("smoke.toml:5").says(line);
    }
}

#[test]
fn service_needs_exactly_one_of_command_and_entry() {
    world!();
    script("server", "true");
    for keys in ["port = 3001", "command = 'true'\nentry = 'server'", "command = []"] {
        api_config("", &format!("[services.web]\n{keys}"));
        refused("").says("smoke.toml").says("command");
    }
}

#[test]
fn names_that_would_share_a_port_variable_are_refused() {
    world!();
    let server =
        |name| format!("[services.{name}]\ncommand = 'fixture api listen'\nport = 'auto'\n");
    config(&(server("web-app") + &server("web_app")));
    refused("").says("web-app").says("web_app");
}

#[test]
fn more_than_1000_services_are_refused() {
    world!();
    let service = |n| format!("[services.s{n}]\ncommand = 'fixture api exit=0'\noneshot = true\n");
    config(&(0..1001).map(service).collect::<String>());
    refused("").says("services");
    config(&(0..1000).map(service).collect::<String>());
    passes("--only s999");
}

#[test]
fn config_or_env_file_over_1_mib_is_refused() {
    world!();
    let padding = "#".repeat(1 << 20);
    api_config("", &padding);
    refused("").says("smoke.toml").says("1 MiB");
    write("big.env", padding + "\n");
    api_config("env_file = 'big.env'", "");
    refused("").says("big.env").says("1 MiB");
    refused("-c /dev/zero");
}

#[test]
fn checkout_path_may_be_long_spaced_accented_and_reached_by_a_link() {
    world!();
    let checkout = format!("/tmp/Zoë's café $x/{}", "long ".repeat(40));
    let steps = "unix=api.sock notify=READY=1 listen";
    write(format!("{checkout}/.git"), "");
    script(&format!("{checkout}/server"), &format!("exec fixture api {steps}"));
    let service = "entry = 'server'\nport = 'auto'\nready = ['tcp', 'notify', 'socket:api.sock']";
    write(format!("{checkout}/smoke.toml"), format!("[services.api]\n{service}"));
    std::os::unix::fs::symlink(&checkout, "/tmp/link").unwrap();
    let run = "cd /tmp/link && exec neo-harness run --state-dir state -- true";
    shell(run).exits(0);
    assert_interrupted_once("api");
}

#[test]
fn schema_describes_every_key() {
    world!();
    let printed = harness("schema").exits(0);
    assert!(printed.json()["$schema"].is_string());
    assert_eq!(printed.json()["additionalProperties"], false);
    let keys = "grace ready_timeout timeout on_crash strict env env_file owns requires spare \
        services test command entry interpreter args port ready after oneshot cwd stop_signal \
        stop_command stop_timeout daemon external reuse pass_owner tty stdin \
        http method headers body status contains insecure ca";
    for key in keys.split(' ') {
        printed.prints(format!("\"{key}\":"));
    }
}
