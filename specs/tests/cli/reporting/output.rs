//! Where output goes, and that none of it can hold a run up.

use std::fs;

use neo_harness_specs::*;

use crate::common::*;

/// Shell text for a FIFO that is open for reading, and never read.
const UNREAD_FIFO: &str = "mkfifo stalled && exec 9<>stalled &&";
/// A service that prints far more than a pipe holds, and only then listens.
const CHATTY_API: &str = "--start 'seq 300000; exec fixture api listen' --port 3000";

#[test]
fn test_has_the_launchers_stdio_untouched() {
    world!();
    let test = r"cat; printf '\377 no newline' >&2";
    write("test.sh", test);
    shell(format!("printf 'in\\r' | neo-harness run -q {API} -- sh test.sh >out 2>err")).exits(0);
    assert_eq!(fs::read("out").unwrap(), b"in\r");
    assert_eq!(fs::read("err").unwrap(), b"\xff no newline");
}

#[test]
fn test_arguments_are_passed_as_they_are() {
    world!();
    let run = harness(r"run -- printf '[%s]\n' '${HOME}' 'a  b' '' --port '*'").exits(0);
    run.prints_lines(&["[${HOME}]", "[a  b]", "[]", "[--port]", "[*]"]);
}

#[test]
fn passing_run_shows_times_to_ready_and_no_service_output() {
    world!();
    let run = harness(format!("run {API} -- true")).exits(0);
    run.prints_lines(&[]).says("api").says("ready");
    run.omits("api is up").omits("\x1b");
}

#[test]
fn quiet_leaves_only_failures_and_warnings() {
    world!();
    assert_eq!(passes(&format!("-q {API}")).stderr, "");
    passes(&format!("-q --grace 50ms {STUBBORN_API}")).says("warning: ");
    harness("run -q --start false --port 3000 -- true").exits(125).says("error: ");
}

#[test]
fn failing_test_shows_each_logs_tail() {
    world!();
    script("api", "fixture idle up await=test exit=0; seq -f line%g. 500; exec fixture api");
    let test = "fixture test up await=api exit=1";
    let run = harness(format!("run --start ./api --name api --ready text:up -- {test}")).exits(1);
    run.says("api | line500.").omits("line1.");
}

#[test]
fn last_words_with_no_newline_are_always_shown() {
    world!();
    write("service.sh", "printf last-words; exit 1");
    for flags in ["", "--stream", "-q", "--tty"].repeat(5) {
        let run = fails_before_the_test(&format!("--start 'sh service.sh' --port 3000 {flags}"));
        run.says("s1 | last-words");
    }
}

#[test]
fn stream_prefixes_each_line_with_its_service() {
    world!();
    let step = "--start 'echo one; echo two >&2; printf three' --name step --oneshot";
    let run = harness(format!("run --stream {step} -- true")).exits(0);
    run.prints_lines(&[]).says("step | one\n").says("step | two\n").says("step | three\n");
}

#[test]
fn log_dir_holds_the_exact_bytes() {
    world!();
    let bytes: Vec<u8> = (0..=255).chain(*b"\r\n\x1b[31mred").collect();
    write("bytes", &bytes);
    passes("--stream --log-dir out/logs --start 'cat bytes' --name step --oneshot");
    assert_eq!(fs::read("out/logs/step.log").unwrap(), bytes);
}

#[test]
fn line_of_50_mb_is_logged_whole_in_bounded_memory() {
    world!();
    let service = "--start 'exec fixture api spew=50000000 listen' --port 3000";
    let run = run_in_progress(&format!("--stream --log-dir logs {service} 2>/dev/null"));
    for pid in [run.pid(), anchor_of(up("api")).pid] {
        assert!(memory_kib(pid, "VmHWM") < 40 << 10);
    }
    run.end_with(SIGTERM);
    assert_eq!(fs::metadata("logs/s1.log").unwrap().len(), 50_000_010);
}

#[test]
fn log_keeps_its_newest_256_mib() {
    world!();
    let step = "--start 'fixture api spew=350000000 exit=0; echo newest' --oneshot";
    passes(&format!("--log-dir logs {step}"));
    let usage = shell("du -sm logs | cut -f1").exits(0).json();
    assert!((256..=320).contains(&usage.as_i64().unwrap()), "{usage} MiB");
    shell("tail -c 9 logs/s1.log").exits(0).prints_lines(&["xxnewest"]);
}

#[test]
fn stderr_that_nobody_reads_does_not_stop_a_deadline() {
    world!();
    let run = format!("neo-harness run --stream --timeout 200ms {CHATTY_API} -- sleep 600");
    shell(format!("{UNREAD_FIFO} exec {run} 2>stalled")).exits(124);
    assert_nothing_left();
}

#[test]
fn stderr_that_nobody_reads_does_not_stop_a_signal() {
    world!();
    let run = shell(format!("{UNREAD_FIFO} exec neo-harness run {CHATTY_API} 2>stalled"));
    up("api");
    run.end_with(SIGTERM);
    assert_nothing_left();
}

#[test]
fn stderr_that_is_closed_early_gives_a_full_teardown_and_the_tests_status() {
    world!();
    let run = format!("neo-harness run --stream {CHATTY_API} --test 'exit 3' 2>&1");
    shell(format!("({run}; echo $? > status) | head -1")).exits(0);
    assert_eq!(read("status"), "3\n");
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn launcher_with_all_stdio_closed_still_works() {
    world!();
    harness(format!("run --stream {API} --test 'exit 3' <&- >&- 2>&-")).exits(3);
    assert_nothing_left();
}

#[test]
fn service_writes_do_not_block_while_the_launcher_is_suspended() {
    world!();
    let run = harness("run --start 'exec fixture api await=go spew=2000000' 2>/dev/null");
    noted("api started");
    run.signal(SIGSTOP);
    cue("go");
    up("api");
    run.signal(SIGCONT);
    run.end_with(SIGTERM);
}

#[test]
fn logs_are_kept_only_for_the_last_20_runs_that_did_not_pass() {
    world!();
    let kept = || shell(format!("cat {STATE}/logs-*/*.log | sort -n")).exits(0);
    passes("--start 'echo 0' --oneshot");
    kept().prints_lines(&[]);
    for run in 1..=22 {
        harness(format!("run --start 'echo {run}' --oneshot -- false")).exits(1);
    }
    let newest: String = (3..=22).map(|run| format!("{run}\n")).collect();
    assert_eq!(kept().stdout, newest);
}

#[test]
fn failure_names_a_log_that_is_still_there() {
    world!();
    let run = fails_before_the_test("--start 'seq 100' --port 3000");
    let log = run.stderr.split_whitespace().find(|word| word.starts_with(STATE));
    assert_eq!(read(log.unwrap()).lines().count(), 100);
}

#[test]
fn kept_logs_stay_within_256_mib_in_all() {
    world!();
    for _ in 0..3 {
        harness("run --start 'fixture api spew=100000000 exit=0' --oneshot -- false").exits(1);
    }
    let usage = shell(format!("du -sm {STATE} | cut -f1")).exits(0).json();
    assert!((95..=256).contains(&usage.as_i64().unwrap()), "{usage} MiB");
}

#[test]
fn what_a_service_prints_as_it_stops_does_not_push_out_the_tail() {
    world!();
    let cause = "fixture idle up await=test exit=0; echo the cause; fixture said up exit=0";
    script(
        "noisy",
        &format!("trap 'seq 100 150; exit' INT; {cause}; while :; do sleep 0.05; done"),
    );
    let test = "fixture test up await=said exit=1";
    let run = harness(format!("run --start ./noisy --ready text:up -- {test}")).exits(1);
    run.says("s1 | the cause").says("s1 | 150").omits("s1 | 140");
}
