//! A Rust program and its tests.

use std::path::Path;

use crate::config::{ConfigError, SourceFile};
use crate::init::draft::{Draft, Port, Service, Test};
use crate::init::project::here;

pub fn read(draft: &mut Draft) -> Result<(), ConfigError> {
    let path = Path::new("Cargo.toml");
    if !path.is_file() {
        return Ok(());
    }
    let manifest: toml::Table = toml::from_str(&SourceFile::read(path)?.text)
        .map_err(|why| ConfigError::new(format!("cannot read Cargo.toml: {}", why.message())))?;
    let is_library = Path::new("src/lib.rs").exists() && !Path::new("src/main.rs").exists();
    let has_program =
        manifest.contains_key("bin") || (manifest.contains_key("package") && !is_library);
    if has_program && draft.services.is_empty() {
        let after = vec![draft.add(Service::step("build", "cargo build", here()))];
        let app = Service::new("app", "cargo run", here());
        draft.add(Service { port: Port::Undecided, after, ..app });
    }
    draft.test.get_or_insert_with(|| Test::new("cargo test"));
    draft.credit("Cargo.toml");
    Ok(())
}
