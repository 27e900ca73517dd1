//! What a failure shows of the services' logs. The traces are what real programs printed.

use neo_harness_specs::*;

use crate::common::*;

macro_rules! trace {
    ($name:literal, $($cause:literal),+) => {
        ($name, include_str!(concat!("../../../traces/", $name, ".txt")), &[$($cause),+])
    };
}

/// Each with the lines that name its error, and then the frame that a reader looks for.
const TRACES: [(&str, &str, &[&str]); 10] = [
    trace!("uvicorn", "ERROR:    Exception in ASGI", "KeyError: 'total'", "/app/uv.py\", line 5"),
    trace!("express", "order failed", "TypeError: Cannot read properties", "at /app/ex.js:2:50"),
    trace!(
        "java-cause",
        "IllegalStateException: the order", "Caused by: java.lang.Num", "Shop.dig"
    ),
    trace!("go-http", "http: panic serving", "./main.go:17"),
    trace!("rust-panic", "panicked at shop.rs", "the stock is incomplete", "shop::stock"),
    trace!(
        "python-chained",
        "checkout failed", "KeyError: 'price'", "RuntimeError: the", "in price"
    ),
    trace!("django", "Internal Server Error: /cart", "ZeroDivisionError", "return 1 / 0"),
    trace!("python-group", "ExceptionGroup: unh", "ConnectionResetError: the peer", "in fetch"),
    trace!("node-cause", "TypeError: cannot load", "[cause]: Error: connect", "at connect"),
    trace!("go-panic", "panic: runtime error", "./main.go:21"),
];

fn requests(count: usize) -> String {
    (0..count).map(|n| format!("GET /errors/{n} 200, 0 errors\n")).collect()
}

/// A service that prints the file NAME.txt once the test has begun.
fn talker(name: &str, output: &str) -> String {
    write(format!("{name}.txt"), output);
    format!(
        "[services.{name}]\nready = 'log:booted'\ncommand = '''echo booted
until [ -e begun ]; do sleep 0.01; done; cat {name}.txt; touch {name}.said; exec sleep 600'''\n"
    )
}

/// Arguments for a test that fails once these services have printed.
fn failing_after(names: &[&str]) -> String {
    let waits = names.iter().map(|name| format!("until [ -e {name}.said ]; do sleep 0.01; done\n"));
    write("test.sh", format!("touch begun\n{}exit 1\n", waits.collect::<String>()));
    "-- sh test.sh".to_owned()
}

#[test]
fn a_real_trace_is_shown_although_hundreds_of_lines_follow_it() {
    world!();
    for (name, trace, wanted) in TRACES {
        let _ = std::fs::remove_file("begun");
        config(&talker(name, &(requests(50) + trace + &requests(300))));
        let failed = harness(format!("run -q {}", failing_after(&[name]))).exits(1);
        println!("{}", failed.stderr);
        for line in wanted {
            failed.says(line);
        }
        failed.says("/errors/299 ").omits("/errors/0 ").omits("\x1b");
    }
}

#[test]
fn six_services_with_traces_fit_two_screens_and_every_report_has_the_same_text() {
    world!();
    let six = &TRACES[..6];
    let noisy = |trace: &str| (trace.to_owned() + &requests(100)).repeat(3);
    config(&six.iter().map(|(name, trace, _)| talker(name, &noisy(trace))).collect::<String>());
    let test = failing_after(&six.iter().map(|(name, ..)| *name).collect::<Vec<_>>());
    let github = "GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=summary.md";
    let failed = shell(format!("{github} neo-harness run -q --junit junit.xml {test}")).exits(1);
    println!("{}", failed.stderr);
    assert!(failed.stderr.lines().count() <= 85);
    for name in six.iter().flat_map(|(_, _, wanted)| &wanted[..wanted.len() - 1]) {
        failed.says(name);
    }
    failed.says("and 2 more like it");
    let parse =
        "import xml.etree.ElementTree as t; print(t.parse('junit.xml').findtext('.//failure'))";
    let junit = shell(format!("python3 -c \"{parse}\"")).exits(0).stdout;
    assert!(failed.stderr.starts_with(&junit), "{junit}");
    assert!(read("summary.md").replace("\n    ", "\n").replace("\n\n", "\n").contains(&junit));
}

#[test]
fn one_shots_and_services_that_were_silent_during_the_test_take_no_room() {
    world!();
    let step = "[services.migrate]\noneshot = true\ncommand = 'echo ERROR harmless'\n";
    config(&(talker("api", &requests(30)) + &talker("mute", "") + step));
    let failed = harness(format!("run -q {}", failing_after(&["api", "mute"]))).exits(1);
    failed.says("log of api: last lines below").says("/errors/20 ").omits("/errors/19 ");
    failed.omits("mute").omits("migrate");
}

#[test]
fn ten_healthy_services_share_a_few_lines_and_errors_come_last() {
    world!();
    let names = ["worker", "s0", "s1", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9"];
    let healthy: String = names[1..].iter().map(|name| talker(name, &requests(100))).collect();
    config(&healthy);
    let failed = harness(format!("run -q {}", failing_after(&names[1..]))).exits(1);
    assert!(failed.stderr.lines().count() <= 20, "{}", failed.stderr);
    failed.says("s0 | GET /errors/99 ").says("s9 | GET /errors/99 ");

    shell("rm begun *.said").exits(0);
    let worker = talker("worker", &(requests(50) + "KeyError: 'price'\n" + &requests(50)));
    config(&(worker.replace("echo booted", "echo ERROR no cache; echo booted") + &healthy));
    let failed = harness(format!("run -q --html page.html {}", failing_after(&names))).exits(1);
    let order = ["logs without errors", "worker | ERROR no cache", "worker | KeyError"];
    let places = |text: &str| order.map(|part| text.find(part).expect(part));
    assert!(places(&failed.stderr).is_sorted(), "{}", failed.stderr);
    assert!(places(&read("page.html")).iter().rev().is_sorted());
}

#[test]
fn an_error_of_a_start_that_was_over_before_the_test_is_not_shown() {
    world!();
    let once = "[ -e mended ] || echo ERROR old code; echo booted; exec sleep 600";
    detach(&format!("--start '{once}' --ready log:booted"));
    harness("exec -- false").exits(1).says("s1 | ERROR old code");
    shell("touch mended; neo-harness restart s1").exits(0);
    harness("exec -- false").exits(1).omits("old code");
}

#[test]
fn an_error_from_before_a_restart_during_the_test_is_shown() {
    world!();
    config(&talker("api", &("KeyError: 'first start'\n".to_owned() + &requests(30))));
    let test = "touch begun; neo-harness logs api --until errors/29; rm begun
        neo-harness restart api; exit 1";
    run_script("-q", test).exits(1).says("api | KeyError: 'first start'");
}

#[test]
fn of_what_is_printed_during_the_stop_only_a_trace_counts_as_an_error() {
    world!();
    write("late.txt", "FATAL: shutting down\n".to_owned() + TRACES[6].1 + &requests(20));
    let late = "trap \"cat late.txt; exit\" INT; echo booted; while :; do sleep 0.05; done";
    let failed = harness(format!("run -q --start '{late}' --ready log:booted -- false")).exits(1);
    failed.says("ZeroDivisionError").omits("shutting down");
}

#[test]
fn pythons_answer_to_the_stop_signal_is_no_error() {
    world!();
    let server = "--start 'python3 -m http.server 3000' --port 3000";
    let failed = harness(format!("run {server} -- curl -f localhost:3000/missing")).exits(22);
    failed.says("s1: last lines below").says("GET /missing").omits("Traceback");
}

#[test]
fn a_service_that_dies_shows_its_errors_and_not_only_its_last_lines() {
    world!();
    write("api.txt", TRACES[2].1.to_owned() + &requests(100));
    let failed = fails_before_the_test("--start 'cat api.txt; exit 3' --name api --port 3000");
    failed.says("log    errors below").says("api | Caused by: java.lang").says("/errors/99 ");
}

#[test]
fn an_error_is_found_in_a_log_that_the_runs_end_cuts_down() {
    world!();
    // A hole makes the log long at no cost.
    let grow = "mkdir -p logs; truncate -s 300M logs/api.log; echo; echo booted";
    let api = talker("api", &("KeyError: 'late'\n".to_owned() + &requests(30)));
    config(&api.replace("echo booted", grow));
    let failed = harness(format!("run -q --log-dir logs {}", failing_after(&["api"]))).exits(1);
    assert_eq!(std::fs::metadata("logs/api.log").unwrap().len(), 256 << 20);
    failed.says("api | KeyError: 'late'");
}

#[test]
fn the_report_names_each_kept_log_and_the_tests_duration() {
    world!();
    harness(format!("run --report report.json {API} -- sh -c 'sleep 0.1; exit 1'")).exits(1);
    assert_eq!(read(text(&reported("api")["log"])), "api is up\n");
    assert!(read_json("report.json")["test"]["durationMs"].as_u64().is_some_and(|ms| ms > 0));
    passes(&format!("--report report.json {API}"));
    assert_eq!(reported("api")["log"], Value::Null);
}

#[test]
fn a_failed_exec_shows_the_errors_of_its_own_time_and_its_run_keeps_its_logs() {
    world!();
    config(&talker("api", &(TRACES[6].1.to_owned() + &requests(300))));
    let run = detach("");
    let github = "GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=/tmp/summary.md";
    let test = failing_after(&["api"]);
    let failed = shell(format!("{github} neo-harness exec --junit junit.xml {test}")).exits(1);
    for report in [&failed.stderr, &read("junit.xml"), &read("/tmp/summary.md")] {
        assert!(
            report.contains("api | ZeroDivisionError") && !report.contains("booted"),
            "{report}"
        );
    }
    let later = harness("exec -- false").exits(1);
    later.says("from before the test").says("api | ZeroDivisionError").omits("log of api");
    harness("exec -- true").exits(0);
    let kept = kept_directory(&harness("down").exits(0));
    assert!(kept.ends_with(&run) && read(format!("{kept}/api.log")).contains("ZeroDivisionError"));
}

#[test]
fn down_keeps_the_logs_of_a_run_that_passed_only_if_asked() {
    world!();
    detach(API);
    harness("exec -- true").exits(0);
    assert_eq!(harness("down").exits(0).stderr, "");
    assert!(run_directories().is_empty());

    detach(API);
    let kept = kept_directory(&harness("down --keep-logs").exits(0));
    assert_eq!(read(format!("{kept}/api.log")), "api is up\n");

    detach(&format!("{API} --log-dir mine"));
    assert!(kept_directory(&harness("down --keep-logs").exits(0)).ends_with("/mine"));
}

#[track_caller]
fn kept_directory(down: &Outcome) -> String {
    let (_, rest) = down.stderr.split_once("logs are kept in ").expect("it says where");
    rest.trim_end().to_owned()
}
