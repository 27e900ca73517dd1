//! `floor SERVER PORT...`: the least that a program can do to start a server on each port, wait
//! until all accept, run `true` and stop them. It keeps no records and proves nothing.
//!
//! `scripts/bench` compiles this file with `rustc` alone, so it may use no crate.

use std::error::Error;
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::time::Duration;

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let server = args.next().ok_or("usage: floor SERVER PORT...")?;
    let ports: Vec<String> = args.collect();

    // A `Command` with no options is one posix_spawn.
    let mut servers = ports
        .iter()
        .map(|port| Command::new(&server).arg(port).spawn())
        .collect::<Result<Vec<_>, _>>()?;
    for port in &ports {
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse()?)).is_err() {
            std::thread::sleep(Duration::from_micros(100));
        }
    }
    Command::new("/bin/true").status()?;
    servers.iter().for_each(sys::interrupt);
    for server in &mut servers {
        server.wait()?;
    }
    Ok(())
}

#[allow(unsafe_code)]
mod sys {
    use std::ffi::c_int;
    use std::process::Child;

    const SIGINT: c_int = 2;

    // SAFETY: this is the C library's signature, and it takes no pointers.
    unsafe extern "C" {
        safe fn kill(pid: c_int, signal: c_int) -> c_int;
    }

    /// The child must not have been waited for: until then its id cannot be recycled.
    pub fn interrupt(child: &Child) {
        kill(child.id().cast_signed(), SIGINT);
    }
}
