//! Another worktree's stack is never this one's.

use neo_harness_specs::*;

use crate::common::*;

const OTHER: &str = "/tmp/other tree";

fn in_other(script: &str) -> Job {
    shell(format!("cd '{OTHER}' && {script}"))
}

fn run_in_other(arguments: &str) -> Job {
    in_other(&format!("exec neo-harness run {arguments} {PASSING_TEST}"))
}

/// Starts a server that no run owns.
fn serve_from(directory: &str, name: &str, step: &str) -> i32 {
    shell(format!("cd '{directory}' && setsid -f fixture {name} {step}")).exits(0);
    up(name)
}

#[test]
fn run_of_another_worktree_is_not_reused_wherever_it_works() {
    world!();
    api_config("", "reuse = true\ncwd = '/'");
    add_worktree(OTHER);
    let id = detach("");
    run_in_other("").exits(125).says(CHECKOUT).says(OTHER).says(id).says("anywhere");
    in_other("neo-harness up").exits(125).says(CHECKOUT);
    assert!(!started("test"));
    assert_untouched("api");
    passes("").says(format!("pid {}", up("api")));
}

#[test]
fn anywhere_reuses_another_worktrees_service_and_names_it() {
    world!();
    api_config("", "reuse = 'anywhere'");
    add_worktree(OTHER);
    let id = detach("");
    let named = format!("pid {} (fixture api listen) in {CHECKOUT}, for run {id}", up("api"));
    run_in_other("--events /tmp/events").exits(0).says(&named);
    let events = read_json_lines("/tmp/events");
    let ready = events.iter().find(|event| event["event"] == "service_ready").unwrap();
    let holder = json!({"pid": up("api"), "command": "fixture api listen", "directory": CHECKOUT, "run": id});
    assert_eq!(ready["holders"], json!([holder]));
    run_in_other(&format!("{API} --reuse=anywhere")).exits(0).says(&named);
    assert_untouched("api");
}

#[test]
fn reuse_takes_no_other_word() {
    world!();
    refused(&format!("{API} --reuse=always")).says("anywhere");
    api_config("", "reuse = 'always'");
    refused("").says("anywhere").says("smoke.toml:5");
}

#[test]
fn server_that_works_in_another_worktree_is_not_reused_by_any_probe() {
    world!();
    add_worktree(OTHER);
    write("web/index.html", "");
    let holder = serve_from("web", "dev", "listen=3000 unix=/tmp/dev.sock");
    let service = "--start 'exec fixture api' --reuse";
    for probe in [
        "--port 3000",
        "--ready http://127.0.0.1:3000/",
        "--ready socket:/tmp/dev.sock",
        "--port 3000 --ready command:true",
    ] {
        let run = run_in_other(&format!("{service} {probe}")).exits(125);
        run.says(format!("pid {holder}")).says(CHECKOUT).says(OTHER);
    }
    assert!(!started("test") && !started("api"));
}

#[test]
fn another_worktrees_listener_is_found_beside_this_ones() {
    world!();
    add_worktree(OTHER);
    serve_from(CHECKOUT, "ours", "listen=3000");
    serve_from(OTHER, "theirs", "'listen=[::1]:3000'");
    refused(&format!("{API} --reuse")).says(OTHER);
}

#[test]
fn worktree_inside_the_checkout_is_another_one() {
    world!();
    add_worktree(".trees/inner");
    serve_from(".trees/inner", "inner", "listen=3000");
    refused(&format!("{API} --reuse")).says(".trees/inner");
    shell(format!("cd .trees/inner && neo-harness run {API} --reuse -- true")).exits(0);
}

#[test]
fn server_of_another_repository_is_reused() {
    world!();
    add_worktree(OTHER);
    shell("git init -q /tmp/unrelated").exits(0);
    serve_from("/tmp/unrelated", "db", "listen=3000");
    passes(&format!("{API} --reuse")).says("in /tmp/unrelated");
}

#[test]
fn run_of_a_removed_worktree_is_not_reused() {
    world!();
    add_worktree(OTHER);
    in_other(&format!("neo-harness up {API}")).exits(0);
    shell(format!("git worktree remove '{OTHER}'")).exits(0);
    fails_before_the_test(&format!("{API} --reuse")).says(OTHER);
}

#[test]
fn external_service_of_another_worktree_is_not_reused() {
    world!();
    add_worktree(OTHER);
    shell("cd / && setsid -f fixture proxy await=api listen=3000").exits(0);
    let id = detach("--start 'exec fixture api' --port 3000 --external");
    run_in_other(&format!("{API} --reuse")).exits(125).says(id).says(CHECKOUT);
}

#[test]
fn port_in_use_names_the_run_and_its_checkout() {
    world!();
    add_worktree(OTHER);
    let id = detach(API);
    let named = format!("run {id} of the checkout {CHECKOUT}");
    run_in_other(API).exits(125).says(&named).says(format!("down --run {id}")).omits("reuse");
    fails_before_the_test(API).says(&named).says("--reuse");
}

#[test]
fn evaluated_run_of_another_worktree_is_refused() {
    world!();
    add_worktree(OTHER);
    let id = detach(API);
    let stale = |command: &str| {
        shell(format!("eval \"$(neo-harness env)\"; cd '{OTHER}' && neo-harness {command}"))
    };
    for command in ["exec -- true", "down", "env", "logs", "stop api", "set-task x", "whoami"] {
        stale(command).exits(125).says(CHECKOUT).says(OTHER).says("unset NEO_HARNESS_RUN");
    }
    assert_untouched("api");
    for command in ["run -- true", "check", "brief", "status"] {
        stale(command).exits(0);
    }
    stale(&format!("down --run {id}")).exits(0);
    assert_nothing_left();
}

#[test]
fn evaluated_run_holds_in_another_repository_until_that_has_its_own() {
    world!();
    let (id, elsewhere) = (detach(API), in_checkout("/tmp/unrelated"));
    let whoami = || shell(format!("{elsewhere} NEO_HARNESS_RUN={id} neo-harness whoami"));
    whoami().exits(0).prints(&id);
    shell(format!("{elsewhere} neo-harness up --start 'exec fixture web'")).exits(0);
    whoami().exits(125).says(CHECKOUT).says("/tmp/unrelated");
}

#[test]
fn command_inside_a_run_reaches_it_from_any_worktree() {
    world!();
    add_worktree(OTHER);
    let test = format!("cd '{OTHER}' && neo-harness restart api");
    run_script(API, &test).exits(0);
    detach(API);
    harness("exec -- sh -e test.sh").exits(0);
}
