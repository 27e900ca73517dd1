//! Lanes, claims and `requires`.

use neo_harness_specs::*;

use crate::common::*;

/// Writes `NAME.toml`, with an idle service and this line as its second, and returns the flags to use it.
fn lane(name: &str, line: &str) -> String {
    let toml = format!("# {name}\n{line}\n[services.idle]\ncommand = 'exec sleep 600'");
    write(format!("{name}.toml"), toml);
    format!("-c {name}.toml --lane {name}")
}

fn owning(name: &str, claim: &str) -> String {
    lane(name, &format!("owns = ['{claim}']"))
}

#[test]
fn overlapping_claim_fails_at_once_naming_both_sides() {
    world!();
    let holder = detach(&owning("backend", "var/db/"));
    let run = refused(&owning("reports", "var/db/users.sqlite"));
    run.says(holder).says("backend.toml:2").says("var/db/");
    run.says("reports.toml:2").says("var/db/users.sqlite");
    assert_eq!(runs("").len(), 1);
}

#[test]
fn claims_overlap_by_whole_path_components() {
    world!();
    detach(&owning("holder", "var/db/**"));
    for claim in [
        "var/db",
        "var/db/",
        "var/**",
        "var/",
        "./var/db/a/b",
        "var/x/../db/a",
        "/tmp/checkout/var/db/a",
    ] {
        refused(&owning("other", claim)).says("holder");
    }
    for claim in ["var/db2/", "var/d", "var/db.bak", "db/**"] {
        passes(&owning("other", claim));
    }
}

#[test]
fn claim_through_a_symlinked_directory_overlaps_its_target() {
    world!();
    shell("mkdir data && ln -s data link").exits(0);
    detach(&owning("holder", "data/"));
    refused(&owning("other", "link/file")).says("holder");
}

#[test]
fn any_other_pattern_is_a_config_error() {
    world!();
    for pattern in ["*.db", "var/*/db", "var/**/db", "var/db?", "var/[ab]", "var/{a,b}", ""] {
        refused(&owning("lane", pattern)).says("lane.toml:2");
    }
}

#[test]
fn runs_that_declare_nothing_go_side_by_side() {
    world!();
    detach(&owning("holder", "./**"));
    passes(&lane("other", ""));
}

#[test]
fn of_racing_runs_exactly_one_wins() {
    world!();
    let flags: Vec<_> = (0..8).map(|n| owning(&format!("lane{n}"), "var/")).collect();
    let racers: Vec<_> = flags.iter().map(|flags| harness(format!("up {flags}"))).collect();
    let mut statuses: Vec<_> = racers.into_iter().flat_map(|mut up| up.status().code()).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [0, 125, 125, 125, 125, 125, 125, 125]);
}

#[test]
fn claim_and_lane_end_with_their_run_however_it_ends() {
    world!();
    let flags = owning("backend", "var/");
    run_in_progress(&flags).end_with(SIGKILL);
    passes(&flags);
    passes(&flags);
}

#[test]
fn two_live_runs_in_one_checkout_cannot_share_a_lane() {
    world!();
    let holder = detach(&lane("backend", ""));
    refused(&format!("--lane backend {API}")).says("backend").says(&holder);
    shell("NEO_HARNESS_LANE=backend neo-harness run -- true").exits(125).says(&holder);
    shell("NEO_HARNESS_LANE=backend neo-harness run --lane other -- true").exits(0);
}

#[test]
fn run_nested_in_a_lane_is_not_refused_for_inheriting_its_name() {
    world!();
    shell("NEO_HARNESS_LANE=backend neo-harness run -- neo-harness run -- true").exits(0);
}

#[test]
fn required_lane_must_be_live() {
    world!();
    let frontend = lane("frontend", "requires = ['backend']");
    refused(&frontend).says("backend");
    detach(&lane("backend", ""));
    passes(&frontend);
}

#[test]
fn directory_with_its_own_git_has_its_own_lanes_and_relative_claims() {
    world!();
    let (flags, inner) = (owning("backend", "var/"), in_checkout("worktree"));
    let needy = lane("frontend", "requires = ['backend']");
    shell("cp *.toml worktree").exits(0);
    detach(&flags);
    shell(format!("{inner} neo-harness run {flags} -- true")).exits(0);
    shell(format!("{inner} neo-harness run {needy} -- true")).exits(125);
}

#[test]
fn absolute_claim_holds_across_checkouts() {
    world!();
    let (flags, sibling) = (owning("backend", "/tmp/shared/"), in_checkout("/tmp/sibling"));
    shell("cp *.toml /tmp/sibling").exits(0);
    let holder = detach(&flags);
    shell(format!("{sibling} neo-harness run {flags} -- true")).exits(125).says(holder);
}

#[test]
fn brief_gives_one_lane_in_full_and_of_the_others_only_what_they_own() {
    world!();
    for (name, claim) in [("backend", "var/db/"), ("frontend", "web/dist/")] {
        let id = detach(&owning(name, claim));
        harness(format!("set-task --run {id} 'task of {name}'")).exits(0);
    }
    harness("brief").exits(0).prints("task of backend").prints("task of frontend");
    let brief = harness("brief --lane backend").exits(0);
    brief.prints("task of backend").prints("var/db").prints("web/dist");
    brief.omits("task of frontend");
}

#[test]
fn inherited_lane_collides_at_no_depth() {
    world!();
    let nested = "neo-harness run -- ".repeat(3);
    shell(format!("NEO_HARNESS_LANE=backend {nested} true")).exits(0);
}
