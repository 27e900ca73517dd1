//! The test. It finds the service named `server` through `$SERVER_PORT`.

use std::error::Error;
use std::io::{self, Write};
use std::net::TcpStream;

fn main() -> Result<(), Box<dyn Error>> {
    let port: u16 = std::env::var("SERVER_PORT")?.parse()?;
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    server.write_all(b"GET /hello/world HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
    let response = io::read_to_string(server)?;

    let (head, body) = response.split_once("\r\n\r\n").ok_or("not HTTP")?;
    assert!(head.starts_with("HTTP/1.1 200"), "{head}");
    assert_eq!(body, "Hello, world!");
    println!("port {port} says: {body}");
    Ok(())
}
