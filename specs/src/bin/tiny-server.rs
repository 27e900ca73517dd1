//! `tiny-server PORT`: the benchmarks' service. It accepts connections, drops them, and dies of
//! any signal.
//!
//! `scripts/bench` compiles this file with `rustc` alone, so it may use no crate.

use std::error::Error;
use std::net::{Ipv4Addr, TcpListener};

fn main() -> Result<(), Box<dyn Error>> {
    let port = std::env::args().nth(1).ok_or("usage: tiny-server PORT")?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.parse()?))?;
    listener.incoming().for_each(drop);
    Ok(())
}
