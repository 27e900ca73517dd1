//! One trial's directory and processes. As PID 1, the job starts, traces and reaps them all.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, setsid};

use crate::census::{self, Process, Role, Tag};
use crate::journal::{self, Journal};
use crate::sys;
use crate::tracer::Tracer;

/// How long anything may take before it counts as a hang.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// How often to look at what wakes nobody, such as the death of another's child.
pub const TICK: Duration = Duration::from_millis(3);

/// The programs that a trial runs.
pub struct Programs {
    pub product: PathBuf,
    pub library_host: PathBuf,
    pub campaign: PathBuf,
}

/// A process that the job started. Its pid would not do, since trials recycle those.
#[derive(Clone, Copy, Debug)]
pub struct Child(usize);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Exit {
    Code(i32),
    Signal(Signal),
}

pub const HARNESS_FAILURE: Exit = Exit::Code(125);

impl Exit {
    /// From the status that `wait` gives.
    pub fn from_raw(status: i32) -> Result<Self> {
        Ok(if libc::WIFEXITED(status) {
            Self::Code(libc::WEXITSTATUS(status))
        } else {
            Self::Signal(libc::WTERMSIG(status).try_into()?)
        })
    }
}

/// How a process comes to bear a chosen id.
#[derive(Clone, Copy)]
pub struct ForcedId {
    pub id: Pid,
    /// The bearer exits at once, and leaves a child in its group and session.
    pub leaderless: bool,
}

struct Started {
    pid: Pid,
    exit: Option<Exit>,
}

pub struct Stage<'a> {
    pub programs: &'a Programs,
    pub directory: PathBuf,
    pub journal: Journal,
    pub tracer: Tracer,
    children: Vec<Started>,
    child_events: SignalFd,
    began: Instant,
    history: String,
}

impl<'a> Stage<'a> {
    pub fn new(programs: &'a Programs, directory: &Path) -> Result<Self> {
        fs::create_dir(directory)?;
        let sigchld = SigSet::from(Signal::SIGCHLD);
        sigchld.thread_block()?;
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        Ok(Self {
            programs,
            directory: directory.to_owned(),
            journal: Journal::create(&directory.join("journal"))?,
            tracer: Tracer::default(),
            children: Vec::new(),
            child_events: SignalFd::with_flags(&sigchld, flags)?,
            began: Instant::now(),
            history: String::new(),
        })
    }

    pub fn state(&self) -> PathBuf {
        self.directory.join("state")
    }

    /// A command with the trial's environment and nothing else.
    pub fn command(&self, program: &Path, directory: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(directory).stdin(Stdio::null()).env_clear();
        command.env("PATH", "/usr/bin:/bin");
        command.env("NEO_HARNESS_STATE_DIR", self.state());
        command.env(journal::VARIABLE, self.directory.join("journal"));
        command
    }

    pub fn product(&self, directory: &Path, arguments: &[&str]) -> Command {
        let mut command = self.command(&self.programs.product, directory);
        command.args(arguments);
        command
    }

    /// Starts a command in a session of its own, and returns once it has been executed.
    pub fn start(&mut self, command: Command, tag: Tag) -> Result<Child> {
        self.launch(command, tag, None, SigSet::empty())?.context("no id was free")
    }

    /// Like `start`, with every signal blocked and a chosen id. Nothing if that id is in use.
    pub fn start_as(&mut self, command: Command, tag: Tag, id: ForcedId) -> Result<Option<Child>> {
        self.launch(command, tag, Some(id), SigSet::all())
    }

    /// Like `start`, with every signal blocked.
    pub fn start_deaf(&mut self, command: Command, tag: Tag) -> Result<Child> {
        self.launch(command, tag, None, SigSet::all())?.context("no id was free")
    }

    fn launch(
        &mut self,
        mut command: Command,
        tag: Tag,
        forced: Option<ForcedId>,
        blocked: SigSet,
    ) -> Result<Option<Child>> {
        let child = Child(self.children.len());
        command.stdout(File::create(self.output_path(child, "out"))?);
        command.stderr(File::create(self.output_path(child, "err"))?);
        let (mut gate, childs_gate) = UnixStream::pair()?;
        let pid = match forced.map_or_else(sys::fork, |forced| sys::fork_as(forced.id)) {
            Err(Errno::EEXIST) => return Ok(None),
            forked => forked?,
        };
        let Some(pid) = pid else {
            let Err(error) = become_child(command, tag, forced, blocked, &childs_gate);
            let _ = write!(&childs_gate, "{error:#}");
            sys::quit(127);
        };
        drop(childs_gate);
        self.children.push(Started { pid, exit: None });
        let arguments: Vec<_> = command.get_args().collect();
        self.log(format!("start #{} as {pid}, {tag:?}: {arguments:?}", child.0));

        // The tracer goes by the tag, so the child must bear it first.
        gate.read_exact(&mut [0])?;
        self.tracer.follow(pid, tag);
        gate.write_all(&[0])?;
        // A traced child stops on its way to the exec, which closes its end of the gate.
        let deadline = Instant::now() + PATIENCE;
        while !self.wait_for_event(PATIENCE, Some(&gate))? {
            ensure!(Instant::now() < deadline, "hang: {pid} never reached its exec");
        }
        let mut error = String::new();
        gate.read_to_string(&mut error)?;
        ensure!(error.is_empty(), "cannot run {:?}: {error}", command.get_program());
        Ok(Some(child))
    }

    pub fn pid(&self, child: Child) -> Pid {
        self.children[child.0].pid
    }

    pub fn exit(&self, child: Child) -> Option<Exit> {
        self.children[child.0].exit
    }

    fn output_path(&self, child: Child, stream: &str) -> PathBuf {
        self.directory.join(format!("{}.{stream}", child.0))
    }

    pub fn stdout(&self, child: Child) -> Result<String> {
        Ok(fs::read_to_string(self.output_path(child, "out"))?)
    }

    pub fn stderr(&self, child: Child) -> Result<String> {
        Ok(fs::read_to_string(self.output_path(child, "err"))?)
    }

    pub fn children(&self) -> impl Iterator<Item = Child> + use<> {
        (0..self.children.len()).map(Child)
    }

    pub fn send(&mut self, pid: Pid, signal: Signal) {
        self.log(format!("send {signal} to {pid}"));
        sys::send(pid, signal);
    }

    /// Waits up to `limit` for anything to happen, and takes in all that has.
    pub fn pump(&mut self, limit: Duration) -> Result<()> {
        self.wait_for_event(limit, None).map(drop)
    }

    /// Pumps, and says whether `gate` can be read.
    fn wait_for_event(&mut self, limit: Duration, gate: Option<&UnixStream>) -> Result<bool> {
        let sources = [self.child_events.as_fd(), self.journal.as_fd()];
        let sources = sources.into_iter().chain(gate.map(AsFd::as_fd));
        let mut polled: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        ppoll(&mut polled, Some(limit.into()), None)?;
        let gate_is_readable = polled.get(2).and_then(PollFd::any) == Some(true);

        self.child_events.read_signal()?;
        loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::__WALL)) {
                Ok(WaitStatus::StillAlive) | Err(Errno::ECHILD) => break,
                Ok(WaitStatus::Exited(pid, code)) => self.bury(pid, Exit::Code(code)),
                Ok(WaitStatus::Signaled(pid, signal, _)) => self.bury(pid, Exit::Signal(signal)),
                stop => self.tracer.on_stop(stop?),
            }
        }
        let known = self.journal.notes.len();
        self.journal.catch_up()?;
        for index in known..self.journal.notes.len() {
            let note = self.journal.notes[index];
            self.log(format!("{} says {:?} as {:?}", note.pid(), note.event, note.part));
        }
        Ok(gate_is_readable)
    }

    fn bury(&mut self, pid: Pid, exit: Exit) {
        let mut running = self.children.iter_mut().filter(|child| child.exit.is_none());
        if let Some(child) = running.find(|child| child.pid == pid) {
            child.exit = Some(exit);
        }
        self.log(format!("{pid} ended: {exit:?}"));
    }

    /// The living processes with this tag, at a moment when each one's role can be read.
    pub fn census(&mut self, tag: Tag) -> Result<Vec<Process>> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let processes = census::tagged(tag)?;
            if processes.iter().all(|process| process.role != Role::InTransit) {
                return Ok(processes);
            }
            ensure!(Instant::now() < deadline, "hang: no argv in {processes:?}");
            self.pump(TICK / 10)?;
        }
    }

    pub fn log(&mut self, line: String) {
        let milliseconds = self.began.elapsed().as_secs_f64() * 1000.0;
        let _ = writeln!(self.history, "{milliseconds:9.1} ms  {line}");
    }

    /// What happened, what was printed, and who is alive now.
    pub fn evidence(&self) -> Result<String> {
        let mut text = self.history.clone();
        for child in self.children() {
            for line in (self.stdout(child)? + &self.stderr(child)?).lines() {
                writeln!(text, "#{} | {line}", child.0)?;
            }
        }
        for process in census::ids_in("/proc")?.into_iter().skip(1).filter_map(Process::living) {
            writeln!(text, "alive: {process:?}")?;
        }
        Ok(text)
    }

    /// Ends every process of the trial, and removes its files.
    pub fn clear(self) -> Result<()> {
        sys::kill_everything();
        while waitpid(None, Some(WaitPidFlag::__WALL)) != Err(Errno::ECHILD) {}
        Ok(fs::remove_dir_all(&self.directory)?)
    }
}

fn become_child(
    mut command: Command,
    tag: Tag,
    forced: Option<ForcedId>,
    blocked: SigSet,
    mut gate: &UnixStream,
) -> Result<std::convert::Infallible> {
    setsid()?;
    tag.put_on_self()?;
    gate.write_all(&[0])?;
    gate.read_exact(&mut [0])?;
    if forced.is_some_and(|forced| forced.leaderless) && sys::fork()?.is_some() {
        sys::quit(0);
    }
    blocked.thread_set_mask()?;
    Err(command.exec().into())
}
