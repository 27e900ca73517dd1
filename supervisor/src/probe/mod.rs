//! Whether a service serves: the probes, and who holds the listener that answers them.

mod address;
mod check;
mod container;
mod file;
pub mod final_check;
mod holder;
mod http;
mod round;
mod settling;
mod tls;
mod unix_transport;

pub use address::Address;
pub use check::{Check, Probe};
pub use container::{Awaited, ContainerCheck, expected_ports, exposed_ports};
pub use holder::{Listeners, bound_port, first_taken, listening_addresses, unvisited_ports};
pub use http::HttpCheck;
pub use round::{ProbeEvent, Reply, Round};
pub use settling::{await_rest, await_settled};
pub use tls::Trust;
