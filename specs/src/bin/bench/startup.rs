//! What a whole run costs, from start to teardown.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::chart::{self, Panel};
use crate::contenders::Contender;
use crate::lab::{self, Lab};
use crate::process::{self, HeldRun};
use crate::samples::{Samples, rounded};
use crate::targets::Row;

/// Services, rounds, and the greatest multiple of the floor that is allowed.
const SIZES: [(u16, usize, f64); 3] = [(1, 201, 3.0), (20, 61, 2.5), (200, 15, 2.5)];

/// A peer's run can take seconds.
const PEER_ROUNDS: usize = 5;

/// With 200 services, concurrently takes minutes.
const MOST_SERVICES_FOR_PEERS: u16 = 20;

pub fn beside_the_floor(lab: &Lab) -> Result<Vec<Row>> {
    compare(lab, &[])
}

pub fn beside_peers(lab: &Lab) -> Result<Vec<Row>> {
    compare(lab, &Contender::PEERS)
}

fn compare(lab: &Lab, peers: &[Contender]) -> Result<Vec<Row>> {
    let contenders = [&Contender::AT_HAND, peers].concat();
    let mut rows = Vec::new();
    let mut panels = Vec::new();
    for (count, rounds, limit) in SIZES {
        let mut rounds = vec![rounds; Contender::AT_HAND.len()];
        if count <= MOST_SERVICES_FOR_PEERS {
            rounds.resize(contenders.len(), PEER_ROUNDS);
        }
        let samples = Samples::interleave(&rounds, |turn| time_job(lab, contenders[turn], count))?;

        let title = format!("{count} service{}", if count == 1 { "" } else { "s" });
        let [floor, harness, bash, tuned] = [0, 1, 2, 3].map(|index| &samples[index]);
        rows.push(
            Row::ratio(&format!("{title}, against the floor"), harness, floor, limit).aim(1.5),
        );
        if count == 20 {
            rows.push(Row::ratio(&format!("{title}, against bash"), harness, bash, 1.0));
            rows.push(
                Row::comparison(&format!("{title}, against tuned bash"), harness, tuned).aim(1.0),
            );
        }
        panels.push(Panel { title, samples });
    }

    print_comparison(&contenders, &panels);
    let path = lab.programs.join("startup.svg");
    fs::write(&path, chart::draw(&contenders, &panels))?;
    eprintln!("bench: the chart is in {}", path.display());
    Ok(rows)
}

fn time_job(lab: &Lab, contender: Contender, count: u16) -> Result<Duration> {
    let elapsed = process::time(&mut contender.job(lab, count)?)?;
    // Some tools return before their servers are gone, which would disturb the next turn.
    process::await_none_running(&lab.server())?;
    Ok(elapsed)
}

fn print_comparison(contenders: &[Contender], panels: &[Panel]) {
    let titles: Vec<&str> = panels.iter().map(|panel| panel.title.as_str()).collect();
    println!("| tool | {} |", titles.join(" | "));
    println!("|---|{}", "---|".repeat(panels.len()));
    for (index, contender) in contenders.iter().enumerate() {
        print!("| {} |", contender.name());
        for Panel { samples, .. } in panels {
            match samples.get(index) {
                Some(own) => print!(" {own}, {}× |", rounded(own.median() / samples[0].median())),
                None => print!(" not run |"),
            }
        }
        println!();
    }
    println!();
}

pub fn thousand_services(lab: &Lab) -> Result<Vec<Row>> {
    let per_service = Samples::interleave(&[7, 7], |turn| {
        let count = [1000, 200][turn];
        Ok(time_job(lab, Contender::Harness, count)? / count.into())
    })?;
    let what = "Cost per service of 1,000 services with 1,024 descriptors, against 200";
    Ok(vec![Row::ratio(what, &per_service[0], &per_service[1], 1.5)])
}

pub fn slow_services(lab: &Lab) -> Result<Vec<Row>> {
    let server = lab.server();
    let services: String = lab::ports(4)
        .map(|port| {
            let command = format!(r#"["/bin/sh", "-c", 'sleep 1; exec "$0" {port}', {server:?}]"#);
            format!("[services.s{port}]\ncommand = {command}\nport = {port}\n")
        })
        .collect();
    let mut command = lab.run(&services, lab::HOLD)?;
    let samples = Samples::take(5, || {
        let start = Instant::now();
        let run = HeldRun::start(&mut command)?;
        let elapsed = start.elapsed();
        run.finish().map(|()| elapsed)
    })?;
    let what = "Four services that each need 1 s, until the test starts";
    Ok(vec![Row::time(what, &samples, 1100.0)])
}
