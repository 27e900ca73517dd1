//! The container that an anchor is told to run.

use std::path::PathBuf;

use neo_harness_runstate::internal::model::{Port, ResourceOwner};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Container {
    pub owner: ResourceOwner,
    /// The same for each start of its service.
    pub name: String,
    pub image: String,
    pub args: Option<Vec<String>>,
    pub env: Vec<(String, String)>,
    pub ports: Vec<Publication>,
    pub mounts: Vec<Mount>,
    /// The `dir` of its `data`.
    pub data_dir: Option<String>,
    /// `None` for the engine's default.
    pub network: Option<String>,
    /// Whether it knows this machine as `host.docker.internal`.
    pub knows_host: bool,
    /// `None` for the image's.
    pub stop_signal: Option<i32>,
    /// Its names in that network.
    pub aliases: Vec<String>,
    pub platform: Option<String>,
    pub build: Option<Build>,
    /// More of the engine's request to create it, as JSON.
    pub settings: String,
    /// Whether it may turn out to be a step, by exiting 0.
    pub may_finish: bool,
}

/// How its image is made, at each start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    /// A Compose file that has nothing but this build.
    pub project: String,
    pub context: PathBuf,
    pub dockerfile: PathBuf,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Publication {
    /// Where the engine publishes it.
    pub host: Port,
    /// `None` for the only port that the image exposes.
    pub inside: Option<u16>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mount {
    pub source: MountSource,
    pub target: String,
    pub is_read_only: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MountSource {
    Path(PathBuf),
    /// By its name at the engine, once the plan has made it the run's.
    Volume(String),
}

impl Container {
    pub fn settings(&self) -> serde_json::Value {
        serde_json::from_str(&self.settings).unwrap_or_default()
    }

    /// The name of the volume that it alone has at this path.
    pub fn own_volume(name: &str, target: &str) -> String {
        format!("{name}.{:08x}", xxhash_rust::xxh3::xxh3_64(target.as_bytes()) as u32)
    }

    pub fn volumes(&self) -> impl Iterator<Item = &str> {
        self.mounts.iter().filter_map(|mount| match &mount.source {
            MountSource::Volume(name) => Some(name.as_str()),
            MountSource::Path(_) => None,
        })
    }

    /// Each with its target.
    pub fn bound_paths(&self) -> impl Iterator<Item = (&PathBuf, &str)> {
        self.mounts.iter().filter_map(|mount| match &mount.source {
            MountSource::Path(path) => Some((path, mount.target.as_str())),
            MountSource::Volume(_) => None,
        })
    }
}

/// Takes the whole frames from the beginning of what an engine has sent, and returns the output in
/// them. Each has eight bytes in front, of which the last four are its length.
pub fn read_frames(received: &mut Vec<u8>) -> Vec<u8> {
    let (mut output, mut rest) = (Vec::new(), received.as_slice());
    while let Some((&[_, _, _, _, length @ ..], after)) = rest.split_first_chunk::<8>()
        && let Some((body, after)) = after.split_at_checked(u32::from_be_bytes(length) as usize)
    {
        output.extend_from_slice(body);
        rest = after;
    }
    *received = rest.to_vec();
    output
}
