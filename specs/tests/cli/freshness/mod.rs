//! A pass against a live run is a pass against today's sources and settings.

mod any_edits;
mod callers;
mod flags;
mod limits;
mod settings;
mod sources;
mod steps;

use neo_harness_specs::*;

use crate::common::*;

const TEST: &str = "[test]\ncommand = 'true'";

/// Brings `api` up from a config that ends in `rest`.
fn api_is_up(rest: &str) {
    api_config("", &format!("{rest}\n{TEST}"));
    detach("");
}

/// After this shell text, `test` restarts `api` once, for this reason.
#[track_caller]
fn restarts_api(edit: &str, reason: &str) {
    let starts = status_of("api")["starts"].as_u64().unwrap() as u32;
    shell(format!("{edit} && neo-harness test")).exits(0).says("restarted api").says(reason);
    refreshes_nothing("true");
    assert_state("api", "ready", starts + 1);
}

#[track_caller]
fn refreshes_nothing(edit: &str) {
    shell(format!("{edit} && neo-harness test")).exits(0).omits("restarted").omits("reran");
}

/// How often each service has been started, as `name=N`.
fn starts() -> String {
    let count = |service: &Value| format!("{}={}", text(&service["name"]), service["starts"]);
    Vec::from_iter(items(&runs("")[0]["services"]).iter().map(count)).join(" ")
}
