//! One run of the product: its checkout, its commands, and what its actors have said.

use std::fmt::Write as _;
use std::fs;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::actor::FORBIDDEN;
use crate::census::{Process, Tag};
use crate::journal::{Event, Note};
use crate::ledger::Ledger;
use crate::part::{ACTOR_MODE, Ailment, Part, Shape};
use crate::plan::{Ending, Mode, RunPlan};
use crate::request::Verb;
use crate::stage::{Child, Exit, Stage};
use crate::sys;

/// Every checkout has this same relative entry.
const ENTRY: &str = "bin/server";
/// The host's port of the first run's `publish`. Those of the others follow.
const PUBLISHED_PORTS: usize = 6000;
/// No service has this port, or the next.
const UNUSED_PORT: u16 = 7000;

enum Progress {
    /// `up` is running.
    Starting,
    /// The command whose status is the verdict is running: `run`, `exec` or the library's host.
    Testing,
    /// `down` is running.
    Stopping,
    Over,
}

pub struct Run {
    pub plan: RunPlan,
    pub tag: Tag,
    pub checkout: PathBuf,
    /// The `--report` of its `run` or its `up`.
    pub report: PathBuf,
    /// The command that a user would now be waiting for.
    pub front: Child,
    pub verdict: Option<Exit>,
    /// How `down` ended.
    pub down: Option<Exit>,
    /// Its processes may now be signalled, since something has happened that ends it.
    pub ending: bool,
    /// Its test was told to pass while every server lived.
    pub earned_pass: bool,
    /// A record of it may be gone for a reason other than a missing gate.
    pub records_in_doubt: bool,
    pub notes: Vec<Note>,
    pub ledger: Ledger,
    /// The job has killed a service, or its anchor, that no request was stopping.
    pub lost_a_service: bool,
    /// The ailment of its first service has set in.
    pub ails: bool,
    /// A service had failed before `down` began. A later failure may come after its check.
    pub down_must_fail: bool,
    /// `down` is not to follow `exec` yet.
    pub postpone_down: bool,
    pub detached_id: Option<String>,
    progress: Progress,
    squatters: Vec<TcpListener>,
}

impl Run {
    pub fn start(stage: &mut Stage, index: usize, plan: RunPlan) -> Result<Self> {
        let checkout = stage.directory.join(format!("checkout-{}", plan.checkout));
        fs::create_dir_all(checkout.join(".git"))?;
        fs::create_dir_all(checkout.join("bin"))?;
        fs::write(checkout.join(ENTRY), "")?;
        for service in &plan.services {
            fs::write(checkout.join(source_of(service.part)), "")?;
        }
        let config = format!("run-{index}.toml");
        fs::write(checkout.join(&config), config_text(stage, &plan)?)?;

        let report = format!("run-{index}.json");
        let run = ["run", "-c", &config, "--report", &report, "--"];
        let mut command = match plan.mode {
            Mode::Foreground => stage.product(&checkout, &run),
            Mode::Detached => {
                stage.product(&checkout, &["up", "--json", "-c", &config, "--report", &report])
            }
            Mode::Nested => {
                let grace = format!("{}ms", plan.outer_grace.as_millis());
                let outer = ["run", "--grace", &grace, "--on-crash", on_crash(&plan), "--"];
                let mut outer = stage.product(&checkout, &outer);
                outer.arg(&stage.programs.product).args(run);
                outer
            }
            Mode::Library => {
                let mut host = stage.command(&stage.programs.library_host, &checkout);
                host.arg(&config);
                host
            }
        };
        let progress = if plan.mode == Mode::Detached {
            Progress::Starting
        } else {
            add_actor(&mut command, stage, plan.test);
            Progress::Testing
        };
        let tag = Tag::run(index);
        Ok(Self {
            front: stage.start(command, tag)?,
            ending: plan.ending == Ending::NeverReady,
            ledger: Ledger::new(plan.services.len()),
            lost_a_service: false,
            ails: false,
            down_must_fail: false,
            postpone_down: false,
            plan,
            tag,
            report: checkout.join(report),
            checkout,
            verdict: None,
            down: None,
            earned_pass: false,
            records_in_doubt: false,
            notes: Vec::new(),
            progress,
            detached_id: None,
            squatters: Vec::new(),
        })
    }

    /// Once the front command has ended, starts the one that a user would run next.
    pub fn advance(&mut self, stage: &mut Stage) -> Result<()> {
        for asked in &mut self.ledger.asked {
            asked.answer = asked.child.map_or(asked.answer, |child| stage.exit(child));
        }
        let postponed = self.postpone_down && self.detached_id.is_some();
        let Some(exit) = stage.exit(self.front).filter(|_| !postponed) else {
            return Ok(());
        };
        self.progress = match self.progress {
            Progress::Starting if exit == Exit::Code(0) => {
                let document: Value = serde_json::from_str(&stage.stdout(self.front)?)?;
                let id = document["run"].as_str().context("`up` named no run")?;
                let mut exec = stage.product(&self.checkout, &["exec", "--run", id, "--report"]);
                exec.arg(self.exec_report()).arg("--");
                add_actor(&mut exec, stage, self.plan.test);
                self.front = stage.start(exec, self.tag)?;
                self.detached_id = Some(id.to_owned());
                Progress::Testing
            }
            Progress::Starting | Progress::Testing => {
                self.verdict = Some(exit);
                let Some(id) = &self.detached_id else {
                    self.progress = Progress::Over;
                    return Ok(());
                };
                self.down_must_fail = self.lost_a_service || self.ails;
                let down = stage.product(&self.checkout, &["down", "--run", id]);
                self.front = stage.start(down, self.tag)?;
                Progress::Stopping
            }
            Progress::Stopping => {
                self.down = Some(exit);
                Progress::Over
            }
            Progress::Over => Progress::Over,
        };
        Ok(())
    }

    /// Takes in a note from one of its actors.
    pub fn hear(&mut self, note: Note) -> Result<()> {
        match note.event {
            // The job's own thaw: until its exec, an anchor's child can be frozen as an anchor.
            Event::Signalled { signal, sender }
                if (signal as i32, sender as i32) == (libc::SIGCONT, sys::INIT.as_raw()) => {}
            Event::Signalled { signal, .. } => {
                let signal = (signal as i32).try_into()?;
                // Once a daemon's program has exited, the daemon takes its place.
                let to_program = self.program(note.part) == Some(note.pid())
                    || (note.part.shape == Shape::Daemon
                        && self.server(note.part) == Some(note.pid()));
                let requested = |service| self.ledger.allows(service, signal, to_program);
                ensure!(
                    self.ending || note.part.service.is_some_and(requested),
                    "wrong kill: a live run got {note:?}"
                );
            }
            Event::Answered { request, status } => {
                self.ledger.asked[request].answer = Some(Exit::from_raw(status)?);
            }
            Event::Born { recorded, .. } => {
                let left = self.latest_start(note.part).find_map(|old| self.living(old.pid()));
                ensure!(left.is_none(), "leak: {left:?} is left of the start before {note:?}");
                ensure!(
                    recorded || self.records_in_doubt,
                    "leak: began before its record: {note:?}"
                );
                ensure!(
                    self.plan.ending != Ending::NeverReady || note.part != self.plan.test,
                    "false pass: a test began though a service never served: {note:?}"
                );
                if note.part.shape == Shape::Squatted {
                    self.squat(note.part)?;
                }
            }
            Event::Serving | Event::Lingering | Event::Hanging | Event::Ailing => {}
        }
        self.notes.push(note);
        Ok(())
    }

    /// Listens, as a stranger, on this service's port if that is fixed, and within its reach.
    pub fn squat(&mut self, part: Part) -> Result<()> {
        let port = part.service.and_then(|place| self.plan.services[place].port);
        if let Some(port) = port.filter(|_| self.plan.isolation.is_none()) {
            match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
                // A storm's sleepers keep the listener of their dead parent.
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                listener => self.squatters.push(listener?),
            }
        }
        Ok(())
    }

    pub fn exec_report(&self) -> PathBuf {
        self.report.with_extension("exec.json")
    }

    pub fn is_over(&self) -> bool {
        matches!(self.progress, Progress::Over)
    }

    /// Nothing more will happen to it until the job acts.
    pub fn is_settled(&self) -> bool {
        self.is_over() || self.server(self.plan.test).is_some()
    }

    /// The notes of a part's latest start, from its birth on.
    pub fn latest_start(&self, part: Part) -> impl Iterator<Item = &Note> {
        let is_birth = |note: &Note| note.part == part && matches!(note.event, Event::Born { .. });
        let birth = self.notes.iter().rposition(is_birth).unwrap_or(0);
        self.notes[birth..].iter().filter(move |note| note.part == part)
    }

    /// The process with this id, unless it has ended. Its id may be a bystander's by now.
    pub fn living(&self, pid: Pid) -> Option<Process> {
        Process::living(pid).filter(|_| Tag::of(pid) == Some(self.tag))
    }

    /// The process that listens for a service, or that takes orders for the test.
    pub fn server(&self, part: Part) -> Option<Pid> {
        self.latest_start(part).find(|note| note.event == Event::Serving).map(Note::pid)
    }

    pub fn living_server(&self, part: Part) -> Option<Process> {
        self.living(self.server(part)?)
    }

    /// The process that the anchor started.
    pub fn program(&self, part: Part) -> Option<Pid> {
        self.latest_start(part).next().map(Note::pid)
    }

    /// The process whose end is a death. A watcher outlives its server, and a restart then rightly
    /// mends the service.
    pub fn vital(&self, part: Part) -> Option<Pid> {
        if part.shape == Shape::Watcher { self.program(part) } else { self.server(part) }
    }

    pub fn anchor(&self, part: Part) -> Option<Pid> {
        match self.latest_start(part).next()?.event {
            Event::Born { anchor, .. } => Some(Pid::from_raw(anchor)),
            _ => None,
        }
    }

    /// Whether this is the anchor of a service's latest start.
    pub fn is_anchor(&self, pid: Pid) -> bool {
        self.plan.services.iter().any(|service| self.anchor(service.part) == Some(pid))
    }

    /// Whether a service cannot do without this process, and nobody has asked for its stop. During
    /// a requested start, its loss may be a failed start, for which a later request can make up.
    pub fn needs(&self, pid: Pid) -> bool {
        self.plan.services.iter().enumerate().any(|(place, service)| {
            let part = service.part;
            [self.vital(part), self.anchor(part)].contains(&Some(pid))
                && self.living_server(part).is_some()
                && !self.ledger.has_open(place, Verb::stops)
                && !self.ledger.has_open(place, Verb::starts)
        })
    }

    /// `exec` stops no service, so it cannot know of a bad status.
    pub fn fails_only_at_down(&self) -> bool {
        self.plan.mode == Mode::Detached
            && self.plan.ending == Ending::ServerAils(Ailment::BadStopStatus)
    }

    /// Whether each service serves, or may have been stopped by request.
    pub fn is_as_requested(&self) -> bool {
        let mut services = self.plan.services.iter().enumerate();
        !self.lost_a_service
            && (!self.ails || self.fails_only_at_down())
            && !self.ledger.has_failed_start()
            && services.all(|(place, service)| {
                self.living_server(service.part).is_some()
                    || self.ledger.has_open(place, Verb::stops)
                    || !self.ledger.states[place].runs()
            })
    }
}

fn add_actor(command: &mut Command, stage: &Stage, part: Part) {
    command.arg(&stage.programs.campaign).arg(ACTOR_MODE).arg(part.argument());
}

fn on_crash(plan: &RunPlan) -> &'static str {
    if plan.leave { "leave" } else { "stop" }
}

/// The one file whose edit makes a service stale.
pub fn source_of(part: Part) -> String {
    format!("source-{}-{}", part.run, part.service.unwrap_or_default())
}

/// JSON's strings and arrays are valid TOML.
fn config_text(stage: &Stage, plan: &RunPlan) -> Result<String> {
    let mut text = format!("grace = \"{}ms\"\n", plan.grace.as_millis());
    writeln!(text, "on_crash = \"{}\"", on_crash(plan))?;
    if let Some(isolation) = plan.isolation {
        writeln!(text, "isolate = true")?;
        if isolation.publishes {
            let inside = plan.services[0].port.unwrap_or(UNUSED_PORT);
            writeln!(text, "publish = [\"{}:{inside}\"]", PUBLISHED_PORTS + plan.test.run)?;
        }
        if isolation.has_host_port {
            writeln!(text, "host_ports = [{}]", UNUSED_PORT + 1)?;
        }
    }
    let campaign = &stage.programs.campaign;
    for (place, service) in plan.services.iter().enumerate() {
        let part = service.part.argument();
        writeln!(text, "[services.s{place}]")?;
        if service.marked {
            writeln!(text, "entry = \"{ENTRY}\"\nargs = {}", json!([part]))?;
            writeln!(text, "interpreter = {}", json!([campaign, ACTOR_MODE]))?;
        } else {
            writeln!(text, "command = {}", json!([campaign, ACTOR_MODE, part]))?;
        }
        writeln!(text, "port = {}", service.port.map_or(json!("auto"), |port| json!(port)))?;
        writeln!(text, "daemon = {}", service.part.shape == Shape::Daemon)?;
        // Only a service that is to fail the final check may be hurried.
        let live_timeout = match service.part.ailment {
            Some(Ailment::AcceptsNothing | Ailment::Suspended) => "50ms",
            Some(ailment) if ailment.needs_http() => "1s",
            _ => "15s",
        };
        writeln!(text, "live_timeout = \"{live_timeout}\"")?;
        writeln!(text, "sources = [\"{}\"]", source_of(service.part))?;
        if service.part.ailment.is_some_and(Ailment::needs_http) {
            writeln!(text, "ready = \"/health\"")?;
        }
        if plan.watchful {
            writeln!(text, "fail_on = \"^{FORBIDDEN}\"\nstop_status = [0, 137]")?;
        }
        if service.part.ailment == Some(Ailment::BadStopStatus) {
            // Or SIGKILL might come first.
            writeln!(text, "grace = \"2s\"")?;
        }
        if plan.in_order && place > 0 {
            writeln!(text, "after = [\"s{}\"]", place - 1)?;
        }
    }
    Ok(text)
}
