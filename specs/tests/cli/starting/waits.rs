//! A start that takes long is never silent.

use neo_harness_specs::*;

const STUCK: &str = "
[services.api]
command = 'exec fixture api listen=3001'
port = 3000
[services.migrate]
command = 'exec fixture migrate'
oneshot = true
[services.web]
command = 'exec fixture web'
after = ['api']
";

#[test]
fn a_long_wait_is_reported_with_its_last_answer_and_where_the_service_listens() {
    world!();
    config(STUCK);
    let starting = harness("up");
    starting.shows("waiting for api, which is not ready after 1");
    starting.shows("waiting for migrate, which is not done after 1");
    starting.output().says("tries)\n  seen   it listens on").says(":3001 instead").omits("web");
    starting.end_with(SIGTERM);
}

#[test]
fn a_run_that_is_cancelled_while_starting_shows_what_it_waited_for() {
    world!();
    config(STUCK);
    let starting = harness("run --junit junit.xml -- true");
    for name in ["api", "migrate"] {
        up(name);
        starting.shows(&format!("started {name}"));
    }
    let cancelled = starting.end_with(SIGTERM);
    for report in [&cancelled.stderr, &read("junit.xml")] {
        for words in [
            "waited for api, which was not ready after",
            "api | api is up",
            "waited for migrate, which was not done after",
            "migrate | migrate is up",
        ] {
            assert!(report.contains(words), "{report}");
        }
    }
    cancelled.omits("web");
}
