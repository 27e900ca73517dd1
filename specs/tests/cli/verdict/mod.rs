//! No false pass: what a run must show before it exits 0.

mod bystanders;
mod exit_status;
mod fail_on;
mod false_pass;
mod one_verdict;
mod real_servers;
mod shared_ports;
mod still_serving;
mod stop_status;
