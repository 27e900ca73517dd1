//! Stopping, starting, pausing and signalling the services of a `Stack`.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use neo_harness::{Error, Report, Service, Stack};
use neo_harness_specs::*;

use crate::{answers, api, server, sys};

const PATIENCE: Duration = Duration::from_secs(20);

fn stack_of(service: Service) -> Stack {
    Stack::builder().service(service).start().unwrap()
}

/// The pid of each start of a fixture, once it has come up `count` times.
fn pids(name: &str, count: usize) -> Vec<i32> {
    wait_for("the fixture is up", || {
        let notes = notes_of(name);
        let pids: Vec<_> =
            notes.iter().filter_map(|note| note.strip_prefix("up ")?.parse().ok()).collect();
        (pids.len() == count).then_some(pids)
    })
}

/// What `status` says of the first service.
fn state() -> String {
    text(&runs("")[0]["services"][0]["state"]).to_owned()
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(words), "no {words:?} in:\n{error}");
}

#[track_caller]
fn assert_passes(stack: Stack) -> Report {
    let report = stack.stop();
    assert!(report.passed(), "{:?}", report.errors);
    assert_nothing_left();
    report
}

#[track_caller]
fn assert_fails(stack: Stack, words: &str) {
    let report = stack.stop();
    assert_eq!(report.exit_code, 125);
    assert!(report.errors.concat().contains(words), "no {words:?} in {:?}", report.errors);
    assert_nothing_left();
}

#[test]
fn stopped_service_comes_back_on_its_port_and_its_dependent_is_left_alone() {
    world!();
    let stack = api().service(server("web").after("api")).start().unwrap();
    let (port, _) = (stack.port("api").unwrap(), up("api"));
    stack.stop_service("api").unwrap();
    assert_interrupted_once("api");
    assert_eq!((answers(port), &*state()), (false, "stopped"));

    stack.start_service("api").unwrap();
    assert_eq!((answers(port), &*state()), (true, "ready"));
    pids("api", 2);
    assert_eq!(stack.log("api").unwrap(), "api is up\napi is up\n");
    assert_untouched("web");
    let report = assert_passes(stack);
    assert_eq!(report.services.iter().map(|service| service.starts).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn killed_service_gets_no_stop_signal_and_fails_nothing() {
    world!();
    let stack = api().start().unwrap();
    let pid = up("api");
    stack.kill_service("api").unwrap();
    assert!(!is_alive(pid) && signals("api").is_empty());
    let service = &assert_passes(stack).services[0];
    assert_eq!((service.exit_code, service.forced), (Some(137), false));
}

#[test]
fn restart_has_a_new_process_and_token_and_start_changes_nothing() {
    world!();
    let stack = api().start().unwrap();
    let (first, token) = (up("api"), records()[0]["ownershipToken"].clone());
    stack.start_service("api").unwrap();
    assert_untouched("api");
    stack.restart_service("api").unwrap();
    assert!(!is_alive(first) && is_alive(pids("api", 2)[1]));
    assert_eq!(records().len(), 1);
    assert_ne!(records()[0]["ownershipToken"], token);
    assert_eq!(assert_passes(stack).services[0].starts, 2);
}

#[test]
fn pause_freezes_the_whole_tree_and_a_paused_service_still_stops_politely() {
    world!();
    let tree = "setsid -f fixture helper; exec fixture api listen";
    let stack = stack_of(Service::shell("api", tree).auto_port());
    let pids = [up("api"), up("helper")];
    let frozen = || pids.map(|pid| process(pid).unwrap().state == 'T');
    stack.pause("api").unwrap();
    assert_eq!((frozen(), &*state()), ([true; 2], "paused"));
    stack.resume("api").unwrap();
    assert_eq!((frozen(), &*state()), ([false; 2], "ready"));
    stack.pause("api").unwrap();
    assert!(!assert_passes(stack).services[0].forced);
    assert_interrupted_once("api");
}

#[test]
fn signal_reaches_the_program_alone() {
    world!();
    let tree = "fixture worker & exec fixture api listen stubborn";
    let stack = stack_of(Service::shell("api", tree).auto_port());
    up("worker");
    stack.signal("api", "HUP").unwrap();
    noted("api SIGHUP");
    assert_untouched("worker");
    stack.kill_service("api").unwrap();
    assert_passes(stack);
}

#[test]
fn death_by_a_signal_fails_the_report_even_if_the_service_is_started_again() {
    world!();
    let stack = api().start().unwrap();
    stack.signal("api", "SIGKILL").unwrap();
    assert_says(stack.wait_for_log("api", "never", PATIENCE), "api has died");
    stack.start_service("api").unwrap();
    assert!(answers(stack.port("api").unwrap()));
    assert_fails(stack, "api died");
}

#[test]
fn death_between_calls_is_hidden_by_no_request() {
    world!();
    let requests =
        [Stack::start_service, Stack::stop_service, Stack::kill_service, Stack::restart_service];
    for (index, request) in requests.into_iter().enumerate() {
        let name = format!("api{index}");
        let stack = stack_of(server(&name));
        kill_together(&[up(&name)]);
        request(&stack, &name).unwrap();
        assert_eq!(
            answers(stack.port(&name).unwrap()),
            [true, false, false, true][index],
            "{name}"
        );
        assert_fails(stack, &format!("{name} died"));
    }
}

#[test]
fn failed_start_quotes_its_own_output_and_fails_the_report_unless_it_is_made_good() {
    world!();
    let with_failed_start = || {
        let command = "rm broken 2>/dev/null && echo no database && exit 3; echo fine; exec fixture api listen";
        let stack = stack_of(Service::shell("api", command).auto_port());
        write("broken", "");
        let error = stack.restart_service("api").unwrap_err().to_string();
        assert!(error.contains("api exited with status 3"), "{error}");
        assert!(error.contains("| no database") && !error.contains("| fine"), "{error}");
        stack
    };
    assert_fails(with_failed_start(), "api exited with status 3");
    for remedy in [Stack::start_service, Stack::stop_service] {
        let stack = with_failed_start();
        remedy(&stack, "api").unwrap();
        assert_passes(stack);
    }
}

#[test]
fn wait_for_log_reads_only_the_current_start() {
    world!();
    let command = "echo pid $$; exec fixture api listen await=go";
    let stack = stack_of(Service::shell("api", command).auto_port());
    let first = stack.wait_for_log("api", r"^pid \d+$", PATIENCE).unwrap();
    stack.restart_service("api").unwrap();
    assert_says(
        stack.wait_for_log("api", &format!("^{first}$"), Duration::from_millis(50)),
        "within 50ms",
    );
    thread::scope(|scope| {
        let waiter = scope.spawn(|| stack.wait_for_log("api", "is up", PATIENCE));
        cue("go");
        assert_eq!(waiter.join().unwrap().unwrap(), "api is up");
    });
    stack.stop_service("api").unwrap();
    assert_says(stack.wait_for_log("api", "never", PATIENCE), "api is stopped");
    assert_passes(stack);
}

#[test]
fn bad_requests_are_errors_that_change_nothing() {
    world!();
    let stack = api().service(server("extra").autostart(false)).start().unwrap();
    assert_says(stack.stop_service("aip"), "no service `aip`");
    assert_says(stack.wait_for_log("aip", "up", PATIENCE), "aip");
    assert_says(stack.wait_for_log("api", "(", PATIENCE), "unclosed group");
    assert_says(stack.signal("api", "SIGNOPE"), "SIGNOPE");
    assert_says(stack.pause("extra"), "not running");
    assert_says(stack.signal("extra", "HUP"), "not running");
    assert_untouched("api");
    assert_eq!(assert_passes(stack).services[1].starts, 0);
}

#[test]
fn service_without_autostart_has_its_port_and_starts_with_what_it_needs() {
    world!();
    let stack = Stack::builder()
        .service(server("db").autostart(false))
        .service(
            Service::command("seed", ["fixture", "seed", "exit=0"])
                .oneshot()
                .after("db")
                .autostart(false),
        )
        .service(server("web").after("seed").autostart(false))
        .start()
        .unwrap();
    let port = stack.port("web").unwrap();
    assert!(stack.env().any(|variable| variable == ("WEB_PORT", &port.to_string())));
    assert!(living().is_empty());
    stack.start_service("web").unwrap();
    assert!(answers(port));
    assert_order(&["db started", "seed exits", "web started"]);
    stack.start_service("seed").unwrap();
    let starts: Vec<_> =
        assert_passes(stack).services.iter().map(|service| service.starts).collect();
    assert_eq!(starts, [1, 2, 1]);
}

#[test]
fn may_exit_allows_status_0_and_no_other() {
    world!();
    let after_exit = |name: &str, status: &str| {
        let steps = ["fixture", name, "listen", "up", &format!("await={name}-go"), status];
        let stack = stack_of(Service::command(name, steps).auto_port().may_exit());
        let pid = up(name);
        cue(&format!("{name}-go"));
        wait_until("it has exited", || !is_alive(pid));
        stack
    };
    assert_eq!(assert_passes(after_exit("clean", "exit=0")).services[0].exit_code, Some(0));
    assert_fails(after_exit("broken", "exit=3"), "broken exited with status 3");
}

#[test]
fn threads_that_control_the_same_services_take_turns() {
    world!();
    let stack = api().service(server("web")).start().unwrap();
    let together = Barrier::new(6);
    thread::scope(|scope| {
        for name in ["api", "web"].repeat(3) {
            scope.spawn(|| {
                together.wait();
                for _ in 0..5 {
                    stack.restart_service(name).unwrap();
                    stack.log(name).unwrap();
                }
            });
        }
    });
    assert_eq!(records().len(), 2);
    assert!(assert_passes(stack).services.iter().all(|service| service.starts == 16));
}

#[test]
fn hanging_start_holds_up_no_other_thread_and_a_stop_ends_it() {
    world!();
    let slow = Service::command("slow", ["fixture", "slow"]).auto_port().autostart(false);
    let stack = api().service(slow).start().unwrap();
    thread::scope(|scope| {
        let starter = scope.spawn(|| stack.start_service("slow"));
        up("slow");
        stack.restart_service("api").unwrap();
        assert_eq!(stack.wait_for_log("slow", "up", PATIENCE).unwrap(), "slow is up");
        stack.stop_service("slow").unwrap();
        assert_says(starter.join().unwrap(), "stopped by another request");
    });
    assert_passes(stack);
}

#[test]
fn start_right_after_a_fatal_signal_revives_the_service() {
    world!();
    let stack = api().start().unwrap();
    for _ in 0..20 {
        stack.signal("api", "SIGKILL").unwrap();
        stack.start_service("api").unwrap();
    }
    assert_eq!(stack.stop().services[0].starts, 21);
}

#[test]
fn start_revives_a_need_that_died_between_calls() {
    world!();
    let stack = api().service(server("web").after("api").autostart(false)).start().unwrap();
    kill_together(&[up("api")]);
    stack.start_service("web").unwrap();
    assert!(answers(stack.port("api").unwrap()));
    assert_fails(stack, "api died");
}

#[test]
fn killed_host_takes_a_paused_service_along() {
    world!();
    let host = sys::fork(|| {
        let stack = api().start().unwrap();
        up("api");
        stack.pause("api").unwrap();
        cue("paused");
        thread::park();
    });
    noted("paused up");
    kill_together(&[host]);
    wait_until_all_gone();
    assert_interrupted_once("api");
}

#[test]
fn restarts_cost_the_host_no_descriptor_and_leave_it_no_zombie() {
    world!();
    let stack = api().start().unwrap();
    let held = || {
        let children = names_in("/proc/self/task")
            .into_iter()
            .map(|task| read(format!("/proc/self/task/{task}/children")));
        (names_in("/proc/self/fd").len(), children.collect::<String>().split_whitespace().count())
    };
    stack.restart_service("api").unwrap();
    let before = held();
    (0..20).for_each(|_| stack.restart_service("api").unwrap());
    assert_eq!(held(), before);
    assert_passes(stack);
}

#[test]
fn fork_of_the_host_cannot_control_the_stack() {
    world!();
    let stack = api().start().unwrap();
    let fork = sys::fork(|| write("error", stack.stop_service("api").unwrap_err().to_string()));
    nix::sys::wait::waitpid(nix::unistd::Pid::from_raw(fork), None).unwrap();
    assert!(read("error").contains("this is a fork"));
    assert_untouched("api");
    assert_passes(stack);
}

#[test]
fn real_redis_comes_back_from_a_crash() {
    world!();
    let redis = Service::shell("redis", "redis-server --port $PORT --dir $NEO_HARNESS_TMP");
    let stack = stack_of(redis.auto_port());
    let port = stack.port("redis").unwrap();
    stack.kill_service("redis").unwrap();
    assert!(!answers(port));
    stack.start_service("redis").unwrap();
    stack.wait_for_log("redis", "Ready to accept", PATIENCE).unwrap();
    assert!(answers(port));
    assert_passes(stack);
}

#[test]
fn commands_refuse_a_librarys_stack() {
    world!();
    let stack = api().start().unwrap();
    for command in [
        "stop api",
        "start api",
        "restart api",
        "pause api",
        "resume api",
        "signal api HUP",
        "logs api --until up",
    ] {
        harness(command).exits(125).says("through the library").says("`Stack`");
    }
    assert_untouched("api");
    assert_passes(stack);
}

#[test]
fn stop_checks_that_services_still_serve_and_how_they_end() {
    world!();
    let deaf = || {
        Service::shell("api", "fixture api deaf")
            .auto_port()
            .live_timeout(Duration::from_millis(200))
    };
    assert_fails(stack_of(deaf()), "accepted no connection");
    assert_passes(stack_of(deaf().live("command:true").live_timeout(PATIENCE)));
    let noisy =
        || Service::shell("api", "trap : INT; fixture api; echo bye; exit 66").ready("text:is up");
    assert_fails(stack_of(noisy().fail_on("^bye$")), "fail_on");
    assert_fails(stack_of(noisy().stop_status([0])), "status 66");
}

#[test]
fn labelled_and_captured_ports_follow_the_latest_start() {
    world!();
    let command = "python3 -u -m http.server 0 --bind 127.0.0.1";
    let web = Service::shell("web", command).ready_capture(r"port (?<PORT>\d+)");
    let stack = stack_of(web.labelled_port("dns", "5353/udp"));
    assert_eq!(stack.labelled_port("web", "dns"), Some(5353));
    stack.restart_service("web").unwrap();
    std::net::TcpStream::connect(("127.0.0.1", stack.port("web").unwrap())).unwrap();
    assert_passes(stack);
}

#[test]
fn reset_puts_the_seeded_data_back() {
    world!();
    let seed = Service::shell("seed", "echo ada >$NEO_HARNESS_TMP/d/users").oneshot().after("api");
    let api = Service::shell("api", "fixture api listen").auto_port();
    let api = api.data("${NEO_HARNESS_TMP}/d", ["seed"], false);
    let stack = Stack::builder().service(api).service(seed).start().unwrap();
    let users = format!("{}/d/users", stack.env().find(|it| it.0 == "NEO_HARNESS_TMP").unwrap().1);
    write(&users, "");
    stack.reset("api").unwrap();
    assert_eq!(read(users), "ada\n");
    assert_passes(stack);
}
