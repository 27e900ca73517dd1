//! What is stored about a container, a volume or a network.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::id::RunId;
use super::identity::{Entry, Token};
use super::pid_scope::PidScope;
use super::refusal::Refusal;

/// Releases that know only processes leave a record of this version alone.
const VERSION: u32 = 2;

/// The label that holds the first part of the identity.
pub const ENTRY_LABEL: &str = "neo-harness.entry";
/// The label that holds the second.
pub const TOKEN_LABEL: &str = "neo-harness.owner";

/// In the order in which they can be removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub enum ResourceKind {
    Container,
    Volume,
    Network,
}

impl ResourceKind {
    const ALL: [Self; 3] = [Self::Container, Self::Volume, Self::Network];

    /// The name of the file that holds the record.
    pub fn file_name(self, resource: &str) -> String {
        format!("{self}-{resource}.json")
    }

    /// `None` for the record of a process.
    pub fn of_file(path: &Path) -> Option<Self> {
        let (word, _) = path.file_name()?.to_str()?.split_once('-')?;
        Self::ALL.into_iter().find(|kind| kind.to_string() == word)
    }
}

impl fmt::Display for ResourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Container => "container",
            Self::Volume => "volume",
            Self::Network => "network",
        })
    }
}

/// For whom resources are made.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceOwner {
    /// The first part of the identity.
    pub entry: String,
    /// The second.
    pub ownership_token: String,
    /// The engine's socket.
    pub engine: PathBuf,
    /// The checkout.
    pub root: PathBuf,
    /// The run.
    pub run: RunId,
    /// The service.
    pub name: String,
}

/// A claim that an engine has, or is about to have, something of a run's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resource {
    version: u32,
    /// Whose it is.
    #[serde(flatten)]
    pub owner: ResourceOwner,
    /// What it is.
    pub kind: ResourceKind,
    /// Its name at the engine.
    #[serde(rename = "resource")]
    pub name: String,
    /// Once it has been created. A volume's id is its name.
    pub id: Option<String>,
    /// The id of a container's image.
    pub image: Option<String>,
    /// Where the path of the engine's socket has its meaning.
    pub born: PidScope,
}

impl Resource {
    /// One that is yet to be created.
    pub fn new(owner: &ResourceOwner, kind: ResourceKind, name: &str) -> Self {
        let (owner, name, born) = (owner.clone(), name.to_owned(), PidScope::here().clone());
        Self { version: VERSION, owner, kind, name, id: None, image: None, born }
    }

    pub(crate) fn from_json(json: &[u8]) -> Result<Self, Refusal> {
        let malformed = |cause: &dyn fmt::Display| Refusal::Malformed(cause.to_string());
        let value: serde_json::Value = serde_json::from_slice(json).map_err(|it| malformed(&it))?;
        if let Some(version) = value["version"].as_u64().filter(|&found| found > VERSION.into()) {
            return Err(Refusal::Foreign(format!("it has the newer format {version}")));
        }
        let record = Self::deserialize(value).map_err(|it| malformed(&it))?;
        Entry::new(&record.owner.entry).map_err(|it| malformed(&it))?;
        Token::new(&record.owner.ownership_token).map_err(|it| malformed(&it))?;
        // Both become part of a request's path.
        let is_plain = |text: &String| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        };
        match is_plain(&record.name) && record.id.as_ref().is_none_or(is_plain) {
            true => Ok(record),
            false => Err(malformed(&"its name or id is none that an engine gives")),
        }
    }

    /// As the engine takes them.
    pub fn labels(&self) -> serde_json::Value {
        serde_json::json!({ENTRY_LABEL: self.owner.entry, TOKEN_LABEL: self.owner.ownership_token})
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}
