//! `up`, and the commands that act on a run that is up.

use neo_harness_specs::*;

use crate::common::*;

const WORKER: &str = "--start 'exec fixture worker' --name worker --ready text:up";

/// Brings `api` and `worker` up, and kills the worker.
fn stack_with_a_dead_worker() {
    detach(&format!("{API} {WORKER}"));
    send(up("worker"), SIGKILL);
    wait_until("status to show it", || named(&runs("")[0]["services"], "worker")["alive"] == false);
}

#[test]
fn up_returns_once_ready_and_down_once_everything_is_gone() {
    world!();
    let service = "--start 'exec fixture api sleep=100 listen hold sleep=200' --port 3000";
    harness(format!("up {service}")).exits(0).says("6h");
    shell("curl -fs localhost:3000").exits(0);
    harness("down").exits(0);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn up_holds_none_of_the_callers_descriptors() {
    world!();
    shell(format!("neo-harness up {API} 2>&1 7>&1 0>&1 | cat")).exits(0);
    assert_untouched("api");
}

#[test]
fn up_outlives_its_callers_group_and_terminal() {
    world!();
    let mut terminal = Terminal::running(&format!("neo-harness up {API}"));
    terminal.shows(PROMPT);
    let bash = terminal.shell;
    drop(terminal);
    wait_until("the shell to end", || !is_alive(bash));
    shell(format!("neo-harness up {WORKER}; kill -9 0")).dies_of(SIGKILL);
    assert!(runs("").iter().map(|run| &run["state"]).eq(["live", "live"].iter()));
    assert_untouched("api");
    assert_untouched("worker");
}

#[test]
fn output_of_up_and_env_is_safe_to_eval() {
    world!();
    let value = "it's $(touch injected) `id` \"q\" \\";
    write("handover", format!("ODD={value}\n"));
    let step = "--start 'cat handover >> $NEO_HARNESS_ENV' --oneshot";
    for command in [&format!("up {step} {API}"), "env"] {
        let show = "printenv API_PORT ODD";
        let evaluated = shell(format!("eval \"$(neo-harness {command})\" && {show}")).exits(0);
        evaluated.prints_lines(&["3000", value]);
    }
    assert!(!exists("injected"));
}

#[test]
fn up_json_gives_the_run_and_its_variables_but_not_the_callers() {
    world!();
    let started = shell(format!("SECRET=hunter2 neo-harness up --json {API}")).exits(0);
    let document = started.omits("hunter2").json();
    assert_eq!(document["version"], 1);
    assert_eq!(document["env"]["API_PORT"], "3000");
    assert_eq!(document["env"]["NEO_HARNESS_RUN"], document["run"]);
}

#[test]
fn up_fails_as_run_does() {
    world!();
    let broken = "--start 'echo $((6 * 7)) errors' --name web --port 3001";
    let failed = harness(format!("up {API} {broken}")).exits(125);
    failed.prints_lines(&[]).says("web").says("42 errors");
    assert_interrupted_once("api");
    wait_until_all_gone();
    assert_nothing_left();
}

#[test]
fn up_that_is_interrupted_or_killed_before_it_is_ready_leaves_nothing() {
    world!();
    for signal in [SIGINT, SIGKILL] {
        let starting = harness(format!("up --start 'exec fixture {signal}' --port 3000"));
        up(signal.as_str());
        starting.end_with(signal);
        wait_until_all_gone();
    }
}

#[test]
fn up_that_someone_else_cancels_ends_as_its_report_says() {
    world!();
    for name in ["down", "signal"] {
        let starting =
            harness(format!("up --report report.json --start 'exec fixture {name}' --port 3000"));
        let launcher = anchor_of(up(name)).parent;
        match name {
            "down" => drop(harness("down").status()),
            _ => send(launcher, SIGTERM),
        }
        starting.dies_of(SIGTERM);
        assert_outcome("cancelled", 143);
        assert_nothing_left();
    }
}

#[test]
fn up_does_not_run_the_files_test() {
    world!();
    api_config("", "[test]\ncommand = 'fixture test'");
    detach("");
    harness("down").exits(0);
    assert!(!started("test"));
}

#[test]
fn status_describes_each_service() {
    world!();
    let id = detach(&format!("--lane backend {API}"));
    let run = &runs("")[0];
    let facts = ["id", "state", "root", "lane", "task", "parent"].map(|key| &run[key]);
    assert_eq!(json!(facts), json!([id, "live", CHECKOUT, "backend", null, null]));
    let (api, pid) = (&run["services"][0], up("api"));
    let facts = ["name", "pid", "pgid", "port", "alive", "spawn"].map(|key| &api[key]);
    let expected = json!(["api", pid, anchor_of(pid).pid, 3000, true, records()[0]["spawn"]]);
    assert_eq!(json!(facts), expected);
    harness("status").exits(0).prints(id).prints("api").prints(3000);
}

#[test]
fn status_covers_other_checkouts_only_with_all() {
    world!();
    shell(format!("{} neo-harness up {API}", in_checkout("/tmp/sibling"))).exits(0);
    assert_eq!(runs("").len(), 0);
    assert_eq!(runs("--all")[0]["root"], "/tmp/sibling");
}

#[test]
fn status_shows_an_abandoned_run_and_leaves_it_alone() {
    world!();
    abandon("api", API);
    assert_eq!(runs("")[0]["state"], "abandoned");
    assert_untouched("api");
}

#[test]
fn set_task_shows_in_status() {
    world!();
    detach(API);
    harness("set-task 'first'").exits(0);
    harness("set-task 'fix the \"login\"\nform'").exits(0);
    assert_eq!(runs("")[0]["task"], "fix the \"login\"\nform");
    harness("status").exits(0).prints("login");
}

#[test]
fn logs_shows_one_service_or_all() {
    world!();
    detach(&format!("{API} --ready text:up {WORKER}"));
    harness("logs api").exits(0).prints("api is up").omits("worker");
    harness("logs").exits(0).prints("api is up").prints("worker is up");
    harness("logs nobody").exits(125).says("nobody");
}

#[test]
fn logs_follows_until_the_run_ends() {
    world!();
    detach("--start 'exec fixture api await=go hold spew=3'");
    let following = harness("logs -f");
    cue("go");
    following.shows("api is up");
    harness("down").exits(0);
    following.exits(0).prints("xxx");
}

#[test]
fn dead_service_leaves_the_rest_up_and_every_command_says_so() {
    world!();
    stack_with_a_dead_worker();
    harness("check 2>&1").exits(1).prints("worker");
    harness(format!("exec {PASSING_TEST}")).exits(125).says("worker");
    assert!(!started("test"));
    assert_untouched("api");
    harness("down").exits(125).says("worker");
    assert_nothing_left();
}

#[test]
fn several_stacks_may_be_up_in_one_checkout() {
    world!();
    let (first, _second) = (detach(API), detach(WORKER));
    harness(format!("down --run {first}")).exits(0);
    assert_interrupted_once("api");
    assert_untouched("worker");
}

#[test]
fn forgotten_stack_ends_after_its_ttl() {
    world!();
    detach("--ttl 1s --start 'exec sleep 600'");
    wait_until_all_gone();
    assert_nothing_left();
}

#[test]
fn stack_ends_when_its_owner_exits() {
    world!();
    let owner = bystander("owner", "");
    detach(&format!("--owner-pid {owner} {API}"));
    assert_untouched("api");
    assert_untouched("owner");
    send(owner, SIGKILL);
    wait_until_all_gone();
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn owner_that_is_already_gone_is_refused() {
    world!();
    harness(format!("up --owner-pid 4000000 {API}")).exits(125).says(4_000_000);
    assert!(!started("api"));
}

#[test]
fn sweep_treats_a_detached_run_as_live() {
    world!();
    detach(API);
    assert_eq!(sweep_verdicts("--all"), ["live"]);
    assert_untouched("api");
}

#[test]
fn detached_launcher_that_is_killed_leaves_nothing() {
    world!();
    detach(API);
    send(anchor_of(up("api")).parent, SIGKILL);
    wait_until_all_gone();
    assert_interrupted_once("api");
}

/// Such a process passes nothing on, so what a service has just done would go unheard.
#[test]
fn exec_does_not_pass_while_a_killed_launcher_or_anchor_is_slow_to_die() {
    world!();
    for (name, is_launcher) in [("api", true), ("db", false)] {
        detach(&format!("--start 'exec fixture {name} stubborn' --ready text:up --grace 50ms"));
        let anchor = anchor_of(up(name));
        let victim = if is_launcher { anchor.parent } else { anchor.pid };
        let exec = harness(format!("exec -- fixture {name}-test up await={name}-killed exit=0"));
        up(&format!("{name}-test"));
        // A tracer that is suspended holds it in its exit.
        let mut tracer = shell(format!("exec strace -o /dev/null -e trace=none -p {victim}"));
        let status = format!("/proc/{victim}/status");
        wait_until("the tracer", || !read(&status).contains("TracerPid:\t0\n"));
        freeze(tracer.pid());
        send(victim, SIGKILL);
        cue(&format!("{name}-killed"));
        exec.exits(125).says("during the test");
        assert!(tracer.is_running());
        tracer.end_with(SIGKILL);
        harness("down").exits(125);
        wait_until_all_gone();
    }
}

#[test]
fn detached_run_writes_its_report_when_it_goes_down() {
    world!();
    detach(&format!("--report report.json {API}"));
    harness("down").exits(0);
    assert_outcome("passed", 0);
}

#[test]
fn racing_downs_stop_the_stack_once_and_each_waits_for_its_end() {
    world!();
    detach("--start 'exec fixture api hold await=go' --ready text:up --grace 10m");
    let first = harness("down");
    noted("api SIGINT");
    let mut second = harness("down");
    let_pass(300);
    assert!(second.is_running());
    cue("go");
    first.exits(0);
    second.status();
    assert_order(&["api SIGINT", "api exits"]);
    assert_interrupted_once("api");
}

#[test]
fn down_names_a_suspended_launcher_instead_of_waiting_for_ever() {
    world!();
    detach(API);
    let launcher = anchor_of(up("api")).parent;
    send(launcher, SIGSTOP);
    harness("down").exits(125).says(launcher);
    send(launcher, SIGCONT);
    wait_until_all_gone();
    assert_nothing_left();
}

#[test]
fn down_names_the_suspects_of_a_run_that_crashes_while_it_stops() {
    world!();
    // The limit leaves no room for a mark.
    shell(format!("prlimit --locks=1000 neo-harness up --grace 10m {STUBBORN_API}")).exits(0);
    let api = up("api");
    let anchor = anchor_of(api);
    let down = harness("down");
    noted("api SIGINT");
    // Awake, it could still prove the dying anchor, and would wait out the grace period.
    freeze(down.pid());
    kill_together(&[anchor.parent, anchor.pid]);
    down.signal(SIGCONT);
    down.exits(125).says("was killed").says(format!("[{api}] may be left"));
    assert_only_left(&[api]);
}

/// `api` is forced, and leaves a spared `GradleDaemon`.
fn config_with_a_spared_daemon() {
    let command = "setsid -f fixture GradleDaemon >/dev/null; exec fixture api listen stubborn";
    let api = format!("[services.api]\ncommand = '{command}'\nport = 3000");
    config(&format!("spare = ['fixture GradleDaemon']\ngrace = '50ms'\n{api}"));
}

#[test]
fn down_names_what_was_forced_and_spared() {
    world!();
    config_with_a_spared_daemon();
    detach("");
    let daemon = up("GradleDaemon");
    harness("down").exits(0).says("forced with SIGKILL").says(format!("pid {daemon} "));
    assert_only_left(&[daemon]);
}

#[test]
fn sweep_names_what_it_spares() {
    world!();
    config_with_a_spared_daemon();
    let daemon = abandon("GradleDaemon", "");
    assert_eq!(sweep("")[0]["spared"], json!([daemon]));
    assert_untouched("GradleDaemon");
}

#[test]
fn up_inside_a_run_names_its_own_id_for_down() {
    world!();
    harness(format!("run -- neo-harness up {API}")).exits(0).says("neo-harness down --run ");
}

#[test]
fn up_writes_its_reports_to_files_behind_descriptors() {
    world!();
    let reports = "--events /dev/fd/3 --report /dev/fd/4 --junit /proc/self/fd/7 --html /dev/fd/8";
    detach(&format!("{API} {reports} 3>events 4>report.json 7>junit.xml 8>page.html"));
    harness("down").exits(0);
    assert_eq!(read_json_lines("events").last().unwrap()["event"], "run_ended");
    assert_outcome("passed", 0);
    assert!(read("junit.xml").contains("<testsuites"));
    assert!(read("page.html").contains("content=neo-harness"));
}

#[test]
fn up_reads_env_files_behind_descriptors() {
    world!();
    write("all.env", "FIRST=one");
    config(
        "env_file = '/dev/fd/3'
[services.once]
command = 'echo $FIRST $SECOND >seen'
env_file = ['/dev/fd/4']
oneshot = true",
    );
    shell("echo SECOND=two | neo-harness up 3<all.env 4<&0").exits(0);
    assert_eq!(read("seen"), "one two\n");
    harness("down").exits(0);
}

#[test]
fn up_lets_go_of_a_pipe_behind_a_descriptor() {
    world!();
    let up = format!("neo-harness up {API} --events /dev/fd/3 --report /dev/fd/4 3>&1 4>&1");
    shell(format!("{up} | cat")).exits(0).prints("service_ready").says("/dev/fd/4 gets no report");
    harness("down").exits(0);
}

#[test]
fn report_to_a_descriptor_that_is_not_open_is_refused() {
    world!();
    for (command, flag) in [("up", "--events"), ("up", "--report"), ("run", "--junit")] {
        harness(format!("{command} {API} {flag} /dev/fd/4")).exits(125).says("not open");
    }
    assert!(!started("api"));
}

#[test]
fn down_gives_the_true_status_on_a_full_disk() {
    world!();
    for (count, has_death) in [(4, false), (10, false), (10, true)] {
        mount_tmpfs(STATE, "mode=700,size=1m");
        let service = |index| format!("--start 'exec sleep 600' --name s{index} ");
        detach(&(0..count).map(service).collect::<String>());
        if has_death {
            send(pid_in(&status_of("s3")["pid"]), SIGKILL);
            wait_for_service("s3", "died");
        }
        // With the journal's last page full, no later line fits.
        let journal = format!("$(echo {STATE}/run-*/journal.jsonl)");
        shell(format!("yes '' > {STATE}/filler; yes '' >> {journal}")).exits(1);
        // The space that the run frees as it ends must not come back either.
        shell(format!("ln {STATE}/run-*/* {STATE}; true")).exits(0);
        let down = harness("down").exits(if has_death { 125 } else { 0 });
        down.omits("launcher");
        assert_eq!(down.stderr.contains("s3"), has_death);
        assert_nothing_left();
    }
}
