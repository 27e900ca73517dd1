//! When each line came: `logs --timestamps`, `--since` and `--json`.

use neo_harness_specs::*;

use crate::common::*;

/// Two services that print whatever is written to the FIFO of their name.
fn echoing_stack(flags: &str) {
    shell("mkfifo a b").exits(0);
    let service =
        |name| format!("--start 'exec cat <>{name}' --name {name} --ready 'command:true'");
    detach(&format!("{flags} {} {}", service("a"), service("b")));
}

/// Returns once the line is in the log, and the clock shows a later millisecond.
fn say(service: &str, line: &str) {
    write(format!("./{service}"), format!("{line}\n"));
    harness(format!("logs {service} --until '^{line}$'")).exits(0);
    let_pass(2);
}

fn now() -> String {
    shell("date -u +%FT%T.%3NZ").exits(0).stdout.trim().to_owned()
}

fn json_lines(arguments: &str) -> Vec<Value> {
    harness(format!("logs --json {arguments} >lines")).exits(0);
    read_json_lines("lines")
}

#[test]
fn lines_are_merged_in_the_order_in_which_they_came() {
    world!();
    echoing_stack("");
    let mut moments = vec![now()];
    for (service, line) in [("b", "one"), ("a", "two"), ("b", "three")] {
        say(service, line);
        moments.push(now());
    }
    harness("logs").exits(0).prints_lines(&["a | two", "b | one", "b | three"]);
    harness("logs --since 1h").exits(0).prints_lines(&["b | one", "a | two", "b | three"]);
    let lines = json_lines("");
    assert_eq!(lines.len(), 3);
    assert_eq!((text(&lines[1]["service"]), text(&lines[1]["line"])), ("a", "two"));
    for (line, around) in lines.iter().zip(moments.windows(2)) {
        assert!((&*around[0]..&*around[1]).contains(&text(&line["time"])), "{line} {around:?}");
    }
    let time = text(&lines[1]["time"]);
    harness("logs --timestamps").exits(0).prints(format!("\n{time} a | two\n"));
    harness("logs a --timestamps").exits(0).prints_lines(&[&format!("{time} two")]);
}

#[test]
fn since_takes_a_time_in_any_zone_or_a_duration() {
    world!();
    echoing_stack("");
    say("a", "old");
    let eastern = shell("TZ=XXX-5:30 date +%FT%T.%N%:z").exits(0).stdout;
    say("a", "new");
    harness(format!("logs a --since {eastern}")).exits(0).prints_lines(&["new"]);
    harness("logs a --since 0").exits(0).prints_lines(&[]);
    harness("logs a --since 1969-01-01T00:00:00Z").exits(0).prints_lines(&["old", "new"]);
    harness("logs a --since 9999-01-01T00:00:00Z").exits(0).prints_lines(&[]);
    harness("logs a --since yesterday").exits(125).says("yesterday").says("like 5m");
}

#[test]
fn until_with_since_passes_over_older_lines() {
    world!();
    echoing_stack("");
    say("a", "job 1");
    let waiting = harness(format!("logs a --until job --since {} --json", now()));
    say("a", "job 2");
    assert_eq!(waiting.exits(0).json()["line"], "job 2");
}

#[test]
fn follow_merges_until_the_run_ends() {
    world!();
    echoing_stack("");
    say("b", "one");
    let following = harness("logs -f --since 1h");
    following.shows("one");
    say("b", "two");
    say("a", "three");
    following.shows("three");
    shell("printf unfinished >a; until neo-harness logs a | grep -q unf; do :; done").exits(0);
    harness("down").exits(0);
    following.exits(0).prints_lines(&["b | one", "b | two", "a | three", "a | unfinished"]);
}

#[test]
fn times_go_on_across_a_restart_and_leave_the_log_directory_alone() {
    world!();
    echoing_stack("--log-dir out");
    say("a", "first");
    harness("restart a").exits(0);
    let between = now();
    say("a", "second");
    harness(format!("logs --since {between}")).exits(0).prints_lines(&["a | second"]);
    assert_eq!(names_in("out"), ["a.log", "b.log"]);
    assert_eq!(read("out/a.log"), "first\nsecond\n");
}

#[test]
fn silent_service_costs_no_file() {
    world!();
    echoing_stack("");
    say("a", "hello");
    shell(format!("cd {STATE}/run-*; ls *.log *.times"))
        .exits(0)
        .prints_lines(&["a.log", "a.times"]);
}

#[test]
fn times_fit_a_log_that_was_cut_down() {
    world!();
    let step = "fixture api spew=280000000 exit=0; echo; sleep 0.1; date -u +%FT%T.%3NZ >between; echo new";
    harness(format!("run --start '{step}' --oneshot -- false")).exits(1);
    harness(format!("logs --last --since {}", read("between")))
        .exits(0)
        .prints_lines(&["s1 | new"]);
}

#[test]
fn logs_without_times_are_still_printed() {
    world!();
    passes("");
    write(format!("{STATE}/logs-00000000beef/api.log"), "one\ntwo\n");
    harness("logs --last api").exits(0).prints_lines(&["one", "two"]);
    harness("logs --last --since 1s").exits(0).prints("api | two").says("no times");
    assert_eq!(
        json_lines("--run 00000000beef")[0],
        json!({"version": 1, "time": null, "service": "api", "line": "one"})
    );
}
