//! Every child has an identity, and it is on record before the child runs.

use std::collections::HashSet;

use neo_harness_specs::*;

use crate::common::*;

/// The entry and token in a command line.
#[track_caller]
fn marker_of(argv: &[String]) -> (String, String) {
    let marker = argv.windows(2).find_map(|pair| {
        let token = pair[1].strip_prefix("--neo-harness-owner=")?;
        Some((pair[0].clone(), token.to_owned()))
    });
    marker.expect("a marker")
}

/// Runs an entry service, a command service and a test, and returns their anchors.
fn three_children() -> (Job, [Process; 3]) {
    script("bin/worker", "fixture worker; true");
    let run = run_in_progress(&format!("--entry bin/worker --ready text:up {API}"));
    (run, ["worker", "api", "test"].map(|name| anchor_of(up(name))))
}

#[test]
fn every_child_has_an_absolute_entry_and_its_own_token() {
    world!();
    let (_run, anchors) = three_children();
    let markers = anchors.map(|anchor| marker_of(&anchor.argv));
    let entries = markers.each_ref().map(|(entry, _)| entry.as_str());
    assert_eq!(entries, ["/tmp/checkout/bin/worker", CHECKOUT, CHECKOUT]);
    let tokens: HashSet<_> = markers.iter().map(|(_, token)| token).collect();
    assert_eq!(tokens.len(), 3);
    let is_128_bits =
        |token: &&String| token.len() == 32 && u128::from_str_radix(token, 16).is_ok();
    assert!(tokens.iter().all(is_128_bits), "{tokens:?}");
}

#[test]
fn run_state_holds_the_exact_pair_for_each_pgid() {
    world!();
    let (_run, anchors) = three_children();
    let records = records();
    assert_eq!(records.len(), 3);
    for anchor in anchors {
        let record = records.iter().find(|record| record["pgid"] == anchor.group);
        let (record, (entry, token)) = (record.unwrap(), marker_of(&anchor.argv));
        assert_eq!(record["version"], 1);
        assert_eq!(record["entry"], entry);
        assert_eq!(record["ownershipToken"], token);
    }
}

#[test]
fn entry_service_carries_the_marker_before_its_own_arguments() {
    world!();
    write("api.sh", "fixture api; true");
    config("[services.api]\nentry = 'api.sh'\ninterpreter = ['sh', '-e']\nargs = ['-v', '']");
    let _run = run_in_progress("");
    let program = process(process(up("api")).unwrap().parent).unwrap();
    let (entry, token) = marker_of(&anchor_of(program.pid).argv);
    assert_eq!(entry, "/tmp/checkout/api.sh");
    let owner = owner_argument(&token);
    assert_eq!(program.argv[1..], ["-e", &entry, &owner, "-v", ""]);
}

#[test]
fn pass_owner_false_keeps_the_marker_off_the_program() {
    world!();
    script("step", r#"echo "$*" > arguments"#);
    config("[services.step]\nentry = 'step'\nargs = ['only']\npass_owner = false\noneshot = true");
    passes("");
    assert_eq!(read("arguments"), "only\n");
}

#[test]
fn token_is_new_for_every_spawn() {
    world!();
    write("step.sh", "echo $1 >> tokens");
    passes("--entry step.sh --interpreter sh --oneshot");
    passes("--entry step.sh --interpreter sh --oneshot");
    assert_eq!(read("tokens").lines().collect::<HashSet<_>>().len(), 2);
}

#[test]
fn entry_of_a_command_service_is_the_config_file() {
    world!();
    api_config("", "");
    let _run = run_in_progress("");
    let entries = ["api", "test"].map(|name| marker_of(&anchor_of(up(name)).argv).0);
    assert_eq!(entries, ["/tmp/checkout/smoke.toml"; 2]);
}

#[test]
fn symlinked_directories_in_an_entry_are_resolved() {
    world!();
    script("real/step", "echo $0 > /tmp/checkout/entry");
    shell("ln -s real link").exits(0);
    passes("--entry link/../link/step --oneshot");
    assert_eq!(read("entry"), "/tmp/checkout/real/step\n");
}

#[test]
fn checkout_is_the_nearest_directory_with_a_git_file_or_directory() {
    world!();
    write("worktree/.git", "gitdir: /elsewhere");
    write("worktree/deep/file", "");
    let _run = shell("cd worktree/deep && exec neo-harness run -- fixture test");
    let (entry, _) = marker_of(&anchor_of(up("test")).argv);
    assert_eq!(entry, "/tmp/checkout/worktree");
}

#[test]
fn anchor_leads_a_session_and_the_program_has_its_own_group() {
    world!();
    let run = run_in_progress(API);
    let (api, anchor) = (process(up("api")).unwrap(), anchor_of(up("api")));
    assert_eq!(anchor.argv[0], "nh-anchor");
    assert_eq!(anchor.parent, run.pid());
    assert_eq!([anchor.group, anchor.session, api.session], [anchor.pid; 3]);
    assert_eq!(api.group, api.pid);
}

#[test]
fn program_starts_with_default_signals_and_an_empty_mask() {
    world!();
    let odd = "env --ignore-signal=INT,QUIT,HUP,PIPE --block-signal=TERM,USR1";
    let test = "grep -e ^SigBlk -e ^SigIgn /proc/self/status";
    let run = shell(format!("{odd} neo-harness run -- {test}")).exits(0);
    let masks = run.stdout.lines().map(|line| &line[8..]);
    // The C library keeps the signals above 31 for itself.
    let standard = |mask| u64::from_str_radix(mask, 16).unwrap() & 0x7fff_ffff;
    assert_eq!(masks.map(standard).collect::<Vec<_>>(), [0, 0]);
}

#[test]
fn service_inherits_no_stray_descriptors() {
    world!();
    let _run = run_in_progress("--start 'exec fixture api' --ready text:up 7</dev/null");
    let descriptors = format!("/proc/{}/fd", up("api"));
    wait_until("only stdio", || names_in(&descriptors) == ["0", "1", "2"]);
}

#[test]
fn program_does_not_start_until_its_record_exists() {
    world!();
    script("step", r#"grep -q "${1#*=}" "$NEO_HARNESS_STATE_DIR"/run-*/*.json"#);
    let slow_disk = "strace -fo /dev/null -e trace=/rename -e inject=/rename:delay_enter=200ms";
    shell(format!("{slow_disk} neo-harness run --entry step --oneshot -- true")).exits(0);
}

#[test]
fn launcher_killed_at_any_write_of_state_leaves_nothing_unrecorded() {
    world!();
    for nth in 1..=3 {
        let crash = format!("-e trace=/rename -e inject=/rename:signal=KILL:when={nth}");
        let run = format!("neo-harness run --on-crash leave {API} -- true");
        shell(format!("exec strace -o /dev/null {crash} {run}")).dies_of(SIGKILL);
        sweep("");
        wait_until_all_gone();
    }
}

#[test]
fn clean_teardown_clears_run_state() {
    world!();
    passes(API);
    assert_eq!(names_in(STATE).iter().find(|name| name.contains('-')), None);
    assert_eq!(sweep(""), [] as [Value; 0]);
    assert_nothing_left();
}
