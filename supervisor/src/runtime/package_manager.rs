//! The package manager that waits for this command. It passes SIGTERM only to its shell, which dies
//! without passing it on, so their end has to count as that signal.

use neo_harness_runstate::internal::sys::{ExitWatch, ProcessStatus, argv};
use nix::sys::signal::Signal;

use crate::model::names::{PACKAGE_MANAGERS, SHELLS, WAITING_WRAPPERS};
use crate::sys;

/// Watches the line of processes up to the outermost package manager that is known to wait for this
/// one. None of them would end before it by itself. Call it before signals are caught.
pub fn watch_package_managers() -> Vec<ExitWatch> {
    // A shell ignores SIGINT for every `&`, and `nohup` SIGHUP.
    let is_meant_to_stay = || [Signal::SIGINT, Signal::SIGHUP].into_iter().any(sys::is_ignored);
    if std::env::var_os("npm_config_user_agent").is_none() || is_meant_to_stay() {
        return Vec::new();
    }
    let (mut line, mut wanted) = (Vec::new(), 0);
    // Node.js resets ignored signals, so above it only a shell's text tells of `&`.
    let mut has_only_shells = true;
    let mut child = std::process::id().cast_signed();
    while let Some((pid, watch, words)) = parent_in_same_job(child) {
        let program = program_of(&words);
        let is_shell = SHELLS.contains(&program);
        let waits = match &words[..] {
            _ if !is_shell => [PACKAGE_MANAGERS, WAITING_WRAPPERS].concat().contains(&program),
            [_, flag, text, ..] if flag == "-c" => has_only_shells || !may_detach(text),
            _ => has_only_shells,
        };
        if !waits {
            break;
        }
        line.push(watch);
        if PACKAGE_MANAGERS.contains(&program) {
            wanted = line.len();
        }
        (child, has_only_shells) = (pid, has_only_shells && is_shell);
    }
    line.truncate(wanted);
    line
}

fn parent_in_same_job(pid: i32) -> Option<(i32, ExitWatch, Vec<String>)> {
    let ProcessStatus { parent, group, .. } = ProcessStatus::of(pid)?;
    let watch = ExitWatch::open(parent).ok()??;
    let words = argv(parent).ok()?.iter().map(|it| String::from_utf8_lossy(it).into()).collect();
    // While it is still the parent, its id has not changed hands.
    (ProcessStatus::of(parent)?.group == group && ProcessStatus::of(pid)?.parent == parent)
        .then_some((parent, watch, words))
}

/// `npm` for the title `npm run smoke`, and `yarn` for `node .yarn/releases/yarn-4.9.1.cjs`.
fn program_of(words: &[String]) -> &str {
    fn name(path: &str) -> &str {
        let file = path.rsplit('/').next().unwrap_or_default();
        let stem = file.split('.').next().unwrap_or_default();
        stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-')
    }
    match words {
        [node, script, ..] if name(node) == "node" => name(script),
        [title, ..] if title.starts_with("npm ") => "npm",
        _ => words.first().map_or("", |first| name(first)),
    }
}

fn may_detach(text: &str) -> bool {
    text.replace("&&", "").replace(">&", "").contains('&') || text.contains("nohup")
}
