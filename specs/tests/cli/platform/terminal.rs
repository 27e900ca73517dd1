//! At a real terminal, under a job-control shell.

use neo_harness_specs::*;

use crate::common::*;

/// Types `neo-harness run ARGUMENTS`, and waits until the fixture `test` is up.
fn typed_run(arguments: &str) -> Terminal {
    let terminal = Terminal::running(&format!("neo-harness run {arguments}"));
    up("test");
    terminal
}

#[test]
fn ctrl_c_reaches_each_child_once_and_the_next_command_does_not_run() {
    world!();
    let mut terminal = typed_run(&format!("{API} -- fixture test hold sleep=300 && touch next"));
    terminal.press(CTRL_C);
    terminal.shows(PROMPT);
    assert_eq!(terminal.last_status(), 130);
    assert!(!exists("next"));
    assert_interrupted_once("test");
    assert_interrupted_once("api");
    assert_only_left(&[terminal.shell]);
}

#[test]
fn ctrl_c_ends_a_script_even_if_the_test_traps_it_and_exits_0_at_once() {
    world!();
    write("ci.sh", format!("neo-harness run {API} -- fixture test\ntouch next"));
    let mut terminal = Terminal::running("bash ci.sh");
    up("test");
    terminal.press(CTRL_C);
    terminal.shows(PROMPT);
    assert!(!exists("next"));
    assert_only_left(&[terminal.shell]);
}

#[test]
fn second_ctrl_c_kills_at_once() {
    world!();
    let mut terminal = typed_run(&format!("--grace 10m {STUBBORN_API} -- fixture test stubborn"));
    terminal.press(CTRL_C);
    noted("test SIGINT");
    let_pass(500);
    terminal.press(CTRL_C);
    terminal.shows(PROMPT);
    assert_eq!(terminal.last_status(), 130);
    assert_only_left(&[terminal.shell]);
}

#[test]
fn closing_the_terminal_tears_everything_down() {
    world!();
    drop(typed_run(&format!("--stream --report report.json {API} -- fixture test")));
    wait_until_all_gone();
    assert_outcome("cancelled", 129);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn hang_ups_from_a_slow_shell_and_the_kernel_count_as_one_in_either_order() {
    world!();
    for (api, test, is_kernel_first) in [("api1", "test1", false), ("api2", "test2", true)] {
        let service = format!("--start 'fixture {api}' --ready text:up --grace 1m");
        let command =
            format!("neo-harness run {service} -- fixture {test} up await=go-{test} exit=0");
        let terminal = Terminal::running(&command);
        let launcher = anchor_of(up(test)).parent;
        // A killed shell says nothing itself, and then the kernel hangs up on its foreground job.
        let mut hang_ups = [(launcher, SIGHUP), (terminal.shell, SIGKILL)];
        hang_ups.rotate_left(usize::from(is_kernel_first));
        for (pid, signal) in hang_ups {
            send(pid, signal);
            // The time between the two is the subject.
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
        cue(&format!("go-{test}"));
        wait_until_all_gone();
        assert_interrupted_once(api);
    }
}

#[test]
fn ctrl_z_gives_the_prompt_back_and_fg_goes_on() {
    world!();
    let mut terminal = typed_run(&format!("{API} -- fixture test up await=go exit=7"));
    terminal.press(CTRL_Z);
    terminal.shows("Stopped");
    terminal.shows(PROMPT);
    wait_for_state(up("test"), 'T');
    cue("go");
    terminal.enter("fg");
    terminal.shows(PROMPT);
    assert_eq!(terminal.last_status(), 7);
    assert_only_left(&[terminal.shell]);
}

#[test]
fn test_that_prompts_gets_every_key_with_echo() {
    world!();
    script(
        "debugger",
        r#"printf '(db) '; read a; printf '(db) '; read b </dev/tty; echo "<$a,$b>""#,
    );
    let mut terminal = Terminal::running(&format!("neo-harness run {API} -- ./debugger"));
    for line in ["step", "continue"] {
        terminal.shows("(db) ");
        terminal.enter(line);
    }
    terminal.shows("<step,continue>");
    terminal.shows(PROMPT);
    assert_eq!(terminal.last_status(), 0);
}

#[test]
fn test_has_the_terminal_and_a_service_does_not() {
    world!();
    let service = "--start '! true </dev/tty' --oneshot";
    let test = "--test 'test -t 0 && test -t 1 && test -t 2'";
    let mut terminal = Terminal::running(&format!("neo-harness run {service} {test}"));
    terminal.shows(PROMPT);
    assert_eq!(terminal.last_status(), 0);
}

#[test]
fn timeout_at_a_terminal_stops_the_test_and_not_the_rest_of_the_pipeline() {
    world!();
    let test = "--test 'fixture child & fixture test await=child'";
    let mut terminal = typed_run(&format!("--timeout 1s {test} | fixture neighbour"));
    wait_until("the run to end", || run_directories().is_empty());
    assert_interrupted_once("test");
    assert_interrupted_once("child");
    assert_untouched("neighbour");
    terminal.press(CTRL_C);
    terminal.shows(PROMPT);
}

#[test]
fn launcher_killed_at_a_terminal_leaves_nothing() {
    world!();
    let terminal = typed_run(&format!("{API} -- fixture test"));
    send(anchor_of(up("api")).parent, SIGKILL);
    wait_until("only the shell", || living().len() == 1);
    assert!(is_alive(terminal.shell));
    assert_interrupted_once("test");
}

#[test]
fn live_line_says_what_a_service_waits_for() {
    world!();
    let service = "--start 'fixture api await=go listen' --name backend --port 3000";
    let probe = "--ready http://localhost:3000/health";
    let mut terminal = Terminal::running(&format!("neo-harness run {service} {probe} -- true"));
    terminal.shows("backend");
    terminal.shows("localhost:3000/health");
    cue("go");
    assert!(terminal.shows(PROMPT).contains("\x1b["));
}

#[test]
fn no_color_turns_colour_off() {
    world!();
    let is_coloured = |prefix: &str| {
        let line = format!("{prefix} neo-harness run --start false --port 3000 -- true");
        let shown = Terminal::running(&line).shows(PROMPT);
        let mut sequences = shown.split("\x1b[").skip(1);
        sequences.any(|rest| rest.trim_start_matches(|c: char| !c.is_alphabetic()).starts_with('m'))
    };
    assert!(is_coloured(""));
    assert!(!is_coloured("NO_COLOR=1"));
    assert!(!is_coloured("FORCE_COLOR=0"));
}

#[test]
fn force_color_gives_colour_away_from_a_terminal() {
    world!();
    shell("FORCE_COLOR=1 neo-harness run -- true").exits(0).says("\x1b[");
    shell("FORCE_COLOR=1 neo-harness --help").exits(0).prints("\x1b[");
    for variables in ["FORCE_COLOR=", "FORCE_COLOR=0", "FORCE_COLOR=1 NO_COLOR=1"] {
        shell(format!("{variables} neo-harness run -- true")).exits(0).omits("\x1b[");
    }
}

#[test]
fn background_job_at_a_terminal_runs_to_its_end() {
    world!();
    let mut terminal =
        Terminal::running(&format!("neo-harness run {API} --test 'exit 7' & wait $!"));
    terminal.shows(PROMPT);
    assert_eq!(terminal.last_status(), 7);
    assert_only_left(&[terminal.shell]);
}

#[test]
fn terminal_gets_its_modes_back_when_the_test_is_killed() {
    world!();
    write("ci.sh", "neo-harness run --test 'stty -echo; kill -9 $$'\nstty -a >modes");
    Terminal::running("sh ci.sh").shows(PROMPT);
    assert!(read("modes").contains(" echo "), "{}", read("modes"));
}
