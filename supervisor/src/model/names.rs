//! What the harness knows of other programs, as data. `docs/names.md` has the same tables.

use nix::sys::signal::Signal::{self, SIGINT, SIGTERM};

/// Programs that are installed, and not built from the checkout, each with the signal that stops it.
pub const SERVERS: &[(&str, Signal)] = &[
    ("beanstalkd", SIGINT),
    ("caddy", SIGINT),
    ("clickhouse", SIGINT),
    ("clickhouse-server", SIGINT),
    ("cockroach", SIGINT),
    ("consul", SIGINT),
    ("couchdb", SIGTERM),
    ("dragonfly", SIGINT),
    ("elasticsearch", SIGINT),
    ("envoy", SIGINT),
    ("etcd", SIGINT),
    ("haproxy", SIGINT),
    ("influxd", SIGINT),
    ("kafka-server-start.sh", SIGTERM),
    ("keydb-server", SIGINT),
    ("mariadbd", SIGTERM),
    ("meilisearch", SIGINT),
    ("memcached", SIGINT),
    ("mongod", SIGINT),
    ("mosquitto", SIGINT),
    ("mysqld", SIGTERM),
    ("nats-server", SIGINT),
    ("nginx", SIGINT),
    ("opensearch", SIGINT),
    ("pgbouncer", SIGINT),
    ("postgres", SIGINT),
    ("rabbitmq-server", SIGTERM),
    ("redis-server", SIGINT),
    ("traefik", SIGINT),
    ("typesense-server", SIGINT),
    ("valkey-server", SIGINT),
    ("vault", SIGINT),
    // Fakes of mail and storage.
    ("azurite", SIGINT),
    ("fake-gcs-server", SIGINT),
    ("mailcatcher", SIGINT),
    ("maildev", SIGINT),
    ("mailhog", SIGINT),
    ("MailHog", SIGINT),
    ("mailpit", SIGINT),
    ("minio", SIGINT),
    ("moto_server", SIGINT),
];

/// A program that outlives the one that it runs, and says in its output what became of that.
pub struct Watcher {
    /// In its command line.
    pub command: &'static str,
    /// In the line with which it tells of an end. One that ends in the status 0 is no crash.
    pub crash: &'static str,
    pub restart: &'static str,
}

pub const WATCHERS: [Watcher; 5] = [
    Watcher { command: "--watch", crash: "Failed running '", restart: "Restarting '" },
    Watcher { command: "nodemon", crash: "app crashed - waiting", restart: "starting" },
    Watcher { command: "concurrently", crash: " exited with code ", restart: " restarted" },
    Watcher { command: "deno", crash: "Process failed. Restarting", restart: "Restarting!" },
    Watcher { command: "cargo-watch", crash: "running. Exit status: ", restart: "[Running '" },
];

/// What other tools call the keys of smoke.toml.
pub const FOREIGN_KEYS: [(&str, &str); 18] = [
    ("cmd", "command"),
    ("dependencies", "after"),
    ("dependsOn", "after"),
    ("depends_on", "after"),
    ("dir", "cwd"),
    ("directory", "cwd"),
    ("environment", "env"),
    ("health_check", "ready"),
    ("healthcheck", "ready"),
    ("liveness_probe", "live"),
    ("needs", "after"),
    ("readiness_probe", "ready"),
    ("requires", "after"),
    ("run", "command"),
    ("stop_grace_period", "grace"),
    ("url", "ready"),
    ("workdir", "cwd"),
    ("working_dir", "cwd"),
];

/// Words that only run the rest of their command.
pub const PREFIXES: [&str; 4] = ["command", "env", "exec", "nohup"];
