//! Containers and Compose files, beside the ways in which people run them by hand.

use std::process::Command;

use anyhow::Result;

use crate::footprint;
use crate::lab::{self, Lab};
use crate::process::{self, HeldRun};
use crate::samples::Samples;
use crate::targets::Row;

const ROUNDS: usize = 15;
/// Redis acts on a stop signal only at its next tick, which `docker rm -f` does not wait for.
const QUICK_TICK: [&str; 5] = ["redis-server", "--protected-mode", "no", "--hz", "500"];
const BY_HAND: &str = "id=$(docker run -d -p 127.0.0.1:7000:6379 local/redis $ARGS)
    until redis-cli -p 7000 ping 2>&1 | grep -q PONG; do sleep 0.01; done
    docker rm -f -v $id";
/// Without Ryuk, its own container for cleaning up, which would cost it more.
const TESTCONTAINERS: &str = r#"
from testcontainers.core.container import DockerContainer
from testcontainers.core.wait_strategies import LogMessageWaitStrategy as Line
with DockerContainer("local/redis").with_exposed_ports(6379).waiting_for(Line("Ready to accept")): pass
"#;

fn containers(count: usize) -> String {
    (0..count)
        .map(|it| format!("[services.s{it}]\nimage = 'local/redis'\nport = 'auto'\n"))
        .collect()
}

fn shell(lab: &Lab, script: &str) -> Command {
    let mut command = lab.command("sh");
    command.args(["-ec", script]);
    command
}

pub fn beside_others(lab: &Lab) -> Result<Vec<Row>> {
    let mut library = lab.command(lab.peers.join("python/bin/python"));
    library.args(["-c", TESTCONTAINERS]).env("TESTCONTAINERS_RYUK_DISABLED", "true");
    let mut commands = [lab.run(&containers(1), lab::TRUE)?, shell(lab, BY_HAND), library];
    let one = Samples::interleave(&[ROUNDS; 3], |turn| process::time(&mut commands[turn]))?;
    commands[0] = lab.run(&format!("{}args = {QUICK_TICK:?}\n", containers(1)), lab::TRUE)?;
    commands[1].env("ARGS", QUICK_TICK.join(" "));
    let quick = Samples::interleave(&[ROUNDS; 2], |turn| process::time(&mut commands[turn]))?;
    let mut run = lab.run(&containers(10), lab::TRUE)?;
    let ten = Samples::take(5, || process::time(&mut run))?;
    let held = HeldRun::start(&mut lab.run(&containers(2), lab::HOLD)?)?;
    let wake_ups = footprint::idle_wake_ups(lab)?;
    held.finish()?;
    Ok(vec![
        Row::ratio(
            "A run of one container, against `docker run -d`, a wait and `docker rm`",
            &one[0],
            &one[1],
            1.1,
        ),
        Row::ratio("The same with a Redis that stops at once", &quick[0], &quick[1], 1.1),
        Row::ratio("The first against testcontainers for Python", &one[0], &one[2], 1.0),
        Row::comparison("A run of 10 containers, against one", &ten, &one[0]),
        Row::count("Wake-ups in 5 s with two idle containers", wake_ups, 0.0),
    ])
}

pub fn beside_compose(lab: &Lab) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for interval in ["100ms", "5s"] {
        let check = format!("healthcheck: {{test: [CMD, redis-cli, ping], interval: {interval}}}");
        let service = |name, more| format!("  {name}: {{image: local/redis, {check}, {more}}}\n");
        let last =
            service("c", "ports: ['7002:6379'], depends_on: {a: {condition: service_healthy}}");
        let services =
            [service("a", "ports: ['7000:6379']"), service("b", "ports: ['7001:6379']"), last];
        lab.write("compose.yaml", &format!("name: bench\nservices:\n{}", services.concat()))?;
        let by_hand = "exec 2>&1; docker compose up --wait; docker compose down --volumes";
        let mut commands = [lab.run("compose = true\n", lab::TRUE)?, shell(lab, by_hand)];
        let both = Samples::interleave(&[5; 2], |turn| process::time(&mut commands[turn]))?;
        let what = format!(
            "Three Compose services with healthchecks every {interval}, against `up --wait` and `down`"
        );
        rows.push(Row::ratio(&what, &both[0], &both[1], 1.0));
    }
    Ok(rows)
}
