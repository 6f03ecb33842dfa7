//! What a report says of an item beyond its entry. Most items have nothing to add.

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Digest, Key, is_default};

/// What the spec of a report slice has besides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Addenda {
    /// Sorted by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addenda: Vec<Addendum>,
}

impl FromIterator<Addendum> for Addenda {
    fn from_iter<I: IntoIterator<Item = Addendum>>(addenda: I) -> Self {
        Self { addenda: addenda.into_iter().collect() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Addendum {
    pub name: Key,
    /// As the entry's, for the references that format 1 does not follow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Digest>,
    /// Under run-once: a digest of the spec that was delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivered: Option<Digest>,
    /// The failure expression held when that copy was last seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
    /// For a staged dependency.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holding: Option<Box<Holding>>,
    /// For a staged dependency with no revision for this shard yet: the shard has no copy either.
    #[serde(default, skip_serializing_if = "is_default")]
    pub absent: bool,
    /// Guards that the agent has seen on a source, and that the coordinator has not recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unrecorded: Option<Box<super::Remembered>>,
    /// Beside `absent`: what a revision would take the place of all the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub displaces: Option<Displaced>,
    /// In place of `holding`: the revision that the copy's marks name. They outlive the controller cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marked: Option<Marked>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Marked {
    /// A digest of the source's name.
    pub source: Digest,
    pub revision: u32,
}

/// What a revision takes the place of on a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Displaced {
    /// A dependency of another name, from which an algorithm of a custom kind moves to it.
    Name,
    /// The same for a Nexus algorithm. Its scheduler already asks for the new name, so that cannot wait for a stage.
    NexusName,
    /// Other content under the same name.
    #[serde(other)]
    Content,
}

/// The revision that a copy last had, and how Jobs have fared with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Holding {
    pub source: Key,
    pub revision: u32,
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// What it took the place of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub displaced: Option<Displaced>,
    /// How many Jobs of each outcome are worth listing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts: u32,
    /// Digests of their UIDs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub succeeded: BTreeSet<Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: BTreeSet<Digest>,
}

impl Addendum {
    pub(crate) fn new(name: Key) -> Self {
        Self {
            name,
            inputs: None,
            delivered: None,
            failed: false,
            holding: None,
            absent: false,
            displaces: None,
            marked: None,
            unrecorded: None,
        }
    }
}
