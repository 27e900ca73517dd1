//! `library-host CONFIG [TEST...]`: a launcher made with the library, for specs that kill it.
//!
//! With no test it prints `ready` and holds until stdin ends.

use std::io;
use std::process::{Command, ExitCode};

use neo_harness::Stack;

const FAILED: u8 = 125;

fn main() -> ExitCode {
    host()
        .unwrap_or_else(|error| {
            eprintln!("error: {error}");
            FAILED
        })
        .into()
}

fn host() -> Result<u8, Box<dyn std::error::Error>> {
    let mut args = std::env::args_os().skip(1);
    let stack =
        Stack::from_file(args.next().ok_or("usage: library-host CONFIG [TEST...]")?).start()?;
    let status = match args.next() {
        Some(test) => Command::new(test).args(args).envs(stack.env()).status()?.code(),
        None => {
            println!("ready");
            io::copy(&mut io::stdin(), &mut io::sink()).map(|_| Some(0))?
        }
    };
    let report = stack.stop();
    if !report.passed() {
        return Err(report.errors.join("\n").into());
    }
    Ok(status.and_then(|code| code.try_into().ok()).unwrap_or(FAILED))
}
