//! What the fixtures did and which signals they got. Each appends `NAME EVENT` lines to one file.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;

use nix::sys::signal::Signal;

use crate::files::read;
use crate::processes::is_alive;
use crate::signals::send;
use crate::wait::{wait_for, wait_until};
use crate::world::NOTES;

/// What one fixture has noted, in order.
pub fn notes_of(name: &str) -> Vec<String> {
    let (notes, prefix) = (read(NOTES), format!("{name} "));
    let own = notes.lines().filter_map(|line| line.strip_prefix(&prefix));
    own.map(str::to_owned).collect()
}

/// Whether a fixture with this name has ever run.
pub fn started(name: &str) -> bool {
    !notes_of(name).is_empty()
}

/// Waits until a fixture is up, and returns its pid.
#[track_caller]
pub fn up(name: &str) -> i32 {
    wait_for(&format!("{name} to be up"), || {
        let notes = notes_of(name);
        notes.iter().find_map(|note| note.strip_prefix("up ")?.parse().ok())
    })
}

/// Waits for a note, such as `api SIGINT`.
#[track_caller]
pub fn noted(note: &str) {
    wait_until(note, || position(note).is_some());
}

/// Releases every fixture that has the step `await=NAME`.
pub fn cue(name: &str) {
    let mut notes = OpenOptions::new().append(true).open(NOTES).unwrap();
    notes.write_all(format!("{name} up\n").as_bytes()).unwrap();
}

/// The signals that a fixture got, without the SIGCONT that follows a stop signal.
pub fn signals(name: &str) -> Vec<String> {
    let mut notes = notes_of(name);
    notes.retain(|note| note.starts_with("SIG") && note != "SIGCONT");
    notes
}

/// The fixture is alive and running, and has never had a signal.
#[track_caller]
pub fn assert_untouched(name: &str) {
    // Pending signals are taken lowest first, so the answer to SIGPWR comes after any other's note.
    let answers = || notes_of(name).iter().filter(|note| *note == "pong").count();
    let (pid, before) = (up(name), answers());
    assert!(is_alive(pid), "{name} is dead");
    send(pid, Signal::SIGPWR);
    wait_until(&format!("{name} to answer"), || answers() > before);
    let mut got = notes_of(name);
    got.retain(|note| note.starts_with("SIG"));
    assert_eq!(got, [""; 0], "{name} was signalled");
}

/// The fixture got one SIGINT and no other signal, and is gone.
#[track_caller]
pub fn assert_interrupted_once(name: &str) {
    assert_eq!(signals(name), ["SIGINT"], "the signals of {name}");
    assert!(!is_alive(up(name)), "{name} is still alive");
}

/// These notes were all made, in this order.
#[track_caller]
pub fn assert_order(notes: &[&str]) {
    let positions: Option<Vec<_>> = notes.iter().map(|note| position(note)).collect();
    let in_order = positions.is_some_and(|positions| positions.is_sorted());
    assert!(in_order, "not noted in this order: {notes:?}");
}

fn position(note: &str) -> Option<usize> {
    read(NOTES).lines().position(|line| line == note)
}

/// Starts `fixture NAME STEPS` as a group leader that no run owns, and returns its pid once it is up.
pub fn bystander(name: &str, steps: &str) -> i32 {
    bystander_with(name, steps, &[""; 0])
}

/// The same, with more arguments in its command line: a marker, or a near miss of one.
pub fn bystander_with(name: &str, steps: &str, arguments: &[impl AsRef<OsStr>]) -> i32 {
    let mut child = Command::new("fixture")
        .arg(name)
        .args(steps.split_whitespace())
        .arg("--")
        .args(arguments)
        .stdout(Stdio::null())
        .process_group(0)
        .spawn()
        .unwrap();
    thread::spawn(move || child.wait());
    up(name)
}
