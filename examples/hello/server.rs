//! An HTTP server on `$PORT` that greets whoever `/hello/NAME` names.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

fn main() -> Result<(), Box<dyn Error>> {
    let port: u16 = std::env::var("PORT")?.parse()?;
    let listener = TcpListener::bind(("127.0.0.1", port))?;
    println!("listening on port {port}");
    for client in listener.incoming() {
        if let Err(error) = answer(client?) {
            eprintln!("request failed: {error}");
        }
    }
    Ok(())
}

fn answer(mut client: TcpStream) -> io::Result<()> {
    let head: Vec<String> = BufReader::new(&client)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
        return Ok(());
    };
    let (status, body) = match path.strip_prefix("/hello/") {
        Some(name) => ("200 OK", format!("Hello, {name}!")),
        None if path == "/health" => ("200 OK", "ok".into()),
        None => ("404 Not Found", "not found".into()),
    };
    let length = body.len();
    write!(
        client,
        "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    )
}
