//! `Exposure`: which Secrets each shard could read. It holds names and versions, never a value or a digest of one.

use std::{fmt, str::FromStr, sync::Arc};

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Version, is_default};

pub fn exposure_name(slice: usize) -> String {
    format!("secrets-{slice}")
}

/// Of the note that the plugin leaves when it takes access from a shard that no coordinator has recorded.
pub fn unrecorded_name(shard: &str) -> String {
    format!("unrecorded.{shard}")
}

/// One slice of the record.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nexus.sneaksanddata.com", version = "v1", kind = "Exposure", namespaced)]
#[kube(doc = "Written by the coordinator: which Secrets each shard could read. See `kubectl nexus exposure`.")]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(default)]
pub struct ExposureSpec {
    /// Of the object that it was written to. In another, it has been restored.
    pub uid: String,
    /// The sets of shards in `secrets` count in this list.
    pub shards: Vec<Recipient>,
    /// Sorted by name.
    pub secrets: Vec<Trail>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Recipient {
    pub name: String,
    /// Of its present Shard.
    pub uid: String,
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// Left out if the record covers all of its time in the fleet.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub complete_since: Option<Timestamp>,
    /// It may read every Secret.
    #[serde(skip_serializing_if = "is_default")]
    pub whole: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub was_whole: bool,
    /// When the last of its access was seen to be gone.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub left: Option<Timestamp>,
}

/// Who could read one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Trail {
    pub name: Arc<str>,
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// Those that can read it now.
    #[serde(skip_serializing_if = "is_default")]
    pub open: Bits,
    /// Those that no longer can, and could read its present content.
    #[serde(skip_serializing_if = "is_default")]
    pub closed: Bits,
    /// Those of `closed` of which that is only feared.
    #[serde(skip_serializing_if = "is_default")]
    pub doubted: Bits,
    /// None of `closed` could read a later version. Left out until that has been asked.
    #[serde(skip_serializing_if = "is_default")]
    pub until: Option<Version>,
    #[serde(skip_serializing_if = "is_default")]
    pub cleared: Option<Box<Cleared>>,
    /// Since when the source has been missed.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub gone: Option<Timestamp>,
}

/// The shards that could read only earlier content, which may yet come back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Cleared {
    pub shards: Bits,
    /// None of them could read a later version.
    pub until: Version,
    /// The last version of the source that is known to have other content, and the one that brought that.
    pub version: Version,
    pub fresh_since: Version,
    /// Revisions up to this one may have what they could read.
    pub revision: u32,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// A set of small numbers, in hexadecimal: the first digit has 0 to 3.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bits(Vec<u8>);

impl Bits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, index: usize) -> bool {
        self.0.get(index / 4).is_some_and(|digit| digit >> (index % 4) & 1 == 1)
    }

    pub fn insert(&mut self, index: usize) {
        self.0.resize(self.0.len().max(index / 4 + 1), 0);
        self.0[index / 4] |= 1 << (index % 4);
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len() * 4).filter(|index| self.has(*index))
    }

    pub fn add(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(digit, more)| *digit |= more);
    }

    pub fn without(&self, other: &Self) -> Self {
        self.iter().filter(|index| !other.has(*index)).collect()
    }
}

impl FromIterator<usize> for Bits {
    fn from_iter<I: IntoIterator<Item = usize>>(indexes: I) -> Self {
        let mut bits = Self::default();
        indexes.into_iter().for_each(|index| bits.insert(index));
        bits
    }
}

impl fmt::Display for Bits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|digit| write!(f, "{digit:x}"))
    }
}

impl FromStr for Bits {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim_end_matches('0').chars().map(|c| c.to_digit(16).map(|digit| digit as u8));
        digits.collect::<Option<_>>().map(Self).ok_or("expected hexadecimal digits")
    }
}

crate::model::stored_as_string!(Bits);

impl ExposureSpec {
    pub fn recipient(&self, shard: &str) -> Option<(usize, &Recipient)> {
        self.shards.iter().enumerate().find(|(_, it)| it.name == shard)
    }

    pub fn trail(&self, secret: &str) -> Option<&Trail> {
        self.secrets.binary_search_by(|it| (*it.name).cmp(secret)).ok().map(|index| &self.secrets[index])
    }

    /// Whether it has yet to note the version at which some access ended.
    pub fn awaits_a_version(&self) -> bool {
        self.secrets.iter().any(|it| !it.closed.is_empty() && it.until.is_none())
    }
}
