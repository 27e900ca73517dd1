//! What users write: smoke.toml, env files and flags.

mod config_file;
mod durations;
mod env_files;
mod extends;
mod fifos;
mod guidance;
mod init;
mod init_doubts;
mod init_limits;
mod init_python;
mod limits;
mod mistakes;
mod path;
mod schema;
mod secrets;
mod silent_loss;
mod usage;
mod variables;
