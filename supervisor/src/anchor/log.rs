//! A service's log: its exact bytes, the newest 256 MiB of them.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use neo_harness_runstate::internal::store::{LOG_LIMIT, keep_newest};

use super::launcher::Launcher;
use super::protocol::Message;
use super::times::TimesWriter;
use crate::model::Capture;
use crate::sys;

const DISCARD_STEP: u64 = 16 << 20;
/// A freed start reads as NULs until the run ends. Other programs read a file in the user's
/// directory meanwhile, so there it is freed only to keep a runaway from filling the disk.
const WANTED_LIMIT: u64 = 4 * LOG_LIMIT;

pub struct Log {
    path: PathBuf,
    is_wanted: bool,
    times: TimesWriter,
    /// Opened at the first write, so that a silent service costs no file.
    file: Option<File>,
    /// What earlier starts of the service wrote.
    earlier: u64,
    written: u64,
    discarded: u64,
}

impl Log {
    pub fn new(capture: &Capture) -> Self {
        Self {
            path: capture.log.clone().into(),
            is_wanted: capture.is_log_wanted,
            times: TimesWriter::new(capture.times.clone().into()),
            file: None,
            earlier: 0,
            written: 0,
            discarded: 0,
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                if self.is_wanted {
                    sys::make_parent(&self.path)?;
                }
                // A FIFO that has taken the log's place must not block the anchor.
                let mut options = File::options();
                options.append(true).create(true).custom_flags(libc::O_NONBLOCK);
                let file = options.open(&self.path)?;
                self.earlier = file.metadata()?.len();
                self.file.insert(file)
            }
        };
        // The time goes first, so that a reader finds it. Output without one is still worth having.
        let _ = self.times.note(self.earlier + self.written);
        if let Err(cause) = file.write_all(bytes) {
            // Some of it may have been written, and later offsets must count that.
            self.written = file.metadata()?.len().saturating_sub(self.earlier).max(self.written);
            return Err(cause);
        }
        self.written += bytes.len() as u64;
        // Freeing the start in place lets a follower keep its offset. Where the file system cannot,
        // the log is still cut down in the end.
        let length = self.earlier + self.written;
        if length > self.discarded + LOG_LIMIT + DISCARD_STEP
            && (!self.is_wanted || length > WANTED_LIMIT)
        {
            self.discarded = length - LOG_LIMIT;
            let _ = sys::discard_start(file, self.discarded);
        }
        Ok(())
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    /// Cutting the log moves every offset in it, so that waits for the run's end.
    pub fn finish(&self, launcher: &mut Launcher) -> io::Result<()> {
        if let Some(file) = self.file.as_ref().filter(|_| self.is_wanted) {
            sys::restore_if_removed(file, &self.path)?;
        }
        if self.earlier + self.written > LOG_LIMIT {
            match launcher.exit {
                Some(_) => launcher.tell(&Message::LogOverLimit),
                None => keep_newest(&self.path, self.times.path(), LOG_LIMIT)?,
            }
        }
        Ok(())
    }
}
