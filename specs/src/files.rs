//! Files in the spec's world. Relative paths are in the checkout.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

/// Writes a file, and the directories above it.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// Writes the checkout's `smoke.toml`.
pub fn config(toml: &str) {
    write("smoke.toml", toml);
}

/// Writes an executable shell script.
pub fn script(path: &str, body: &str) {
    write(path, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A file's text.
#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    match fs::read(&path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(error) => panic!("cannot read {}: {error}", path.as_ref().display()),
    }
}

/// A file's JSON document.
#[track_caller]
pub fn read_json(path: impl AsRef<Path>) -> Value {
    parse_json(&read(path))
}

/// A file's JSON documents, one a line.
pub fn read_json_lines(path: &str) -> Vec<Value> {
    read(path).lines().map(parse_json).collect()
}

#[track_caller]
pub(crate) fn parse_json(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(value) => value,
        Err(error) => panic!("{error} in {text:?}"),
    }
}

/// The items of a JSON array.
#[track_caller]
pub fn items(array: &Value) -> &[Value] {
    array.as_array().expect("an array")
}

/// The text of a JSON string.
#[track_caller]
pub fn text(string: &Value) -> &str {
    string.as_str().expect("a string")
}

/// A process or group id in a JSON document.
#[track_caller]
pub fn pid_in(number: &Value) -> i32 {
    i32::try_from(number.as_i64().expect("an id")).unwrap()
}

/// Whether anything has this name, even a dangling link.
pub fn exists(path: impl AsRef<Path>) -> bool {
    fs::symlink_metadata(path).is_ok()
}

/// A file's permission bits.
pub fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

/// The sorted names in a directory; none if it is missing.
pub fn names_in(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}
