//! Data that outlasts its run.

use rand::prelude::*;

use super::*;

#[test]
fn later_run_in_any_worktree_skips_the_steps_and_has_their_exports() {
    world!();
    config(&redis_stack("cache = true", ""));
    add_worktree("/tmp/other");
    harness("run").exits(0).prints_lines(&["ada 1 ada"]).omits("warning");
    assert_eq!(mode(CACHE), 0o700);
    let other = shell("cd /tmp/other && neo-harness run").exits(0);
    other
        .prints_lines(&["ada 1 ada"])
        .says("restored the data of db from the cache")
        .says("skipped seed");
    shell("library-host smoke.toml sh -c 'echo $ADMIN'").exits(0).prints_lines(&["ada"]);
    assert_eq!(seeds(), 1);
    harness("run --strict").exits(0);
    harness("up --fresh").exits(0);
    harness("down").exits(0);
    assert_eq!(seeds(), 3);
    shell(format!("touch -d '25 hours ago' {CACHE}/*")).exits(0);
    harness("run").exits(0);
    assert_eq!(seeds(), 4);
}

#[test]
fn step_that_was_skipped_can_become_stale() {
    world!();
    config(&redis_stack("cache = true", "sources = 'seed.*'"));
    harness("run").exits(0);
    detach("");
    harness("test").exits(0).prints_lines(&["ada 1 ada"]).omits("reran");
    write("seed.txt", "set user bob\n");
    harness("test").exits(0).prints_lines(&["bob 1 ada"]);
    write("seed.txt", "set user ada\n");
    harness("test").exits(0).prints_lines(&["ada 1 ada"]);
    harness("test").exits(0).omits("reran");
    assert_eq!(seeds(), 2);
    harness("restart seed").exits(0);
    assert_eq!(seeds(), 3);
}

#[test]
fn change_of_any_one_input_runs_the_steps_again() {
    world!();
    let keys = "env_file = 'seed.env'\nenv.LEVEL = '${LEVEL}'";
    config(&format!("path = '/tmp/servers'\n{}", redis_stack("cache = true", keys)));
    write("seed.env", "A=0\n");
    write("lib/helper.py", "");
    write("uv.lock", "");
    shell("mkdir /tmp/servers; cp /usr/bin/redis-server /tmp/servers").exits(0);
    let (mut rng, mut level) = (StdRng::seed_from_u64(1), 0);
    let changes = [
        "echo '#' >>seed.sh",
        "echo ping >>seed.txt",
        "echo >>lib/helper.py",
        "echo >lib/new$$.py",
        "echo A=$$ >>seed.env",
        "echo >>uv.lock",
        "sed -i 's/--save 3/--save 33/' smoke.toml",
        "echo >>/tmp/servers/redis-server",
        "",
    ];
    let mut order = [changes; 2].concat();
    order.shuffle(&mut rng);
    let run = |level| shell(format!("LEVEL={level} neo-harness run")).exits(0);
    add_worktree("/tmp/other");
    run(level);
    for change in order {
        let before = seeds();
        level += usize::from(change.is_empty());
        shell(change).exits(0);
        run(level);
        assert_eq!(seeds(), before + 1, "after {change:?}");
        shell("touch seed.sh; echo >>README.md; echo >>a_test.py").exits(0);
        run(level).says("from the cache");
    }
}

#[test]
fn with_sources_only_they_and_the_lockfiles_count() {
    world!();
    config(&redis_stack("cache = true", "sources = 'seed.*'"));
    write("package-lock.json", "{}");
    harness("run").exits(0);
    write("app.py", "");
    harness("run").exits(0).says("from the cache");
    write("package-lock.json", "{ }");
    harness("run").exits(0).omits("from the cache");
}

#[test]
fn data_from_an_old_build_is_neither_made_by_a_reset_nor_cached() {
    world!();
    let build = "[services.build]\ncommand = 'sh make.sh'\noneshot = true";
    let stack = redis_stack("cache = true", "sources = '/seed.*'");
    config(&(stack.replace("after = 'db'", "after = ['db', 'build']") + build));
    write("make.sh", "mkdir -p dist; cp seed.txt dist");
    git("init -q");
    git("add seed.txt");
    write("seed.sh", read("seed.sh").replace("seed.txt", "dist/seed.txt"));
    detach("");
    write("seed.txt", "set user bob\n");
    harness("reset").exits(0);
    harness("test --stale-ok").exits(0).prints_lines(&["bob 1 ada"]);
    write("seed.txt", "set user eve\n");
    harness("restart seed").exits(0);
    harness("test").exits(0).prints_lines(&["eve 1 ada"]);
}

#[test]
fn nothing_is_cached_that_belongs_to_one_run_or_has_changed_meanwhile() {
    world!();
    config(&redis_stack("cache = true", ""));
    let sound = read("seed.sh");
    for (more, words) in [
        ("echo URL=x:$DB_PORT >>$NEO_HARNESS_ENV", "exports URL"),
        ("echo AT=$NEO_HARNESS_TMP/a >>$NEO_HARNESS_ENV", "exports AT"),
        ("echo >>app.py", "has changed while its steps ran"),
    ] {
        write("seed.sh", format!("{sound}; {more}"));
        run_script("", "neo-harness reset").exits(0).says("is not cached").says(words);
        assert_eq!(names_in(CACHE), [""; 0]);
    }
    assert_eq!(seeds(), 3);
}

#[test]
fn step_in_a_test_folder_brings_that_and_data_from_other_data_follows_it() {
    world!();
    let index = "[services.index]\ncommand = 'sleep 600'
        data = { dir = '${NEO_HARNESS_TMP}/index', filled_by = 'copy', cache = true }
        [services.copy]\ncommand = 'redis-cli -p $DB_PORT get user >$NEO_HARNESS_TMP/index/user'
        oneshot = true\nafter = ['db', 'index']\nsources = []";
    config(&(redis_stack("cache = true", "").replace("seed.sh", "tests/load.sh") + index));
    write("tests/load.sh", ". tests/factories.sh");
    for user in ["ada", "bob"] {
        write("tests/factories.sh", format!("redis-cli -p $DB_PORT set user {user}"));
        run_script("", "cat $NEO_HARNESS_TMP/index/user").exits(0).prints_lines(&[user]);
    }
}
