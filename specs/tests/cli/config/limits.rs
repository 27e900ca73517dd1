//! Input that is too large is refused with its limit, and what is just within the limit works.

use neo_harness_specs::*;

use crate::common::*;

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

#[test]
fn message_quotes_only_the_ends_of_a_huge_text() {
    world!();
    let huge = "k".repeat(900_000);
    let configs = [
        format!("{huge} = 1"),
        format!("\"{}\" = 1", "k\\n".repeat(300_000)),
        format!("strict = '{huge}'"),
        format!("grace = '{huge}'"),
        format!("requires = ['{huge}']"),
        format!("env_file = '{huge}'"),
        format!("[services.{huge}]"),
        format!("[services.a]\ncommand = 'true'\nafter = '{huge}'"),
    ];
    for toml in configs {
        config(&toml);
        let said = refused("--report report.json").stderr;
        assert!(said.len() + read("report.json").len() < 10_000, "{}", &toml[..30]);
    }
    for flag in ["run --", "down --run "] {
        assert!(harness(format!("{flag}{}", &huge[..100_000])).exits(125).stderr.len() < 10_000);
    }
}

/// `V0` has two bytes, and each later variable twice as many as the one before.
fn doubling(depth: usize) -> String {
    let doubled = |n| format!("V{} = '${{V{n}}}${{V{n}}}'\n", n + 1);
    format!("[env]\nV0 = 'xx'\n{}", numbered(depth, doubled))
}

#[test]
fn variable_too_long_to_execute_with_is_named() {
    world!();
    api_config(&doubling(28), "");
    refused("").says("`V16`").says("128 KiB");

    let longest = format!("BIG={}", "x".repeat((128 << 10) - 5));
    api_config("env_file = 'big.env'", "");
    write("big.env", longest.clone() + "x");
    refused("").says("`BIG`").says("128 KiB");
    let export = "--start 'cat big.env >$NEO_HARNESS_ENV' --oneshot";
    fails_before_the_test(export).says("`BIG`").says("128 KiB");
    write("big.env", longest);
    passes("");
}

#[test]
fn argument_or_command_too_long_to_execute_is_refused() {
    world!();
    for command in ["['echo', '${V15}${V15}']", &format!("'echo {}'", "x".repeat(128 << 10))] {
        api_config(&doubling(15), &format!("stop_command = {command}"));
        refused("").says("smoke.toml:").says("128 KiB");
    }
}

#[test]
fn expansion_for_one_child_is_bounded_as_a_whole() {
    world!();
    let copies = numbered(900, |n| format!("COPY{n} = '${{V15}}'\n"));
    api_config(&(doubling(15) + &copies), "");
    refused("").says("`COPY30`").says("2 MiB");
    api_config(&format!("{}MANY = '{}'", doubling(15), "${V15}".repeat(100_000)), "");
    refused("").says("`MANY`").says("2 MiB");
    api_config(&doubling(15), &format!("stop_command = [{}]", "'${V15}',".repeat(50_000)));
    refused("").says("2 MiB");
}

#[test]
fn env_tables_and_env_files_are_bounded() {
    world!();
    let table = |count| format!("[env]\n{}", numbered(count, |n| format!("V{n} = 1\n")));
    api_config(&table(1001), "");
    refused("").says("1,000 variables");
    write("big.env", "#".repeat(1 << 20));
    api_config(&format!("env_file = [{}]", "'big.env',".repeat(10_000)), "");
    refused("").says("16 MiB");
    api_config(&table(1000), "");
    passes("");
}

#[test]
fn pattern_that_is_costly_to_compile_is_refused() {
    world!();
    let patterns = [
        (format!("(?i){}", r"[\s\S]".repeat(1000)), "64 MiB"),
        (format!("(?i:{})", r"\p{Any}".repeat(1000)), "64 MiB"),
        (format!(r"(?i){}\S{}", "[a".repeat(100), "]".repeat(100)), "64 MiB"),
        ("x".repeat(20_000), "16 KiB"),
        ("(x{1000}){1000}".to_owned(), "10 MiB"),
    ];
    for (pattern, limit) in patterns {
        api_config("", &format!("ready = 'log:{pattern}'"));
        refused("").says(limit);
        harness(format!("logs api --until '{pattern}'")).exits(125).says(limit);
    }
}

#[test]
fn patterns_of_all_services_share_one_limit() {
    world!();
    let service = |n| format!("[services.s{n}]\ncommand = 'true'\nready = 'log:x{{200000}}'\n");
    api_config("", &numbered(30, service));
    refused("").says("64 MiB");
}

#[test]
fn many_small_patterns_and_a_few_wide_ones_are_within_the_limits() {
    world!();
    let small = numbered(600, |n| format!("'log:up|^{n}$',"));
    api_config("", &format!(r"ready = [{small} 'log:(?i)[\w-]+ IS[\s\S]*[a-z]']"));
    harness("check").exits(0);
}

#[test]
fn run_state_file_with_too_many_children_or_a_huge_one_is_refused_and_untouched() {
    world!();
    let zeroes = |count| ",0".repeat(count);
    let many = |count| format!(r#"{{"children":[{{"pgid":0}}{}]}}"#, zeroes(count));
    let huge = format!(r#"{{"children":[{{"pgid":[0{}]}}]}}"#, zeroes(2 << 20));
    for (json, limit) in [(many(10_000), "10,000"), (huge, "2 MiB")] {
        write("state.json", &json);
        harness("sweep --run-state state.json").exits(125).says(limit);
        assert!(read("state.json") == json);
    }
    write("state.json", many(9_999));
    assert_eq!(sweep("--run-state state.json").len(), 10_000);
}

#[test]
fn ten_thousand_claims_are_compared_with_as_many_and_more_are_refused() {
    world!();
    let owning = |prefix: &str, count, last: &str| {
        config(&format!("owns = [\n{}{last}]", numbered(count, |n| format!("'{prefix}/{n}',\n"))))
    };
    owning("a", 10_001, "");
    refused("").says("10,000");
    owning("a", 0, &format!("'{}'", "a/".repeat(400_000)));
    refused("").says("4,096");
    owning("a", 10_000, "");
    detach("");
    owning("b", 9_999, "'a/5000/file'");
    refused("").says("smoke.toml:10001").says("smoke.toml:5002");
    owning("b", 10_000, "");
    passes("");
    harness("down").exits(0);
}
