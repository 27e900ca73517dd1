//! A service's standard streams. The anchor drains them itself, so a service's writes never fail
//! or block because of the launcher.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use super::fail_on::{FailOn, ForbiddenLine};
use super::interrupt::without_interrupt_traces;
use super::launcher::Launcher;
use super::log::Log;
use super::matcher::Matcher;
use super::protocol::Message;
use super::watcher::WatcherLines;
use crate::model::Capture;
use crate::sys;

const CHUNK: usize = 64 << 10;
/// For a service that prints much: a file system takes large writes faster. Larger pipes would soon
/// use up what the kernel allows one user.
const LARGE_CHUNK: usize = 256 << 10;
const PAGE: usize = 4096;
/// The most to which an unprivileged service can grow its pipe.
const LARGEST_PIPE: usize = 1 << 20;

pub struct Streams {
    /// Both ends stay open here: stdin never ends, and a stop command can write to the same log.
    stdin: Option<(OwnedFd, OwnedFd)>,
    reader: File,
    writer: OwnedFd,
    notify: Option<UnixDatagram>,
    pub notify_variable: Option<CString>,
    is_external: bool,
    log: Log,
    matcher: Matcher,
    /// `None` once it has found a line.
    fail_on: Option<FailOn>,
    /// What `fail_on` has yet to see of the output since the stop began.
    held_back: Option<Vec<u8>>,
    /// Until the stop, at which a watcher's programs are meant to end.
    watcher: Option<WatcherLines>,
    buffer: Vec<u8>,
    written_before_stop: Option<u64>,
    is_pipe_large: bool,
    was_notified: bool,
    has_log_failed: bool,
    has_new_output: bool,
    is_output_wanted: bool,
}

impl Streams {
    pub fn open(capture: &Capture, user: Option<u32>) -> io::Result<Self> {
        let (reader, writer) =
            if capture.tty { sys::open_output_terminal()? } else { sys::open_output_pipe()? };
        rustix::io::ioctl_fionbio(&reader, true)?;
        let stdin = capture.hold_stdin.then(rustix::pipe::pipe).transpose()?;
        // Only a pipe's owner can open it again, as /dev/stderr.
        if user.is_some() {
            for stream in stdin.iter().map(|(reader, _)| reader).chain([&writer]) {
                let _ = std::os::unix::fs::fchown(stream, user, None);
            }
        }
        let only_user = user.filter(|_| capture.is_external);
        let notify =
            capture.notify_socket.as_ref().map(|path| sys::bind_notify(Path::new(path), only_user));
        let (notify, address) = notify.transpose()?.unzip();
        let variable = |address: &Path| {
            CString::new([b"NOTIFY_SOCKET=", address.as_os_str().as_encoded_bytes()].concat())
        };
        Ok(Self {
            stdin,
            reader: reader.into(),
            writer,
            notify,
            notify_variable: address.as_deref().map(variable).transpose()?,
            is_external: capture.is_external,
            log: Log::new(capture),
            matcher: Matcher::new(&capture.patterns).map_err(io::Error::other)?,
            fail_on: FailOn::new(&capture.fail_on).map_err(io::Error::other)?,
            held_back: None,
            watcher: capture.is_long_running.then(WatcherLines::default),
            buffer: Vec::new(),
            written_before_stop: None,
            is_pipe_large: false,
            was_notified: false,
            has_log_failed: false,
            has_new_output: false,
            is_output_wanted: false,
        })
    }

    pub fn held_stdin(&self) -> Option<BorrowedFd<'_>> {
        self.stdin.as_ref().map(|(reader, _)| reader.as_fd())
    }

    pub fn output(&self) -> BorrowedFd<'_> {
        self.writer.as_fd()
    }

    /// Readable when `pump`, and when `take_notifications`, has work.
    pub fn sources(&self) -> [Option<BorrowedFd<'_>>; 2] {
        [Some(self.reader.as_fd()), self.notify.as_ref().map(AsFd::as_fd)]
    }

    /// Logs all that was written before the call. It takes no more than a pipe can hold, so that
    /// an endless writer cannot keep the anchor from its other work.
    pub fn pump(&mut self, launcher: &mut Launcher) {
        let mut moved = 0;
        let mut buffer = std::mem::take(&mut self.buffer);
        let chunk = if self.is_pipe_large { LARGE_CHUNK } else { CHUNK };
        // Copies between buffers that are a few bytes out of step are slow on some AMD processors.
        buffer.reserve(chunk + PAGE);
        let start = buffer.as_ptr().align_offset(PAGE);
        let space = &mut buffer.spare_capacity_mut()[start..start + chunk];
        while moved < LARGEST_PIPE
            && let Ok((output @ [_, ..], _)) = rustix::io::read(&self.reader, &mut *space)
        {
            self.take_in(output, launcher);
            moved += output.len();
        }
        self.buffer = buffer;
        if moved > CHUNK / 2 && !std::mem::replace(&mut self.is_pipe_large, true) {
            sys::grow_pipe(&self.reader, LARGE_CHUNK);
        }
        self.report_output(launcher);
    }

    /// Logs and searches output, wherever it has come from. The next `pump` reports it.
    pub fn take_in(&mut self, output: &[u8], launcher: &mut Launcher) {
        if let Err(cause) = self.log.write(output) {
            self.report_log_failure(&cause, launcher);
        }
        for (id, groups) in self.matcher.feed(output) {
            launcher.tell(&Message::Matched(id, groups));
        }
        for crash in self.watcher.iter_mut().flat_map(|watcher| watcher.feed(output)) {
            launcher.tell(&Message::WatcherCrash(crash));
        }
        match &mut self.held_back {
            Some(held) => held.extend_from_slice(output),
            None => self.search_for_forbidden_line(|fail_on| fail_on.feed(output), launcher),
        }
        if self.held_back.as_ref().is_some_and(|held| held.len() > LARGEST_PIPE) {
            self.search_held_back(launcher);
        }
        self.has_new_output |= !output.is_empty();
    }

    /// Call it once the tree is empty, and so no line can go on.
    pub fn pump_the_rest(&mut self, launcher: &mut Launcher) {
        self.pump(launcher);
        for (id, groups) in self.matcher.end() {
            launcher.tell(&Message::Matched(id, groups));
        }
    }

    fn search_held_back(&mut self, launcher: &mut Launcher) {
        let held = self.held_back.take().map(without_interrupt_traces).unwrap_or_default();
        self.search_for_forbidden_line(|fail_on| fail_on.feed(&held), launcher);
    }

    fn search_for_forbidden_line(
        &mut self,
        search: impl FnOnce(&mut FailOn) -> Option<ForbiddenLine>,
        launcher: &mut Launcher,
    ) {
        if let Some(ForbiddenLine { pattern, line }) = self.fail_on.as_mut().and_then(search) {
            self.fail_on = None;
            launcher.tell(&Message::ForbiddenLine { pattern, line });
        }
    }

    pub fn report_next_output(&mut self, launcher: &mut Launcher) {
        self.is_output_wanted = true;
        self.report_output(launcher);
    }

    fn report_output(&mut self, launcher: &mut Launcher) {
        if self.has_new_output && self.is_output_wanted {
            (self.has_new_output, self.is_output_wanted) = (false, false);
            launcher.tell(&Message::Output);
        }
    }

    /// A socket that nobody drains would block the service, so this goes on for the whole run.
    pub fn take_notifications(&mut self, launcher: &mut Launcher) {
        let mut datagram = [0; 4096];
        let receive = |socket| sys::receive_notification(socket, &mut datagram);
        let Some((length, sender)) = self.notify.as_ref().and_then(receive) else { return };
        let is_ready =
            datagram[..length].split(|&byte| byte == b'\n').any(|line| line == b"READY=1");
        if is_ready && !self.was_notified && (self.is_external || sender.is_descendant()) {
            self.was_notified = true;
            launcher.tell(&Message::Notified);
        }
    }

    pub fn mark_stop(&mut self, launcher: &mut Launcher) {
        self.pump(launcher);
        self.written_before_stop = Some(self.log.written());
        (self.watcher, self.held_back) = (None, self.fail_on.as_ref().map(|_| Vec::new()));
    }

    pub fn finish(&mut self, launcher: &mut Launcher) {
        self.pump(launcher);
        self.search_held_back(launcher);
        self.search_for_forbidden_line(FailOn::end_line, launcher);
        if let Some(while_stopping @ 1..) =
            self.written_before_stop.map(|before| self.log.written() - before)
        {
            launcher.tell(&Message::StopOutput(while_stopping));
        }
        if let Err(cause) = self.log.finish(launcher) {
            self.report_log_failure(&cause, launcher);
        }
    }

    fn report_log_failure(&mut self, cause: &io::Error, launcher: &mut Launcher) {
        if !std::mem::replace(&mut self.has_log_failed, true) {
            launcher.tell(&Message::LogFailed(cause.to_string()));
        }
    }
}
