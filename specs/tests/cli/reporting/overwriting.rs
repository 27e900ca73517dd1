//! Only a report is replaced.

use neo_harness_specs::*;

use crate::common::*;

const FLAGS: [&str; 4] = ["--junit", "--report", "--html", "--events"];
const THEIRS: &str = "<testsuites><testsuite name=\"pytest\"/></testsuites>\n";

#[test]
fn file_that_is_no_report_is_left_and_nothing_starts() {
    world!();
    api_config("", "");
    shell("ln -s smoke.toml link").exits(0);
    let before = read("smoke.toml");
    for flag in FLAGS {
        refused(&format!("{flag} smoke.toml")).says("smoke.toml: it exists and is no report");
        harness(format!("up {flag} link")).exits(125);
        assert_eq!(read("smoke.toml"), before);
    }
}

#[test]
fn empty_file_and_earlier_report_give_way() {
    world!();
    for flag in FLAGS {
        write("out", "");
        passes(&format!("{flag} out"));
        passes(&format!("{flag} out"));
    }
    write("out", THEIRS);
    passes("--junit out");
    assert!(read("out").contains("neo-harness"));
}

#[test]
fn file_that_the_test_writes_too_is_not_lost() {
    world!();
    write("theirs", THEIRS);
    for flag in FLAGS {
        for test in ["cp theirs out", "cp theirs new; mv new out"] {
            write("out", "");
            run_script(&format!("{flag} out"), test).exits(125).says("has written it too");
            assert_eq!(read("out"), THEIRS, "{flag}, {test}");
        }
    }
    run_script("--junit out --report report.json", "cat theirs >>out").exits(125);
    assert!(read("out").ends_with(THEIRS));
    assert_outcome("error", 125);
}
