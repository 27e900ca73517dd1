//! Data is whole, or the run says why not.

use super::*;

/// Of 20 MB, so that a copy takes a moment.
fn large_stack() {
    config(&redis_stack("cache = true", "sources = 'seed.*'"));
    write("seed.sh", read("seed.sh") + "; head -c 20M /dev/urandom >$NEO_HARNESS_TMP/db/ballast");
}

#[test]
fn eight_worktrees_at_once_each_get_whole_data() {
    world!();
    large_stack();
    (0..8).for_each(|copy| add_worktree(&format!("/tmp/copy{copy}")));
    for _ in 0..2 {
        let runs = Vec::from_iter(
            (0..8).map(|copy| shell(format!("cd /tmp/copy{copy} && neo-harness run"))),
        );
        for run in runs {
            run.exits(0).prints_lines(&["ada 1 ada"]).omits("warning");
        }
    }
    assert!(seeds() <= 8);
    assert_eq!(names_in(CACHE).len(), 1);
}

#[test]
fn kill_during_a_save_or_a_restore_costs_only_time() {
    world!();
    large_stack();
    for (call, entries) in [("pwrite64", 0), ("pread64", 1)] {
        let inject = format!("-e trace={call} -e inject={call}:signal=KILL:when=40");
        let mut killed =
            shell(format!("strace -fo /dev/null {inject} neo-harness run -- echo tested"));
        killed.status();
        killed.output().omits("tested");
        assert_eq!(names_in(CACHE).len(), entries);
        harness("run").exits(0).prints_lines(&["ada 1 ada"]);
    }
    assert_eq!(seeds(), 2);
    assert_nothing_left();
}

#[test]
fn damaged_copy_costs_only_time() {
    world!();
    large_stack();
    harness("run").exits(0);
    let damages = [
        format!("truncate -s 10M {CACHE}/*"),
        format!("printf xyz | dd of=$(ls {CACHE}/*) bs=1M seek=5 conv=notrunc"),
    ];
    for damage in &damages {
        shell(damage).exits(0);
        harness("run").exits(0).prints_lines(&["ada 1 ada"]).omits("from the cache");
    }
    detach("");
    shell(&damages[0]).exits(0);
    harness("reset").exits(0);
    harness("test").exits(0).prints_lines(&["ada 1 ada"]);
    assert_eq!(seeds(), 4);
}

#[test]
fn full_disk_costs_only_time() {
    world!();
    large_stack();
    let test = "redis-cli -p $DB_PORT flushall; neo-harness reset; redis-cli -p $DB_PORT get user";
    mount_tmpfs("/tmp/cache", "size=1m");
    run_script("", test).exits(0).prints("ada").says("is not cached: No space left");
    assert_eq!(seeds(), 1);
    mount_tmpfs(STATE, "size=30m,mode=700");
    run_script("", test).exits(0).prints("ada").says("was not saved: No space left");
    assert_eq!(seeds(), 3);
}

#[test]
fn forced_stop_saves_nothing() {
    world!();
    let server = "trap '' INT; date +%N >>$NEO_HARNESS_TMP/d/a; echo up; sleep 600";
    let data = "data = { dir = '${NEO_HARNESS_TMP}/d', cache = true }";
    config(&format!(
        "[services.db]\ncommand = \"{server}\"\nready = 'log:up'\ngrace = '20ms'\n{data}"
    ));
    let run = run_script("", "neo-harness reset; wc -l <$NEO_HARNESS_TMP/d/a").exits(0);
    run.prints_lines(&["2"]).says("was not saved");
    assert_eq!(names_in(CACHE), [""; 0]);
}

#[test]
fn directory_that_holds_nothing_is_an_error() {
    world!();
    api_config("", "data.dir = '${NEO_HARNESS_TMP}/wrong'");
    fails_before_the_test("").says("wrong holds nothing");
}

#[test]
fn link_leads_no_copy_and_no_removal_outside() {
    world!();
    write("/tmp/outside/note", "precious");
    config(&redis_stack("cache = true", ""));
    write("seed.sh", read("seed.sh") + "; ln -s /tmp/outside $NEO_HARNESS_TMP/db/link");
    let test = "cd $NEO_HARNESS_TMP; neo-harness reset; readlink db/link
                neo-harness stop db; mv db old; ln -s /tmp/outside db; neo-harness reset";
    run_script("", test).exits(125).prints("/tmp/outside").says("is a link");
    shell(format!("grep -r precious {CACHE}")).exits(1);
    assert_eq!(names_in("/tmp/outside"), ["note"]);
}
