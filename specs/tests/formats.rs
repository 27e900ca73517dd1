//! What a released version wrote or read, every later version must still read and write.
//!
//! The files in `formats/` are never edited. A new format version gets a directory of its own.

use std::fs::File;
use std::path::Path;

use neo_harness_specs::*;

const RUN: &str = "f4dde022b3f1";

macro_rules! stored {
    ($($path:expr),*) => {
        [$(($path, include_str!(concat!("../formats/v1/", $path)))),*]
    };
}

fn write_checkout() {
    for (name, content) in stored!("smoke.toml", "smoke.env", "api.sh", "produce") {
        write(name, content);
    }
}

fn write_state() {
    let files = stored!(
        "state/run-f4dde022b3f1/ae545fc979ee.json",
        "state/run-f4dde022b3f1/f47d2e146af3.json",
        "state/run-f4dde022b3f1/journal.jsonl"
    );
    for (name, content) in files {
        write(Path::new("/tmp").join(name), content);
    }
    shell("chmod -R go= /tmp/state").exits(0);
}

/// Whether `new` has every key of `old`, with a value of the same type. Keys may be added.
fn keeps_shape(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().all(|(key, old)| match (key.as_str(), new.get(key)) {
                ("version" | "event" | "outcome" | "verdict" | "state" | "source", new) => {
                    new == Some(old)
                }
                (_, new) => new.is_some_and(|new| keeps_shape(old, new)),
            })
        }
        (Value::Array(old), Value::Array(new)) => {
            old.iter().all(|old| new.iter().any(|new| keeps_shape(old, new)))
        }
        _ => std::mem::discriminant(old) == std::mem::discriminant(new),
    }
}

#[test]
fn version_1_smoke_toml_runs_with_the_same_meaning() {
    world!();
    write_checkout();
    harness("run").exits(0).prints_lines(&["shared", "pa$$word", "yes", "test"]);
    assert_eq!(signals("api"), ["SIGTERM"]);
    assert!(exists("unseeded"));
}

#[test]
fn every_json_output_still_has_all_that_version_1_had() {
    world!();
    write_checkout();
    shell("sh produce && neo-harness down --lane backend").exits(0);
    let documents = |json: &str| {
        Value::Array(
            serde_json::Deserializer::from_str(json).into_iter().map(Result::unwrap).collect(),
        )
    };
    let outputs = stored!(
        "output/report.json",
        "output/events.jsonl",
        "output/up.json",
        "output/whoami.json",
        "output/status.json",
        "output/sweep.json"
    );
    for (name, old) in outputs {
        let (old, new) = (documents(old), documents(&read(name.trim_start_matches("output/"))));
        assert!(keeps_shape(&old, &new), "{name} was\n{old:#}\nand is\n{new:#}");
        assert!(!keeps_shape(&old, &json!([{"version": 1}])));
    }
}

#[test]
fn version_1_records_are_proven_and_swept() {
    world!();
    write_state();
    assert_eq!(sweep_verdicts(""), ["foreign", "foreign"]);

    let marker =
        ["/tmp/checkout/api.sh".to_owned(), owner_argument("393216b47aa3487045ff5d794d9473cb")];
    let api = bystander_with("api", "", &marker);
    edit_records(|record| {
        record["pgid"] = api.into();
        record["born"] = Value::Null;
    });
    assert_eq!(sweep_verdicts(""), ["mismatch", "stopped"]);
    assert_eq!(signals("api"), ["SIGTERM"]);
    assert_nothing_left();
}

#[test]
fn version_1_journal_of_a_live_run_is_understood() {
    world!();
    write_state();
    let lock = File::open(format!("{STATE}/run-{RUN}")).unwrap();
    lock.lock().unwrap();

    let run = runs("").remove(0);
    let facts = ["id", "state", "lane", "task"].map(|key| text(&run[key]));
    assert_eq!(facts, [RUN, "live", "backend", "a stored task"]);
    assert_eq!(run["services"][1]["port"], 16954);
    harness("env").exits(0).prints("export FROM_FILE='pa$$word'");
    config("owns = ['cache/deep']");
    harness("run -- true").exits(125).says("cache/**").says(RUN);
}

fn write_leftovers() {
    macro_rules! leftovers {
        ($($dir:literal: $($name:literal)*;)*) => {
            [$($((
                concat!($dir, "/", $name),
                &include_bytes!(concat!("../formats/v1/leftovers/", $dir, "/", $name))[..],
            ),)*)*]
        };
    }
    let files = leftovers! {
        "logs-4a7e738edcc5": "index" "web.log" "web.times" "step.log" "step.times";
        "run-cce535178ed5": "journal.jsonl" "api.log" "api.times" "seed.env"
            "02b3ddab1a34.json" "02b3ddab1a34.progress" "6ad7e787e5a7.json" "6ad7e787e5a7.progress";
    };
    for (name, content) in files {
        write(Path::new(STATE).join(name), content);
    }
    shell("mkfifo /tmp/state/run-cce535178ed5/control && chmod -R go= /tmp/state").exits(0);
}

#[test]
fn version_1_kept_logs_are_read_with_their_times() {
    world!();
    write_leftovers();
    harness("logs --last --timestamps").exits(0).omits("warning").prints_lines(&[
        "2026-12-30T04:15:13.410Z web | first",
        "2026-12-30T04:15:13.513Z step | second",
        "2026-12-30T04:15:13.612Z web | third",
    ]);
}

#[test]
fn version_1_crashed_run_is_listed_and_swept_and_keeps_its_logs() {
    world!();
    write_leftovers();
    let marker =
        ["/tmp/checkout/api.sh".to_owned(), owner_argument("a9171721019d801c90a5cfa693b925b3")];
    let api = bystander_with("api", "", &marker);
    edit_records(|record| (record["pgid"], record["born"]) = (api.into(), Value::Null));
    harness("status").exits(0).prints("abandoned").prints("started 2 times");
    harness("sweep").exits(0).prints("the stop_command of seed did not run");
    assert_eq!(signals("api"), ["SIGTERM"]);
    assert!(run_directories().is_empty());
    harness("logs api --run cce535178ed5").exits(0).prints_lines(&["api is up", "api is up"]);
}

#[test]
fn live_run_of_an_older_release_is_left_alone_with_what_to_do() {
    world!();
    write_checkout();
    write_leftovers();
    let lock = File::open(format!("{STATE}/run-cce535178ed5")).unwrap();
    lock.lock().unwrap();
    for command in ["down", "restart api", "exec -- true"] {
        let refused = shell(format!("NEO_HARNESS_LANE=crashed neo-harness {command}")).exits(125);
        refused.says("another release").says("that release's `down`");
    }
}
