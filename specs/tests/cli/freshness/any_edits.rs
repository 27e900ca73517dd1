//! After any edits, `test` sees what a fresh `run` sees, or exits 125.

use neo_harness_specs::*;
use rand::prelude::*;

/// `api` serves the sources, the build's output and the settings as they were at its start.
const CONFIG: &str = r#"
env_file = '.env'
[services.build]
command = 'sh tools/build.sh'
oneshot = true
[services.api]
command = '''
{ grep -r . src "$NEO_HARNESS_TMP/built" -h | sort; find src -type f | sort
  echo "$KEY $FROM_FILE ${FROM_CALLER:-}"; } >"$NEO_HARNESS_TMP/seen"
sh /tmp/during-start; : >/tmp/during-start
exec fixture api listen'''
port = 'auto'
after = ['build', 'migrate']
env = { KEY = '0' }
[services.migrate]
command = 'sh tools/step.sh'
oneshot = true
[test]
command = 'cat "$NEO_HARNESS_TMP/seen" "$NEO_HARNESS_TMP/schema"'
"#;

fn any_edit(rng: &mut StdRng) -> String {
    let mut file = || {
        let dir = ["src", "src/deep", "assets"].choose(rng).unwrap();
        format!("{dir}/{}.py", rng.random_range(0..3))
    };
    let (file, other, value) = (file(), file(), rng.random_range(0..3));
    let commit = format!("git add -A && {GIT} commit -q --allow-empty -m edit");
    let edit = match rng.random_range(0..12) {
        0 | 1 => format!("echo {value} >{file}"),
        2 => format!("cp -p {file} /tmp/old && echo {value} >{file} && touch -r /tmp/old {file}"),
        3 => format!("rm {file}"),
        4 => format!("mv {file} {other}"),
        5 | 6 => format!("{commit} && git checkout -q branch-{value}"),
        7 => format!("echo FROM_FILE={value} >.env"),
        8 => format!(r#"sed -i "s/KEY = '.'/KEY = '{value}'/" smoke.toml"#),
        9 => format!("echo {value} >migrations/1.sql"),
        10 => "rm -r src/deep".to_owned(),
        _ => format!("echo {value} >tests/test_a.py"),
    };
    format!("mkdir -p src/deep; ({edit}) 2>/dev/null; true")
}

fn holds_for(seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    for file in ["src/kept.py", "assets/kept.py", "migrations/1.sql", "tests/test_a.py", ".env"] {
        write(file, "");
    }
    write("tools/build.sh", r#"grep -r . assets | sort >"$NEO_HARNESS_TMP/built""#);
    write("tools/step.sh", r#"cat migrations/* >"$NEO_HARNESS_TMP/schema""#);
    write("/tmp/during-start", "");
    config(CONFIG);
    add_worktree("/tmp/other");
    shell("for n in 0 1 2; do git branch branch-$n; done").exits(0);
    shell("FROM_CALLER=0 neo-harness up").exits(0);
    let (mut history, mut compared) = (Vec::new(), 0);
    for _ in 0..16 {
        for _ in 0..rng.random_range(1..4) {
            let step = match rng.random_range(0..8) {
                0 => format!(
                    "neo-harness restart {}",
                    ["api", "build", "--all"].choose(&mut rng).unwrap()
                ),
                1 => {
                    write("/tmp/during-start", any_edit(&mut rng));
                    "neo-harness restart api".to_owned()
                }
                _ => any_edit(&mut rng),
            };
            history.push(format!("{step} # {}", read("/tmp/during-start")));
            shell(step).exits(0);
        }
        let caller = format!("FROM_CALLER={}", rng.random_range(0..2));
        let mut test = shell(format!("{caller} neo-harness test"));
        if test.status().code() == Some(125) {
            test.output().says("migrate: ");
            harness("restart migrate").exits(0);
            continue;
        }
        let fresh = shell(format!("{caller} neo-harness run")).exits(0).stdout;
        assert_eq!(test.exits(0).stdout, fresh, "seed {seed}: {history:#?}");
        compared += 1;
    }
    assert!(compared >= 4, "only {compared} tests were not refused");
    harness("down").exits(0);
}

#[test]
fn test_sees_what_a_fresh_run_sees() {
    world!();
    for seed in 0..3 {
        shell("rm -rf ./* .env .git /tmp/other").exits(0);
        holds_for(seed);
    }
}
