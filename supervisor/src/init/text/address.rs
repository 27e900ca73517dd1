//! Local addresses and ports in other tools' text.

use regex::Regex;

use super::pattern;

/// The port of a URL or `tcp:` probe that leads to this machine.
pub fn port_of(probe: &str) -> Option<u16> {
    let local = pattern!(
        r"^(?:https?://(?:[^/@]*@)?|tcp:)(?:(?:[\w.-]*localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):)?(\d+)(?:[/?#]|$)"
    );
    numbers(local, probe).next()
}

/// A URL as a probe. Tools differ in which loopback address they try, and `localhost` tries both.
pub fn probe_of_url(url: &str) -> String {
    let start = pattern!(r"^(https?)(?:-get|-head|-options)?://((?:127\.0\.0\.1|0\.0\.0\.0)\b)?");
    let replace = |found: &regex::Captures<'_>| {
        format!("{}://{}", &found[1], found.get(2).map_or("", |_| "localhost"))
    };
    start.replace(url, replace).into_owned()
}

/// The local ports that a client's code or command visits, in order.
pub fn visited(text: &str) -> Vec<u16> {
    // What comes before the host leaves out the URLs of databases.
    let url = pattern!(
        r#"(?m)(?:(?:http|ws)s?(?:-get)?://(?:[^/@\s]*@)?|tcp:|^|[\s'"`=])(?:[\w.-]*localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):(\d+)"#
    );
    let mut ports: Vec<_> = numbers(url, text).collect();
    if pattern!(r"localhost|127\.0\.0\.1").is_match(text) {
        ports.extend(defaults_of_port(text).chain(constants(text)));
    }
    ports
}

/// The port in `process.env.PORT || 3000`, `${PORT:-3000}` or `environ.get("PORT", 3000)`.
pub fn defaults_of_port(text: &str) -> impl Iterator<Item = u16> {
    numbers(pattern!(r#"\bPORT['"\])]*(?:,\s*10\))?\s*(?:\|\||\?\?|:-|,|\bor)\s*['"]?(\d+)"#), text)
}

/// The port in `const port = 3000` or `{ port: 3000 }`.
pub fn constants(text: &str) -> impl Iterator<Item = u16> {
    numbers(pattern!(r#"\b(?:port|PORT)['"]?\s*[:=]\s*['"]?(\d+)"#), text)
}

/// The port in `listen(3000)`.
pub fn listened_on(code: &str) -> Option<u16> {
    numbers(pattern!(r"\blisten\(\s*(\d+)"), code).next()
}

/// The port that a server's command line gives it.
pub fn in_arguments(line: &str) -> Option<u16> {
    let option = pattern!(
        r"(?:^|\s)(?:PORT=|(?:--port|--listen|--bind|--addr|-[plbS]|runserver|http\.server)[= ]?(?:\S*:)?)(\d+)(?:\s|$)"
    );
    numbers(option, line).last()
}

/// Small numbers are more often counts than ports.
fn numbers<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = u16> {
    pattern.captures_iter(text).filter_map(|found| found[1].parse().ok()).filter(|&port| port >= 80)
}
