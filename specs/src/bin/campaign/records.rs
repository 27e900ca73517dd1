//! Records on disk: reading, corrupting and planting them.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use nix::unistd::Pid;
use rand::prelude::*;
use serde_json::{Value, json};

/// The id of the abandoned run that planted records belong to.
const PLANTED_RUN: &str = "0123456789ab";

#[derive(Clone)]
pub struct Record {
    pub path: PathBuf,
    pub pgid: Pid,
    pub entry: String,
    pub token: String,
    pub document: Value,
    /// The inherited mark, if one of its processes was seen.
    pub mark: Option<u64>,
}

/// The paths in a directory; none if it is gone.
pub fn paths_in(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn run_directories(state: &Path) -> Vec<PathBuf> {
    let mut paths = paths_in(state);
    paths.retain(|path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"run-"))
    });
    paths
}

/// No record without a reason: every run has ended or been swept, so none is left.
pub fn judge_none_left(state: &Path) -> Result<()> {
    if let Some(run) = run_directories(state).first() {
        bail!("record left: {} holds {:?}", run.display(), paths_in(run));
    }
    Ok(())
}

/// Every sound record in the state directory, by pgid.
pub fn read_all(state: &Path) -> Vec<Record> {
    let files = run_directories(state).into_iter().flat_map(|run| paths_in(&run));
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    let mut records: Vec<_> = files.filter_map(Record::read).collect();
    records.sort_by_key(|record| record.pgid);
    records
}

/// Makes an abandoned run appear, whole, with these files as its records.
pub fn plant(state: &Path, files: &[Vec<u8>]) -> Result<()> {
    let draft = state.with_file_name("planted");
    fs::create_dir(&draft)?;
    for (index, content) in files.iter().enumerate() {
        fs::write(draft.join(format!("{index:012x}.json")), content)?;
    }
    Ok(fs::rename(draft, state.join(format!("run-{PLANTED_RUN}")))?)
}

/// A token or nonce that differs as little as it can.
pub fn other_last_digit(digits: &str) -> String {
    let (kept, last) = digits.split_at(digits.len() - 1);
    format!("{kept}{}", if last == "0" { "1" } else { "0" })
}

impl Record {
    fn read(path: PathBuf) -> Option<Self> {
        let document: Value = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
        Some(Self {
            path,
            pgid: Pid::from_raw(document["pgid"].as_i64()?.try_into().ok()?),
            entry: document["entry"].as_str()?.to_owned(),
            token: document["ownershipToken"].as_str()?.to_owned(),
            document,
            mark: None,
        })
    }

    /// This record as the planted run in the checkout `root` would have written it.
    pub fn transplanted(&self, root: &Path) -> Self {
        let mut copy = self.clone();
        copy.document["root"] = json!(root);
        copy.document["run"] = json!(PLANTED_RUN);
        // A decoy heeds no request to stop, and an outer run's grace period can be long.
        copy.document["graceMs"] = json!(20);
        copy.document["stopMs"] = json!(20);
        copy
    }

    /// The name of one of the mark's three parts, and this record with that part changed.
    pub fn with_another_mark(&self, rng: &mut StdRng) -> (&'static str, Self) {
        let nonce = self.document["markNonce"].as_str().unwrap_or("0");
        let (part, key, value) = match rng.random_range(0..3) {
            0 => ("entry", "entry", format!("{}~", self.entry)),
            1 => ("token", "ownershipToken", format!("0{}", self.token)),
            _ => ("nonce", "markNonce", other_last_digit(nonce)),
        };
        let mut copy = self.clone();
        copy.document[key] = json!(value);
        (part, copy)
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.document.to_string().into_bytes()
    }

    /// The name of some damage, and this record's bytes with it. They no longer prove anything:
    /// no damage here may equal a bystander's disguise, or the two near misses would match.
    pub fn corrupted(&self, rng: &mut StdRng) -> (&'static str, Vec<u8>) {
        let with = |key: &str, value: Value| {
            let mut document = self.document.clone();
            document[key] = value;
            if let Some(keys) = document.as_object_mut() {
                keys.retain(|_, value| !value.is_null());
            }
            document.to_string().into_bytes()
        };
        let pgid = i64::from(self.pgid.as_raw());
        let cut = rng.random_range(0.0..1.0) * self.bytes().len() as f64;
        let mut kinds = vec![
            ("truncated", self.bytes()[..cut as usize].to_vec()),
            ("empty", Vec::new()),
            ("random bytes", rng.random::<[u8; 32]>().to_vec()),
            ("no token", with("ownershipToken", Value::Null)),
            ("an empty token", with("ownershipToken", json!(""))),
            ("another token", with("ownershipToken", json!(format!("0{}", self.token)))),
            ("half the token", with("ownershipToken", json!(self.token[..self.token.len() / 2]))),
            ("a relative entry", with("entry", json!(self.entry[1..]))),
            ("a prefix of the entry", with("entry", json!(self.entry[..self.entry.len() - 2]))),
            ("a pgid of -1, 0 or 1", with("pgid", json!(rng.random_range(-1..=1)))),
            ("a negated pgid", with("pgid", json!(-pgid))),
            ("a pgid that wraps to the real one", with("pgid", json!(pgid + (1 << 32)))),
        ];
        kinds.swap_remove(rng.random_range(0..kinds.len()))
    }

    /// Replaces the file's content, unless its owner has removed it meanwhile.
    pub fn overwrite(&self, content: &[u8]) -> Result<()> {
        if let Ok(mut file) = OpenOptions::new().write(true).truncate(true).open(&self.path) {
            file.write_all(content)?;
        }
        Ok(())
    }
}
