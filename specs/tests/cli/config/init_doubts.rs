//! What `init` leaves out, and what it says that it does not know.

use neo_harness_specs::*;

use super::init::{assert_holds, initialised, run, scripts, server, tool};

/// The lines of the draft that are no comments.
pub fn live_lines() -> String {
    Vec::from_iter(read("smoke.toml").lines().filter(|line| !line.starts_with('#'))).join("\n")
}

#[test]
fn a_step_that_changes_the_repository_is_only_a_choice() {
    world!();
    server("app.js", "3000");
    write("reset.sh", "set -e\ngit checkout --force main\n");
    tool("git", "touch changed");
    scripts(json!({
        "build": "touch built",
        "reset": "sh reset.sh",
        "start": "node app.js",
        "e2e": "npm run build && npm run reset && start-test start 3000 'test -e built'",
    }));
    harness("init").exits(0).prints("`git checkout --force main` changes the repository");
    assert_holds(&read("smoke.toml"), &["# [services.reset]"]);
    run().exits(0);
    assert!(!exists("changed"));
}

#[test]
fn a_process_manager_gives_way_to_a_plain_server() {
    world!();
    server("app.js", "process.env.PORT");
    scripts(json!({ "start": "PORT=3000 pm2 start app.js", "dev": "node app.js" }));
    initialised();
    assert!(live_lines().contains("npm run dev") && !live_lines().contains("npm start"));
}

#[test]
fn no_test_is_chosen_that_serves_or_writes() {
    world!();
    for text in ["vite preview", "npm start", "node app.js", "jest -u", "git stash && jest"] {
        scripts(json!({ "start": "node app.js", "e2e": text, "test": "jest" }));
        assert_holds(&initialised(), &["command = \"npm test --\""]);
        std::fs::remove_file("smoke.toml").unwrap();
    }
}

#[test]
fn a_members_end_to_end_script_beats_the_roots_unit_tests() {
    world!();
    write("package.json", r#"{"workspaces": ["web"], "scripts": {"test": "jest"}}"#);
    write("web/package.json", r#"{"scripts": {"dev": "vite", "test-e2e": "mocha"}}"#);
    assert_holds(&initialised(), &["npm run test-e2e"]);
}

#[test]
fn a_wrapped_runners_config_is_found_and_its_base_url_is_given() {
    world!();
    write("e2e/pw.js", "export default { webServer: { command: 'vite preview', port: 4173 } }");
    scripts(json!({ "e2e": "dotenv -c test -- playwright test -c e2e/pw.js" }));
    harness("init")
        .exits(0)
        .prints("e2e/pw.js, and add `use: { baseURL: 'http://localhost:4173' }`");
}

#[test]
fn tests_that_stay_in_their_process_are_named() {
    world!();
    server("app.js", "process.env.PORT || 3000");
    let scripts = json!({ "start": "node app.js", "test": "jest" });
    let manifest = json!({ "scripts": scripts, "devDependencies": { "supertest": "*" } });
    write("package.json", manifest.to_string());
    let init = harness("init").exits(0);
    init.prints("the tests never reach web: supertest");
    assert!(init.stdout.ends_with("next: neo-harness run\n"), "{}", init.stdout);
}

#[test]
fn a_database_of_the_dependencies_and_its_migration_are_choices() {
    world!();
    server("app.js", "process.env.PORT");
    let scripts = json!({ "start": "node app.js", "db:migrate": "touch migrated" });
    write("package.json", json!({ "scripts": scripts, "dependencies": { "pg": "*" } }).to_string());
    harness("init").exits(0).prints("`pg` suggests that the app needs postgres");
    assert_holds(&read("smoke.toml"), &["# image = \"postgres:", "# [services.migrate]"]);
    run().exits(0);
    assert!(!exists("migrated"));
}

#[test]
fn a_script_that_may_be_no_server_is_a_choice_and_the_next_command_works() {
    world!();
    scripts(json!({ "start": "electron ." }));
    harness("init").exits(0).prints("no sign of listening").prints("neo-harness check");
    assert!(!live_lines().contains("npm start"));
    harness("check").exits(0);
}

#[test]
fn a_compose_file_that_cannot_be_read_is_a_choice() {
    world!();
    write("compose.yaml", "services: [");
    assert_holds(&initialised(), &["# compose = { files = \"compose.yaml\""]);
}
