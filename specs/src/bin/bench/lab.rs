//! The scratch checkout in which everything is measured.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tempfile::TempDir;

/// A test that does nothing.
pub const TRUE: &[&str] = &["/bin/true"];

/// A test that prints its run's id, then waits for the end of its input.
pub const HOLD: &[&str] = &["/bin/sh", "-c", "echo $NEO_HARNESS_RUN; exec cat"];

/// A temporary checkout with its own state directory and its own copy of the product.
pub struct Lab {
    dir: TempDir,
    /// `target/bench`: the compiled `floor` and `tiny-server`, and the chart.
    pub programs: PathBuf,
    /// Where the other tools are installed.
    pub peers: PathBuf,
}

impl Lab {
    pub fn new(harness: &Path, programs: PathBuf, peers: PathBuf) -> Result<Self> {
        // The usual soft limit, whatever the caller's is.
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, 1024, hard)?;

        let lab = Self { dir: TempDir::with_prefix("bench-")?, programs, peers };
        fs::create_dir(lab.path(".git"))?;
        fs::create_dir(lab.path("bin"))?;
        // Other users of the binary would share its pages, and flatter the memory figures.
        let copy = |from: &Path, to| {
            fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))
        };
        copy(harness, lab.binary())?;
        Ok(lab)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn binary(&self) -> PathBuf {
        self.path("bin/neo-harness")
    }

    pub fn server(&self) -> PathBuf {
        self.programs.join("tiny-server")
    }

    pub fn state(&self) -> PathBuf {
        self.path("state")
    }

    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        fs::write(self.path(name), text)?;
        Ok(self.path(name))
    }

    /// Any program, in the checkout, with no input and its output dropped.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        // As when it is installed. Otherwise each run makes a directory to put on its test's PATH.
        let mut path = std::env::var_os("PATH").unwrap_or_default();
        path.extend([":".as_ref(), self.path("bin").as_os_str()]);
        let mut command = Command::new(program);
        command
            .current_dir(&self.dir)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .env_remove("NEO_HARNESS_RUN")
            .env("PATH", path)
            .env("NEO_HARNESS_STATE_DIR", self.state());
        command
    }

    pub fn harness(&self, args: &[&str]) -> Command {
        let mut command = self.command(self.binary());
        command.args(args);
        command
    }

    /// `neo-harness run -q` on these services and this test. It replaces the last `smoke.toml`.
    pub fn run(&self, services: &str, test: &[&str]) -> Result<Command> {
        let config = format!("{services}[test]\ncommand = {test:?}\n");
        self.write("smoke.toml", &config)?;
        Ok(self.harness(&["run", "-q"]))
    }

    /// Config for `count` independent tiny servers.
    pub fn servers(&self, count: u16) -> String {
        let server = self.server();
        ports(count)
            .map(|port| {
                format!("[services.s{port}]\ncommand = [{server:?}, \"{port}\"]\nport = {port}\n")
            })
            .collect()
    }
}

/// Fixed ports are safe in the private network namespace, and every contender can be given them.
pub fn ports(count: u16) -> Range<u16> {
    7000..7000 + count
}

pub fn describe_machine() -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpuinfo
        .lines()
        .find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1))
        .unwrap_or(std::env::consts::ARCH);
    Ok(format!(
        "{} cores of {model}, Linux {}. Times are medians, with the quartiles in brackets.",
        std::thread::available_parallelism()?,
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
    ))
}
