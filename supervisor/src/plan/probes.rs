//! Reading one probe, from its text or its table.

use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderName, HeaderValue, Method, Uri};

use super::scope::Scope;
use super::service::ServicePlan;
use crate::config::{
    At, ConfigError, Loose, PROBE_OPTIONS, ProbeConfig, ProbeTable, Text, suggest, values,
};
use crate::model::{LinePattern, hide_secrets};
use crate::probe::{Address, Check, HttpCheck, Probe, Trust};

const KINDS: [&str; 10] =
    ["tcp", "udp", "http", "https", "log", "text", "file", "socket", "command", "notify"];

const BUFFERING_HINT: &str = "if the line is missing from the log, the program may be buffering \
                              its output, as Python does on a pipe: set tty = true (--tty)";

pub(super) fn read_probe(
    service: &ServicePlan,
    scope: &Scope<'_>,
    written: &ProbeConfig,
) -> Result<Probe, ConfigError> {
    Reader { service, scope, written }.read()
}

struct Reader<'a> {
    service: &'a ServicePlan,
    scope: &'a Scope<'a>,
    written: &'a ProbeConfig,
}

impl Reader<'_> {
    fn expand(&self, text: &str) -> Result<String, ConfigError> {
        self.scope.refuse_bare_variable(text, self.written)?;
        self.scope.expand(text, self.written)
    }

    fn read(&self) -> Result<Probe, ConfigError> {
        let probe = self.parse()?;
        match probe.check.port().filter(|port| self.service.relayed_ports.contains(port)) {
            Some(port) => Err(ConfigError::new(format!(
                "the port {port} is in `host_ports`, so the relay would answer `{}`",
                probe.label
            ))
            .help("use a `command:` probe that speaks the server's protocol")),
            None => Ok(probe),
        }
    }

    fn parse(&self) -> Result<Probe, ConfigError> {
        let text = match &self.written.value {
            Loose::Table(table) => return self.table(table),
            // It is shell text, and the shell expands it.
            Loose::Text(text) if text.starts_with("command:") => text.clone(),
            Loose::Text(text) => self.expand(text)?,
            Loose::List(never) => match *never {},
        };
        let check = match text.split_once(':').unwrap_or((&text, "")) {
            _ if text.starts_with('/') => return self.http(&text, &ProbeTable::default()),
            ("http" | "https" | "http-get" | "https-get", _) => {
                return self.http(&text, &ProbeTable::default());
            }
            (kind @ ("tcp" | "udp"), address) => {
                return self.port(kind, address.trim_start_matches("//"));
            }
            (port, "") if port.starts_with(|c: char| c.is_ascii_digit()) => {
                return self.port("tcp", port);
            }
            ("notify", "") => Check::Notify,
            (kind, "") if KINDS.contains(&kind) => {
                return Err(ConfigError::new(format!("`{kind}:` needs something after the colon")));
            }
            ("log", pattern) => log(pattern, 1, false, self.scope)?,
            ("text", text) => log(&regex::escape(text), 1, false, self.scope)?,
            ("file", file) => Check::File { path: self.path(file), stable: Duration::ZERO },
            ("socket", socket) => Check::Socket(self.path(socket)),
            ("command", command) => Check::Command(command.to_owned()),
            (kind, _) => return Err(no_probe(kind, &text)),
        };
        Ok(self.probe(&text, check))
    }

    fn path(&self, path: &str) -> PathBuf {
        self.service.context.base.dir_of(self.written).join(path)
    }

    /// The keys of one table may come from several files.
    fn path_in(&self, key: &At<String>) -> Result<PathBuf, ConfigError> {
        Ok(self.service.context.base.dir_of(key).join(self.scope.expand(key, key)?))
    }

    fn probe(&self, label: &str, check: Check) -> Probe {
        let may_buffer = matches!(check, Check::Log(_)) && self.service.config.tty != Some(true);
        Probe { label: hide_secrets(label), check, hint: may_buffer.then_some(BUFFERING_HINT) }
    }

    fn table(&self, table: &ProbeTable) -> Result<Probe, ConfigError> {
        let (kind, text) = kind_of(table)?;
        let text = self.expand(text)?;
        let check = match kind {
            "http" => return self.http(&text, table),
            _ if text.is_empty() => return Err(ConfigError::new(format!("`{kind}` is empty"))),
            "log" if table.count == Some(0) => {
                return Err(ConfigError::new("`count` must be 1 or more"));
            }
            "log" => log(&text, table.count.unwrap_or(1), table.capture == Some(true), self.scope)?,
            _ => {
                let place = table.file.as_ref().map_or(self.written.with(()), |file| file.with(()));
                let stable = table.stable.as_ref().map(|stable| {
                    values::duration(&self.expand(stable.as_str())?)
                        .map_err(|why| ConfigError::new(why).at(stable))
                });
                Check::File {
                    path: self.service.context.base.dir_of(&place).join(&text),
                    stable: stable.transpose()?.unwrap_or_default(),
                }
            }
        };
        Ok(self.probe(&format!("{kind}:{text}"), check))
    }

    /// For a probe that names no port, and could be written as `otherwise`.
    fn own_port(&self, probe: &str, otherwise: &str) -> Result<u16, ConfigError> {
        match self.service.ports.known.main {
            Some(port) => Ok(port.number),
            None if self.service.captures.iter().any(|captured| captured.is_port()) => {
                values::port(&self.expand("${PORT}")?).map_err(ConfigError::new)
            }
            None => {
                let name = &self.service.rules.name;
                Err(ConfigError::new(format!(
                    "the probe `{probe}` needs a port, and {name} has none"
                ))
                .help(format!("give it a `port`, or write {otherwise}")))
            }
        }
    }

    /// `kind` is `tcp` or `udp`.
    fn port(&self, kind: &str, address: &str) -> Result<Probe, ConfigError> {
        if address.contains('@') {
            return Err(ConfigError::new(format!("a {kind} probe takes no user or password"))
                .help(format!("write it like {kind}:HOST:PORT")));
        }
        let (host, port) = address.rsplit_once(':').unwrap_or(("", address));
        let port = match address {
            "" => self.own_port(kind, &format!("{kind}:PORT"))?,
            _ => values::port(port).map_err(ConfigError::new)?,
        };
        let check = match (kind, Address::new(host, port)) {
            ("tcp", address) => Check::Tcp(address),
            (_, Address::Local(endpoint)) => Check::Udp(endpoint),
            _ => {
                return Err(ConfigError::new(
                    "a udp probe sees only this machine's loopback addresses",
                ));
            }
        };
        let label =
            if host.is_empty() { format!("{kind}:{port}") } else { format!("{kind}:{address}") };
        Ok(self.probe(&label, check))
    }

    fn http(&self, url: &str, options: &ProbeTable) -> Result<Probe, ConfigError> {
        let url = &match (url.starts_with('/'), &options.socket) {
            (true, Some(_)) => format!("http://localhost{url}"),
            (true, None) => format!("http://localhost:{}{url}", self.own_port(url, "a whole URL")?),
            (false, _) => url.to_owned(),
        };
        let invalid =
            |what: &str, text: &str| ConfigError::new(format!("`{text}` is not a valid {what}"));
        let bad_url = || invalid("URL", url).help("write it like http://localhost:${PORT}/health");
        let (scheme, rest) = url.trim().split_once("://").ok_or_else(bad_url)?;
        let scheme = scheme.trim_end_matches("-get");
        let (authorization, rest) = take_credentials(rest);
        let implied_host = if rest.starts_with([':', '/']) { "localhost" } else { "" };
        let uri: Uri = format!("{scheme}://{implied_host}{rest}").parse().map_err(|_| bad_url())?;
        let authority = uri.authority().ok_or_else(bad_url)?;
        let written_port =
            authority.as_str().rsplit_once(authority.host()).map_or("", |split| split.1);
        let port = match (scheme, written_port.strip_prefix(':')) {
            ("http" | "https", Some(port)) => values::port(port).map_err(|_| bad_url())?,
            ("http", None) => 80,
            ("https", None) => 443,
            _ => return Err(bad_url()),
        };
        let optional =
            |text: &Option<String>| text.as_deref().map(|text| self.expand(text)).transpose();
        let method =
            optional(&options.method)?.map_or("GET".to_owned(), |name| name.to_uppercase());
        let header = |(name, value): (&String, &String)| {
            let value = HeaderValue::try_from(self.expand(value)?);
            let pair = HeaderName::try_from(name).ok().zip(value.ok());
            pair.ok_or_else(|| invalid("header", name))
        };
        let status = |text: Text| {
            let code = text.as_str().parse().ok().filter(|code| (100..600).contains(code));
            code.ok_or_else(|| invalid("HTTP status", text.as_str()).at(&text))
        };
        let shown = format!("{scheme}://{}{written_port}", authority.host());
        let socket = options.socket.as_ref().map(|path| self.expand(path)).transpose()?;
        let mut label = shown + uri.path_and_query().map_or("", |path| path.as_str());
        label.extend(socket.iter().map(|socket| format!(" at {socket}")));
        let mut check = HttpCheck {
            address: Address::new(authority.host(), port),
            socket: options.socket.as_ref().map(|path| self.path_in(path)).transpose()?,
            method: Method::try_from(method.as_str()).map_err(|_| invalid("method", &method))?,
            headers: options.headers.iter().flatten().map(header).collect::<Result<_, _>>()?,
            body: optional(&options.body)?,
            statuses: options
                .status
                .iter()
                .flat_map(At::items)
                .map(status)
                .collect::<Result<_, _>>()?,
            contains: optional(&options.contains)?,
            trust: self.trust(options.insecure == Some(true), options.ca.as_ref())?,
            uri,
        };
        if let Some(value) = authorization {
            check.headers.entry(AUTHORIZATION).or_insert(value);
        }
        Ok(Probe {
            label: hide_secrets(&label),
            hint: check.trust.hint(),
            check: Check::Http(check.into()),
        })
    }

    fn trust(&self, insecure: bool, ca: Option<&At<String>>) -> Result<Trust, ConfigError> {
        let Some(ca) = ca else { return Ok(if insecure { Trust::Anyone } else { Trust::System }) };
        let path = self.path_in(ca)?;
        if insecure {
            return Err(ConfigError::new("`insecure` would make `ca` pointless")
                .help("keep one of the two"));
        }
        Ok(Trust::File(path))
    }
}

/// The one key that makes the table a probe, with its value.
fn kind_of(table: &ProbeTable) -> Result<(&'static str, &str), ConfigError> {
    let ProbeTable {
        http,
        socket,
        method,
        headers,
        body,
        status,
        contains,
        insecure,
        ca,
        log,
        count,
        capture,
        file,
        stable,
    } = table;
    // In the order of `PROBE_OPTIONS`.
    let given: [(_, &[bool]); 3] = [
        (
            http.as_ref(),
            &[
                socket.is_some(),
                method.is_some(),
                headers.is_some(),
                body.is_some(),
                status.is_some(),
                contains.is_some(),
                insecure.is_some(),
                ca.is_some(),
            ],
        ),
        (log.as_ref(), &[count.is_some(), capture.is_some()]),
        (file.as_deref(), &[stable.is_some()]),
    ];
    let mut found = Vec::new();
    for ((kind, options), (text, are_given)) in PROBE_OPTIONS.into_iter().zip(given) {
        match (text, are_given.iter().position(|&is_given| is_given)) {
            (Some(text), _) => found.push((kind, text.as_str())),
            (None, Some(option)) => {
                return Err(ConfigError::new(format!(
                    "`{}` goes with `{kind}`, which this probe lacks",
                    options[option]
                )));
            }
            (None, None) => {}
        }
    }
    match found[..] {
        [one] => Ok(one),
        _ => Err(ConfigError::new("a probe needs exactly one of `http`, `log` and `file`")
            .help("several probes go in a list")),
    }
}

/// Splits `user:password@` off what follows a URL's scheme, as an `Authorization` header.
fn take_credentials(rest: &str) -> (Option<HeaderValue>, &str) {
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let Some((written, _)) = authority.rsplit_once('@') else { return (None, rest) };
    let mut credentials: Vec<u8> = percent_decode_str(written).collect();
    credentials.extend((!written.contains(':')).then_some(b':'));
    let header = format!("Basic {}", BASE64_STANDARD.encode(credentials));
    (header.try_into().ok(), &rest[written.len() + 1..])
}

fn no_probe(kind: &str, text: &str) -> ConfigError {
    let forms = "a probe is tcp, tcp:PORT, tcp:HOST:PORT, udp, udp:PORT, an HTTP URL, /PATH, log:REGEX, text:TEXT, \
                 file:PATH, socket:PATH, command:CMD or notify";
    let address = match text.split_once("://") {
        Some((scheme, rest)) => address_in_url(scheme, rest),
        None => has_port(text).then(|| text.to_owned()),
    };
    let guess = suggest(kind, KINDS).map(str::to_owned).or(address.map(|at| format!("tcp:{at}")));
    let guess = guess.map(|guess| format!("did you mean `{guess}`? "));
    ConfigError::new(format!("`{text}` is no probe")).help(guess.unwrap_or_default() + forms)
}

fn has_port(address: &str) -> bool {
    address.rsplit_once(':').is_some_and(|(_, port)| values::port(port).is_ok())
}

/// As a `tcp` probe takes it.
fn address_in_url(scheme: &str, rest: &str) -> Option<String> {
    let authority = rest.rsplit('@').next()?.split(['/', '?']).next()?;
    let address = match scheme {
        _ if has_port(authority) => authority.to_owned(),
        "postgres" | "postgresql" => format!("{authority}:5432"),
        "mysql" => format!("{authority}:3306"),
        "redis" => format!("{authority}:6379"),
        "mongodb" => format!("{authority}:27017"),
        "amqp" => format!("{authority}:5672"),
        _ => return None,
    };
    Some(address.strip_prefix("localhost:").unwrap_or(&address).trim_start_matches(':').to_owned())
}

fn log(pattern: &str, count: u32, captures: bool, scope: &Scope<'_>) -> Result<Check, ConfigError> {
    let explain = |why| ConfigError::new(why).help("text:TEXT matches plain text");
    scope.patterns.admit(pattern).map_err(explain)?;
    Ok(Check::Log(LinePattern { regex: pattern.to_owned(), count, captures }))
}
