//! Putting a PostgreSQL cluster back, beside doing so by hand.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::lab::{self, Lab};
use crate::process::{self, Process};
use crate::samples::Samples;
use crate::targets::Row;

const ROUNDS: usize = 9;
/// Where `nobody` can reach it.
const BY_HAND: &str = "/tmp/neo-harness-bench-data";
const SERVER: &str =
    "--unix_socket_directories= --fsync=off --wal_level=minimal --max_wal_senders=0";

/// A cluster of about this size, whose migration takes 5 s.
fn stack(megabytes: usize, bin: &str) -> String {
    let rows = (megabytes - 39) * 1000;
    format!(
        r#"path = '{bin}'
         env = {{ PGHOST = '127.0.0.1', PGPORT = '7000', PGUSER = 'postgres', PGDATA = '${{NEO_HARNESS_TMP}}/pg' }}
         [services.initdb]
         command = 'initdb -U postgres --no-locale --no-sync'
         user = 'nobody'
         oneshot = true
         [services.db]
         command = 'postgres {SERVER}'
         user = 'nobody'
         port = 7000
         after = 'initdb'
         ready = 'text:ready to accept'
         data = {{ dir = '${{PGDATA}}', filled_by = ['initdb', 'migrate'], cache = true }}
         [services.migrate]
         command = ['psql', '-c', "SELECT pg_sleep(5); CREATE TABLE t AS SELECT repeat('x', 980) FROM generate_series(1, {rows})"]
         oneshot = true
         after = 'db'
         "#
    )
}

fn as_nobody(lab: &Lab, bin: &str, script: &str) -> Command {
    let mut command = lab.command("setpriv");
    command.args(["--reuid=65534", "--regid=65534", "--clear-groups", "sh", "-ec"]);
    command.arg(format!("cd {BY_HAND}; PATH={bin}:$PATH; {script}"));
    command
}

fn peak_memory(lab: &Lab) -> Result<f64> {
    let all = Process::running(&lab.binary())?;
    all.iter().map(Process::peak_rss_mib).try_fold(0.0, |most, it| Ok(it?.max(most)))
}

pub fn beside_a_script(lab: &Lab) -> Result<Vec<Row>> {
    let version = fs::read_dir("/usr/lib/postgresql")?.flatten().map(|it| it.path()).max();
    let bin = version.context("PostgreSQL is missing")?.join("bin").display().to_string();
    let harness =
        |args: &[&str]| process::time(lab.harness(args).env("XDG_CACHE_HOME", lab.path("cache")));
    lab.run(&stack(100, &bin), lab::TRUE)?;
    harness(&["up", "-q"])?;
    harness(&["stop", "db"])?;
    let copy = format!("mkdir {BY_HAND}; chown nobody {BY_HAND}; cp -a $PGDATA {BY_HAND}/seed");
    harness(&["exec", "-q", "--", "sh", "-ec", &copy])?;
    // pg_ctl looks only every 100 ms.
    let start = format!(
        "cp -a seed pg; postgres -D pg -p 7001 {SERVER} >log 2>&1 &
         until grep -qs 'ready to accept' log; do sleep 0.002; done"
    );
    let stop = "kill -INT $(head -1 pg/postmaster.pid)
                while [ -e pg/postmaster.pid ]; do sleep 0.002; done; rm -r pg log";
    let by_hand = |script: &str| process::time(&mut as_nobody(lab, &bin, script));
    by_hand(&start)?;
    let resets = Samples::interleave(&[ROUNDS; 2], |turn| match turn {
        0 => harness(&["reset"]),
        _ => by_hand(&format!("{stop}; {start}")),
    })?;
    let memory = peak_memory(lab)?;
    let starts = Samples::interleave(&[ROUNDS; 2], |turn| match turn {
        0 => harness(&["down"]).and_then(|_| harness(&["up", "-q"])),
        _ => by_hand(stop).and_then(|_| by_hand(&start)),
    })?;
    by_hand(stop)?;
    harness(&["down"])?;
    lab.run(&stack(1000, &bin), lab::TRUE)?;
    harness(&["up", "-q"])?;
    let (large, more_memory) = (Samples::take(3, || harness(&["reset"]))?, peak_memory(lab)?);
    harness(&["down"])?;
    fs::remove_dir_all(BY_HAND).and(fs::remove_dir_all(lab.path("cache")))?;
    let allowed = (starts[1].median() + 100.0).round();
    Ok(vec![
        Row::ratio(
            "`reset` of a 100 MB cluster, against a stop, `rm`, `cp -a` and a start",
            &resets[0],
            &resets[1],
            1.25,
        ),
        Row::time(
            "`up` from the cache; the limit is `cp -a`, a start and 100 ms",
            &starts[0],
            allowed,
        ),
        Row::ratio("`reset` of 1 GB, against 100 MB", &large, &resets[0], 10.0),
        Row::memory("Growth of the launcher's peak RSS with that", more_memory - memory, 1.0),
    ])
}
