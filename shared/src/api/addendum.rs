//! What a report says of an item beyond its entry. Most items have nothing to add.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Digest, Key, is_default};

/// What the spec of a report slice has besides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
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
#[non_exhaustive]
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
}

impl Addendum {
    pub(crate) fn new(name: Key) -> Self {
        Self { name, inputs: None, delivered: None, failed: false }
    }
}
