//! The services and tests that the product is given to supervise.

use std::fs::{self, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{ExitStatusExt, parent_id};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::{getsid, setsid};

use crate::journal::{self, Event, tell};
use crate::orders::{self, Order, Sabotage};
use crate::part::{Ailment, Part, Shape};
use crate::sys;

/// The job's signal to a test: exit 0.
pub const PASS: Signal = Signal::SIGUSR1;
/// The job's signal to a test: exit with [`FAILED_TEST`].
pub const FAIL: Signal = Signal::SIGUSR2;
/// The job's signal to a test: run the commands that it has been given.
pub const ASK: Signal = Signal::SIGALRM;
/// The job's signal to a server: let the part's ailment set in.
pub const AIL: Signal = Signal::SIGPROF;
pub const FAILED_TEST: u8 = 7;
/// The start of a line that must fail the run.
pub const FORBIDDEN: &str = "panic:";

const BAD_STOP_STATUS: u8 = 66;
const STORM_FORKS: usize = 60;
const STORM_INTERVAL: Duration = Duration::from_micros(1500);

/// Plays the part on this process's command line.
pub fn play() -> Result<ExitCode> {
    SigSet::all().thread_block()?;
    sys::discard_zombies()?;
    let part = Part::of(&env::args().collect::<Vec<_>>()).context("an actor needs a part")?;
    let anchor = getsid(None)?.as_raw();
    let recorded = part.shape == Shape::Guest || is_recorded()?;
    tell(part, Event::Born { anchor, recorded })?;

    let journal = journal::path()?;
    let trial = journal.parent().context("the journal is in no directory")?;
    match orders::sabotage_of(trial, part) {
        Some(Sabotage::Exit) => return Ok(ExitCode::FAILURE),
        Some(Sabotage::Hang) => {
            return tell(part, Event::Hanging).and_then(|()| obey(part, trial, None));
        }
        None => {}
    }
    let serves = match part.shape {
        Shape::Plain | Shape::Storm => true,
        Shape::Retitled => retitle(part).map(|()| true)?,
        Shape::Brood => sys::fork()?.is_some() || setsid().map(|_| false)?,
        Shape::DoubleFork => !fork_twice()?,
        Shape::Watcher => sys::fork()?.is_none(),
        Shape::Daemon if fork_twice()? => true,
        Shape::Daemon | Shape::DiesEarly => return Ok(ExitCode::SUCCESS),
        Shape::Squatted => false,
        Shape::Guest => {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            if parent_id() == 1 {
                return Ok(ExitCode::FAILURE);
            }
            true
        }
    };
    // The note comes first, so that the job knows the server by the time that it is ready.
    tell(part, if serves { Event::Serving } else { Event::Lingering })?;
    let listener = (serves && part.service.is_some()).then(listen).transpose()?;
    obey(part, trial, listener.as_ref())
}

/// Sleeps for good. With every signal blocked, whatever is sent stays pending.
pub fn idle() -> ! {
    loop {
        thread::park();
    }
}

fn listen() -> Result<TcpListener> {
    say(&format!("starting, and no {FORBIDDEN} so far"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, env::var("PORT")?.parse()?))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// The anchor that reads the output may have been killed.
fn say(line: &str) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// Accepts connections until a signal comes.
fn next_signal(
    signals: &SignalFd,
    listener: Option<&TcpListener>,
    mut serve: impl FnMut(TcpStream),
) -> Result<siginfo> {
    let sources = [signals.as_fd()].into_iter().chain(listener.map(AsFd::as_fd));
    let mut polled: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    loop {
        poll(&mut polled, PollTimeout::NONE)?;
        if let Some(info) = signals.read_signal()? {
            return Ok(info);
        }
        if let Some(Ok((connection, _))) = listener.map(TcpListener::accept) {
            serve(connection);
        }
    }
}

fn answer(mut connection: &TcpStream, status: u16) {
    // A request that is left unread would make the close a reset.
    let lines = BufReader::new(connection).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).for_each(drop);
    let _ = write!(connection, "HTTP/1.1 {status} \r\nContent-Length: 0\r\n\r\n");
}

/// Whether this spawn's record was written before the program began.
fn is_recorded() -> Result<bool> {
    let record = format!("{}.json", env::var("NEO_HARNESS_SPAWN")?);
    let mut runs = fs::read_dir(env::var("NEO_HARNESS_STATE_DIR")?)?.flatten();
    Ok(runs.any(|run| run.path().join(&record).exists()))
}

/// Reports each signal, and acts on it as the part says.
fn obey(part: Part, trial: &Path, mut listener: Option<&TcpListener>) -> Result<ExitCode> {
    // A signal can be withdrawn between the poll and the read, as SIGCONT is by SIGSTOP.
    let signals = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK)?;
    let mut stop_status = ExitCode::SUCCESS;
    let mut storm_is_due = part.shape == Shape::Storm;
    let mut orders_taken = 0;
    let (mut ails, mut unanswered) = (false, Vec::new());
    loop {
        let info = next_signal(&signals, listener, |connection| match (part.ailment, ails) {
            (Some(Ailment::AnswersNothing), true) => unanswered.push(connection),
            (Some(Ailment::Answers500), true) => answer(&connection, 500),
            (Some(ailment), false) if ailment.needs_http() => answer(&connection, 200),
            _ => {}
        })?;
        let (signal, sender) = (info.ssi_signo, info.ssi_pid);
        match Signal::try_from(signal as i32)? {
            PASS if sender == 1 => return Ok(ExitCode::SUCCESS),
            FAIL if sender == 1 => return Ok(ExitCode::from(FAILED_TEST)),
            ASK if sender == 1 => {
                for order in orders::given(trial).iter().skip(orders_taken) {
                    orders_taken += 1;
                    run_in_background(part, order)?;
                }
            }
            AIL if sender == 1 => {
                match part.ailment {
                    Some(Ailment::AcceptsNothing) => listener = None,
                    Some(Ailment::ForbiddenLine) => say(&format!("{FORBIDDEN} on purpose")),
                    Some(Ailment::BadStopStatus) => stop_status = BAD_STOP_STATUS.into(),
                    Some(Ailment::CrashUnderWatcher) => say("Failed running 'server.js'"),
                    Some(Ailment::AnswersNothing | Ailment::Answers500) => ails = true,
                    Some(Ailment::Suspended) | None => {}
                }
                tell(part, Event::Ailing)?;
            }
            Signal::SIGCHLD => {}
            received => {
                tell(part, Event::Signalled { signal, sender })?;
                let asked_to_stop = matches!(received, Signal::SIGINT | Signal::SIGTERM);
                if asked_to_stop && !part.deaf {
                    return Ok(stop_status);
                }
                if asked_to_stop && std::mem::take(&mut storm_is_due) {
                    storm()?;
                }
            }
        }
    }
}

/// Forks a child that runs the command and tells how it ended.
fn run_in_background(part: Part, order: &Order) -> Result<()> {
    if sys::fork()?.is_some() {
        return Ok(());
    }
    sys::keep_zombies()?;
    // The command inherits the mask.
    SigSet::empty().thread_set_mask()?;
    let status = Command::new(&order.program).args(&order.arguments).status()?.into_raw();
    tell(part, Event::Answered { request: order.request, status })?;
    sys::quit(0)
}

fn storm() -> Result<()> {
    for _ in 0..STORM_FORKS {
        if sys::fork()?.is_none() {
            setsid()?;
            idle();
        }
        thread::sleep(STORM_INTERVAL);
    }
    Ok(())
}

/// Detaches a grandchild in the classic way, and says whether this process is that grandchild.
fn fork_twice() -> Result<bool> {
    if sys::fork()?.is_some() {
        return Ok(false);
    }
    setsid()?;
    if sys::fork()?.is_some() {
        sys::quit(0);
    }
    Ok(true)
}

/// Blanks the entry and the marker. The mode and the part stay, for the oracle to read.
fn retitle(part: Part) -> Result<()> {
    let kept = env::args().take(2).map(|argument| argument.len() + 1).sum::<usize>();
    let total = env::args().map(|argument| argument.len() + 1).sum::<usize>();
    let blanks = vec![0; total - kept - (part.argument().len() + 1)];
    let start = procfs::process::Process::myself()?.stat()?.arg_start;
    let start = start.context("the kernel does not say where argv is")?;
    let memory = OpenOptions::new().write(true).open("/proc/self/mem")?;
    Ok(memory.write_all_at(&blanks, start + kept as u64)?)
}
