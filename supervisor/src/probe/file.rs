//! The file probe.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::address::{ProbeResult, explain};

/// Tells a file from what was at its path before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp(u64, u64, i64, i64);

impl Stamp {
    fn of(path: &Path) -> io::Result<Self> {
        path.metadata().map(|it| Self(it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
    }
}

/// What has been seen at one path.
#[derive(Default)]
pub struct FileHistory {
    before_start: Option<Stamp>,
    /// With the time at which it was first seen.
    latest: Option<(Stamp, Instant)>,
}

impl FileHistory {
    /// What is at the path now will not count.
    pub fn before_start(path: &Path) -> Self {
        Self { before_start: Stamp::of(path).ok(), latest: None }
    }

    pub fn look(&mut self, path: &Path, stable: Duration) -> ProbeResult {
        let earlier = self.latest.take();
        let stamp = Stamp::of(path).map_err(|cause| explain(&cause))?;
        let unchanged = earlier.filter(|(earlier, _)| *earlier == stamp);
        let (_, since) = self.latest.insert(unchanged.unwrap_or((stamp, Instant::now())));
        if Some(stamp) == self.before_start {
            Err("is left from before the start".to_owned().into())
        } else if since.elapsed() < stable {
            Err(format!("has changed in the last {}", humantime::format_duration(stable)).into())
        } else {
            Ok(())
        }
    }
}
