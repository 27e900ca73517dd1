//! The crash campaign: seeded scenarios with real processes, judged from outside the product.
//!
//! The [`coordinator`] hands seeds to [`job`]s, each PID 1 of namespaces of its own. A seed gives a
//! [`plan`], a [`trial`] plays it with [`actor`]s, and the [`oracle`] judges what is left, as the
//! [`control_oracle`] does after each round of [`request`]s. Some seeds give a [`check_plan`] instead,
//! for a [`check_trial`] and the [`check_oracle`]. None of this shares code with the product or with
//! the other specs, so they cannot share a mistake.

mod actor;
mod ailment;
mod bystander;
mod census;
mod chance;
mod check_oracle;
mod check_plan;
mod check_trial;
mod control;
mod control_oracle;
mod coordinator;
mod harm;
mod job;
mod journal;
mod ledger;
mod lifecycle;
mod oracle;
mod orders;
mod part;
mod plan;
mod records;
mod recovery;
mod report;
mod request;
mod run;
mod stage;
mod strike;
mod sys;
mod tracer;
mod trial;

use std::env;
use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let outcome = match env::args().nth(1).as_deref() {
        // A bystander's whole argv is its disguise, so only its environment can say what it is.
        _ if env::var_os(bystander::VARIABLE).is_some() => actor::idle(),
        Some(part::ACTOR_MODE) => actor::play(),
        Some(census::JOB_MODE) => job::serve(),
        _ => coordinator::conduct(&coordinator::Options::parse()),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
