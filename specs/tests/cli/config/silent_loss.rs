//! What the user gave either arrives whole, or its loss is told.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn float_keeps_its_digits_wherever_it_stands() {
    world!();
    config(
        "grace = 0.5\n[env]\nPY = 3.10\nCOMMIT = 12e45\n\
         [test]\ntimeout = 1_000.0\ncommand = ['echo', '${PY}', '${COMMIT}', 1.20, 0.5, 1_000]",
    );
    harness("run").exits(0).prints_lines(&["3.10 12e45 1.20 0.5 1000"]);
}

#[test]
fn task_that_a_full_disk_cut_short_spoils_no_later_one() {
    world!();
    mount_tmpfs(STATE, "size=256k,mode=0700");
    detach(API);
    shell(format!("cat /dev/zero >{STATE}/filler")).exits(1);
    // It is longer than what is left of the journal's last page.
    harness(format!("set-task {}", "x".repeat(4096))).exits(125);
    std::fs::remove_file(format!("{STATE}/filler")).unwrap();
    harness("set-task hello").exits(0);
    assert_eq!(runs("")[0]["task"], "hello");
    harness("down").exits(0);
}

#[test]
fn detached_run_ends_when_its_state_is_taken_away() {
    world!();
    let removals = [
        format!("rm -rf {STATE}"),
        format!("mv {STATE} /tmp/elsewhere"),
        format!("rm {STATE}/run-*/journal.jsonl"),
    ];
    for removal in removals {
        detach(&format!("{API} --stop-command 'touch stopped' --report report.json"));
        shell(removal).status();
        wait_until_all_gone();
        std::fs::remove_file("stopped").expect("the stop command ran");
        assert_outcome("error", 125);
        assert!(read("report.json").contains("was removed"));
    }
}

#[test]
fn variable_that_no_shell_can_set_is_named_instead_of_exported() {
    world!();
    api_config("env = { 'my.key' = 'dotted' }", "");
    for command in ["up", "env"] {
        harness(command).exits(0).says("`my.key` is not exported").omits("dotted");
    }
    harness("exec printenv my.key").exits(0).prints("dotted");
    harness("down").exits(0);
}
