//! The schema and the parser agree on what a valid smoke.toml is.

use neo_harness_specs::*;

/// Prints whether the schema accepts each of the files that it is given.
const VALIDATE: &str = "
import json, sys, tomllib, jsonschema
schema = json.load(open('schema.json'))
jsonschema.Draft202012Validator.check_schema(schema)
for path in sys.argv[1:]:
    print(jsonschema.Draft202012Validator(schema).is_valid(tomllib.load(open(path, 'rb'))))
";

/// A config with `@` for a value, the values that are valid there, and those that are not. `S`
/// begins a service that has a command. Values are parted by ` | `.
const CASES: &[(&str, &str, &str)] = &[
    (
        "grace = @",
        "0 | 0.5 | '5' | '1e3' | '250ms' | '1m 30s' | '1.5h' | ' 2 min ' | '${T:-5}s'",
        "-1 | true | '' | 'soon' | '5 parsecs' | '-1s' | [1]",
    ),
    ("ready_timeout = @", "'5m'", "'x'"),
    ("[test]\ntimeout = @", "'5m'", "'x'"),
    ("owns = [@]", "'db' | 'db/' | 'db/**'", "'' | '*.db' | 'db**' | 'a/{b,c}' | 1"),
    ("extends = @", "'app' | ['app'] | []", "'' | [['app']] | { path = 'app' }"),
    ("@\n[services.a]\nready.stable = 1", "extends = 'base.toml'", "strict = true"),
    (
        "env_file = @",
        "'app' | ['app', { path = 'no', optional = true }] | { path = 'app', expand = true }",
        "'' | { optional = true } | [{ path = 'app', expand = 'yes' }] | [['app']]",
    ),
    ("Spath = @", "'bin' | ['a', '${P:-b}'] | []", "'' | [''] | { a = 1 }"),
    ("Suser = @", "'root' | 0", "'' | ['root']"),
    ("publish = @", "80 | ['8080:80', '81'] | []", "0 | ['a'] | ['1:2:3'] | ['53/udp'] | true"),
    ("spare = [@]", "'gradle'", "'' | ' '"),
    ("[services.@]\ncommand = 'true'", "a | 2fa | a-b_C", "-a | 'a b' | '' | 'é'"),
    (
        "[services.a]\n@",
        "entry = 'app' | entry = 'app'\nargs = [1]\ninterpreter = 'sh' | command = ['true']",
        "tty = true | command = ' ' | command = [] | command = 'true'\nentry = 'app'",
    ),
    (
        "S@",
        "oneshot = true\ndaemon = false | reuse = true\nport = 1 | reuse = false",
        "args = [] | interpreter = 'sh' | oneshot = true\ndaemon = true | reuse = true | prot = 1",
    ),
    ("Senv = { @ = 1 }", "A | 'my.key'", "'' | 'A=B'"),
    (
        "Sport = @",
        "1 | 65535 | '65535' | 'auto' | '${P:-80}' | '53/udp' | 'auto/udp' | '80/tcp'",
        "0 | 65536 | '65536' | '0' | 80.5 | true | 'any'",
    ),
    ("Sports = { @ }", "a = 1 | a-b = 'auto/udp'", "a = 0 | 'a b' = 1 | a = '1/x' | a = [1]"),
    (
        "Sready = @",
        "'udp:53' | { log = 'a', count = 2 } | { log = '(?<A>a)', capture = true } | \
         { file = 'a', stable = '1s' } | { http = 'http://a', socket = 'a' }",
        "'udp:x' | { log = 'a', count = 0 } | { log = 'a', file = 'a' } | { file = 'a', count = 1 } | \
         { file = 'a', stable = 'x' } | { socket = 'a' }",
    ),
    (
        "Sstop_signal = @",
        "'SIGTERM' | 'term' | 'usr1' | 15 | '9'",
        "'STOP' | 'SIGCONT' | 'SIGFOO' | 0 | 99 | true",
    ),
    ("Sstop_command = @", "'true'", "'' | []"),
    ("Sstop_timeout = @", "1", "'x'"),
    (
        "Sport = 80\nready = @",
        "'tcp' | 80 | '80' | 'tcp:80' | 'tcp:[::1]:80' | 'http://:80' | 'notify' | [] | \
         ['log:a', 'text:a', 'file:a', 'socket:a', 'command:a'] | '${R:-tcp}' | [{ http = 'http://:80' }]",
        "'' | 0 | true | 'log:' | 'tcp:x' | 'tcp:70000' | 'localhost:80' | 'postgres://localhost:5432' | \
         ['tcp', 'soon'] | { http = 'localhost' } | { method = 'GET' }",
    ),
    (
        "Sready = { http = 'https://:80', @ }",
        "status = 200 | status = ['204', 599] | insecure = false, ca = 'app'",
        "status = 99 | status = [600] | status = 'ok' | insecure = true, ca = 'app'",
    ),
];

#[test]
fn schema_accepts_and_rejects_what_the_parser_does() {
    world!();
    write("app", "");
    write("base.toml", "services.a = { command = 'true', ready.file = 'app' }");
    let mut cases = Vec::new();
    for (template, valid, invalid) in CASES {
        let template = template.replace('S', "[services.a]\ncommand = 'true'\n");
        for (values, is_valid) in [(valid, true), (invalid, false)] {
            cases.extend(values.split(" | ").map(|value| (template.replace('@', value), is_valid)));
        }
    }
    for (index, (toml, is_valid)) in cases.iter().enumerate() {
        config(toml);
        assert_eq!(harness("check").status().success(), *is_valid, "the parser, on {toml}");
        write(format!("cases/{index:03}.toml"), toml);
    }
    write("validate.py", VALIDATE);
    let judged = shell("neo-harness schema >schema.json && python3 validate.py cases/*").exits(0);
    assert_eq!(judged.stdout.lines().count(), cases.len());
    for ((toml, is_valid), verdict) in cases.iter().zip(judged.stdout.lines()) {
        assert_eq!(verdict == "True", *is_valid, "the schema, on {toml}");
    }
}
