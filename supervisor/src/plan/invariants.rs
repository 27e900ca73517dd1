//! What must hold for any input of this layer's parsers. Property tests and `fuzz/` both call it.

use neo_harness_runstate::internal::model::RunId;
use neo_harness_runstate::{Random, StateDir, TokenSource};

use super::expand::{MOST_EXPANDED, expand};
use super::request::{Overrides, StackRequest};
use super::shell::command_line;
use super::stack::Plan;
use super::variables::Variables;
use crate::config::{Checkout, Loaded, SourceFile};
use crate::probe::final_check::CheckPlan;
use crate::probe::{Check, Probe};

/// The plan of a smoke.toml with this text, or the message that refuses it.
pub(super) fn plan(text: String) -> Result<Plan, String> {
    let dir = std::env::current_dir().unwrap();
    let source = SourceFile { path: dir.join("smoke.toml"), text: text.into() };
    let request = StackRequest {
        checkout: Checkout {
            root: dir.clone(),
            config: Some(source.path.clone()),
            cwd: dir.clone(),
        },
        loaded: Loaded::parse(source.into()).map_err(|error| error.to_string())?,
        overrides: Overrides::default(),
    };
    let state = StateDir::at(dir.join("never-created")).unwrap();
    Plan::new(&request, Variables::new(&state, RunId::mint()), &mut |_| false)
        .map_err(|error| error.to_string())
}

/// Variables add no more than the limit, and any text can be escaped.
pub fn check_expansion(text: &str) {
    let lookup = |name: &str| match name {
        "A" => Some("${A}".to_owned()),
        "E" => Some(String::new()),
        "L" => Some("x".repeat(MOST_EXPANDED / 3)),
        _ => None,
    };
    if let Ok(expanded) = expand(text, &lookup) {
        assert!(expanded.len() <= MOST_EXPANDED + text.len());
        assert!(text.contains("${") || expanded == text);
    }
    assert_eq!(expand(&text.replace("${", "$${"), &lookup).as_deref(), Ok(text));
}

/// The text reaches the shell whole, and gets `exec` only before a program's literal name.
pub fn check_plain_command(text: &str) {
    assert_eq!(command_line(text, |_| false)[2], text);
    let script = command_line(text, |name| {
        assert!(text.trim_start().starts_with(name));
        assert!(!name.contains(|c| "$`'\"\\=;&|<>(){}*?~!#\n".contains(c)));
        true
    });
    assert!(script[2] == text || script[2] == *format!("exec {}", text.trim_start()));
    for first in ["a;", "a&", "a|", "a\n"] {
        let compound = format!("{first}{text} b");
        assert_eq!(command_line(&compound, |_| true)[2], *compound);
    }
}

/// A text is one probe, or is refused at its line. The journal gives its final check back unchanged.
pub fn check_probe(text: &str) {
    let quoted = toml::Value::from(text);
    match plan(format!("[services.a]\ncommand = ['/bin/true']\nport = 3000\nready = {quoted}\n")) {
        Err(message) => assert!(message.contains("smoke.toml:"), "{message}"),
        Ok(plan) => {
            let (_, checks) = plan.bind_service(0, Random.next_token()).unwrap();
            let is_written = |probe: &&Probe| !matches!(probe.check, Check::Bound(_));
            assert_eq!(checks.ready.iter().filter(is_written).count(), 1);
            let written =
                serde_json::to_value(CheckPlan::new(Some(checks.ready), Default::default()));
            let written = written.unwrap();
            let read: CheckPlan = serde_json::from_value(written.clone()).unwrap();
            assert_eq!(serde_json::to_value(read).unwrap(), written);
        }
    }
}
