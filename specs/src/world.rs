//! The private world that each spec runs in.
//!
//! A spec re-executes its test binary in new PID, network and mount namespaces. A wrong signal can
//! reach nothing outside, fixed ports and paths never collide, and the kernel ends whatever is left.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io, panic, thread};

use nix::mount::{MsFlags, mount};
use nix::unistd::geteuid;

use crate::{job, processes};

/// The spec's checkout and working directory.
pub const CHECKOUT: &str = "/tmp/checkout";
/// The state directory, as `NEO_HARNESS_STATE_DIR` names it.
pub const STATE: &str = "/tmp/state";
/// The file that every fixture appends its notes to.
pub(crate) const NOTES: &str = "/tmp/notes";

const BIN: &str = "/tmp/bin";
/// What `scripts/setup` has installed for the project.
const TOOLS: &str = "/tmp/tools";
const INSIDE: &str = "NEO_HARNESS_SPEC_INSIDE";
/// Nothing else is inherited, so a CI job's own variables cannot change a result.
const INHERITED: [&str; 4] = ["CONTAINER_TRIALS", "HOME", "RUST_BACKTRACE", "LLVM_PROFILE_FILE"];

/// Runs the rest of the spec in a private world. `world!(root)` is for specs that need other users,
/// and `world!(engine: "redis")` for those that need a container engine with these images.
#[macro_export]
macro_rules! world {
    () => {
        if !$crate::enter_world() {
            return;
        }
    };
    (root) => {
        if !$crate::root_or_skip() || !$crate::enter_world() {
            return;
        }
    };
    (engine: $images:expr) => {
        if !$crate::root_or_skip() || !$crate::enter_world_with_engine($images) {
            return;
        }
    };
}

/// The product under test: `$NEO_HARNESS_BIN`, else the one in the cargo profile directory.
pub fn product() -> PathBuf {
    env::var_os("NEO_HARNESS_BIN").map_or_else(|| built("neo-harness"), PathBuf::from)
}

fn built(name: &str) -> PathBuf {
    let mut directory = env::current_exe().expect("this executable has a path");
    directory.pop();
    if directory.ends_with("deps") {
        directory.pop();
    }
    directory.join(name)
}

fn spec_name() -> String {
    let current = thread::current();
    current.name().expect("libtest names it").to_owned()
}

/// Whether this is real root. If not, says that the spec is skipped, or fails it in CI.
#[doc(hidden)]
pub fn root_or_skip() -> bool {
    if geteuid().is_root() {
        return true;
    }
    let in_ci = env::var("CI").is_ok_and(|value| value == "true");
    assert!(!in_ci, "this spec needs root, and CI may not skip it");
    // Not `eprintln!`: libtest would hide it.
    let notice = format!("SKIPPED {}: it needs root\n", spec_name());
    io::stderr().write_all(notice.as_bytes()).unwrap();
    false
}

/// Inside the world, furnishes it and returns true. Outside, runs the spec inside and returns false.
#[doc(hidden)]
pub fn enter_world() -> bool {
    let inside = env::var_os(INSIDE).is_some();
    if inside {
        furnish();
    } else {
        let mut unshare = Command::new("unshare");
        if !geteuid().is_root() {
            unshare.args(["--user", "--map-root-user"]);
        }
        unshare.args(["--pid", "--net", "--fork", "--mount-proc", "--kill-child"]);
        run_inside(unshare, &spec_name());
    }
    inside
}

/// The same, with an engine of the world's own.
#[doc(hidden)]
pub fn enter_world_with_engine(images: &str) -> bool {
    let inside = env::var_os(INSIDE).is_some();
    if inside {
        furnish();
        let started = Command::new("start-engine").args(images.split(' ')).status().unwrap();
        assert!(started.success(), "the engine did not start; has scripts/setup been run?");
    } else {
        let enter = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/engine/enter");
        run_inside(Command::new(enter), &spec_name());
    }
    inside
}

fn run_inside(mut namespaces: Command, spec: &str) {
    let product = fs::canonicalize(product())
        .expect("no neo-harness binary: run `cargo build`, or set NEO_HARNESS_BIN");
    let output = namespaces
        .arg(built("fixture"))
        .arg("init")
        .arg(env::current_exe().unwrap())
        .args(["--exact", spec, "--nocapture"])
        .env_clear()
        .envs(env::vars_os().filter(|(key, _)| INHERITED.iter().any(|kept| key == kept)))
        .env("PATH", format!("{BIN}:{}:{TOOLS}/bin", env::var("PATH").unwrap()))
        .env(INSIDE, "1")
        .env("NEO_HARNESS_BIN", product)
        .env("NEO_HARNESS_STATE_DIR", STATE)
        .env("FIXTURE_NOTES", NOTES)
        .env("XDG_CACHE_HOME", "/tmp/cache")
        // Never the machine's own engine.
        .env("DOCKER_HOST", "unix:///tmp/no-engine.sock")
        .stdin(Stdio::null())
        .output()
        .expect("unshare, from util-linux, is installed");
    let passed = String::from_utf8_lossy(&output.stdout).contains(" 1 passed;");
    let account = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && passed, "{account}");
}

fn furnish() {
    let pid_one = processes::process(1).expect("there is a PID 1");
    assert_eq!(pid_one.name, "fixture", "this is not a private world");

    // Opened first, since they may be under the /tmp that is about to be covered.
    let programs = [
        ("neo-harness", product()),
        ("fixture", built("fixture")),
        ("library-host", built("library-host")),
    ]
    .map(|(name, path)| (name, File::open(path).unwrap()));
    let tools = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../target/tools"));
    mount_tmpfs("/tmp", "mode=1777");
    if let Ok(tools) = tools {
        fs::create_dir(TOOLS).unwrap();
        bind(&tools, Path::new(TOOLS));
    }
    fs::create_dir(BIN).unwrap();
    for (name, program) in programs {
        // A mount, not a link, so that other users can run it wherever it was built.
        let target = Path::new(BIN).join(name);
        File::create(&target).unwrap();
        bind(&program, &target);
    }
    let notes = File::create(NOTES).unwrap();
    notes.set_permissions(fs::Permissions::from_mode(0o666)).unwrap();
    fs::create_dir_all(Path::new(CHECKOUT).join(".git")).unwrap();
    env::set_current_dir(CHECKOUT).unwrap();
    explain_failures();
}

fn bind(source: &File, target: &Path) {
    let (source, none) = (format!("/proc/self/fd/{}", source.as_raw_fd()), None::<&str>);
    mount(Some(&*source), target, none, MsFlags::MS_BIND, none).unwrap();
}

/// Mounts an empty file system, with options such as `size=64k`.
pub fn mount_tmpfs(path: &str, options: &str) {
    fs::create_dir_all(path).unwrap();
    let tmpfs = Some("tmpfs");
    mount(tmpfs, path, tmpfs, MsFlags::empty(), Some(options)).unwrap();
}

/// The world vanishes with the spec, so a failure prints what there was to see.
fn explain_failures() {
    let report_panic = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        eprintln!("{}", job::transcript());
        eprintln!("--- notes\n{}", job::excerpt(Path::new(NOTES)));
        eprintln!("--- processes");
        for process in processes::living().iter().take(30) {
            eprintln!("{process:?}");
        }
    }));
}
