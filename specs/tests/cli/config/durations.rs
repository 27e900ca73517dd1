//! Variables in the keys that hold a duration.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn duration_comes_from_the_default_the_files_or_the_caller() {
    world!();
    let service = "ready = 'text:never'\nready_timeout = '${WAIT:-30}ms'";
    api_config("", service);
    fails_before_the_test("").says("not ready after 30ms");
    write(".env", "WAIT=40");
    api_config("", &format!("{service}\nenv_file = '.env'"));
    fails_before_the_test("").says("not ready after 40ms");
    shell("WAIT=50 neo-harness run -- true").exits(125).says("not ready after 50ms");
    config("env.LIMIT = '60ms'\n[tests.a]\ncommand = 'sleep 600'\ntimeout = '${LIMIT}'");
    harness("test a").exits(124).says("60ms");
}

#[test]
fn every_duration_key_is_expanded_and_then_checked() {
    world!();
    let top = ["grace", "ready_timeout", "live_timeout", "timeout", "deadline", "test.timeout"];
    let own = ["grace", "ready_timeout", "live_timeout", "stop_timeout"];
    let own = own.map(|key| format!("services.a.{key}"));
    for key in top.into_iter().chain(own.iter().map(String::as_str)) {
        config(&format!("services.a.command = 'fixture a'\n{key} = '${{T}}'"));
        shell("T=1m neo-harness check").exits(0);
        shell("T=soon neo-harness run -- true").exits(125).says("`soon`").says("smoke.toml:2");
        refused("").says("`T` is not set").says("smoke.toml:2");
    }
}
