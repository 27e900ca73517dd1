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

/// Names, with blanks between them.
pub struct Names(&'static str);

impl Names {
    pub fn iter(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.0.split(' ')
    }

    pub fn contains(&self, name: &str) -> bool {
        self.iter().any(|known| known == name)
    }
}

/// Words that only run the rest of their command.
pub const PREFIXES: Names = Names("command env exec nohup");

/// Programs that read only what their command names.
pub const UTILITIES: Names = Names(
    ": [ basename cat cd chmod chown cp cut date dirname echo envsubst exit export false grep \
     head id ln ls mkdir mktemp mv openssl pg_config pg_isready printf pwd rm sed set sleep sort \
     tail tar tee test touch tr true ulimit umask unzip wait",
);

/// Programs whose arguments are what they make.
pub const WRITERS: Names = Names("chmod chown echo mkdir mktemp printf rm tee touch");

/// Programs whose last argument is that.
pub const COPIERS: Names = Names("cp install ln mv rsync");

/// Programs that make a one-shot a data step, and run none of the checkout's code.
pub const DATABASE_TOOLS: Names = Names(
    "clickhouse-client cqlsh createdb createuser dropdb initdb mariadb mariadb-install-db \
     mongoimport mongorestore mysql mysql_install_db mysqladmin pg_ctl pg_restore psql redis-cli \
     sqlcmd sqlite3 valkey-cli",
);

/// Those that make it one, and may.
pub const MIGRATION_TOOLS: Names =
    Names("alembic atlas dbmate flyway goose liquibase mongo mongosh sqitch");

/// They stand for the packages that are installed.
pub const LOCKFILES: Names = Names(
    "*.lock *.lockb *-lock.json *-lock.yaml *.lock.json *.lockfile go.sum npm-shrinkwrap.json \
     requirements*.txt",
);

/// Words in its name or command that do so.
pub const DATA_WORDS: Names =
    Names("loaddata migrate migration migrations seed seeder seeders seeds");

/// A data step's usual sources, in gitignore's syntax.
pub const DATA_PATHS: Names = Names(
    "*.prisma *.sql alembic/ fixtures/ migrate/ migrations/ schema.* schemas/ seed.* seed/ \
     seeders/ seeds.* seeds/",
);

/// Words in its name or command that make a one-shot a build.
pub const BUILD_WORDS: Names =
    Names("build bundle codegen compile esbuild gcc javac make rollup rustc tsc webpack");

/// A file that git does not track counts if it has one of these extensions.
pub const CODE_EXTENSIONS: Names = Names(
    "astro bash c cc cfg cjs class clj cljs conf cpp cs cshtml csproj css cts dart edn eex ejs \
     elm erb erl ex exs fs go gohtml gql gradle graphql groovy h haml handlebars hbs hcl heex hpp \
     hs htm html ini j2 jade jar java jinja jinja2 js json json5 jsonc jsx kt kts less liquid lua \
     md mdx mjs ml mod mts mustache nim njk php pl pm prisma properties proto pug py pyi r razor \
     rb rs ru sass scala scss sh slim sql styl svelte swift templ tf tmpl toml tpl ts tsx twig \
     vue wasm xml yaml yml zig",
);

/// Such files in these count too, although git ignores them.
pub const BUILT_DIRECTORIES: Names = Names(".output _site build dist out public");

/// Nothing in these counts, unless git tracks it.
pub const TOOL_DIRECTORIES: Names = Names(
    ".cache .claude .gradle .idea .mypy_cache .next .nuxt .pytest_cache .ruff_cache .svelte-kit \
     .tox .turbo .venv .vite .vscode __pycache__ blob-report htmlcov node_modules \
     playwright-report test-results",
);

/// What a run writes: logs and databases. Such a file never counts.
pub const OUTPUT_EXTENSIONS: Names = Names(
    "aof db db-journal db-shm db-wal log pid pyc rdb sqlite sqlite-journal sqlite-shm sqlite-wal \
     sqlite3 sqlite3-journal sqlite3-shm sqlite3-wal tsbuildinfo",
);

/// Tests, in gitignore's syntax.
pub const TESTS: Names = Names(
    "*.cy.* *.spec.* *.test.* *_spec.rb *_test.* __snapshots__/ __tests__/ conftest.py \
     cypress.config.* cypress/ e2e/ jest.config.* playwright.config.* pytest.ini /spec/ test/ \
     test_*.py testdata/ tests.py tests/ vitest.config.*",
);

/// Prose, likewise.
pub const PROSE: Names = Names(
    "AGENTS.md CHANGELOG* CLAUDE.md CODE_OF_CONDUCT* CONTRIBUTING* LICENSE* NOTICE README* \
     SECURITY.md",
);

/// Files that are tracked only so that their directory exists.
pub const PLACEHOLDERS: Names = Names(".gitignore .gitkeep .keep .placeholder README README.md");

/// Variables that differ between any two commands, and are no setting.
pub const SHELL_VARIABLES: Names = Names("_ OLDPWD PWD SHLVL");

/// Where database servers have their Unix sockets: the directory, how their names begin if it holds
/// other things too, and the server's usual port.
pub const DATABASE_SOCKETS: &[(&str, &str, u16)] = &[
    ("/run/mariadb", "", 3306),
    ("/run/memcached", "", 11211),
    ("/run/mongodb", "", 27017),
    ("/run/mysql", "", 3306),
    ("/run/mysqld", "", 3306),
    ("/run/postgresql", "", 5432),
    ("/run/redis", "", 6379),
    ("/run/valkey", "", 6379),
    ("/tmp", ".s.PGSQL.", 5432),
    ("/tmp", "mysql", 3306),
    ("/var/lib/mysql", "mysql", 3306),
];

/// The port that a URL with this scheme means if it names none.
pub const SCHEME_PORTS: &[(&str, u16)] = &[
    ("amqp", 5672),
    ("http", 80),
    ("https", 443),
    ("mariadb", 3306),
    ("memcached", 11211),
    ("mongodb", 27017),
    ("mqtt", 1883),
    ("mysql", 3306),
    ("mysql2", 3306),
    ("nats", 4222),
    ("postgres", 5432),
    ("postgresql", 5432),
    ("redis", 6379),
    ("rediss", 6379),
    ("smtp", 25),
    ("valkey", 6379),
    ("ws", 80),
    ("wss", 443),
];

/// Daemons that start on demand, and then serve all of a user's programs: the process's name, a word
/// in its command line, and the options that make it a private one.
pub const USER_DAEMONS: &[(&str, Option<&str>, &[&str])] = &[
    ("adb", Some("fork-server"), &[]),
    ("dirmngr", Some("--daemon"), &[]),
    ("gpg-agent", Some("--daemon"), &[]),
    ("java", Some("org.gradle.launcher.daemon.bootstrap.GradleDaemon"), &[]),
    ("keyboxd", Some("--daemon"), &[]),
    ("sccache", None, &[]),
    ("ssh", Some("[mux]"), &[]),
    ("tmux: server", None, &["-L", "-S"]),
];

/// They run a script through a shell, at which a signal stops.
pub const PACKAGE_MANAGERS: &[&str] =
    &["bun", "bunx", "npm", "npx", "pnpm", "pnpx", "yarn", "yarnpkg"];

/// Whether they wait for a command depends on what they were told.
pub const SHELLS: &[&str] = &["ash", "bash", "dash", "ksh", "sh", "zsh"];

/// Programs in scripts that always wait for their command.
pub const WAITING_WRAPPERS: &[&str] = &[
    "concurrently",
    "cross-env",
    "dotenv",
    "dotenvx",
    "env-cmd",
    "npm-run-all",
    "run-p",
    "run-s",
    "time",
    "uv",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_name() {
        let page = include_str!("../../../docs/names.md");
        let lists = [
            PREFIXES,
            UTILITIES,
            WRITERS,
            COPIERS,
            DATABASE_TOOLS,
            DATA_WORDS,
            DATA_PATHS,
            BUILD_WORDS,
            CODE_EXTENSIONS,
            BUILT_DIRECTORIES,
            TOOL_DIRECTORIES,
            OUTPUT_EXTENSIONS,
            TESTS,
            PROSE,
            PLACEHOLDERS,
            MIGRATION_TOOLS,
            LOCKFILES,
        ];
        let names = (lists.iter().flat_map(Names::iter))
            .chain(SERVERS.iter().map(|server| server.0))
            .chain(WATCHERS.iter().flat_map(|it| [it.command, it.crash.trim(), it.restart.trim()]))
            .chain(SCHEME_PORTS.iter().map(|scheme| scheme.0))
            .chain(USER_DAEMONS.iter().map(|daemon| daemon.0))
            .chain([PACKAGE_MANAGERS, SHELLS, WAITING_WRAPPERS].concat());
        let missing = Vec::from_iter(names.filter(|name| !page.contains(&format!("`{name}`"))));
        assert_eq!(missing, [""; 0]);
    }
}
