//! No signal without proof. Each bystander notes every signal, and each spec shows that the exact
//! identity is signalled.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use neo_harness_specs::*;

use crate::common::*;

/// Sweeps a record for each look-alike and one for the exact identity. Only that one is stopped.
#[track_caller]
fn only_the_exact_identity_is_signalled(look_alikes: &[&[&str]]) {
    let names: Vec<_> = (0..look_alikes.len()).map(|n| format!("near{n}")).collect();
    for (name, arguments) in names.iter().zip(look_alikes) {
        plant(record_for(bystander_with(name, "", arguments)));
    }
    let mismatches = vec!["mismatch"; names.len()];
    sweep_beside_the_exact_identity(&mismatches);
    names.iter().for_each(|name| assert_untouched(name));
}

/// Adds a record that is proven, and sweeps. The other records get these verdicts, and all are cleared.
#[track_caller]
fn sweep_beside_the_exact_identity(others: &[&str]) {
    plant(record_for(marked("exact", "")));
    assert_eq!(sweep_verdicts("--all"), [others, &["stopped"]].concat());
    assert_interrupted_once("exact");
    assert_eq!(records(), [] as [Value; 0]);
}

#[test]
fn same_entry_with_another_token_is_not_signalled() {
    world!();
    let one_digit_off = owner_argument(&TOKEN.replacen('0', "f", 1));
    let other_case = owner_argument(&TOKEN.to_uppercase());
    only_the_exact_identity_is_signalled(&[
        &[ENTRY, &one_digit_off],
        &[ENTRY, &other_case],
        &[ENTRY, &owner_argument("")],
        &[ENTRY],
    ]);
}

#[test]
fn same_token_with_another_checkouts_entry_is_not_signalled() {
    world!();
    let owner = owner_argument(TOKEN);
    only_the_exact_identity_is_signalled(&[
        &[&ENTRY.replace("checkout", "sibling"), &owner],
        &[&ENTRY.replace("/tmp/checkout/", ""), &owner],
        &[&ENTRY.replace("/daemons/", "/./daemons/"), &owner],
        &[&owner],
    ]);
}

#[test]
fn prefix_suffix_or_substring_of_the_entry_is_not_signalled() {
    world!();
    let owner = owner_argument(TOKEN);
    only_the_exact_identity_is_signalled(&[
        &[&format!("{ENTRY}.bak"), &owner],
        &[&format!("/mnt{ENTRY}"), &owner],
        &[&format!("--watch={ENTRY},other"), &owner],
        &[&ENTRY[..ENTRY.len() - 1], &owner],
        &[&ENTRY[4..], &owner],
    ]);
}

#[test]
fn prefix_suffix_or_substring_of_the_token_is_not_signalled() {
    world!();
    let owner = owner_argument(TOKEN);
    only_the_exact_identity_is_signalled(&[
        &[ENTRY, &format!("{owner}0")],
        &[ENTRY, &format!("-{owner}")],
        &[ENTRY, &owner_argument(&format!("0{TOKEN}"))],
        &[ENTRY, &owner_argument(&TOKEN[..31])],
        &[ENTRY, &owner_argument(&TOKEN[1..])],
        &[ENTRY, TOKEN],
    ]);
}

#[test]
fn marker_that_is_not_two_whole_adjacent_arguments_is_not_signalled() {
    world!();
    let owner = owner_argument(TOKEN);
    only_the_exact_identity_is_signalled(&[
        &[&format!("{ENTRY} {owner}")],
        &[&format!("{ENTRY}{owner}")],
        &[ENTRY, "--verbose", &owner],
        &[ENTRY, "", &owner],
        &[&owner, ENTRY],
    ]);
}

#[test]
fn marker_in_the_environment_is_not_signalled() {
    world!();
    let owner = owner_argument(TOKEN);
    let holder = shell(format!("exec env ENTRY={ENTRY} {ENTRY}= A={owner} fixture near"));
    plant(record_for(up("near")));
    sweep_beside_the_exact_identity(&["mismatch"]);
    assert_eq!(holder.pid(), up("near"));
    assert_untouched("near");
}

#[test]
fn arguments_are_compared_as_raw_bytes() {
    world!();
    let (invalid, owner) = (OsStr::from_bytes(b"/tmp/\xff"), owner_argument(TOKEN));
    let mut lossy = record_for(bystander_with("near", "", &[invalid, owner.as_ref()]));
    lossy["entry"] = invalid.to_string_lossy().into();
    plant(lossy);
    let arguments = [invalid, ENTRY.as_ref(), owner.as_ref()];
    plant(record_for(bystander_with("odd", "", &arguments)));
    assert_eq!(sweep_verdicts("--all"), ["mismatch", "stopped"]);
    assert_untouched("near");
    assert_interrupted_once("odd");
}

#[test]
fn marked_process_outside_the_recorded_group_proves_nothing() {
    world!();
    plant(record_for(bystander("near", "")));
    marked("elsewhere", "");
    sweep_beside_the_exact_identity(&["mismatch"]);
    assert_untouched("near");
    assert_untouched("elsewhere");
}

#[test]
fn marked_member_does_not_condemn_a_living_unmarked_leader() {
    world!();
    let owner = owner_argument(TOKEN);
    let _group = shell(format!("fixture member -- {ENTRY} {owner} & exec fixture leader"));
    up("member");
    plant(record_for(up("leader")));
    sweep_beside_the_exact_identity(&["mismatch"]);
    assert_untouched("leader");
    assert_untouched("member");
}

#[test]
fn recycled_pgid_running_the_same_program_is_not_signalled() {
    world!();
    let api = abandon("api", API);
    let anchor = anchor_of(api);
    kill_together(&[anchor.pid, api]);
    recycle(anchor.pid);
    let later_run = [CHECKOUT, &owner_argument(TOKEN)];
    assert_eq!(bystander_with("heir", "listen=3000", &later_run), anchor.pid);
    sweep_beside_the_exact_identity(&["mismatch"]);
    assert_untouched("heir");
}

#[test]
fn id_recycled_during_the_grace_period_is_not_signalled() {
    world!();
    let stale = marked("stale", "stubborn");
    plant(record_for(stale));
    let sweeper = harness("sweep --grace 1s");
    noted("stale SIGINT");
    freeze(sweeper.pid());
    send(stale, SIGKILL);
    recycle(stale);
    assert_eq!(bystander("heir", ""), stale);
    let_pass(1000);
    sweeper.signal(SIGCONT);
    sweeper.exits(0);
    assert_untouched("heir");
}

#[test]
fn id_recycled_while_a_signal_is_on_its_way_is_not_signalled() {
    world!();
    let stale = marked("stale", "");
    plant(record_for(stale));
    // The process ends at its SIGINT, while the SIGCONT that follows waits at the kernel's door.
    let calls = "kill,pidfd_send_signal";
    let slow = format!("strace -o /dev/null -e trace={calls} -e inject={calls}:delay_enter=300ms");
    let sweeper = shell(format!("exec {slow} neo-harness sweep"));
    noted("stale exits");
    recycle(stale);
    assert_eq!(bystander("heir", ""), stale);
    sweeper.exits(0);
    assert_untouched("heir");
}

#[test]
fn crash_in_one_checkout_spares_a_sibling_with_the_same_relative_entry() {
    world!();
    let sibling = in_checkout("/tmp/sibling");
    script("/tmp/sibling/bin/daemon", "fixture theirs; true");
    script("bin/daemon", "fixture ours; true");
    let _theirs = shell(format!("{sibling} exec neo-harness run --entry bin/daemon"));
    up("theirs");
    abandon("ours", "--entry bin/daemon");
    assert_eq!(sweep_verdicts("--all"), ["live", "stopped"]);
    assert_interrupted_once("ours");
    assert_untouched("theirs");
}

#[test]
fn second_run_and_sweep_leave_a_live_run_untouched() {
    world!();
    let live = run_in_progress(API);
    let before = records();
    harness("run --start 'fixture second listen' --port auto -- true").exits(0);
    assert_eq!(sweep_verdicts("--all"), ["live", "live"]);
    assert_eq!(records(), before);
    assert_untouched("api");
    assert_untouched("test");
    live.end_with(SIGTERM);
    assert_interrupted_once("api");
}

#[test]
fn run_whose_launcher_is_suspended_is_still_live() {
    world!();
    let live = run_in_progress(&format!("--on-crash leave {API}"));
    live.signal(SIGSTOP);
    assert_eq!(sweep_verdicts(""), ["live", "live"]);
    assert_untouched("api");
    live.end_with(SIGKILL);
    sweep("");
    assert_interrupted_once("api");
}

#[test]
fn daemons_recycled_first_group_id_is_not_signalled() {
    world!();
    let daemonize = "echo $$ > first; exec setsid -f fixture api listen await=moved";
    script("start", daemonize);
    let run = run_in_progress("--entry start --daemon --port 3000");
    let first_group = read("first").trim().parse().unwrap();
    recycle(first_group);
    assert_eq!(bystander("heir", ""), first_group);
    cue("moved");
    run.end_with(SIGTERM);
    assert_interrupted_once("api");
    assert_untouched("heir");
}

#[test]
fn launcher_that_loses_an_anchor_spares_a_child_that_it_inherited() {
    world!();
    let service = "--start 'fixture worker & fixture api listen stubborn' --name api --port 3000";
    let run = format!("neo-harness run --grace 500ms {service} -- fixture test");
    let run = shell(format!("fixture helper & exec {run}"));
    let [helper, ..] = ["helper", "worker", "test"].map(up);
    send(anchor_of(up("api")).pid, SIGKILL);
    run.exits(125).says("api");
    assert_untouched("helper");
    assert_only_left(&[helper]);
}

#[test]
fn launcher_spares_an_orphan_that_it_adopted_from_a_stranger() {
    world!();
    let helper = "(setsid fixture orphan & exec fixture helper await=test exit=0) &";
    let run = shell(format!("{helper} exec neo-harness run {API} -- fixture test"));
    let orphan = up("orphan");
    noted("helper exits");
    send(anchor_of(up("api")).pid, SIGKILL);
    run.exits(125);
    assert_untouched("orphan");
    assert_only_left(&[orphan]);
}

#[test]
fn teardown_spares_the_launchers_own_group() {
    world!();
    let run =
        format!("neo-harness run {API} --test 'fixture leak & fixture test await=leak exit=0'");
    shell(format!("fixture neighbour & {run}")).exits(0);
    assert_untouched("neighbour");
    assert_interrupted_once("api");
    assert_only_left(&[up("neighbour")]);
}

#[test]
fn sweep_never_stops_its_own_ancestor() {
    world!();
    let sweep_when_told = "fixture inner await=go exit=0; setsid -w neo-harness sweep --json";
    write("parent.sh", format!("{sweep_when_told} > swept.json; fixture after; true"));
    let parent = shell(format!("exec sh parent.sh {ENTRY} {}", owner_argument(TOKEN)));
    plant(record_for(parent.pid()));
    cue("go");
    assert_untouched("after");
    assert_eq!(read_json("swept.json")["records"][0]["verdict"], "live");
    assert_eq!(sweep_verdicts(""), ["stopped"]);
    assert_interrupted_once("after");
}
