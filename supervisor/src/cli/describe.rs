//! `schema`, `completions` and `man`: the product, described for editors, shells and `man`.

use std::path::Path;

use super::output::{CommandResult, print_bytes, print_lines};
use crate::config::Config;

pub fn schema() -> CommandResult {
    print_lines(&[serde_json::to_string_pretty(&schemars::schema_for!(Config))?])
}

pub fn completions(shell: clap_complete::Shell, mut command: clap::Command) -> CommandResult {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "neo-harness", &mut script);
    print_bytes(&script)
}

pub fn man(dir: &Path, command: clap::Command) -> CommandResult {
    std::fs::create_dir_all(dir)?;
    Ok(clap_mangen::generate_to(command, dir).map(|()| 0)?)
}
