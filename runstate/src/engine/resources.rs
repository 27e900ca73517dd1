//! A run's containers, volumes and networks. Each has a record before it exists, and until it is gone.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Engine, EngineError, PATIENCE};
use crate::model::{Refusal, Resource, ResourceKind};
use crate::store::{lock_within, open_own_file, read_own_file, remove_tree};
use crate::tree::{OwnedResource, prove_resource};

const NEXT_LOOK: Duration = Duration::from_millis(20);

/// The records in one run's directory.
#[derive(Clone, Debug)]
pub struct Resources(PathBuf);

impl From<EngineError> for Refusal {
    fn from(error: EngineError) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl Resources {
    /// `dir` is the run's.
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self(dir.into())
    }

    /// Where a record is.
    pub fn path(&self, kind: ResourceKind, name: &str) -> PathBuf {
        self.0.join(kind.file_name(name))
    }

    /// Those of all records, in the order of removal.
    pub fn paths(&self) -> Vec<PathBuf> {
        let all = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let all = all.filter(|path| path.extension().is_some_and(|it| it == "json"));
        let mut found =
            Vec::from_iter(all.filter_map(|it| Some((ResourceKind::of_file(&it)?, it))));
        found.sort();
        found.into_iter().map(|(_, path)| path).collect()
    }

    /// `Dead` if there is none.
    pub fn read(path: &Path) -> Result<Resource, Refusal> {
        Resource::from_json(&read_own_file(path).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Refusal::Dead,
            io::ErrorKind::InvalidData => Refusal::Malformed(cause.to_string()),
            _ => Refusal::Unreadable(format!("the record cannot be read: {cause}")),
        })?)
    }

    /// It replaces an earlier one at once.
    pub fn write(&self, record: &Resource) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
        io::Write::write_all(&mut draft, &serde_json::to_vec(record)?)?;
        Ok(draft.persist(self.path(record.kind, &record.name)).map(drop)?)
    }

    /// Whoever makes what services share, or removes what is not their own container, takes turns.
    /// A holder that is suspended is not waited for without end.
    pub fn take_turn(&self) -> Option<File> {
        let mut options = OpenOptions::new();
        let lock = open_own_file(&self.0.join("engine.lock"), options.append(true).create(true));
        lock.ok().filter(|lock| lock_within(lock, 2 * PATIENCE))
    }

    /// Creates a volume or a network, unless the run has it. Call it in turn.
    pub fn provide(&self, engine: &Engine, wanted: Resource) -> Result<Resource, Refusal> {
        let mut record = match Self::read(&self.path(wanted.kind, &wanted.name)) {
            Ok(record) if record.id.is_some() => {
                return Self::find(engine, &record).map(|_| record);
            }
            Ok(unfinished) => unfinished,
            Err(_) => wanted,
        };
        self.write(&record).map_err(unwritable)?;
        if let Err(Refusal::Dead) = Self::find(engine, &record) {
            create_bare(engine, &record)?;
        }
        self.adopt(engine, &mut record).map(|_| record)
    }

    /// Proves what has just been created, and records its id. The proof is needed even then, since
    /// creating a volume that exists succeeds.
    pub fn adopt(&self, engine: &Engine, record: &mut Resource) -> Result<OwnedResource, Refusal> {
        let owned = Self::find(engine, record)?;
        record.id = Some(owned.id().to_owned());
        self.write(record).map_err(unwritable).map(|()| owned)
    }

    /// `Dead` only on the engine's word.
    pub fn find(engine: &Engine, record: &Resource) -> Result<OwnedResource, Refusal> {
        let key = record.id.as_ref().unwrap_or(&record.name);
        let found: Vec<_> = match record.kind {
            ResourceKind::Container => {
                Vec::from_iter(engine.get(&format!("/containers/{key}/json"))?)
            }
            // Older engines let two networks have one name.
            ResourceKind::Network if record.id.is_none() => {
                let path = format!("/networks?filters=%7B%22name%22:%5B%22{key}%22%5D%7D");
                let similar = engine.get(&path)?.unwrap_or_default();
                let similar = similar.as_array().into_iter().flatten();
                similar.filter(|it| it["Name"] == *key).cloned().collect()
            }
            kind => Vec::from_iter(engine.get(&format!("/{kind}s/{key}"))?),
        };
        let refusal = match found.is_empty() {
            true => Refusal::Dead,
            false => Refusal::Mismatch { suspects: Vec::new() },
        };
        found.into_iter().find_map(|it| prove_resource(record, it)).ok_or(refusal)
    }

    /// Removes what a record names, and then the record. That stays only after `Unreadable`.
    pub fn clear(&self, engine: &Engine, record: &Resource) -> Result<(), Refusal> {
        // Its create would make the volumes anew, with no labels.
        let is_unfinished = |it: Resource| it.kind == ResourceKind::Container && it.id.is_none();
        if record.kind != ResourceKind::Container
            && self.paths().iter().flat_map(|it| Self::read(it)).any(is_unfinished)
        {
            return Err(Refusal::Unreadable("a container that uses it may yet appear".to_owned()));
        }
        let removed = remove(engine, record);
        if !matches!(removed, Err(Refusal::Unreadable(_))) {
            let _ = remove_tree(&self.path(record.kind, &record.name));
        }
        removed
    }

    /// Clears these records, and returns what is left with the reason.
    pub fn clear_all(&self, paths: &[PathBuf]) -> Vec<(Resource, String)> {
        let _turn = paths.first().and_then(|_| self.take_turn());
        let (mut engine, mut left) = (None, Vec::new());
        for record in paths.iter().flat_map(|path| Self::read(path)) {
            let connect = || Engine::connect(&record.owner.engine).map_err(Refusal::from);
            let engine = engine.get_or_insert_with(connect).as_ref().map_err(Refusal::clone);
            if let Err(Refusal::Unreadable(why)) = engine.and_then(|it| self.clear(it, &record)) {
                left.push((record, why));
            }
        }
        left
    }

    /// For an anchor without a launcher: the last to remove its container removes what they share.
    /// One that is still starting records its container before it takes its turn.
    pub fn clear_if_unused(&self, engine: &Engine) {
        let (_turn, paths) = (self.take_turn(), self.paths());
        if paths.iter().all(|path| ResourceKind::of_file(path) != Some(ResourceKind::Container)) {
            for record in paths.iter().flat_map(|path| Self::read(path)) {
                let _ = self.clear(engine, &record);
            }
        }
    }
}

fn unwritable(cause: io::Error) -> Refusal {
    Refusal::Unreadable(format!("its record cannot be written: {cause}"))
}

/// `Dead` if there was nothing to remove.
fn remove(engine: &Engine, record: &Resource) -> Result<(), Refusal> {
    let (mut outcome, deadline) = (Err(Refusal::Dead), Instant::now() + PATIENCE);
    let mut may_yet_appear = record.id.is_none();
    loop {
        let step = match Resources::find(engine, record) {
            Ok(owned) => {
                (outcome, may_yet_appear) = (Ok(()), false);
                // A volume is never taken from under someone else's container.
                let options =
                    if record.kind == ResourceKind::Container { "?force=1&v=1" } else { "" };
                engine.call("DELETE", &(owned.path() + options), &Value::Null)
            }
            // A create outlives its killed client. Taking the name either forestalls it, or meets it.
            Err(Refusal::Dead) if may_yet_appear => match create_bare(engine, record) {
                // Podman has answered a conflict with 500, and Docker with 403.
                Err(EngineError::Refused(_, why)) if why.contains("already") => {
                    Err(EngineError::Refused(409, why))
                }
                // The create that it stands in for has failed as well, unless that is done by now.
                Err(EngineError::Refused(400..=408, _)) => {
                    may_yet_appear = false;
                    continue;
                }
                other => other,
            },
            Err(Refusal::Dead) => return outcome,
            Err(Refusal::Mismatch { .. }) if outcome.is_ok() => return outcome,
            Err(refusal) => return Err(refusal),
        };
        let is_in_use = |status| status == 409 && record.kind == ResourceKind::Volume;
        match step {
            _ if Instant::now() > deadline => {
                return Err(Refusal::Unreadable("the engine does not remove it".to_owned()));
            }
            Ok(_) => {}
            Err(EngineError::Refused(status @ (404 | 409), _)) if !is_in_use(status) => {
                std::thread::sleep(NEXT_LOOK)
            }
            Err(error) => return Err(error.into()),
        }
    }
}

/// With nothing but its name and labels.
fn create_bare(engine: &Engine, record: &Resource) -> Result<Value, EngineError> {
    let (Resource { name, image, .. }, labels) = (record, record.labels());
    let (path, body) = match record.kind {
        ResourceKind::Container => (
            format!("/containers/create?name={name}"),
            json!({"Image": image, "Cmd": ["true"], "Labels": labels}),
        ),
        ResourceKind::Volume => ("/volumes/create".into(), json!({"Name": name, "Labels": labels})),
        ResourceKind::Network => (
            "/networks/create".into(),
            json!({"Name": name, "Labels": labels, "CheckDuplicate": true}),
        ),
    };
    engine.call("POST", &path, &body)
}
