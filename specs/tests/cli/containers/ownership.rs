//! What a crash leaves is removed, and nothing else is.

use std::path::PathBuf;

use super::*;

fn two_containers() {
    config(&format!("{REDIS}{}", REDIS.replace("cache", "other")));
}

#[test]
fn anchors_remove_all_when_the_launcher_dies() {
    world!(engine: "redis");
    two_containers();
    let run = run_in_progress("");
    assert_eq!(at_engine().len(), 5);
    run.end_with(SIGKILL);
    wait_until("the anchors' end", || living().iter().all(|it| it.name != "nh-anchor"));
    assert_eq!(at_engine(), [""; 0]);
}

#[test]
fn launcher_removes_the_container_of_a_killed_anchor() {
    world!(engine: "redis");
    config(REDIS);
    let run = run_in_progress("");
    send(pid_in(&status_of("cache")["pgid"]), SIGKILL);
    run.exits(125).says("the anchor of cache was killed");
    assert_all_gone();
}

#[test]
fn one_sweep_or_the_next_run_removes_all_after_any_kill() {
    world!(engine: "redis");
    two_containers();
    detach("");
    kill_together(&harness_processes());
    harness("sweep --dry-run").exits(0).prints("would be removed");
    assert_eq!(at_engine().len(), 5);
    harness("run --no-config -- true").exits(0).says("removed the container neo-harness-");
    assert_all_gone();
    detach("--on-crash leave");
    kill_together(&harness_processes()[..1]);
    assert_eq!(at_engine().len(), 5);
    harness("sweep").exits(0);
    assert_all_gone();
}

#[test]
fn anchors_remove_all_when_the_runs_state_is_removed() {
    world!(engine: "redis");
    two_containers();
    detach("");
    let processes = harness_processes();
    shell(format!("rm -r {STATE}/run-*")).exits(0);
    wait_until("the run's end", || !processes.iter().any(|&pid| is_alive(pid)));
    assert_eq!(at_engine(), [""; 0]);
}

#[test]
fn run_that_crashed_in_another_pid_namespace_is_removed_on_proof() {
    world!(engine: "redis");
    config(REDIS);
    shell("unshare --pid --fork --mount-proc neo-harness up").exits(0);
    assert_eq!(at_engine().len(), 2);
    harness("sweep").exits(0);
    assert_eq!(at_engine(), [""; 0]);
}

/// Crashes a run of one container with a volume, and returns the record of this kind.
fn crashed(kind: &str) -> (PathBuf, Value) {
    config(REDIS);
    detach("");
    kill_together(&harness_processes());
    let path = record_paths().into_iter().find(|path| read_json(path)["kind"] == kind).unwrap();
    (path.clone(), read_json(path))
}

/// With the container's record changed, a sweep must leave all containers as they are. With the
/// true record, it must then remove the run's.
#[track_caller]
fn spares_containers_if(change: impl FnOnce(&mut Value)) {
    let (path, record) = crashed("container");
    let mut changed = record.clone();
    change(&mut changed);
    let before = docker("ps -a --format '{{.ID}} {{.State}}'");
    write(&path, changed.to_string());
    // The volume stays in use.
    harness("sweep").exits(125).prints("is someone else's");
    assert_eq!(docker("ps -a --format '{{.ID}} {{.State}}'"), before);
    write(&path, record.to_string());
    harness("sweep").exits(0);
    assert!(!at_engine().contains(&text(&record["resource"]).to_owned()));
}

#[test]
fn other_token_is_no_proof() {
    world!(engine: "redis");
    spares_containers_if(|record| record["ownershipToken"] = "0".repeat(32).into());
}

#[test]
fn other_entry_is_no_proof() {
    world!(engine: "redis");
    spares_containers_if(|record| record["entry"] = "/tmp/checkout/smoke.tom".into());
}

#[test]
fn both_labels_under_another_id_are_no_proof() {
    world!(engine: "redis");
    spares_containers_if(|record| {
        // The engine looks among names too.
        let id = "a".repeat(64);
        docker(format!("commit {} copy && docker create --name {id} copy", text(&record["id"])));
        record["id"] = id.into();
    });
}

#[test]
fn both_labels_under_a_name_that_begins_their_id_are_no_proof() {
    world!(engine: "redis");
    spares_containers_if(|record| {
        (record["resource"], record["id"]) = (text(&record["id"])[..8].into(), Value::Null);
    });
}

#[test]
fn volume_that_someone_has_made_anew_is_left() {
    world!(engine: "redis");
    let (_, record) = crashed("volume");
    let name = text(&record["resource"]);
    docker(format!(
        "rm -f $(docker ps -q) && docker volume rm {name} && docker volume create {name}"
    ));
    harness("sweep").exits(0).prints("is someone else's");
    assert_eq!(at_engine(), [name]);
}

#[test]
fn record_that_cannot_be_trusted_removes_nothing() {
    world!(engine: "redis");
    let (path, record) = crashed("container");
    for (key, value, verdict) in [
        ("ownershipToken", json!(""), "malformed"),
        ("id", json!("../containers/x"), "malformed"),
        ("version", json!(3), "foreign"),
        ("born", json!({"host": "elsewhere"}), "foreign"),
    ] {
        let mut changed = record.clone();
        changed[key] = value;
        write(&path, changed.to_string());
        harness("sweep").exits(125).prints(verdict);
        assert_eq!(docker("ps -q").lines().count(), 1);
    }
}
