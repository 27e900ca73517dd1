//! Env files that may be missing, or that are expanded.

use neo_harness_specs::*;

use crate::common::*;

const EXPANDED: &str = "env_file = { path = '.env', expand = true }";

#[test]
fn optional_file_may_be_missing_and_wins_when_it_is_there() {
    world!();
    write(".env", "A=shared");
    config("env_file = ['.env', { path = '.env.local', optional = true }]");
    harness("run -- printenv A").exits(0).prints_lines(&["shared"]);
    write(".env.local", "A=local");
    harness("run -- printenv A").exits(0).prints_lines(&["local"]);
    shell("rm .env.local; mkdir .env.local").exits(0);
    refused("").says(".env.local").says("smoke.toml:1");
    shell("rm .env").exits(0);
    refused("").says("optional = true");
    config("env_file = [{ path = '.env', optinal = true }]");
    refused("").says("did you mean `optional`?").says("smoke.toml:1");
}

#[test]
fn references_are_expanded_in_order_and_other_dollars_stay() {
    world!();
    let lines = [
        ("Z=1", ""),
        ("export Z = ${Z}2 # ${NO}", ""),
        ("# A=${NO} isn't read", ""),
        ("A=${Z}:${NO:-none}", "12:none"),
        ("B=pa$$word $Z $", "pa$$word $Z $"),
        (r"C='${Z} \${Z}'", r"${Z} \${Z}"),
        (r#"D="\${Z} $${Z} \\${Z} '${Z}'""#, r"${Z} ${Z} \12 '12'"),
        ("E=\"${Z}\\\"\r\nZ=3\"", "12\"\nZ=3"),
        ("F=${C}${Z}", r"${Z} \${Z}12"),
        ("Z=later", ""),
    ];
    write(".env", format!("\u{feff}{}", lines.map(|(line, _)| line).join("\r\n")));
    config(EXPANDED);
    let values = lines.iter().flat_map(|(_, value)| value.lines());
    let run = harness("run -- printenv A B C D E F").exits(0);
    run.prints_lines(&values.collect::<Vec<_>>()).omits("literal");
}

#[test]
fn expansion_sees_ports_exports_earlier_files_and_the_caller() {
    world!();
    write("plain.env", "HOST=file\nNAME=plain");
    write(".env", "URL=${HOST}:${API_PORT}/${NAME}\nSET=${NO}");
    write("last.env", "NAME=last");
    write("test.env", "FULL=${URL}?${NAME}&${KEY}");
    api_config(
        "env_file = ['plain.env', { path = '.env', expand = true }, 'last.env']",
        "[services.seed]
         command = 'echo KEY=k >>$NEO_HARNESS_ENV'
         oneshot = true
         [test]
         command = 'printenv FULL SET'
         env_file = [{ path = 'test.env', expand = true }]",
    );
    let expected = ["caller:3000/plain?last&k", "s"];
    shell("HOST=caller SET=s neo-harness run").exits(0).prints_lines(&expected);
    let attached = "export HOST=caller SET=s; neo-harness up >/dev/null
        neo-harness exec -- printenv FULL SET && neo-harness test && neo-harness down";
    shell(attached).exits(0).prints_lines(&[expected, expected].concat());
}

#[test]
fn line_that_names_a_port_which_is_left_out_is_unset() {
    world!();
    write(".env", "URL=:${DB_PORT}\nADMIN=${URL}/admin");
    api_config(EXPANDED, "[services.db]\ncommand = 'false'\nport = 'auto'");
    harness("run --only api --test 'echo ${URL-unset} ${ADMIN-unset}'")
        .exits(0)
        .prints_lines(&["unset unset"]);
}

#[test]
fn line_that_names_a_capture_is_unset_until_then() {
    world!();
    write(".env", "URL=/${WEB_KEY}\nADMIN=${URL}/admin");
    config(&format!(
        "{EXPANDED}
         env.PAGE = '${{ADMIN}}/users'
         [services.web]
         command = 'echo key ${{URL-none}}; exec fixture web'
         ready = {{ log = 'key (?<KEY>.+)', capture = true }}"
    ));
    harness("run -- printenv PAGE").exits(0).prints_lines(&["/none/admin/users"]);
}

#[test]
fn bad_reference_is_an_error_at_its_line() {
    world!();
    api_config(EXPANDED, "");
    for (line, words) in [("B=${HOSTT}", "did you mean `HOST`?"), ("B=${HOST:?}", "neither")] {
        write(".env", format!("HOST=\"a\nb\"\n\n{line}\n"));
        refused("").says(".env:4").says(words);
    }
}

#[test]
fn limits_hold_after_expansion() {
    world!();
    api_config(EXPANDED, "");
    write(".env", format!("A=xx\n{}", "A=${A}${A}\n".repeat(50_000)));
    refused("").says("`A` is over the limit of 128 KiB").says(".env:17");
    let copies: String = (0..30).map(|n| format!("B{n}=${{A}}\n")).collect();
    write(".env", format!("A={}\n{copies}", "x".repeat(100 << 10)));
    refused("").says("2 MiB").says(".env:22");
}

#[test]
fn warning_about_a_literal_reference_names_expand_until_that_is_set() {
    world!();
    write(".env", "A=${B}");
    config("env_file = '.env'");
    passes("").says("expand = true");
    config("env_file = { path = '.env', expand = false }");
    harness("run -- printenv A").exits(0).prints_lines(&["${B}"]).omits("literal");
}
