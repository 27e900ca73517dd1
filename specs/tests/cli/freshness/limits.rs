//! Bad patterns, and odd files.

use neo_harness_specs::*;

use super::*;

#[test]
fn bad_pattern_is_an_error_with_its_line() {
    world!();
    let many = format!("[{}]", "'a',".repeat(1001));
    for (sources, words) in [
        ("['src/[a']", "is no pattern"),
        ("['{a,b']", "is no pattern"),
        ("['../elsewhere/**']", "leads out of the checkout"),
        ("['']", "empty"),
        (&many, "1,000 patterns"),
    ] {
        api_config("", &format!("sources = {sources}"));
        refused("").says(words).says("smoke.toml:5");
    }
    api_config("", "rerun = true");
    refused("").says("rerun").says("one-shot");
}

#[test]
fn pattern_that_matches_nothing_is_a_warning() {
    world!();
    write("src/a.py", "");
    api_config("", "sources = ['src/**', 'srcc/**']");
    harness("up").exits(0).says("`srcc/**` in the `sources` of api matches no file").omits("`src/");
}

#[test]
fn loop_fifo_and_huge_file_are_no_obstacle() {
    world!();
    let odd = "ln -s loop.py loop.py && ln -s . here && ln -s /dev/zero zero.py && mkfifo pipe.py \
               && truncate -s 10G huge.json && touch \"$(printf 'odd\\377\\n\\033[2J.py')\"";
    shell(odd).exits(0);
    api_is_up("");
    refreshes_nothing("true");
    restarts_api("printf x | dd of=huge.json conv=notrunc", "huge.json has changed");
    restarts_api("ln -sf smoke.toml loop.py", "loop.py has changed");
    shell("rm odd* && neo-harness test").exits(0).says("was removed").omits("\x1b[2J");
}

#[test]
fn code_behind_a_link_counts() {
    world!();
    write("/tmp/shared/a.py", "");
    write("/tmp/single.py", "");
    shell("ln -s /tmp/shared shared && ln -s /tmp/single.py b.py && ln -s $PWD /tmp/shared/back")
        .exits(0);
    api_is_up("");
    restarts_api("echo x >/tmp/single.py", "b.py has changed");
    restarts_api("echo x >/tmp/shared/a.py", "shared/a.py has changed");
}
