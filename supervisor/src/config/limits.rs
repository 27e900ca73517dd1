//! How many of a thing a config may have. The schema states the same numbers.

/// In bytes. It also holds for a config file together with all that it extends.
pub const LARGEST_FILE: usize = 1 << 20;
/// In all `extends` together.
pub const MOST_EXTENDED: usize = 1000;
pub const MOST_SERVICES: usize = 1000;
/// In one `env` table.
pub const MOST_VARIABLES: usize = 1000;
pub const MOST_CLAIMS: usize = 10_000;
/// Of one service.
pub const MOST_PORTS: usize = 64;
/// In `publish`, and in `host_ports`.
pub const MOST_ROUTES: usize = 1000;
/// Of all services together.
pub const MOST_PORTS_IN_ALL: usize = 5000;
pub const MOST_PROBES: usize = 5000;
/// In bytes.
pub const LONGEST_CAPTURE: usize = 64 << 10;
/// In `ready_timeout`, `live_timeout` and `grace`, where more was surely meant as milliseconds.
pub const MOST_BARE_SECONDS: u32 = 3600;
/// In one `sources`.
pub const MOST_PATTERNS: usize = 1000;
