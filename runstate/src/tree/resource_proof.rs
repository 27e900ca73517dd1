//! The decision to remove or signal a container, a volume or a network.

use serde_json::Value;

use crate::model::{ENTRY_LABEL, Resource, ResourceKind, TOKEN_LABEL};

/// Something at an engine that is proven to be a record's.
#[derive(Debug)]
pub struct OwnedResource {
    kind: ResourceKind,
    id: String,
    /// What the engine has said of it.
    pub description: Value,
}

/// Both labels must match exactly, and so must the recorded id. Before there is one, the name must.
/// Labels alone prove nothing, since `docker commit` copies them. Nor does having asked for the
/// id, since an engine also answers to a name, and to the beginning of an id.
pub fn prove_resource(record: &Resource, description: Value) -> Option<OwnedResource> {
    let name = description["Name"].as_str()?;
    let (labels, id, name) = match record.kind {
        ResourceKind::Container => (
            &description["Config"]["Labels"],
            description["Id"].as_str()?,
            name.strip_prefix('/').unwrap_or(name),
        ),
        ResourceKind::Volume => (&description["Labels"], name, name),
        ResourceKind::Network => (&description["Labels"], description["Id"].as_str()?, name),
    };
    let has_entry = labels[ENTRY_LABEL] == record.owner.entry;
    let has_token = labels[TOKEN_LABEL] == record.owner.ownership_token;
    let is_the_one = match &record.id {
        Some(recorded) => id == recorded,
        None => name == record.name,
    };
    let (kind, id) = (record.kind, id.to_owned());
    (has_entry && has_token && is_the_one).then_some(OwnedResource { kind, id, description })
}

impl OwnedResource {
    /// Its whole id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where the engine's API has it.
    pub fn path(&self) -> String {
        format!("/{}s/{}", self.kind, self.id)
    }
}
