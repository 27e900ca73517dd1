//! Starts a web server on a free port, asks it for a page, and stops it.
//!
//! Run it with `cargo run -p neo-harness --example web_stack`. It needs python3.

use std::io::{Read, Write};
use std::net::TcpStream;

use neo_harness::{Service, Stack};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let web =
        Service::command("web", ["python3", "-m", "http.server", "-b", "127.0.0.1", "${PORT}"])
            .auto_port()
            .ready("http://localhost:${PORT}/");
    let stack = Stack::builder().service(web).start()?;

    let port = stack.port("web").ok_or("web has no port")?;
    let mut connection = TcpStream::connect(("127.0.0.1", port))?;
    connection.write_all(b"HEAD / HTTP/1.0\r\n\r\n")?;
    let mut answer = String::new();
    connection.read_to_string(&mut answer)?;
    println!("port {port} answered {}", answer.lines().next().unwrap_or_default());
    print!("its log:\n{}", stack.log("web")?);

    let report = stack.stop();
    if report.passed() { Ok(()) } else { Err(report.errors.join("\n").into()) }
}
