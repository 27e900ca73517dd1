//! Services that have an `image`, on an engine of each spec's own.

mod campaign;
mod compose;
mod compose_keys;
mod config;
mod control;
mod engine;
mod freshness;
mod init;
mod ownership;
mod serving;

use neo_harness_specs::*;

use crate::common::*;

const REDIS: &str = "[services.cache]\nimage = 'local/redis'\nport = 'auto'\n";
const PING: &str = "redis-cli -p $CACHE_PORT ping | grep PONG";

/// Its output, without the last newline.
#[track_caller]
fn docker(arguments: impl AsRef<str>) -> String {
    shell(format!("docker {}", arguments.as_ref())).exits(0).stdout.trim_end().to_owned()
}

/// A service `name` that runs this script in busybox. It ends on SIGTERM.
fn busybox(name: &str, script: &str, more: &str) -> String {
    let args = json!(["sh", "-c", format!("trap 'exit 0' TERM; {script}")]);
    format!("[services.{name}]\nimage = 'local/busybox'\nargs = {args}\n{more}\n")
}

/// The names of all that has been made at the engine.
fn at_engine() -> Vec<String> {
    let lists = [
        "ps -a --format '{{.Names}}'",
        "volume ls -q",
        "network ls -f type=custom --format '{{.Name}}'",
    ];
    let mut names = Vec::from_iter(docker(lists.join(" && docker ")).lines().map(str::to_owned));
    names.sort();
    names
}

#[track_caller]
fn assert_all_gone() {
    assert_eq!(at_engine(), [""; 0]);
    assert_eq!(run_directories(), [""; 0]);
}

/// The launcher of the checkout's live run, and its anchors.
fn harness_processes() -> Vec<i32> {
    let launcher = pid_in(&runs("")[0]["launcherPid"]);
    let anchors = living().into_iter().filter(|it| it.parent == launcher);
    [launcher].into_iter().chain(anchors.map(|it| it.pid)).collect()
}

fn kill_engine() {
    let pid = read("/run/docker.pid").parse().unwrap();
    send(pid, SIGKILL);
    wait_until("the engine's end", || !is_alive(pid));
}
