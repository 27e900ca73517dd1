//! The benchmarks. `scripts/bench` builds what they need and runs this in private namespaces.

mod chart;
mod commands;
mod containers;
mod contenders;
mod data;
mod edit_loop;
mod final_check;
mod footprint;
mod freshness;
mod isolation;
mod lab;
mod output;
mod process;
mod recovery;
mod restart;
mod samples;
mod startup;
mod targets;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use lab::Lab;
use targets::Row;

type Section = fn(&Lab) -> Result<Vec<Row>>;

const SECTIONS: [(&str, Section); 21] = [
    ("startup", startup::beside_the_floor),
    ("peers", startup::beside_peers),
    ("scale", startup::thousand_services),
    ("parallel", startup::slow_services),
    ("live", final_check::against_none),
    ("footprint", footprint::at_rest),
    ("output", output::throughput),
    ("fail_on", output::searched),
    ("flood", output::peak_memory),
    ("sweep", recovery::dead_records),
    ("crash", recovery::launcher_killed),
    ("commands", commands::among_live_runs),
    ("restart", restart::tiny_server),
    ("excerpts", edit_loop::excerpts),
    ("test", edit_loop::test_on_live_stack),
    ("fresh", freshness::in_large_checkouts),
    ("isolate", isolation::cost),
    ("relay", isolation::relay),
    ("data", data::beside_a_script),
    ("containers", containers::beside_others),
    ("compose", containers::beside_compose),
];

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1).peekable();
    if args.next_if_eq("sink").is_some() {
        return isolation::sink(args.next());
    }
    let mut path = || args.next().map(PathBuf::from).context("run this through scripts/bench");
    let (harness, programs, peers) = (path()?, path()?, path()?);
    let sections = choose(&args.collect::<Vec<_>>())?;
    let lab = Lab::new(&harness, programs, peers)?;

    println!("{}\n", lab::describe_machine()?);
    let mut rows = Vec::new();
    let outcome = sections.into_iter().try_for_each(|(name, measure)| {
        let start = Instant::now();
        rows.extend(measure(&lab).with_context(|| format!("section {name} failed"))?);
        eprintln!("bench: {name} took {:.0?}", start.elapsed());
        Ok(())
    });
    // What was measured before a failure still counts.
    targets::print(&rows);
    outcome
}

fn choose(names: &[String]) -> Result<Vec<(&'static str, Section)>> {
    let known = SECTIONS.map(|(name, _)| name);
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("no section {name}; there are {}", known.join(", "));
    }
    let wanted = |section: &str| match names {
        // `peers` measures all that `startup` does, and the last three need root.
        [] => !["startup", "data", "containers", "compose"].contains(&section),
        _ => names.iter().any(|name| name == section),
    };
    Ok(SECTIONS.into_iter().filter(|(name, _)| wanted(name)).collect())
}
