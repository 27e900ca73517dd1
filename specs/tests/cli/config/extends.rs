//! A config that extends other files.

use neo_harness_specs::*;

use crate::common::*;

#[test]
fn tables_merge_key_by_key_and_other_values_replace() {
    world!();
    write(
        "base.toml",
        "env = { A = 'base', B = 'base' }
         [services.api]
         command = 'exec fixture api listen'
         port = 3000
         ready = ['tcp', 'text:never']
         [test]
         command = 'false'",
    );
    config(
        "extends = 'base.toml'
         env.B = 'own'
         services.api = { port = 3001, ready = ['tcp'] }
         services.web.command = 'exec fixture web'
         test.command = 'echo $A $B $API_PORT'",
    );
    harness("run").exits(0).prints_lines(&["base own 3001"]);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn later_files_win_and_a_shared_base_counts_once() {
    world!();
    write("shared.toml", "env = { A = 'shared', B = 'shared', C = 'shared' }");
    write("left.toml", "extends = 'shared.toml'\nenv = { A = 'left', B = 'left' }");
    write("ci/right.toml", "extends = '../shared.toml'\nenv.B = 'right'");
    config("extends = ['left.toml', 'ci/right.toml']");
    harness("run -- printenv A B C").exits(0).prints_lines(&["left", "right", "shared"]);
}

#[test]
fn replaced_variable_sees_what_was_written_before_it_and_reaches_the_bases_values() {
    world!();
    write("base.toml", "[env]\nHOST = 'dev'\nURL = 'http://${HOST}'\nZONE = 'eu'");
    config(
        "extends = 'base.toml'\n[env]\nJOB = 'ci-${ZONE}'\nHOST = '${JOB}.test'\nLAST = '${URL}/'",
    );
    harness("run -- printenv LAST").exits(0).prints_lines(&["http://ci-eu.test/"]);
}

#[test]
fn paths_count_from_the_file_that_holds_them() {
    world!();
    write("db/.env", "FROM=db");
    script("db/seed", "pwd >seeded");
    write(
        "db/base.toml",
        "env_file = '.env'
         owns = ['data']
         services.seed = { entry = 'seed', oneshot = true, ready.file = 'seeded' }
         services.moved = { command = 'pwd >moved', oneshot = true, ready = 'file:../moved' }
         services.replaced = { command = 'false', oneshot = true }
         services.placed = { command = 'false', cwd = '.', oneshot = true }
         test.command = 'pwd; echo $FROM'",
    );
    write(
        "ci/smoke.toml",
        "extends = '../db/base.toml'
         services.seed.ready.stable = '1ms'
         services.moved.cwd = '..'
         services.replaced.command = 'pwd >replaced'
         services.placed.command = 'pwd >placed'",
    );
    harness("run -c ci/smoke.toml").exits(0).prints_lines(&["/tmp/checkout/db", "db"]);
    for file in ["db/seeded", "moved", "ci/replaced", "db/placed"] {
        assert!(exists(file), "{file}");
    }
    detach("-c ci/smoke.toml");
    config("owns = ['db/data']");
    harness("run -- true").exits(125).says("db/base.toml:2");
}

#[test]
fn errors_point_into_the_file_that_has_the_mistake() {
    world!();
    for (mistake, words) in [
        ("services.api.prot = 1", "did you mean `port`?"),
        ("grace = 'soon'", "not a duration"),
        ("services.api.after = 'db'", "no service"),
        ("env.A = '${UNSET}'", "`UNSET` is not set"),
        ("grace = ", "base.toml"),
        ("extends = 'gone.toml'", "cannot read /tmp/checkout/gone.toml"),
        ("extends = 5.5", "invalid type"),
    ] {
        write("base.toml", format!("\u{feff}# é\r\n\r\n{mistake}"));
        api_config("extends = 'base.toml'", "");
        refused("").says("base.toml:3").says(words);
        write("base.toml", "# é\nstrict = false\n");
        write("middle.toml", format!("\n{mistake}"));
        api_config("extends = ['base.toml', 'middle.toml']", "");
        refused("").says("middle.toml:2");
    }
    write("base.toml", "services.api.entry = 'api'");
    api_config("extends = 'base.toml'", "");
    refused("").says("smoke.toml:3").says("exactly one");
}

#[test]
fn circle_is_refused_with_its_files() {
    world!();
    api_config("extends = 'a.toml'", "");
    write("a.toml", "extends = 'ci/b.toml'");
    write("ci/b.toml", "\nextends = '../ci/../a.toml'");
    refused("").says("a.toml -> ci/b.toml -> a.toml").says("b.toml:2");
    shell("ln -s . here").exits(0);
    api_config("extends = 'here/smoke.toml'", "");
    refused("").says("smoke.toml -> smoke.toml").says("smoke.toml:1");
}

#[test]
fn limits_hold_across_the_files() {
    world!();
    let half = format!("#{}", "x".repeat(600 << 10));
    write("a.toml", &half);
    write("b.toml", &half);
    api_config("extends = ['a.toml', 'b.toml']", "");
    refused("").says("1 MiB").says("smoke.toml:1");

    let lines = |line: &dyn Fn(u32) -> String| (0..600).map(line).collect::<String>();
    for (key, value) in [("env.", "1"), ("services.", "{ command = 'true' }")] {
        write("a.toml", lines(&|n| format!("{key}A{n} = {value}\n")));
        write("b.toml", lines(&|n| format!("{key}B{n} = {value}\n")));
        refused("").says("limit of 1,000");
    }

    (0..1001).for_each(|n| write(format!("{n}.toml"), format!("extends = '{}.toml'", n + 1)));
    api_config("extends = '0.toml'", "");
    refused("").says("1,000 files");
}

#[test]
fn edit_of_an_extended_file_is_a_changed_config() {
    world!();
    write("base.toml", "env.A = 1");
    api_config("extends = 'base.toml'", "");
    detach("");
    harness("exec -- true").exits(0).omits("has changed");
    write("base.toml", "env.A = 2");
    harness("exec -- true").exits(0).says("has changed");
    shell("rm base.toml; mkfifo base.toml").exits(0);
    harness("exec -- true").exits(125).says("base.toml: it is a pipe");
}
