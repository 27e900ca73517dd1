//! What the user asked for, as written: in smoke.toml, in flags or through the library.

pub mod compose;
pub mod env_file;
mod error;
mod extends;
mod keys;
mod limits;
mod load;
mod locate;
mod merge;
mod patterns;
mod read;
mod schema;
mod shape;
mod source_file;
pub mod values;

pub use compose::{Composed, MovedPort};
pub use error::{ConfigError, suggest};
pub use keys::{
    CommandConfig, Config, DataConfig, EnvFileList, EnvFileOptions, EnvTable, OnCrash, OneOrMore,
    ProbeConfig, ProbeList, ProbeTable, Reuse, ReuseScope, ServiceConfig, Stdin, TestConfig,
};
pub use limits::{
    LONGEST_CAPTURE, MOST_CLAIMS, MOST_PATTERNS, MOST_PORTS, MOST_PORTS_IN_ALL, MOST_PROBES,
    MOST_ROUTES, MOST_SERVICES, MOST_VARIABLES,
};
pub use load::{Loaded, PathBase};
pub use locate::{Checkout, FILE_NAME, Lookup};
pub use patterns::PatternBudget;
pub use read::{Wait, wait_for_ever};
pub use schema::PROBE_OPTIONS;
pub use shape::{At, Loose, Text};
pub use source_file::{SourceFile, Sources};
