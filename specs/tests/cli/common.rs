//! Stacks and checks that several topics share.

use neo_harness_specs::*;

/// A polite server named `api`, on port 3000.
pub const API: &str = "--start 'exec fixture api listen' --name api --port 3000";
/// The same, but it outlasts every signal except SIGKILL.
pub const STUBBORN_API: &str = "--start 'exec fixture api listen stubborn' --name api --port 3000";
/// A test that passes at once, and notes that it ran.
pub const PASSING_TEST: &str = "-- fixture test up exit=0";

/// Starts a run whose test holds, and waits until the test is up.
#[track_caller]
pub fn run_in_progress(arguments: &str) -> Job {
    let run = harness(format!("run {arguments} -- fixture test"));
    up("test");
    run
}

/// The run fails with 125, and its test never runs.
#[track_caller]
pub fn fails_before_the_test(arguments: &str) -> Outcome {
    let outcome = harness(format!("run {arguments} {PASSING_TEST}")).exits(125);
    assert!(!started("test"), "the test ran");
    outcome
}

/// The run is refused with 125, and neither its test nor the fixture `api` is started.
#[track_caller]
pub fn refused(arguments: &str) -> Outcome {
    let outcome = fails_before_the_test(arguments);
    assert!(!started("api"), "a service was started");
    outcome
}

/// The run passes, and its test really ran.
#[track_caller]
pub fn passes(arguments: &str) -> Outcome {
    let before = notes_of("test").len();
    let outcome = harness(format!("run {arguments} {PASSING_TEST}")).exits(0);
    assert!(notes_of("test").len() > before, "the test never ran");
    outcome
}

/// Writes a smoke.toml: `top`, then a polite server `api` on port 3000, then `rest`.
pub fn api_config(top: &str, rest: &str) {
    let api = "[services.api]\ncommand = 'exec fixture api listen'\nport = 3000";
    config(&format!("{top}\n{api}\n{rest}\n"));
}

/// The item of a JSON array that has this name.
#[track_caller]
pub fn named<'a>(array: &'a Value, name: &str) -> &'a Value {
    let found = items(array).iter().find(|item| item["name"] == name);
    found.expect("an item with that name")
}

/// What `report.json` says of a service.
#[track_caller]
pub fn reported(service: &str) -> Value {
    named(&read_json("report.json")["services"], service).clone()
}

/// `report.json` has this outcome and exit status.
#[track_caller]
pub fn assert_outcome(outcome: &str, exit_code: i32) {
    let report = read_json("report.json");
    assert_eq!(report["outcome"], outcome, "{report}");
    assert_eq!(report["exitCode"], exit_code, "{report}");
}

/// Makes another checkout, and returns the shell text that enters it.
pub fn in_checkout(path: &str) -> String {
    std::fs::create_dir_all(format!("{path}/.git")).unwrap();
    format!("cd '{path}' &&")
}

/// A record for `pgid`, with one key changed.
pub fn record_with(pgid: i32, key: &str, value: impl Into<Value>) -> Value {
    let mut record = record_for(pgid);
    record[key] = value.into();
    record
}

/// Shell text for `neo-harness` where `pidfd_open` fails with this error, as under some seccomp profiles.
pub fn without_pidfd(error: &str) -> String {
    format!(
        "strace -fo /dev/null -e trace=pidfd_open -e inject=pidfd_open:error={error} neo-harness"
    )
}

/// Runs a script under each limit, from too tight to ample. Whatever the limit, there is no panic
/// and no leak.
#[track_caller]
pub fn holds_under_each_limit(limits: impl Iterator<Item = u32>, script: impl Fn(u32) -> String) {
    let mut statuses = Vec::new();
    for limit in limits {
        let mut run = shell(script(limit));
        let status = run.status();
        assert!(matches!(status.code(), Some(0 | 125 | 126)), "{status} at {limit}");
        run.output().omits("panicked");
        assert!(living().is_empty(), "a leak at {limit}");
        statuses.extend(status.code());
    }
    assert!(matches!(statuses[..], [125, .., 0]), "{statuses:?}");
}

/// The run fails because a service is still not ready when a short time is up.
#[track_caller]
pub fn never_ready(arguments: &str) {
    let run = harness(format!("run --ready-timeout 300ms {arguments} -- true"));
    run.exits(125).says("not ready").says("300ms");
}

/// What `status --json` says of a service of the only run.
#[track_caller]
pub fn status_of(service: &str) -> Value {
    named(&runs("")[0]["services"], service).clone()
}

/// `status --json` gives the service this state and this number of starts.
#[track_caller]
pub fn assert_state(service: &str, state: &str, starts: u32) {
    let status = status_of(service);
    assert_eq!((text(&status["state"]), &status["starts"]), (state, &json!(starts)), "{status}");
}

/// Waits until `status --json` gives the service this state.
#[track_caller]
pub fn wait_for_service(service: &str, state: &str) {
    wait_until(&format!("{service} to be {state}"), || status_of(service)["state"] == state);
}

/// Starts `run ARGUMENTS` with a shell script for its test, which fails if any command does.
pub fn run_script(arguments: &str, test: &str) -> Job {
    write("test.sh", test);
    harness(format!("run {arguments} -- sh -e test.sh"))
}

/// Shell text for `neo-harness` on a kernel that lacks the socket diag modules: a seccomp filter
/// refuses every netlink socket.
pub fn without_sock_diag() -> &'static str {
    let filter = format!(
        "import ctypes, os, struct, sys
load, equal, give = 0x20, 0x15, 0x06
steps = [(load, 0, 0, 0), (equal, 0, 3, {}), (load, 0, 0, 16), (equal, 0, 1, 16),
         (give, 0, 0, 0x50000 | 93), (give, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack('HP', len(steps), ctypes.addressof(code))) == 0
os.execvp('neo-harness', ['neo-harness', *sys.argv[1:]])",
        nix::libc::SYS_socket
    );
    write("/tmp/without_diag.py", filter);
    "python3 /tmp/without_diag.py"
}

/// Kills a launcher and all its anchors, so that none sees another go.
pub fn crash(mut launcher: Job) {
    let anchors = living().into_iter().filter(|it| it.parent == launcher.pid());
    let doomed: Vec<_> = [launcher.pid()].into_iter().chain(anchors.map(|it| it.pid)).collect();
    kill_together(&doomed);
    launcher.status();
}

/// A `neo-harness client`. Its stdin is a FIFO that stays open, as it does when a runner has forked.
pub struct Client {
    pub job: Job,
    pub stdin: String,
}

impl Client {
    pub fn spawn(name: &str, before: &str, arguments: &str) -> Self {
        let stdin = format!("/tmp/{name}.stdin");
        shell(format!("mkfifo {stdin}")).exits(0);
        Self {
            job: shell(format!("{before} exec neo-harness client {arguments} <>{stdin}")),
            stdin,
        }
    }

    pub fn event(&self, name: &str) -> Value {
        wait_for(&format!("the event {name}"), || {
            let stdout = self.job.output().stdout;
            let mut events = stdout.lines().filter_map(|line| line.parse::<Value>().ok());
            events.find(|event| event["event"] == name)
        })
    }

    pub fn end(self, word: &str, status: i32) -> Value {
        write(&self.stdin, format!("{word}\n"));
        self.ended(status)
    }

    pub fn ended(self, status: i32) -> Value {
        let ended = self.event("ended");
        assert_eq!(ended["ok"], status == 0, "{ended}");
        self.job.exits(status).omits("error:");
        ended
    }
}
