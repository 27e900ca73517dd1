//! Commands as a user types them, and what came of them.

use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::files::{parse_json, read, write};
use crate::signals::send;
use crate::wait::{wait_for, wait_until};

static JOBS_STARTED: AtomicUsize = AtomicUsize::new(0);

/// A command that has been started, as the leader of its own process group.
#[must_use = "wait for it, or name it"]
pub struct Job {
    child: Child,
    directory: PathBuf,
}

/// What a finished command wrote.
pub struct Outcome {
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

/// Starts `neo-harness ARGUMENTS`, in shell syntax. The job's pid is the launcher's.
pub fn harness(arguments: impl AsRef<str>) -> Job {
    shell(format!("exec neo-harness {}", arguments.as_ref()))
}

/// Starts a shell script, with `neo-harness` and `fixture` on its `PATH`.
pub fn shell(script: impl AsRef<str>) -> Job {
    let directory = directory_of(JOBS_STARTED.fetch_add(1, Ordering::Relaxed));
    write(directory.join("script"), script.as_ref());
    // Files, not pipes: a leaked process that holds one cannot hang the spec.
    let child = Command::new("/bin/sh")
        .arg(directory.join("script"))
        .stdin(Stdio::null())
        .stdout(File::create(directory.join("stdout")).unwrap())
        .stderr(File::create(directory.join("stderr")).unwrap())
        .process_group(0)
        .spawn()
        .unwrap();
    Job { child, directory }
}

impl Job {
    /// Its pid, which is also its group's id.
    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    /// Signals this process alone.
    pub fn signal(&self, signal: Signal) {
        send(self.pid(), signal);
    }

    /// Whether it has not ended yet.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until `text` is on its stdout or stderr.
    #[track_caller]
    pub fn shows(&self, text: &str) {
        wait_until(&format!("{text:?} in the output"), || {
            let so_far = self.output();
            so_far.stdout.contains(text) || so_far.stderr.contains(text)
        });
    }

    /// Waits for its end, whatever that is.
    #[track_caller]
    pub fn status(&mut self) -> ExitStatus {
        let what = format!("the end of `{}`", read(self.directory.join("script")));
        wait_for(&what, || self.child.try_wait().unwrap())
    }

    /// Waits for its end, which must be an exit with this status.
    #[track_caller]
    pub fn exits(mut self, code: i32) -> Outcome {
        let status = self.status();
        assert_eq!(status.code(), Some(code), "it ended with {status}");
        self.output()
    }

    /// Waits for its end, which must be death by this signal.
    #[track_caller]
    pub fn dies_of(mut self, signal: Signal) -> Outcome {
        let status = self.status();
        assert_eq!(status.signal(), Some(signal as i32), "{status}");
        self.output()
    }

    /// Sends it a signal, which it must die of.
    #[track_caller]
    pub fn end_with(self, signal: Signal) -> Outcome {
        self.signal(signal);
        self.dies_of(signal)
    }

    /// What it has written so far.
    pub fn output(&self) -> Outcome {
        Outcome {
            stdout: read(self.directory.join("stdout")),
            stderr: read(self.directory.join("stderr")),
        }
    }
}

impl Outcome {
    /// Its stderr holds `words`.
    #[track_caller]
    pub fn says(&self, words: impl ToString) -> &Self {
        let words = words.to_string();
        assert!(mentions(&self.stderr, &words), "stderr lacks {words:?}");
        self
    }

    /// Its stdout holds `words`.
    #[track_caller]
    pub fn prints(&self, words: impl ToString) -> &Self {
        let words = words.to_string();
        assert!(mentions(&self.stdout, &words), "stdout lacks {words:?}");
        self
    }

    /// Its stdout is exactly these lines.
    #[track_caller]
    pub fn prints_lines(&self, lines: &[&str]) -> &Self {
        assert_eq!(self.stdout.lines().collect::<Vec<_>>(), lines);
        self
    }

    /// Neither its stdout nor its stderr holds `words`.
    #[track_caller]
    pub fn omits(&self, words: &str) -> &Self {
        let shown = mentions(&self.stdout, words) || mentions(&self.stderr, words);
        assert!(!shown, "the output holds {words:?}");
        self
    }

    /// Its stdout, as one JSON document.
    #[track_caller]
    pub fn json(&self) -> Value {
        parse_json(&self.stdout)
    }
}

/// Pids are small in a private world, so a number counts only where it stands alone.
fn mentions(output: &str, words: &str) -> bool {
    if words.bytes().all(|byte| byte.is_ascii_digit()) {
        let mut whole_words = output.split(|c: char| !c.is_alphanumeric());
        whole_words.any(|word| word == words)
    } else {
        output.contains(words)
    }
}

fn directory_of(job: usize) -> PathBuf {
    PathBuf::from(format!("/tmp/jobs/{job}"))
}

/// The latest commands and their output.
pub(crate) fn transcript() -> String {
    let started = JOBS_STARTED.load(Ordering::Relaxed);
    let describe = |job| {
        let [script, stdout, stderr] =
            ["script", "stdout", "stderr"].map(|name| excerpt(&directory_of(job).join(name)));
        format!("--- $ {script}\n{stdout}{stderr}")
    };
    (started.saturating_sub(5)..started).map(describe).collect()
}

/// The end of a file, short enough to show.
pub(crate) fn excerpt(path: &Path) -> String {
    let bytes = fs::read(path).unwrap_or_default();
    String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(2000)..]).into_owned()
}
