//! Ordinary users, and processes of other users. These specs need real root.

use neo_harness_specs::*;

use crate::common::*;

/// The user who runs the harness.
const USER: &str = "setpriv --reuid 1234 --regid 1234 --clear-groups";
/// Somebody else.
const OTHER: &str = "setpriv --reuid 5678 --regid 5678 --clear-groups";

/// Starts `neo-harness ARGUMENTS` as the ordinary user, who owns the checkout.
fn as_user(arguments: &str) -> Job {
    shell(format!("chown 1234 .; exec {USER} neo-harness {arguments}"))
}

/// Starts a run as the ordinary user, whose children may become somebody else, as under `sudo`.
fn as_sudoer(arguments: &str) -> Job {
    let may_switch = "--inh-caps +setuid,+setgid --ambient-caps +setuid,+setgid";
    shell(format!("chown 1234 .; exec {USER} {may_switch} neo-harness {arguments}"))
}

fn hide_other_users_processes() {
    shell("mount -o remount,hidepid=2 /proc").exits(0);
}

#[test]
fn ordinary_user_runs_crashes_and_sweeps() {
    world!(root);
    let run = as_user(&format!("run --on-crash leave {API}"));
    up("api");
    run.end_with(SIGKILL);
    as_user("run --start 'fixture web listen' --port 3000 -- curl -fs localhost:3000").exits(0);
    assert_interrupted_once("api");
    assert_nothing_left();
}

#[test]
fn temporary_directory_is_removed_even_with_read_only_parts() {
    world!(root);
    let test =
        "cd $NEO_HARNESS_TMP && mkdir -p cache/module && chmod 500 cache && chmod 0 cache/module";
    as_user(&format!("run --test '{test}'")).exits(0);
    assert_nothing_left();
}

#[test]
fn descendant_that_became_another_user_is_a_survivor_until_it_is_gone() {
    world!(root);
    let service = format!("--start '{OTHER} fixture other & exec fixture api await=other'");
    let run = as_sudoer(&format!(
        "run --grace 50ms --report report.json {service} --ready text:api -- true"
    ));
    let other = up("other");
    run.exits(125).says(other);
    assert_eq!(reported("s1")["survivors"], json!([other]));
    as_user("check 2>&1").exits(1).prints(other);
    let swept = as_user("sweep --json --grace 50ms").exits(125).json();
    assert_eq!(swept["records"][0]["survivors"], json!([other]));
    send(other, SIGKILL);
    wait_until_all_gone();
    as_user("sweep").exits(0);
    assert_nothing_left();
}

#[test]
fn listener_in_a_tree_that_cannot_be_read_passes_with_a_note() {
    world!(root);
    let server = format!("{OTHER} fixture api listen await=down exit=0");
    let service = format!("--start '{server}' --port 3000 --stop-command 'fixture down up exit=0'");
    as_sudoer(&format!("run {service} -- true")).exits(0).says(3000).says("cannot be read");
    assert_nothing_left();
}

#[test]
fn another_users_listener_is_no_pass() {
    world!(root);
    let run = as_user(&format!("run --start 'exec fixture api' --port 3000 {PASSING_TEST}"));
    up("api");
    bystander("squatter", "listen=3000");
    run.exits(125).says(3000);
    assert!(!started("test"));
}

#[test]
fn with_hidepid_a_user_still_runs_and_sweeps() {
    world!(root);
    hide_other_users_processes();
    as_user(&format!("run {API} -- true")).exits(0);
    let run = as_user("run --on-crash leave --start 'exec fixture old'");
    up("old");
    run.end_with(SIGKILL);
    as_user("sweep").exits(0);
    assert_interrupted_once("old");
    assert_nothing_left();
}

#[test]
fn process_that_hidepid_hides_is_unreadable_and_its_record_is_kept() {
    world!(root);
    let record = plant(record_for(marked("hidden", "")));
    shell(format!("chown -R 1234 {STATE}")).exits(0);
    hide_other_users_processes();
    let swept = as_user("sweep --json").exits(0).json();
    assert_eq!(swept["records"][0]["verdict"], "unreadable");
    assert!(exists(record));
    assert_untouched("hidden");
}

#[test]
fn descendant_that_hidepid_hides_is_still_no_pass() {
    world!(root);
    hide_other_users_processes();
    let service = format!("--start '{OTHER} fixture other & exec fixture api await=other'");
    as_sudoer(&format!("run --grace 50ms {service} --ready text:api -- true"))
        .exits(125)
        .says("s1");
}

#[test]
fn someone_elses_state_directory_is_refused_even_for_root() {
    world!(root);
    plant(record_for(marked("named", "")));
    shell(format!("chown -R 1234 {STATE}")).exits(0);
    refused(API).says(STATE);
    harness("sweep --all").exits(125).says(STATE);
    assert_untouched("named");
}

#[test]
fn no_other_user_can_control_a_run() {
    world!(root);
    shell(format!("install -d -m 755 -o 1234 {STATE}")).exits(0);
    let started = as_user(&format!("up --json {API}")).exits(0).json();
    let id = text(&started["run"]);
    for command in ["down", "env", "logs", "set-task theirs"] {
        shell(format!("{OTHER} neo-harness {command} --run {id}")).exits(125);
    }
    assert_eq!(mode(format!("{STATE}/run-{id}")), 0o700);
    assert_untouched("api");
    as_user("down").exits(0);
}

#[test]
fn any_limit_on_processes_gives_a_failure_or_a_pass_and_no_leak() {
    world!(root);
    // The limit counts a user's processes machine-wide, so this user is no other spec's.
    let user = "setpriv --reuid 4321 --regid 4321 --clear-groups";
    let run = "neo-harness run --ready-timeout 2s --start 'exec sleep 600' -- true";
    holds_under_each_limit((1..12).chain([200]), |limit| {
        format!("exec {user} prlimit --nproc={limit} {run}")
    });
}

#[test]
fn set_user_id_host_of_the_library_never_becomes_an_anchor() {
    world!(root);
    api_config("", "");
    shell("cp $(command -v library-host) host && chmod 4755 host").exits(0);
    // Only its own `main` prints the usage.
    shell(format!("{USER} bash -c 'exec -a nh-anchor ./host'")).exits(125).says("usage");
    shell(format!("{USER} ./host smoke.toml true")).exits(125).says("set-user-ID");
    assert!(!started("api"));
}
