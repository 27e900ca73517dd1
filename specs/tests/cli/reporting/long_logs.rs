//! A run that writes more than is kept.

use neo_harness_specs::*;

use crate::common::*;

const NOTICE: &str = "[neo-harness: the start of this log was cut]";
/// 300 MB in lines of 1,000 bytes.
const FLOOD: &str = "--start 'yes $(printf a%0998d 0) | head -n 300000' --name flood --oneshot";

#[track_caller]
fn assert_cut_at_a_line(log: &str) {
    shell(format!("head -2 {log}")).exits(0).prints_lines(&[NOTICE, &format!("a{:0998}", 0)]);
}

#[test]
fn flood_evicts_nothing_of_another_checkout_and_its_cut_is_told() {
    world!();
    let other = in_checkout("/tmp/other");
    shell(format!("{other} neo-harness run --start 'echo theirs' --oneshot -- false")).exits(1);
    let_pass(20);
    harness(format!("run --report report.json {FLOOD} --start 'echo short' --oneshot -- false"))
        .exits(1)
        .says("the log of flood was too long");
    assert_cut_at_a_line(text(&reported("flood")["log"]));
    assert_eq!(read(text(&reported("s2")["log"])), "short\n");
    shell(format!("{other} neo-harness logs s1 --last")).exits(0).prints_lines(&["theirs"]);
}

#[test]
fn each_checkout_keeps_its_latest_beyond_twenty_runs() {
    world!();
    let (other, failure) =
        (in_checkout("/tmp/other"), "run --start 'echo said' --oneshot -- false");
    shell(format!("{other} neo-harness {failure}")).exits(1);
    let_pass(20);
    (0..22).for_each(|_| drop(harness(failure).exits(1)));
    assert_eq!(names_in(STATE).iter().filter(|name| name.starts_with("logs-")).count(), 21);
    shell(format!("{other} neo-harness logs s1 --last")).exits(0).prints_lines(&["said"]);
}

#[test]
fn file_in_the_log_directory_is_text_during_the_run_and_after_a_crash() {
    world!();
    let run = run_in_progress(&format!("--log-dir logs {FLOOD}"));
    shell("head -c 4 logs/flood.log").exits(0).prints_lines(&["a000"]);
    crash(run);
    sweep("");
    assert_cut_at_a_line("logs/flood.log");
}
