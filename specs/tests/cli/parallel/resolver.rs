//! Which run is meant. Recency is not identity, and ambiguity fails closed.

use neo_harness_specs::*;

use crate::common::*;

const IDLE: &str = "--start 'exec sleep 600'";
const COMMANDS: [&str; 6] =
    ["whoami", "env", "logs", "down", "set-task text", "exec -- fixture test exit=0"];

/// The command prints a `whoami --json` for this run, from this source.
#[track_caller]
fn resolves(command: &str, run: &str, source: &str) {
    let answer = shell(command).exits(0).json();
    assert_eq!(json!([answer["run"], answer["source"]]), json!([run, source]));
}

#[test]
fn with_no_state_directory_every_command_fails_closed() {
    world!();
    for command in COMMANDS {
        harness(command).exits(125).prints_lines(&[]);
    }
    assert!(!started("test"));
    assert_eq!(runs("--all").len(), 0);
}

#[test]
fn run_that_has_ended_is_not_resolved() {
    world!();
    passes(API);
    harness("whoami").exits(125);
}

#[test]
fn only_live_run_is_the_active_singleton() {
    world!();
    let id = detach(IDLE);
    resolves("neo-harness whoami --json", &id, "active_singleton");
    harness("whoami").exits(0).prints(id);
}

#[test]
fn two_live_runs_are_listed_and_neither_is_picked() {
    world!();
    let (older, newer) = (detach(IDLE), detach(IDLE));
    for command in COMMANDS {
        harness(command).exits(125).says(&older).says(&newer).says("--run");
    }
    assert!(!started("test"));
    assert!(runs("").iter().map(|run| run["task"].is_null()).eq([true, true]));
}

#[test]
fn flag_beats_the_variable_which_beats_the_rest() {
    world!();
    let (first, second) = (detach(IDLE), detach(IDLE));
    let whoami = format!("NEO_HARNESS_RUN={first} neo-harness whoami --json");
    resolves(&whoami, &first, "env");
    resolves(&format!("{whoami} --run {second}"), &second, "flag");
}

#[test]
fn explicit_id_that_is_not_live_has_no_fallback() {
    world!();
    let live = detach(IDLE);
    for id in ["00000000dead", "../state", &live[..6]] {
        harness(format!("whoami --run {id}")).exits(125).says(id);
        shell(format!("NEO_HARNESS_RUN={id} neo-harness down")).exits(125).says(id);
    }
    assert_eq!(runs("").len(), 1);
}

#[test]
fn child_with_a_scrubbed_environment_finds_its_run_through_its_ancestors() {
    world!();
    detach(IDLE);
    let ids = "echo $NEO_HARNESS_RUN $NEO_HARNESS_SPAWN > ids";
    let whoami = "env -u NEO_HARNESS_RUN -u NEO_HARNESS_SPAWN setsid -w neo-harness whoami --json";
    let answer = harness(format!("run --test '{ids}; {whoami}'")).exits(0).json();
    assert_eq!(answer["source"], "ancestor");
    assert_eq!(read("ids"), format!("{} {}\n", text(&answer["run"]), text(&answer["spawn"])));
}

#[test]
fn ancestor_that_only_looks_like_an_anchor_is_not_believed() {
    world!();
    let (_other, _target) = (detach(IDLE), detach(API));
    let argv = anchor_of(up("api")).argv;
    let arguments = argv[1..].join(" ");
    let impostor = format!("exec -a nh-anchor sh -c 'neo-harness whoami; exit $?' {arguments}");
    write("impostor.sh", impostor);
    shell("bash impostor.sh").exits(125).says("--run");
}

#[test]
fn abandoned_run_is_not_counted() {
    world!();
    let live = detach(IDLE);
    abandon("api", API);
    resolves("neo-harness whoami --json", &live, "active_singleton");
    let listed = runs("");
    let abandoned = listed.iter().find(|run| run["state"] == "abandoned").unwrap();
    harness(format!("whoami --run {}", text(&abandoned["id"]))).exits(125);
}

#[test]
fn malformed_files_are_skipped() {
    world!();
    let live = detach(IDLE);
    write(plant("{").with_file_name("journal.jsonl"), b"\xff{\n");
    write(format!("{STATE}/run-00000000f11e"), "not a directory");
    resolves("neo-harness whoami --json", &live, "active_singleton");
    assert!(runs("").iter().any(|run| run["id"] == live));
}

#[test]
fn run_of_another_checkout_is_not_the_singleton() {
    world!();
    shell(format!("{} neo-harness up {IDLE}", in_checkout("vendor/inner"))).exits(0);
    harness("whoami").exits(125);
}

#[test]
fn down_does_not_take_a_foreground_run_unless_it_is_named() {
    world!();
    let mut run = run_in_progress(API);
    let id = text(&runs("")[0]["id"]).to_owned();
    harness("down").exits(125).says(&id).says("--run");
    assert_untouched("api");
    harness(format!("down --run {id}")).status();
    assert!(!run.status().success());
    assert_nothing_left();
}

#[test]
fn down_takes_the_single_run_only_in_the_callers_lane() {
    world!();
    detach(&format!("--lane backend {API}"));
    harness("down").exits(125).says("backend");
    shell("NEO_HARNESS_LANE=frontend neo-harness down").exits(125);
    assert_untouched("api");
    shell("NEO_HARNESS_LANE=backend neo-harness down").exits(0);
    detach(IDLE);
    shell("NEO_HARNESS_LANE=backend neo-harness down").exits(125);
    harness("down").exits(0);
}
