//! Small values, read the same way in flags and in the file.

use std::time::Duration;

use neo_harness_runstate::internal::model::LONGEST_WAIT;
use nix::sys::signal::Signal;
use regex::bytes::Regex;

use super::error::ConfigError;
use super::limits::MOST_BARE_SECONDS;
use super::patterns::PatternBudget;
use super::shape::Text;

/// `250ms`, `5s`, `2m`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text.trim()).ok(),
    };
    let hint = "write it like 250ms, 5s or 2m, or as a number of seconds";
    parsed
        .map(|time| time.min(LONGEST_WAIT))
        .ok_or_else(|| format!("`{text}` is not a duration; {hint}"))
}

/// The same for a wait that other tools count in milliseconds.
pub fn short_duration(text: &str) -> Result<Duration, String> {
    match text.trim().parse::<f64>() {
        Ok(number) if number > MOST_BARE_SECONDS.into() && number.is_finite() => Err(format!(
            "`{text}` would be over an hour, since a bare number is seconds; give it a unit, as in \"{number}ms\""
        )),
        _ => duration(text),
    }
}

/// `SIGTERM`, `term` or `15`.
pub fn signal(text: &str) -> Result<Signal, String> {
    let name = text.trim().to_ascii_uppercase();
    let parsed = match name.parse::<i32>() {
        Ok(number) => Signal::try_from(number),
        Err(_) => format!("SIG{}", name.trim_start_matches("SIG")).parse(),
    };
    parsed.map_err(|_| format!("`{text}` is not a signal; write it like SIGHUP or SIGUSR1"))
}

pub(super) fn can_stop(signal: Signal) -> bool {
    !matches!(signal, Signal::SIGSTOP | Signal::SIGCONT)
}

pub fn stop_signal(text: &str) -> Result<Signal, String> {
    let hint = "write it like SIGTERM or SIGQUIT";
    signal(text)
        .ok()
        .filter(|&signal| can_stop(signal))
        .ok_or_else(|| format!("`{text}` is not a stop signal; {hint}"))
}

/// One pattern, within the limits. The many of a config share one [`PatternBudget`] instead.
pub fn pattern(text: &str) -> Result<Regex, String> {
    PatternBudget::default().admit(text)?;
    Regex::new(text).map_err(|cause| cause.to_string())
}

pub fn port(text: &str) -> Result<u16, String> {
    let port = text.trim().parse().ok().filter(|&port| port != 0);
    port.ok_or_else(|| format!("`{text}` is not a port from 1 to 65535"))
}

pub fn exit_status(text: &str) -> Result<i32, String> {
    let status = text.trim().parse::<u8>().map(i32::from);
    status.map_err(|_| format!("`{text}` is not an exit status from 0 to 255"))
}

/// The name of a service. It is used in file and variable names.
pub fn name(text: &str) -> Result<String, String> {
    let fits = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if text.is_empty() || text.len() > 64 || text.starts_with('-') || !text.chars().all(fits) {
        return Err(format!(
            "`{text}` is not a name; use up to 64 letters, digits, `_` and `-`, with no `-` first"
        ));
    }
    Ok(text.to_owned())
}

/// Reads a key that may be absent, and points any error at it.
pub fn optional<T>(
    text: Option<&Text>,
    read: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, ConfigError> {
    text.map(|text| read(text.as_str()).map_err(|why| ConfigError::new(why).at(text))).transpose()
}
