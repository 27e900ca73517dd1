//! The bundled examples and recipes, run as their docs show, on real servers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::Uid;
use tempfile::TempDir;

/// Runs the script in `$1`, and fails if any process outlives it. It is PID 1, so it reaps.
const INIT: &str = r#"
    ip link set lo up
    script=$1
    shift
    "$@" sh -ec "$script"
    status=$?
    for process in /proc/[0-9]*; do
        if [ "$process" != /proc/1 ] && [ -e "$process/exe" ]; then
            echo "left running: $(tr '\0' ' ' <"$process/cmdline")" >&2
            status=99
        fi
    done
    exit $status
"#;

/// A checkout that holds a copy of `examples/`, with the product on its `PATH`.
struct Checkout {
    dir: TempDir,
    /// The command that scripts are run through, to change their user.
    user: &'static str,
}

impl Checkout {
    fn new() -> Self {
        let dir = TempDir::with_prefix("examples ").unwrap();
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o777)).unwrap();
        fs::create_dir(dir.path().join(".git")).unwrap();
        fs::create_dir(dir.path().join("bin")).unwrap();
        // By `cp`: a file that this process had open for writing could be busy in another
        // thread's child, and then cannot be executed.
        for (from, to) in
            [(repository().join("examples"), "examples"), (product(), "bin/neo-harness")]
        {
            let mut copy = Command::new("cp");
            copy.arg("-rL").arg(from).arg(dir.path().join(to));
            assert!(copy.status().unwrap().success());
        }
        // Anyone else is root only in the namespace, and steps down again.
        let user = if Uid::effective().is_root() { "" } else { "unshare --map-user=65534" };
        Self { dir, user }
    }

    fn of_an_ordinary_user() -> Self {
        let mut checkout = Self::new();
        if Uid::effective().is_root() {
            checkout.user = "setpriv --reuid=65534 --regid=65534 --clear-groups";
        }
        checkout
    }

    /// Runs a shell script in private PID and network namespaces, where every port is free.
    /// Gives its stdout and stderr, once it has exited with `status` and left nothing running.
    #[track_caller]
    fn run(&self, script: &str, status: i32) -> String {
        let root = self.dir.path();
        let path = format!(
            "{}/bin:{}/target/tools/bin:{}:/usr/sbin",
            root.display(),
            repository().display(),
            std::env::var("PATH").unwrap()
        );
        let output = Command::new("timeout")
            .args(["--signal=KILL", "300", "unshare"])
            .args(["--pid", "--fork", "--kill-child", "--mount-proc", "--net"])
            .args((!Uid::effective().is_root()).then_some("--map-root-user"))
            .args(["sh", "-c", INIT, "init", script])
            .args(self.user.split_whitespace())
            .current_dir(root)
            .env("PATH", path)
            .env("NEO_HARNESS_STATE_DIR", root.join("state"))
            .env("no_proxy", "*")
            .env_remove("NEO_HARNESS_RUN")
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(status), "{text}");
        text
    }

    /// The script must pass and print `words`.
    #[track_caller]
    fn passes(&self, script: &str, words: &str) {
        let text = self.run(script, 0);
        assert!(text.contains(words), "no {words:?} in:\n{text}");
    }

    /// The script must exit with `status` and print `words`.
    #[track_caller]
    fn fails(&self, script: &str, status: i32, words: &str) {
        let text = self.run(script, status);
        assert!(text.contains(words), "no {words:?} in:\n{text}");
    }
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn product() -> PathBuf {
    std::env::var_os("NEO_HARNESS_BIN").map_or_else(
        || Path::new(env!("CARGO_BIN_EXE_floor")).with_file_name("neo-harness"),
        PathBuf::from,
    )
}

#[test]
fn a_process_that_outlives_its_script_fails_these_specs() {
    Checkout::new().fails("sleep 600 &", 99, "left running");
}

#[test]
fn hello_builds_serves_and_passes() {
    Checkout::new().passes("neo-harness run -c examples/hello/smoke.toml", "Hello, world!");
}

#[test]
fn node_serves_what_was_seeded_into_redis() {
    let script = "neo-harness run -c examples/node-redis/smoke.toml";
    Checkout::new().passes(script, "pass 3");
}

#[test]
fn node_and_redis_run_from_flags_alone() {
    let script = r#"
        neo-harness run --start 'redis-server --port 6400 --save ""' --ready tcp:6400 \
            --entry examples/node-redis/api.mjs --interpreter node --port 3000 \
            --ready http://localhost:3000/health \
            -- curl -fsS http://localhost:3000/health
        neo-harness sweep
    "#;
    Checkout::new().passes(script, r#"{"redis":"PONG"}"#);
}

const OUTAGE: &str = "neo-harness run --strict -c examples/outage/smoke.toml";

#[test]
fn the_app_outlives_an_outage_a_crash_and_a_hang_of_redis() {
    Checkout::new().passes(OUTAGE, "Ran 3 tests");
}

#[test]
fn the_outage_example_fails_when_a_crash_loses_data() {
    let script =
        format!("sed -i 's/appendonly yes/appendonly no/' examples/outage/smoke.toml; {OUTAGE}");
    Checkout::new().fails(&script, 1, "FAIL: test_a_crash_loses_no_note");
}

/// The code blocks in `language` of a page of the manual.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(repository().join("docs").join(page)).unwrap();
    let fence = format!("```{language}\n");
    text.split(&fence).skip(1).filter_map(|rest| rest.split("```").next()).map(Into::into).collect()
}

#[test]
fn the_shell_examples_of_the_page_on_control_pass() {
    let script = format!("cd examples/outage\n{}", blocks("control.md", "sh").concat());
    Checkout::new().passes(&script, "Ready to accept connections");
}

const POSTGRES_NGINX: &str = "neo-harness run -c examples/postgres-nginx/smoke.toml";

#[test]
fn postgres_and_nginx_serve_the_current_user() {
    Checkout::new().passes(POSTGRES_NGINX, "Ran 2 tests");
}

#[test]
fn postgres_and_nginx_serve_an_ordinary_user() {
    Checkout::of_an_ordinary_user().passes(POSTGRES_NGINX, "Ran 2 tests");
}

#[test]
fn postgres_and_nginx_serve_in_a_private_network() {
    for checkout in [Checkout::new(), Checkout::of_an_ordinary_user()] {
        checkout.passes(&format!("{POSTGRES_NGINX} --isolate"), "Ran 2 tests");
    }
}

#[test]
fn a_broken_migration_fails_the_run_with_the_databases_words() {
    let script =
        format!("echo 'TABLE missing;' >>examples/postgres-nginx/migration.sql; {POSTGRES_NGINX}");
    Checkout::new().fails(&script, 125, r#"relation "missing" does not exist"#);
}

/// With the example up, an edit of `test` restarts nothing, the tests fail with `words` after the
/// `bug`, and what the first command has stored is still there for the second.
#[track_caller]
fn edit_loop(example: &str, test: &str, bug: &str, words: &str, [store, check]: [&str; 2]) {
    let script = format!(
        r#"cd examples/{example}
        neo-harness up
        neo-harness exec -- sh -c '{store}'
        echo >>{test}
        neo-harness exec -- true
        neo-harness status --json | grep '"starts": *2' && exit 97
        {bug}
        neo-harness test && exit 98
        neo-harness exec -- sh -c '{check}'
        neo-harness down
        {AWAIT_LAUNCHER}"#
    );
    Checkout::new().passes(&script, words);
}

#[test]
fn a_live_example_is_tested_as_it_is_now_and_keeps_its_data() {
    let redis = ["redis-cli -p $REDIS_PORT set a b", "redis-cli -p $REDIS_PORT get a | grep -x b"];
    edit_loop("node-redis", "api.test.mjs", "sed -i s/INCR/DECR/ api.mjs", "fail 1", redis);
    edit_loop("outage", "test_outage.py", "sed -i s/200,/203,/ note_server.py", "FAIL: ", redis);
    let postgres = [r#"psql -c "CREATE TABLE kept ()""#, r#"psql -c "TABLE kept""#];
    edit_loop("postgres-nginx", "test_notes.py", "sed -i s/CREATED/GONE/ app.py", "410", postgres);
    // Its test is built with the server, so an edit of that would rebuild both.
    edit_loop("hello", "README.md", "sed -i s/Hello/Bye/ server.rs", "Bye", ["true"; 2]);
}

#[test]
fn the_npm_script_passes() {
    Checkout::new().passes("cd examples/node-redis; npm run smoke", "pass 3");
}

#[test]
fn the_npm_script_fails_when_its_test_does() {
    let script = "cd examples/node-redis; sed -i s/Bonjour/Salut/ seed.mjs; npm run smoke";
    Checkout::new().fails(script, 1, "fail 1");
}

/// The launcher stops its services before it exits.
const AWAIT_LAUNCHER: &str = "while pgrep -x neo-harness >/dev/null; do sleep 0.05; done";

/// Shell text for pytest with the plugin, which an installed wheel would register.
fn pytest() -> String {
    let package = repository().join("clients/python");
    format!("PYTHONPATH='{}' pytest -p neo_harness.pytest_plugin", package.display())
}

#[test]
fn the_pytest_plugin_brings_the_stack_up_and_down() {
    Checkout::new().passes(&format!("{} examples/pytest", pytest()), "2 passed");
}

#[test]
fn the_pytest_plugins_stack_ends_when_pytest_is_killed() {
    let pytest = pytest();
    let script = format!(
        r#"cd examples/pytest
        echo 'def test_dies(stack): import os; os.kill(os.getpid(), 9)' >test_dies.py
        {pytest} test_dies.py || echo "pytest exited $?"
        {AWAIT_LAUNCHER}"#
    );
    Checkout::new().passes(&script, "pytest exited 137");
}

#[test]
fn the_python_tutorial_quotes_its_example() {
    let example = repository().join("examples/python-postgres");
    let files = ["smoke.toml", "smoke.coverage.toml", "test_notes.py"]
        .map(|name| fs::read_to_string(example.join(name)).unwrap());
    for block in ["toml", "python"].iter().flat_map(|kind| blocks("tutorial-python.md", kind)) {
        assert!(files.iter().any(|text| text.contains(&block)), "not in the example:\n{block}");
    }
}

#[test]
fn the_python_tutorials_commands_pass() {
    let script = format!(
        r#"cd examples/python-postgres
        export PYTHONPATH='{}' PYTEST_PLUGINS=neo_harness.pytest_plugin
        export XDG_CACHE_HOME="$PWD/../../cache"
        {}{AWAIT_LAUNCHER}"#,
        repository().join("clients/python").display(),
        blocks("tutorial-python.md", "sh").concat()
    );
    let text = Checkout::new().run(&script, 0);
    for words in ["2 passed", "from the cache", "restarted app", "buy milk", "(Pdb)", "100%\n"] {
        assert!(text.contains(words), "no {words:?} in:\n{text}");
    }
}

#[test]
fn the_ci_recipes_commands_pass() {
    for recipe in ["github-one-step.yml", "github-up-down.yml", "gitlab-ci.yml"] {
        let text = fs::read_to_string(repository().join("examples/ci").join(recipe)).unwrap();
        let steps: Vec<&str> =
            text.lines().filter_map(|line| Some(&line[line.find("neo-harness ")?..])).collect();
        let script = format!("cd examples/node-redis\n{}", steps.join("\n"));
        Checkout::new().passes(&script, "pass 3");
    }
}
