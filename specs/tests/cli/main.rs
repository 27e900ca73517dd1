//! The specification of the `neo-harness` command, on real processes. One folder for each topic.
//!
//! Each spec runs in private namespaces; `neo_harness_specs` describes the world that it finds there.

mod common;
mod config;
mod containers;
mod control;
mod data;
mod ending;
mod freshness;
mod ownership;
mod parallel;
mod platform;
mod reporting;
mod sessions;
mod starting;
mod verdict;
