//! An interactive shell on a real pseudo-terminal.

use std::fs::OpenOptions;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::thread;

use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};

use crate::wait::wait_for;

/// The shell's prompt.
pub const PROMPT: &str = "prompt> ";
/// The key that interrupts.
pub const CTRL_C: &str = "\x03";
/// The key that suspends.
pub const CTRL_Z: &str = "\x1a";

/// A terminal window with bash in it. Dropping it closes the window.
pub struct Terminal {
    master: PtyMaster,
    unread: String,
    /// The pid of the shell.
    pub shell: i32,
}

impl Terminal {
    /// Opens a terminal and types a command line at the first prompt.
    pub fn running(line: &str) -> Self {
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK;
        let master = posix_openpt(flags).unwrap();
        grantpt(&master).unwrap();
        unlockpt(&master).unwrap();
        let mut options = OpenOptions::new();
        options.read(true).write(true).custom_flags(libc::O_NOCTTY);
        let slave = || options.open(ptsname_r(&master).unwrap()).unwrap();
        let mut bash = Command::new("setsid")
            .args(["--ctty", "bash", "--norc", "--noediting", "-i"])
            .envs([("PS1", PROMPT), ("TERM", "xterm"), ("HISTFILE", "")])
            .stdin(slave())
            .stdout(slave())
            .stderr(slave())
            .spawn()
            .unwrap();
        let mut terminal = Self { master, unread: String::new(), shell: bash.id() as i32 };
        thread::spawn(move || bash.wait());
        terminal.shows(PROMPT);
        terminal.enter("stty rows 24 cols 200");
        terminal.shows(PROMPT);
        terminal.enter(line);
        terminal
    }

    /// Presses keys.
    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// Types a line and reads past its echo, so that the echo is not taken for output.
    #[track_caller]
    pub fn enter(&mut self, line: &str) {
        self.press(&format!("{line}\n"));
        self.shows(line);
    }

    /// Waits until `text` appears, and returns what came before it since the last call.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> String {
        let at = wait_for(&format!("{text:?} on the terminal"), || {
            let mut bytes = Vec::new();
            // It ends in `WouldBlock` once all that is there has been read.
            let _ = self.master.read_to_end(&mut bytes);
            let fresh = String::from_utf8_lossy(&bytes);
            eprint!("{}", fresh.replace('\x1b', "^["));
            self.unread.push_str(&fresh);
            self.unread.find(text)
        });
        let before = self.unread[..at].to_owned();
        self.unread.drain(..at + text.len());
        before
    }

    /// At a prompt, asks the shell for the last command's status.
    #[track_caller]
    pub fn last_status(&mut self) -> i32 {
        self.enter("echo status=$?");
        self.shows("status=");
        self.shows(PROMPT).trim().parse().unwrap()
    }
}
