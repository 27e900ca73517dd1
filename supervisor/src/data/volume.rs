//! Data in a container's volume. The engine copies only through a container, so one is made for
//! that, with a record as any other, and never started.

use std::io::{self, Read, Write};
use std::path::Path;

use neo_harness_runstate::Refusal;
use neo_harness_runstate::internal::engine::{Engine, Resources, image_id};
use neo_harness_runstate::internal::model::{Resource, ResourceKind};
use serde_json::{Value, json};

use crate::model::Container;

/// A tar stream of one empty directory: its header, and the two blocks at the end.
const EMPTY: u64 = 3 * 512;

fn connect(container: &Container) -> io::Result<Engine> {
    Engine::connect(&container.owner.engine).map_err(io::Error::other)
}

pub fn remove(volume: &str, run_dir: &Path) -> io::Result<()> {
    let resources = Resources::at(run_dir);
    let left = resources.clear_all(&[resources.path(ResourceKind::Volume, volume)]).pop();
    left.map_or(Ok(()), |(_, why)| Err(io::Error::other(why)))
}

pub fn pack(
    container: &Container,
    volume: &str,
    dir: &str,
    run_dir: &Path,
    sink: &mut dyn Write,
) -> io::Result<()> {
    with_carrier(container, volume, run_dir, |engine, path| {
        let stream = engine.open("GET", &format!("{path}/archive?path={PLACE}"), &Value::Null);
        let length = io::copy(&mut stream.map_err(io::Error::other)?, sink)?;
        // An answer that a dying engine breaks off looks like one that has ended.
        engine.call("GET", "/_ping", &Value::Null).map_err(io::Error::other)?;
        match length > EMPTY {
            true => Ok(()),
            false => Err(io::Error::new(io::ErrorKind::NotFound, format!("{dir} holds nothing"))),
        }
    })
}

pub fn unpack(
    container: &Container,
    volume: &str,
    run_dir: &Path,
    source: &mut dyn Read,
    length: u64,
) -> io::Result<()> {
    remove(volume, run_dir)?;
    with_carrier(container, volume, run_dir, |engine, path| {
        engine.upload(&format!("{path}/archive?path=/"), source, length).map_err(io::Error::other)
    })
}

/// Where the carrier has the volume. No image has files there, which the engine would copy into it.
const PLACE: &str = "/neo-harness-data";

fn with_carrier(
    container: &Container,
    volume: &str,
    run_dir: &Path,
    copy: impl FnOnce(&Engine, &str) -> io::Result<()>,
) -> io::Result<()> {
    let (engine, resources) = (connect(container)?, Resources::at(run_dir));
    let mut record = Resource::new(
        &container.owner,
        ResourceKind::Container,
        &format!("{}.copy", container.name),
    );
    record.image = Some(
        image_id(&container.owner.engine, &container.image)
            .ok_or_else(|| io::Error::other("its image is missing"))?,
    );
    resources.write(&record)?;
    let mut create = || -> Result<_, Refusal> {
        let _turn = resources.take_turn();
        resources
            .provide(&engine, Resource::new(&container.owner, ResourceKind::Volume, volume))?;
        let mounts = json!([{"Type": "volume", "Source": volume, "Target": PLACE}]);
        let request = json!({"Image": record.image, "Cmd": ["true"], "Labels": record.labels(), "HostConfig": {"Mounts": mounts}});
        engine.call("POST", &format!("/containers/create?name={}", record.name), &request)?;
        resources.adopt(&engine, &mut record)
    };
    let copied =
        create().map_err(io::Error::other).and_then(|carrier| copy(&engine, &carrier.path()));
    let _ = resources.clear(&engine, &record);
    copied
}
