//! Where logs are, and stay: `logs --last`, and two runs with one `--log-dir`.

use neo_harness_specs::*;

use crate::common::*;

fn saying(words: &str) -> String {
    format!("--start 'echo {words}' --name step --oneshot")
}

#[test]
fn last_reads_the_newest_kept_run_of_this_checkout() {
    world!();
    harness("logs --last").exits(125).says("no logs of this checkout are kept");
    harness(format!("run --report report.json {} -- false", saying("older"))).exits(1);
    // Directories' times are as coarse as the kernel's tick.
    let_pass(20);
    harness(format!("run {} -- false", saying("newer"))).exits(1);
    passes(&saying("passed"));
    shell(format!("{} neo-harness run {} -- false", in_checkout("/tmp/other"), saying("other")))
        .exits(1);
    harness("logs --last").exits(0).prints_lines(&["step | newer"]);
    assert!(harness("logs --last --json").exits(0).json()["time"].is_string());
    harness("logs --last stop").exits(125).says("no service `stop`").says("step");
    harness("logs").exits(125).says("logs --last");
    let older = read_json("report.json");
    harness(format!("logs step --run {}", text(&older["run"]))).exits(0).prints_lines(&["older"]);
}

#[test]
fn last_reads_what_a_sweep_kept_of_a_crashed_run() {
    world!();
    abandon("test", &format!("{} -- fixture test", saying("hello")));
    sweep("");
    harness("logs --last").exits(0).prints_lines(&["step | hello"]).omits("warning");
}

#[test]
fn last_reads_the_log_directory_until_another_run_overwrites_it() {
    world!();
    harness(format!("run --log-dir out {} -- false", saying("failed"))).exits(1);
    harness("logs --last --since 1h").exits(0).prints_lines(&["step | failed"]).omits("warning");
    let_pass(20);
    passes(&format!("--log-dir out {}", saying("passed")));
    harness("logs --last").exits(125).says("out/step.log has been overwritten").prints_lines(&[]);
}

#[test]
fn log_that_a_live_run_is_writing_is_not_shared() {
    world!();
    detach(&format!("--log-dir out {}", saying("first")));
    for state in [STATE, "/tmp/other-state"] {
        let flags = format!("--state-dir {state} --log-dir out --report report.json");
        let second = passes(&format!("{flags} --start true --oneshot {}", saying("second")));
        let own = format!("out/{}", text(&read_json("report.json")["run"]));
        second.says(&own);
        assert_eq!(read(format!("{own}/step.log")), "second\n");
        assert_eq!(read("out/step.log"), "first\n");
        assert!(!exists("out/s1.log"));
    }
    passes("--log-dir out --start 'echo apart' --oneshot").omits("warning");
    assert_eq!(read("out/s1.log"), "apart\n");
    harness("down").exits(0);
    passes(&format!("--log-dir out {}", saying("third"))).omits("warning");
    assert_eq!(read("out/step.log"), "third\n");
}

#[test]
fn log_that_a_test_has_removed_is_still_its_runs() {
    world!();
    detach("--log-dir out --start 'exec fixture api' --name step --ready 'text:is up'");
    shell("rm -r out").exits(0);
    passes(&format!("--log-dir out {}", saying("second"))).says("another run");
    harness("down").exits(0);
    assert_eq!(read("out/step.log"), "api is up\n");
}
