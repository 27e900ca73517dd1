//! What commands print, and how they end.

use std::error::Error;
use std::io::{self, IsTerminal, Write};

use anstream::ColorChoice;

use crate::model::{Conclusion, Failure, HARNESS_FAILED, plain, shortened_lines};
use crate::report::{Terminal, Verbosity};

/// A command's exit status, or the cause of a 125.
pub type CommandResult = Result<i32, Box<dyn Error>>;

/// anstream knows `NO_COLOR`, which wins, but not `FORCE_COLOR`. Its values are Node's.
pub fn obey_force_color() {
    let value_of = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    if let (Some(force), None) = (value_of("FORCE_COLOR"), value_of("NO_COLOR")) {
        let is_off = force == "0" || force == "false";
        if is_off { ColorChoice::Never } else { ColorChoice::Always }.write_global();
    }
}

pub fn complain(error: &str) {
    let mut terminal = Terminal::new(Verbosity::default());
    terminal.error(&shortened_lines(error));
    terminal.flush();
}

/// Explains why a command has failed, and returns its status.
pub fn report_error(error: &(dyn Error + 'static), json: bool) -> i32 {
    complain(&error.to_string().replace('\n', "\n  "));
    if json {
        let _ = print_json(&Conclusion::from(Failure::of_error(error)));
    }
    HARNESS_FAILED
}

/// A reader that has seen enough, as `head` has, is no failure.
pub fn print_bytes(bytes: &[u8]) -> CommandResult {
    let mut stdout = io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to stdout: {cause}").into())
        }
        _ => Ok(0),
    }
}

pub fn print_lines(lines: &[String]) -> CommandResult {
    print_bytes(lines.iter().map(|line| plain(line) + "\n").collect::<String>().as_bytes())
}

pub fn print_json(document: &impl serde::Serialize) -> CommandResult {
    match io::stdout().is_terminal() {
        true => print_json_text(&serde_json::to_string_pretty(document)?),
        false => print_json_line(document),
    }
}

pub fn print_json_line(document: &impl serde::Serialize) -> CommandResult {
    print_json_text(&serde_json::to_string(document)?)
}

fn print_json_text(json: &str) -> CommandResult {
    // The escape means the same in JSON, and nothing to a CI runner.
    let json = json.replace("##[", "#\\u0023[");
    print_bytes((json + "\n").as_bytes())
}
