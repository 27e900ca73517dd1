//! Which files are a service's sources.

use neo_harness_specs::*;

use super::*;

const CART: &str = "import http.server, os, cart
class Cart(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'%d' % cart.total())
http.server.HTTPServer(('127.0.0.1', 3000), Cart).serve_forever()";

#[test]
fn edit_of_the_app_is_tested_and_the_database_keeps_its_data() {
    world!();
    write("app/main.py", CART);
    write("app/cart.py", "def total(): return 1 + 2");
    config(
        r#"[services.db]
        command = 'redis-server --port $PORT --save ""'
        port = 6379
        [services.api]
        command = 'python3 -B app/main.py'
        port = 3000
        after = ['db']
        [test]
        command = 'redis-cli incr runs && test "$(curl -s localhost:3000)" = 3'"#,
    );
    detach("");
    harness("test").exits(0).prints_lines(&["1"]);
    write("app/cart.py", "def total(): return 1 - 2");
    harness("test").exits(1).prints_lines(&["2"]).says("app/cart.py has changed");
    assert_eq!(starts(), "db=1 api=2");
    harness("down").exits(0);
    assert_nothing_left();
}

#[test]
fn service_with_a_watcher_of_its_own_is_restarted_too() {
    world!();
    let server = |word| {
        format!(
            "require('http').createServer((_, response) => response.end('{word}')).listen(3000)"
        )
    };
    write("app.js", server("old"));
    config("[services.api]\ncommand = 'node --watch app.js'\nport = 3000");
    detach("");
    write("app.js", server("new"));
    harness("exec -- curl -s localhost:3000").exits(0).prints("new");
}

#[test]
fn bytes_count_and_times_do_not() {
    world!();
    write("app/a.py", "1");
    api_is_up("");
    refreshes_nothing("touch app/a.py && printf 1 >app/new && mv app/new app/a.py");
    let same_size_and_time =
        "cp -p app/a.py /tmp/a && printf 2 >app/a.py && touch -r /tmp/a app/a.py";
    restarts_api(same_size_and_time, "app/a.py has changed");
    restarts_api("mkdir -p app/x/y && touch app/x/y/b.py", "app/x/y/b.py was added");
    restarts_api("mv app/x app/z", "app/z/y/b.py was added");
    restarts_api("rm app/a.py", "app/a.py was removed");
}

#[test]
fn checkout_is_what_git_tracks_with_untracked_code_env_files_and_built_output() {
    world!();
    write(".gitignore", "dist/\n.env*\ngenerated/\nnode_modules/\n");
    for file in ["logo.png", "Procfile", "dist/main.js", "generated/a.js", "node_modules/x/a.js"] {
        write(file, "");
    }
    add_worktree("inner");
    api_is_up("");
    for file in ["logo.png", "Procfile", "new.py", "dist/main.js", ".env.local"] {
        restarts_api(&format!("echo x >>{file}"), file);
    }
    let others = "generated/a.js node_modules/x/a.js inner/new.py photo.png README.md tests/a.py \
                  src/a.test.ts test_a.py conftest.py playwright.config.ts db.sqlite3 server.log";
    refreshes_nothing(&format!("mkdir tests src && echo x | tee -a {others}"));
    restarts_api("git add photo.png", "photo.png was added");
    restarts_api("git stash -q -- logo.png", "logo.png has changed");
}

#[test]
fn files_of_a_submodule_count() {
    world!();
    write("/tmp/library/table.dat", "1");
    git("-C /tmp/library init -q");
    git("-C /tmp/library add -A");
    git("-C /tmp/library commit -qm first");
    git("init -q");
    git("-c protocol.file.allow=always submodule -q add /tmp/library library");
    api_is_up("");
    restarts_api("echo 2 >library/table.dat", "library/table.dat has changed");
}

#[test]
fn what_the_command_names_always_counts_and_brings_its_test_folder() {
    world!();
    script("/tmp/elsewhere/serve", "exec fixture api listen");
    for file in ["tests/mock.py", "tests/answers.py", "e2e/other.py", "settings.dat"] {
        write(file, "");
    }
    let command = "/tmp/elsewhere/serve tests/mock.py --from=settings.dat";
    config(&format!("[services.api]\ncommand = '{command}'\nport = 3000\n{TEST}"));
    detach("");
    for file in ["/tmp/elsewhere/serve", "tests/mock.py", "tests/answers.py", "settings.dat"] {
        restarts_api(&format!("echo '#' >>{file}"), file);
    }
    refreshes_nothing("echo x >e2e/other.py");
}

#[test]
fn installed_server_follows_only_what_its_command_names() {
    world!();
    write("redis.conf", "save ''\n");
    let command = "mkdir -p data && exec redis-server redis.conf --port $(echo $PORT)";
    config(&format!("[services.api]\ncommand = '{command}'\nport = 6379\n{TEST}"));
    detach("");
    refreshes_nothing("echo x >app.py");
    restarts_api("echo 'maxclients 50' >>redis.conf", "redis.conf has changed");
}

#[test]
fn what_the_run_makes_does_not_keep_it_stale() {
    world!();
    write("routes.gen.ts", "same");
    let command = "printf same >routes.gen.ts; date +%N >app.db; exec fixture api listen";
    config(&format!("[services.api]\ncommand = '{command}'\nport = 3000\n{TEST}"));
    shell("NEO_HARNESS_STATE_DIR=$PWD/state neo-harness up").exits(0);
    let test = "NEO_HARNESS_STATE_DIR=$PWD/state neo-harness test --report report.json \
                --junit junit.xml --html page.html --events events.json";
    for _ in 0..2 {
        shell(test).exits(0).omits("restarted");
    }
    assert_eq!(notes_of("api").iter().filter(|note| *note == "started").count(), 1);
}

#[test]
fn sources_replace_the_default_and_may_name_ignored_files() {
    world!();
    write(".gitignore", "generated/\n");
    for file in ["api/a.py", "api/tests/a.py", "web/a.js", "generated/client.bin"] {
        write(file, "");
    }
    add_worktree("/tmp/other");
    api_is_up("sources = ['api/**', '!api/tests/**', 'generated/*.bin']");
    refreshes_nothing("echo x | tee web/a.js api/tests/a.py");
    restarts_api("echo x >api/notes.txt", "api/notes.txt was added");
    restarts_api("echo x >generated/client.bin", "generated/client.bin has changed");
}

#[test]
fn sources_count_from_the_file_that_holds_them() {
    world!();
    write("api/src/a.py", "");
    write("src/a.py", "");
    let service = "[services.api]\ncommand = 'fixture api listen'\nport = 3000";
    write("api/base.toml", format!("{service}\nsources = ['src/**']"));
    config(&format!("extends = 'api/base.toml'\n{TEST}"));
    detach("");
    refreshes_nothing("echo x >src/a.py");
    restarts_api("echo x >api/src/a.py", "api/src/a.py has changed");
}

#[test]
fn status_says_what_is_stale_and_which_default_it_chose() {
    world!();
    api_is_up("[services.idle]\ncommand = 'sleep 600'");
    assert_eq!(status_of("api")["stale"], Value::Null);
    write("a.py", "");
    assert_eq!(status_of("api")["stale"], "a.py was added");
    assert_eq!(status_of("idle")["stale"], Value::Null);
    let status = harness("status").exits(0);
    status.prints("stale: a.py was added").prints("sources: the checkout");
    status.prints("sources: the files that its command names");
    assert_eq!(starts(), "api=1 idle=1");
}

#[test]
fn run_of_one_test_reads_no_sources() {
    world!();
    write("app/cart.py", "");
    api_config("", TEST);
    for command in ["run", "test"] {
        shell(format!("strace -fo /tmp/calls -e trace=%file neo-harness {command}")).exits(0);
        assert!(!read("/tmp/calls").contains("cart.py"));
    }
    shell("strace -fo /tmp/calls -e trace=%file sh -c 'neo-harness up && neo-harness down'")
        .exits(0);
    assert!(read("/tmp/calls").contains("cart.py"));
}
