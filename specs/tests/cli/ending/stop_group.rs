//! `stop_group = false`: a program that stops its own workers.

use neo_harness_specs::*;

use crate::common::*;

fn pool(command: &str, keys: &str) {
    let service = format!("command = '{command}'\nready = 'text:main is up'\nstop_group = false");
    config(&format!("[services.pool]\n{service}\n{keys}"));
}

/// One worker is in the program's group, and the other is an orphan in a session of its own.
const STUBBORN: &str =
    "fixture worker & setsid -f fixture stray; exec fixture main await=worker await=stray stubborn";

#[test]
fn celery_finishes_its_task() {
    world!();
    write(
        "shop.py",
        "import celery, os, time
app = celery.Celery(broker='redis://localhost:6379')
@app.task
def charge():
    open('began', 'w').close()
    while 'Warm shutdown' not in open('logs/worker.log').read():
        time.sleep(0.05)
    open('charged', 'w').close()",
    );
    config(
        "[services.redis]\ncommand = 'redis-server --save \"\"'\nport = 6379
[services.worker]\ncommand = '/usr/bin/python3 -m celery -A shop worker -c 1 --without-mingle -l info'
ready = 'text:ready.'\nafter = ['redis']\nstop_signal = 'SIGTERM'\nstop_group = false\ngrace = '20s'",
    );
    detach("--log-dir logs");
    shell("/usr/bin/python3 -m celery -A shop call shop.charge").exits(0);
    wait_until("the task to begin", || exists("began"));
    harness("down").exits(0).omits("warning");
    assert!(exists("charged"), "{}", read("logs/worker.log"));
    assert_nothing_left();
}

#[test]
fn only_the_program_is_asked_and_sigkill_takes_all() {
    world!();
    pool(STUBBORN, "grace = '300ms'");
    passes("").says("SIGKILL");
    assert_interrupted_once("main");
    assert_eq!([signals("worker"), signals("stray")], [[""; 0]; 2]);
    assert_nothing_left();
}

#[test]
fn orphan_is_asked_alone_once_the_program_is_gone() {
    world!();
    write("inner.sh", "fixture worker & exec fixture inner await=worker stubborn");
    pool("sh inner.sh & exec fixture main await=inner", "grace = '500ms'");
    passes("");
    assert_interrupted_once("inner");
    assert_eq!(signals("worker"), [""; 0]);
    assert_nothing_left();
}

#[test]
fn sweep_asks_only_the_program() {
    world!();
    pool(STUBBORN, "grace = '300ms'");
    crash(run_in_progress(""));
    sweep("");
    assert_eq!([signals("worker"), signals("stray")], [[""; 0]; 2]);
    assert_nothing_left();
}

#[test]
fn launcher_that_loses_the_anchor_asks_only_the_program() {
    world!();
    pool(STUBBORN, "grace = '300ms'");
    let run = run_in_progress("");
    send(anchor_of(up("main")).pid, SIGKILL);
    run.exits(125);
    assert_eq!([signals("worker"), signals("stray")], [[""; 0]; 2]);
    assert_nothing_left();
}
