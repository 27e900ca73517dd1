//! A service's `data`: `reset`, and the cache.

mod cache;
mod faults;
mod reset;

use neo_harness_specs::*;

use crate::common::*;

const CACHE: &str = "/tmp/cache/neo-harness";

/// Redis, which `seed` fills from seed.txt. Each run of that adds a line to /tmp/seeds.
fn redis_stack(data: &str, seed: &str) -> String {
    write("seed.txt", "set user ada\n");
    write(
        "seed.sh",
        "echo >>/tmp/seeds; redis-cli -p $DB_PORT <seed.txt; echo ADMIN=ada >>$NEO_HARNESS_ENV",
    );
    format!(
        "[services.db]
         command = 'redis-server --port $PORT --dir $NEO_HARNESS_TMP/db --save 3600 1'
         port = 'auto'
         ready = 'text:Ready to accept'
         data = {{ dir = '${{NEO_HARNESS_TMP}}/db', filled_by = 'seed', {data} }}
         [services.seed]
         command = 'sh -e seed.sh'
         oneshot = true
         after = 'db'
         {seed}
         [test]
         command = 'echo $(redis-cli -p $DB_PORT get user) $(redis-cli -p $DB_PORT dbsize) $ADMIN'\n"
    )
}

fn seeds() -> usize {
    std::fs::read_to_string("/tmp/seeds").map_or(0, |text| text.len())
}

#[track_caller]
fn redis(command: &str) {
    harness(format!("exec --stale-ok -- sh -c 'redis-cli -p $DB_PORT {command}'")).exits(0);
}
