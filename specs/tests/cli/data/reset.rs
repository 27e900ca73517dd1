//! Putting the seeded data back, and making it anew.

use super::*;

const API: &str = "[services.api]\ncommand = 'fixture api'\nafter = 'db'\nsources = []";

#[test]
fn reset_brings_the_seed_back_and_restarts_those_that_need_it() {
    world!();
    config(&(redis_stack("", "") + API));
    detach("");
    assert_state("api", "ready", 1);
    for (flags, starts) in [("", 2), ("db --keep-dependents", 2), ("db", 3)] {
        redis("flushall");
        redis("mset a 1 b 2");
        harness(format!("reset {flags}")).exits(0);
        harness("test").exits(0).prints_lines(&["ada 1 ada"]);
        assert_state("api", "ready", starts);
    }
    redis("set a 1");
    harness("restart db").exits(0);
    harness("test").exits(0).prints_lines(&["ada 2 ada"]);
    harness("reset api").exits(125).says("it has no `data`");
    assert_eq!(seeds(), 1);
    harness("down").exits(0);
    assert!(!exists(CACHE));
}

#[test]
fn reset_after_an_edit_gives_the_new_seed_except_to_a_test() {
    world!();
    config(&(redis_stack("", "sources = 'seed.*'") + API));
    detach("");
    let edit = "echo set user bob >seed.txt; neo-harness reset; redis-cli -p $DB_PORT get user";
    harness(format!("exec -- sh -ec '{edit}'")).exits(0).prints_lines(&["ada"]);
    harness("reset --stale-ok").exits(0);
    harness("test --stale-ok").exits(0).prints_lines(&["ada 1 ada"]);
    harness("reset").exits(0).says("reran seed").says("seed.txt has changed");
    harness("test --stale-ok").exits(0).prints_lines(&["bob 1 ada"]).omits("is stale");
    harness("reset db").exits(0).omits("reran");
    assert_eq!(seeds(), 2);
}

#[test]
fn data_is_whole_before_anything_that_needs_it_starts() {
    world!();
    let reader = "[services.reader]\ncommand = 'redis-cli -p $DB_PORT get user | grep ada'\noneshot = true\nafter = 'db'";
    config(&(redis_stack("", "") + reader));
    harness("run --only reader").exits(0).prints("ada 1").says("saved the data of db");
    let late = redis_stack("", "autostart = false");
    config(&late.replace("port = 'auto'", "port = 'auto'\nautostart = false"));
    run_script("", "neo-harness start db; redis-cli -p $DB_PORT get user").exits(0).prints("ada");
}

#[test]
fn step_never_runs_on_used_data_and_a_failed_one_is_tried_again() {
    world!();
    config(&(redis_stack("", "sources = 'seed.*'") + API));
    detach("");
    redis("set a 1");
    write("seed.txt", "set user bob\n");
    harness("test").exits(0).prints_lines(&["bob 1 ada"]).says("reran seed").says("made anew");
    redis("set a 1");
    harness("start seed").exits(0);
    harness("reset").exits(0);
    harness("test").exits(0).prints_lines(&["bob 1 ada"]).omits("reran");
    let sound = read("seed.sh");
    write("seed.sh", "redis-cli -p $DB_PORT set half 1; echo no such table; exit 3");
    for command in ["test", "reset", "reset --stale-ok"] {
        let stderr = harness(command).exits(125).stderr;
        assert_eq!(stderr.matches("| no such table").count(), 1, "{stderr}");
    }
    write("seed.sh", sound);
    harness("test").exits(0).prints_lines(&["bob 1 ada"]);
    assert_state("api", "ready", 5);
    harness("down").exits(0);
}

fn postgres_follows_its_migrations(user: &str) {
    let bin = shell("ls -d /usr/lib/postgresql/*/bin | tail -1").exits(0).stdout;
    config(&format!(
        r#"path = '{}'
         env = {{ PGHOST = '127.0.0.1', PGPORT = '${{DB_PORT}}', PGUSER = 'postgres', PGDATA = '${{NEO_HARNESS_TMP}}/pg' }}
         [services.initdb]
         command = 'initdb -U postgres --no-locale --no-sync'
         user = 'nobody'
         oneshot = true
         [services.db]
         command = 'postgres --unix_socket_directories= --fsync=off'
         user = 'nobody'
         port = 'auto'
         after = 'initdb'
         ready = 'text:ready to accept'
         data = {{ dir = '${{PGDATA}}', filled_by = ['initdb', 'migrate'], cache = true }}
         [services.migrate]
         command = 'cat migrations/* | psql -v ON_ERROR_STOP=1'
         oneshot = true
         after = 'db'
         [test]
         command = "psql -Atc 'TABLE users'""#,
        bin.trim()
    ));
    write("migrations/1.sql", "CREATE TABLE users AS SELECT 'ada' AS name;");
    ["init -qb main", "add -A", "commit -qm one", "switch -qc age"].into_iter().for_each(git);
    write("migrations/2.sql", "ALTER TABLE users ADD age int DEFAULT 36;");
    ["add -A", "commit -qm two"].into_iter().for_each(git);
    let harness = |arguments: &str| shell(format!("{user} neo-harness {arguments}"));
    harness("up").exits(0);
    harness("exec -- psql -c 'DELETE FROM users'").exits(0);
    harness("reset").exits(0);
    harness("test").exits(0).prints_lines(&["ada|36"]);
    write("migrations/2.sql", "ALTER TABLE users ADD age int DEFAULT 37;");
    harness("test").exits(0).prints_lines(&["ada|37"]);
    git("switch -qf main");
    harness("test").exits(0).prints_lines(&["ada"]);
    harness("down").exits(0);
    git("switch -q age");
    harness("run").exits(0).prints_lines(&["ada|36"]).says("skipped initdb, migrate");
}

#[test]
fn postgres_of_another_user_follows_an_edited_migration_and_a_switch_of_branch() {
    world!(root);
    postgres_follows_its_migrations("");
}

#[test]
fn postgres_of_an_ordinary_user_does_so_too() {
    world!(root);
    write("/tmp/gitconfig", "[safe]\ndirectory = *");
    let user = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    postgres_follows_its_migrations(&format!("HOME=/tmp GIT_CONFIG_GLOBAL=/tmp/gitconfig {user}"));
}

#[test]
fn container_is_reset_made_anew_and_cached() {
    world!(engine: "postgres");
    write("schema.sql", "CREATE TABLE users AS SELECT 'ada' AS name;");
    let stack = |dir: &str| {
        config(&format!(
            r#"env = {{ PGHOST = '127.0.0.1', PGPORT = '${{DB_PORT}}', PGUSER = 'postgres', PGPASSWORD = 'test' }}
             [services.db]
             image = 'local/postgres'
             port = 'auto'
             env.POSTGRES_PASSWORD = 'test'
             volumes = './schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro'
             data = {{ dir = '{dir}', cache = true }}
             [test]
             command = "psql -Atc 'TABLE users'""#
        ))
    };
    stack("/var/lib/postgresql");
    harness("run").exits(125).says("/var/lib/postgresql/data is a volume of its own");
    stack("/var/lib/postgresql/data");
    detach("");
    harness("exec -- psql -c 'DELETE FROM users'").exits(0);
    harness("reset").exits(0);
    harness("test").exits(0).prints_lines(&["ada"]);
    write("schema.sql", "CREATE TABLE users AS SELECT 'bob' AS name;");
    harness("reset").exits(0);
    harness("test").exits(0).prints_lines(&["bob"]);
    harness("stop db").exits(0);
    write("schema.sql", "CREATE TABLE users AS SELECT 'eve' AS name;");
    harness("test").exits(0).prints_lines(&["eve"]);
    let sound = read("smoke.toml");
    config(
        &sound.replace("port = 'auto'", "port = 'auto'\nargs = ['postgres', '--work_mem=77kB']"),
    );
    harness("restart db").exits(0);
    config(&sound);
    harness("exec -- psql -Atc 'SHOW work_mem'").exits(0).prints_lines(&["4MB"]);
    write("schema.sql", "CREATE TABLE users AS SELECT 'bob' AS name;");
    harness("down").exits(0);
    harness("run").exits(0).prints_lines(&["bob"]).says("from the cache");
    shell(
        "docker create --name db local/postgres; docker commit db local/postgres; docker rm -v db",
    )
    .exits(0);
    harness("run").exits(0).prints_lines(&["bob"]).omits("from the cache");
    shell("docker ps -aq; docker volume ls -q").exits(0).prints_lines(&[]);
}

#[test]
fn mistake_is_an_error_with_its_line() {
    world!();
    let step = |after: &str| {
        format!("[services.seed]\ncommand = 'true'\noneshot = true\nafter = [{after}]\n")
    };
    let other = "[services.web]\ncommand = 'true'\nafter = 'api'\n";
    let inside = "dir = '${NEO_HARNESS_TMP}/a'";
    for (data, rest, words) in [
        ("dir = 'data'".to_owned(), String::new(), "below the run's own directory"),
        ("dir = '${NEO_HARNESS_TMP}'".into(), String::new(), "below the run's own directory"),
        ("dir = '${NEO_HARNESS_TMP}/../x'".into(), String::new(), "below the run's own directory"),
        (format!("{inside}, filled_by = 'sed'"), step(""), "did you mean `seed`"),
        (format!("{inside}, filled_by = 'web'"), other.into(), "no one-shot"),
        (format!("{inside}, filled_by = 'seed'"), step("'web'") + other, "makes a circle"),
        (
            format!("{inside}, filled_by = 'seed'"),
            format!("{}{other}data = {{ {inside}, filled_by = 'seed' }}", step("")),
            "fills the data of api already",
        ),
    ] {
        api_config("", &format!("data = {{ {data} }}\n{rest}"));
        refused("").says(words).says("smoke.toml:");
    }
    config("[services.db]\nimage = 'x'\nvolumes = '.:/data'\ndata = { dir = '/data' }");
    refused("").says("the path of a volume").says("smoke.toml:4");
}
