//! `--events`: one JSON object a line.
//!
//! Messages and command lines can hold a token or a variable's value, so only ids, names and
//! numbers are copied here.

use std::time::SystemTime;

use neo_harness_runstate::Process;
use neo_harness_runstate::internal::model::FORMAT_VERSION;
use serde_json::{Value, json};

use super::summary::Summary;
use crate::model::{Action, Event, Intervention, Occupant, StartId, Who, hide_secrets};

/// `None` for an event that only the terminal cares about.
pub fn line(event: &Event, summary: &Summary) -> Option<String> {
    let pids =
        |processes: &[Process]| processes.iter().map(|process| process.pid).collect::<Vec<_>>();
    // The summary knows only of each service's latest start, so any generation will do.
    let service_of = |&service: &usize| Some(Who::Service(StartId { service, generation: 0 }));
    let (name, who, details) = match event {
        Event::RunStarted => ("run_started", None, json!({})),
        Event::Spawned { who, ids } => {
            ("spawned", Some(*who), json!({"pgid": ids.pgid, "pid": ids.pid}))
        }
        Event::ServiceReady { service, after, reused, occupants } => {
            let mut details = json!({"readyMs": after.as_millis() as u64, "reused": reused});
            if *reused {
                details["holders"] = occupants.iter().map(holder).collect();
            }
            ("service_ready", service_of(service), details)
        }
        Event::Requested { request, action, service } => {
            let mut details =
                json!({"request": request, "action": action.verb(), "kill": action.kills()});
            if let Action::Intervene(Intervention::Signal(signal)) = action {
                details["signal"] = signal.as_str().into();
            }
            ("requested", service_of(service), details)
        }
        Event::Answered { request, action, service, is_ok } => (
            "answered",
            service_of(service),
            json!({"request": request, "action": action.verb(), "ok": is_ok}),
        ),
        Event::Exited { who, exit } => ("exited", Some(*who), json!({"exitCode": exit.code()})),
        Event::Leaked(leaked) => ("leaked", Some(Who::Test), json!({"pids": pids(leaked)})),
        Event::Stopping { who } => ("stopping", Some(*who), json!({})),
        Event::Stopped { who, outcome } => (
            "stopped",
            Some(*who),
            json!({"forced": outcome.forced, "survivors": pids(&outcome.survivors)}),
        ),
        Event::Failure(failure) => {
            ("failure", None, json!({"kind": failure.kind, "service": failure.service}))
        }
        Event::HeldAfterFailure(ending) => ("held", None, json!({"exitCode": ending.exit_code})),
        Event::Cancelled(cause) => ("cancelled", None, json!({"signal": cause.signal().as_str()})),
        Event::RunEnded { ending, .. } => {
            ("run_ended", None, json!({"outcome": ending.outcome, "exitCode": ending.exit_code}))
        }
        Event::Warning(_) => ("warning", None, json!({})),
        Event::Ports { .. }
        | Event::Prepared { .. }
        | Event::Waiting { .. }
        | Event::StillWaiting { .. }
        | Event::WaitAbandoned { .. }
        | Event::Data(..)
        | Event::AllReady
        | Event::Released
        | Event::TestPrepared { .. }
        | Event::TestCommand(_)
        | Event::TestBegins(_)
        | Event::TestJudged(_)
        | Event::Output { .. }
        | Event::StopOutput { .. }
        | Event::GraceSkipped => {
            return None;
        }
    };
    let mut line = json!({
        "version": FORMAT_VERSION,
        "time": humantime::format_rfc3339_micros(SystemTime::now()).to_string(),
        "event": name,
        "run": summary.run,
        "spawn": who.and_then(|who| summary.spawn(who)),
        "parent": summary.parent,
        "service": who.and_then(|who| summary.name(who)),
    });
    if let (Value::Object(line), Value::Object(details)) = (&mut line, details) {
        line.extend(details);
    }
    Some(format!("{line}\n"))
}

fn holder(Occupant { process, directory, run, .. }: &Occupant) -> serde_json::Value {
    json!({
        "pid": process.as_ref().map(|process| process.pid),
        "command": process.as_ref().map(|process| hide_secrets(&process.command)),
        "directory": directory.as_ref().map(|directory| directory.to_string_lossy()),
        "run": run.as_ref().map(|run| run.id),
    })
}
