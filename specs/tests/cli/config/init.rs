//! `init` drafts a smoke.toml that passes, and never against a bystander.

use neo_harness_specs::*;

/// Runs `init`, and returns the smoke.toml that it wrote, which must be valid and commented.
#[track_caller]
pub fn initialised() -> String {
    harness("init").exits(0);
    harness("check").exits(0);
    assert!(read("smoke.toml").lines().any(|line| line.starts_with("# ")));
    read("smoke.toml")
}

#[test]
fn init_uses_package_json_scripts() {
    world!();
    write("package.json", r#"{"scripts": {"start": "node app.js", "test": "node --test"}}"#);
    let toml = initialised();
    assert!(toml.contains("npm") && toml.contains("start") && toml.contains("[test]"), "{toml}");
}

#[test]
fn init_turns_a_procfile_into_a_stack_that_runs() {
    world!();
    write(
        "Procfile",
        "# processes\r\nweb: fixture web listen=\"$PORT\"\r\n\r\nworker: fixture 'worker'\r\n",
    );
    initialised();
    harness("run -- fixture test await=web await=worker exit=0").exits(0);
}

#[test]
fn init_uses_cargo_toml() {
    world!();
    write("Cargo.toml", "[package]\nname = 'app'");
    assert!(initialised().contains("cargo"));
}

#[test]
fn init_with_nothing_to_go_on_writes_a_valid_start() {
    world!();
    assert!(initialised().contains("[services."));
}

#[test]
fn init_never_overwrites() {
    world!();
    config("# mine");
    harness("init").exits(125).says("smoke.toml");
    assert_eq!(read("smoke.toml"), "# mine");
}

/// A Node server that listens on this JavaScript expression, and notes each request in `visits`.
pub fn server(path: &str, port: &str) {
    let answer = "require('fs').appendFileSync('/tmp/visits', `${request.socket.localPort} `)";
    let create = format!("createServer((request, response) => {{ {answer}; response.end() }})");
    write(path, format!("require('http').{create}.listen({port})"));
}

/// A Node test that passes if the URL, a JavaScript expression, answers.
fn client(path: &str, url: &str) {
    write(path, format!("fetch({url}).then(() => console.log('tested'))"));
}

pub fn scripts(scripts: Value) {
    write("package.json", json!({ "scripts": scripts }).to_string());
}

/// A dependency's program, as a shell script.
pub fn tool(name: &str, body: &str) {
    script(&format!("node_modules/.bin/{name}"), body);
}

/// npm would otherwise look for a newer version of itself.
pub fn run() -> Job {
    shell("HOME=/tmp npm_config_update_notifier=false exec neo-harness run")
}

#[track_caller]
pub fn assert_holds(toml: &str, parts: &[&str]) {
    for part in parts {
        assert!(toml.contains(part), "{part} is not in:\n{toml}");
    }
}

/// With a stranger on the port, the run fails and names it.
#[track_caller]
fn assert_refuses_a_bystander(port: u16) {
    let _bystander = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    run().exits(125).says(port).omits("tested");
}

#[test]
fn start_server_and_test_gives_its_steps_variables_servers_and_test() {
    world!();
    server("api.js", "4000");
    server("site.txt", "process.env.SITE");
    client("check.js", "`http://localhost:${process.env.SITE}`");
    scripts(json!({
        "build": "cp site.txt site.js",
        "start": "node site.js",
        "start:api": "node api.js",
        "check": "node check.js",
        "e2e:open": "start-test 3100 'cypress open'",
        "e2e:run": "cross-env SITE=3100 server-test start:api 4000 start :$SITE/health check",
        "e2e": "run-s build e2e:run",
    }));
    let toml = initialised();
    assert_holds(&toml, &["[services.api]", "http://localhost:3100/health", r#"after = ["api"]"#]);
    run().exits(0).prints("tested");
    assert_refuses_a_bystander(4000);
}

#[test]
fn the_short_forms_of_start_server_and_test_are_understood() {
    world!();
    let forms = [
        ("start-test 3000", "ready = \"http://localhost:3000\""),
        ("start-test :3000 other", "npm run other"),
        (
            "npx start-server-and-test other http-get://127.0.0.1:3000/a",
            "\"http://localhost:3000/a\"",
        ),
        ("start-test '3000|4000'", r#"["http://localhost:3000", "http://localhost:4000"]"#),
        ("start-test --expect 403 start 3000 test", "status = [403]"),
        ("start-test start ${PORT:-3200} test", "PORT = \"3200\""),
        ("start-test start $npm_package_config_port test", "port = 3300"),
    ];
    for (form, expected) in forms {
        let scripts = json!({ "start": "a", "other": "b", "test": "c", "ci": form });
        write(
            "package.json",
            json!({ "config": { "port": 3300 }, "scripts": scripts }).to_string(),
        );
        assert_holds(&initialised(), &[expected]);
        std::fs::remove_file("smoke.toml").unwrap();
    }
}

#[test]
fn concurrently_with_wait_on_gives_each_server_its_own_probe() {
    world!();
    server("api.js", "4000");
    server("web.js", "process.env.PORT || 3000");
    client("check.js", "'http://localhost:3000'");
    scripts(json!({
        "serve:web": "node web.js",
        "serve:api": "node api.js",
        "check": "wait-on -t 9000 tcp:4000 http-get://localhost:3000 && node check.js",
        "test": "concurrently -k -s first -n a,b,c \"npm:serve:*\" npm:check",
    }));
    assert_holds(&initialised(), &["port = 4000\nready = \"tcp:4000\"", "port = 3000"]);
    run().exits(0).prints("tested");
}

#[test]
fn servers_whose_ports_cannot_be_told_apart_become_one_service() {
    world!();
    server("a.js", "Number('40' + '01')");
    server("b.js", "Number('40' + '00')");
    client("check.js", "'http://localhost:4000'");
    scripts(json!({ "e2e": "node a.js & node b.js & wait-on tcp:4000 tcp:4001 && node check.js" }));
    assert_holds(&initialised(), &["# guess: these are one service"]);
    run().exits(0).prints("tested");
}

#[test]
fn a_web_server_that_depends_on_ci_is_pinned_to_one_branch() {
    world!();
    server("source.js", "4173");
    write(
        "playwright.config.ts",
        "export default defineConfig({
          reporter: 'html', // baseURL: 'http://localhost:1111',
          use: { baseURL: process.env.CI ? 'http://localhost:4173' : 'http://localhost:5173',
                 headless: !!process.env.CI },
          projects: [{ name: 'chromium' }, { name: 'firefox' }],
          webServer: {
            /* Don't use the dev server on CI. */
            command: process.env.CI ? 'npm run preview' : 'npm run dev',
            port: process.env.CI ? 4173 : 5173,
            reuseExistingServer: !process.env.CI,
          },
        })",
    );
    scripts(json!({
        "build": "mkdir dist && cp source.js dist",
        "preview": "node dist/source.js",
        "e2e": "playwright test --ui",
        "test:browser": "playwright test",
    }));
    client("check.js", "`http://localhost:${process.env.CI ? 4173 : 5173}`");
    tool("playwright", "echo \"$* open=$PLAYWRIGHT_HTML_OPEN\"; node check.js");
    shell("HOME=/tmp neo-harness init")
        .exits(0)
        .prints("remove `webServer` from playwright.config.ts")
        .prints("npx playwright install chromium");
    run().exits(0).prints("test --project=chromium open=never").prints("tested");
}

#[test]
fn web_servers_are_read_through_constants_and_templates() {
    world!();
    write("api/.keep", "");
    write(
        "playwright.config.js",
        "const PORT = Number(process.env.PORT) || 3100
        const baseURL = `http://127.0.0.1:${PORT}`;
        module.exports = { use: { baseURL }, webServer: [
          { name: 'API', command: \"node 'a b.js'\", cwd: './api', port: 4000, env: { A: '${x}' } },
          { command: 'serve -l ' + PORT, url: baseURL, reuseExistingServer: true },
        ] }",
    );
    scripts(json!({}));
    let expected = [
        "[services.api]\ncommand = \"node 'a b.js'\"\ncwd = \"api\"\nenv = { A = \"$${x}\" }",
        "command = \"serve -l 3100\"\nport = 3100\nready = \"http://localhost:3100\"",
        "PORT = \"3100\"",
    ];
    assert_holds(&initialised(), &expected);
}

#[test]
fn procfile_dev_comes_first_and_keeps_its_port() {
    world!();
    server("web.js", "process.argv[3]");
    write("Procfile", "web: false");
    write("Procfile.dev", "\u{feff}web: node web.js -p 3456\r\ncss: fixture css\r\n");
    assert_holds(&initialised(), &["port = 3456"]);
    run().exits(0);
    assert!(read("/tmp/visits").contains("3456"));
    assert_refuses_a_bystander(3456);
}

#[test]
fn ports_in_the_sources_of_tests_are_not_searched_for() {
    world!();
    server("app.js", "process.env.PORT || 3000");
    write("test/parse.js", "new URL('http://localhost:3456')");
    scripts(json!({ "start": "node app.js", "test": "node test/parse.js" }));
    assert!(!initialised().contains("3456"));
}

#[test]
fn a_server_stays_on_its_usual_port_when_the_tests_hide_theirs() {
    world!();
    server("app.js", "process.env.PORT ?? 3456");
    client("check.js", "'http://localhost:' + 3456");
    scripts(json!({ "start": "node app.js", "test": "node check.js" }));
    initialised();
    assert_refuses_a_bystander(3456);
}

#[test]
fn a_port_of_the_tests_that_no_service_has_may_not_be_a_strangers() {
    world!();
    server("app.js", "4000");
    client("check.js", "process.argv[2]");
    let test = "node check.js http://localhost:4000 http://localhost:3456";
    scripts(json!({ "start": "node app.js", "test": test }));
    initialised();
    run().exits(0).prints("tested");
    assert_refuses_a_bystander(3456);
}

#[test]
fn a_port_that_a_server_or_the_test_opens_unannounced_is_no_strangers() {
    world!();
    server("app.js", "process.env.PORT || 3000");
    write("app.js", format!("require('./admin.js'); {}", read("app.js")));
    server("admin.js", "4000");
    let mock = "require('http').createServer((_, response) => response.end()).listen(9000).unref()";
    write("check.js", format!("{mock}; process.argv.slice(2).forEach(url => fetch(url))"));
    let urls = "http://localhost:9000 http://localhost:3000 http://localhost:4000";
    scripts(json!({ "start": "node app.js", "test": format!("node check.js {urls}") }));
    assert_holds(&initialised(), &["nobody-on-4000", "nobody-on-9000"]);
    run().exits(0);
}

#[test]
fn only_the_servers_of_a_procfile_get_ports() {
    world!();
    let lines = [
        "web: bin/rails server",
        "css: bin/rails tailwindcss:watch",
        "vite: bin/vite dev",
        "api: uvicorn app:app --port $PORT",
    ];
    write("Procfile.dev", lines.join("\n"));
    let toml = initialised();
    assert_eq!(toml.matches("\nport = ").count(), 2, "{toml}");
    assert_holds(&toml, &["\"uvicorn app:app --port $PORT\"\nport = 8000"]);
}

#[test]
fn vite_is_moved_to_the_port_in_the_cypress_config() {
    world!();
    server("vite.js", "process.argv[3]");
    client("check.js", "'http://localhost:3456'");
    tool("vite", "exec node vite.js \"$@\"");
    tool("cypress", "[ \"$1\" = run ] && node check.js");
    write("cypress.config.js", "export default { e2e: { baseUrl: 'http://localhost:3456' } }");
    scripts(json!({ "dev": "vite", "e2e": "cypress open" }));
    initialised();
    run().exits(0).prints("tested");
}

#[test]
fn start_gets_its_build_and_a_project_without_tests_gets_a_request() {
    world!();
    server("src/server.js", "process.env.PORT || 3000");
    scripts(json!({
        "build": "cp -r src dist",
        "start": "node dist/server.js",
        "test": "echo \"Error: no test specified\" && exit 1",
    }));
    assert_holds(&initialised(), &["port = \"auto\"", "# guess: web serves what this builds"]);
    run().exits(0);
    assert!(exists("/tmp/visits"));
}

#[test]
fn no_test_is_chosen_that_waits_for_a_person() {
    world!();
    let waiting =
        ["jest --watchAll", "vitest --ui", "mocha -w", "npm run inner", "neo-harness run"];
    for text in waiting {
        scripts(json!({ "e2e": text, "inner": "cypress open", "test": "vitest" }));
        assert_holds(&initialised(), &["command = \"npm test -- --run\""]);
        std::fs::remove_file("smoke.toml").unwrap();
    }
}

#[test]
fn the_package_manager_comes_from_the_workspace_root() {
    world!();
    let member = json!({ "scripts": { "dev": "vite" }, "devDependencies": { "vite": "*" } });
    write("apps/web/package.json", member.to_string());
    let marks = [
        ("bun.lockb", "", "bun"),
        ("yarn.lock", "", "yarn"),
        ("pnpm-workspace.yaml", "packages: [apps/*]", "pnpm"),
        ("package.json", r#"{"packageManager": "pnpm@10.0.0", "workspaces": ["apps/*"]}"#, "pnpm"),
    ];
    for (file, content, manager) in marks {
        write(file, content);
        shell("cd apps/web && neo-harness init").exits(0).prints(format!("`{manager} install`"));
        assert_holds(&read("apps/web/smoke.toml"), &[&format!("{manager} run dev --port $PORT")]);
        shell(format!("rm {file} apps/web/smoke.toml")).exits(0);
    }
}

#[test]
fn a_workspace_root_gets_a_service_for_each_member_that_serves() {
    world!();
    write("package.json", r#"{"workspaces": ["apps/*"], "scripts": {"dev": "turbo dev"}}"#);
    let member = r#"{"scripts": {"dev": "node app.js", "test": "node check.js"}}"#;
    for (name, port) in [("api", 4000), ("web", 3000)] {
        write(format!("apps/{name}/package.json"), member);
        server(&format!("apps/{name}/app.js"), &format!("process.env.PORT || {port}"));
        client(&format!("apps/{name}/check.js"), &format!("'http://localhost:{port}'"));
    }
    write("apps/lib/package.json", r#"{"scripts": {"dev": "tsc --watch"}}"#);
    assert!(!initialised().contains("apps/lib"));
    run().exits(0);
    assert_eq!(read("/tmp/visits"), "4000 3000 ");
}

#[test]
fn the_projects_text_stays_text() {
    world!();
    let name = "e2e\n[services.x]\u{1b}[2J";
    let test = r#"A='${B} "c" \d' start-test 'fixture web listen' tcp:3000 "it's $(touch x)""#;
    scripts(json!({ name: test, "it's $(touch x)": "printenv A" }));
    harness("init").exits(0).omits("\u{1b}");
    run().exits(0).prints(r#"${B} "c" \d"#);
    assert!(!exists("x"));
}

#[test]
fn scripts_and_constants_that_refer_to_each_other_still_give_a_draft() {
    world!();
    write("playwright.config.js", "const a = a + a; export default { webServer: { command: a } }");
    scripts(json!({ "start": "run-p start start", "ci": "npm run ci && npm run ci && wait-on a" }));
    assert_holds(&initialised(), &["playwright test"]);
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_nothing_is_written() {
    world!();
    write("Procfile", "web: a\nworker\n");
    harness("init").exits(125).says("Procfile").says("line 2");
    write("package.json", "{");
    harness("init").exits(125).says("package.json");
    assert!(!exists("smoke.toml"));
}

#[test]
fn arguments_of_test_reach_the_drafted_npm_script() {
    world!();
    write("print.sh", "echo \"got $*\"");
    scripts(json!({ "test": "sh print.sh" }));
    initialised();
    harness("test -- --grep=login").exits(0).prints("got --grep=login");
}
