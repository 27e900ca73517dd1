//! Seeded trials that kill the launcher, anchors, a sweep or the engine at any moment.

use rand::prelude::*;

use super::*;

const USUAL_TRIALS: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Launcher,
    Anchors,
    Both,
    /// Both, and then the first sweep.
    Sweeper,
    Engine,
}

/// The moment is a little after this.
#[derive(Clone, Copy, Debug)]
enum Cue {
    Start,
    /// A record of this kind has no id yet, so its create is about to be sent.
    Create(&'static str),
    Test,
}

#[test]
fn no_kill_leaves_anything_or_touches_a_bystander() {
    world!(engine: "redis");
    let stack = format!("{REDIS}volumes = 'shared:/shared'\n{}", REDIS.replace("cache", "other"));
    config(&stack);
    place_bystanders(&stack);
    play("neo-harness restart cache", || {});
}

/// All that is at the engine by now must stay as it is. `prepare` follows each start of that.
pub(super) fn play(test: &str, prepare: impl Fn()) {
    prepare();
    let trials = std::env::var("CONTAINER_TRIALS").map_or(USUAL_TRIALS, |it| it.parse().unwrap());
    let mut expected = look();
    for seed in 1..=trials {
        let victim = trial(&mut StdRng::seed_from_u64(seed), test);
        let found = look();
        // An engine that comes back stops every container.
        if victim == Victim::Engine {
            assert_eq!(found.0, expected.0, "seed {seed}");
            docker("start $(docker ps -aq)");
            prepare();
            expected = look();
        } else {
            assert_eq!(found, expected, "seed {seed}");
        }
    }
}

fn trial(rng: &mut StdRng, test: &str) -> Victim {
    use Victim::{Anchors, Both, Engine, Launcher, Sweeper};
    let victims = [(Launcher, 4), (Anchors, 4), (Both, 8), (Sweeper, 6), (Engine, 1)];
    let victim = victims.choose_weighted(rng, |it| it.1).unwrap().0;
    let cues = [
        Cue::Start,
        Cue::Create("container"),
        Cue::Create("volume"),
        Cue::Create("network"),
        Cue::Test,
    ];
    let cue = *cues.choose(rng).unwrap();
    let _ = std::fs::remove_file("/tmp/testing");
    let mut run = harness(format!("run -- sh -c 'touch /tmp/testing; {test}'"));
    wait_until("the cue", || !run.is_running() || has_come(cue));
    let_pass(rng.random_range(0..if matches!(cue, Cue::Create(_)) { 60 } else { 1200 }));
    let anchors = living().into_iter().filter(|it| it.parent == run.pid()).map(|it| it.pid);
    let anchors: Vec<_> = anchors.collect();
    match victim {
        Engine => kill_engine(),
        _ if !run.is_running() => {}
        Launcher => run.signal(SIGKILL),
        Anchors => kill_if_there(&anchors),
        Both | Sweeper => kill_if_there(&[&[run.pid()], &anchors[..]].concat()),
    }
    run.status();
    if victim == Sweeper {
        let mut sweeper = harness("sweep");
        let_pass(rng.random_range(0..400));
        if sweeper.is_running() {
            sweeper.signal(SIGKILL);
        }
        sweeper.status();
    }
    if victim == Engine {
        shell("start-engine").exits(0);
    }
    eprintln!("{victim:?} after {cue:?}");
    // A launcher that lives must need no sweep.
    if victim != Anchors {
        harness("sweep").exits(0);
    }
    victim
}

fn kill_if_there(pids: &[i32]) {
    let list = Vec::from_iter(pids.iter().map(i32::to_string)).join(" ");
    shell(format!("kill -KILL {list}")).status();
}

fn has_come(cue: Cue) -> bool {
    let is_unmade = |kind, path| {
        let record = serde_json::from_slice::<Value>(&std::fs::read(path).unwrap_or_default());
        record.is_ok_and(|record| record["kind"] == kind && record["id"].is_null())
    };
    let files = || {
        let runs = std::fs::read_dir(STATE).into_iter().flatten().flatten();
        let files = runs.flat_map(|run| std::fs::read_dir(run.path())).flatten().flatten();
        files.map(|file| file.path()).filter(|path| path.extension().is_some_and(|it| it == "json"))
    };
    match cue {
        Cue::Start => true,
        Cue::Create(kind) => files().any(|path| is_unmade(kind, path)),
        Cue::Test => exists("/tmp/testing"),
    }
}

/// Another checkout's crashed twin, a committed copy with both of its labels, and look-alikes.
fn place_bystanders(stack: &str) {
    write("/tmp/twin/smoke.toml", stack);
    let twin = shell(format!("{} neo-harness up --json", in_checkout("/tmp/twin"))).exits(0).json();
    let own = living().into_iter().filter(|it| matches!(&*it.name, "neo-harness" | "nh-anchor"));
    kill_together(&Vec::from_iter(own.map(|it| it.pid)));
    let name = text(&twin["env"]["CACHE_CONTAINER"]);
    let prefix = &docker(format!("inspect -f '{{{{.Id}}}}' {name}"))[..2];
    docker(format!("commit {name} copy"));
    for name in [format!("{name}-2"), "cache".to_owned(), prefix.to_owned()] {
        docker(format!("run -d --name {name} copy"));
    }
    docker("volume create shared && docker network create neo-harness");
}

/// All that the engine has, the runs, and since when each container runs.
fn look() -> ((Vec<String>, Vec<String>), String) {
    let states =
        docker("inspect -f '{{.Name}} {{.State.Status}} {{.State.StartedAt}}' $(docker ps -aq)");
    ((at_engine(), run_directories()), states)
}
