//! `Rollout`: where one staged dependency stands, and which revision each shard is to hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Record;
use crate::model::{Digest, Key, Version, is_default};

/// All of it is in the spec, since a backup tool restores no status.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nexus.sneaksanddata.com", version = "v1", kind = "Rollout", namespaced, category = "nexus")]
#[kube(doc = "Written by the coordinator for a staged Secret or ConfigMap. See `kubectl nexus rollout status`.")]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".spec.assignment.phase"}"#)]
#[kube(printcolumn = r#"{"name":"Revision","type":"integer","jsonPath":".spec.assignment.newest"}"#)]
#[kube(printcolumn = r#"{"name":"Stage","type":"string","jsonPath":".spec.stage"}"#)]
#[kube(printcolumn = r#"{"name":"Message","type":"string","jsonPath":".spec.message"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutSpec {
    /// `secret/NAME` or `configmap/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Key>,
    /// What the source is a variant of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<Key>,
    pub policy: String,
    pub assignment: Assignment,
    /// The stage that is under way, or awaits approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// What it waits for, or why it stopped.
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub stages: Vec<StageProgress>,
    /// Why it halted, until someone promotes or undoes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// Digests of the users, each with its shard, that had failed before the revision was theirs.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_before: BTreeSet<Digest>,
    /// The same for those that the newest revision has made fail, each with since when.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub failing: BTreeMap<Digest, Timestamp>,
    /// The ordinals of the promotes that were used on the newest revision.
    #[serde(skip_serializing_if = "is_default")]
    pub promotes: BTreeSet<u32>,
    /// Until there is a floor: digests of the shards that have not shown that a first revision replaces nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub at_stake: BTreeSet<Digest>,
    /// The newest revision skipped its stages, as a Nexus algorithm moved to its name.
    #[serde(skip_serializing_if = "is_default")]
    pub unstaged: bool,
    /// Until there is a floor: the record of earlier rollouts was lost.
    #[serde(skip_serializing_if = "is_default")]
    pub rebuilt: bool,
    /// Since when the source does not exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub missing_since: Option<Timestamp>,
    /// Why the last promote or undo did nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    /// No revision of the source can be made. The message says why.
    #[serde(skip_serializing_if = "is_default")]
    pub unrecorded: bool,
    /// The oldest first.
    pub history: Vec<Past>,
}

/// What agents and viewers must know of a rollout. The index repeats it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Assignment {
    pub phase: Phase,
    pub newest: u32,
    /// The version of the source that was found to have the newest revision's content.
    pub source_version: Version,
    /// The revision of every shard without a pin. With 0 they keep what they have.
    pub floor: u32,
    /// Where an undo goes by default: the floor when the newest revision began, or 0 for nowhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<u32>,
    /// By a digest of the Shard's name.
    #[serde(skip_serializing_if = "is_default")]
    pub pins: BTreeMap<Digest, u32>,
    /// Digests of the UIDs of the Shards with a pin. One that is made again under its name has none.
    #[serde(skip_serializing_if = "is_default")]
    pub pinned_uids: BTreeSet<Digest>,
    /// Agents count finished Jobs up to this many.
    #[serde(skip_serializing_if = "is_default")]
    pub jobs: u32,
    /// When an undo set the floor.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub undone_at: Option<Timestamp>,
}

impl Assignment {
    /// Of the Shard with this name and UID.
    pub fn revision_of(&self, name: &str, uid: &str) -> Option<u32> {
        let is_same = |_: &&u32| self.pinned_uids.is_empty() || self.pinned_uids.contains(&Digest::of(&uid));
        let pin = if self.pins.is_empty() { None } else { self.pins.get(&Digest::of(&name)).filter(is_same) };
        Some(pin.copied().unwrap_or(self.floor)).filter(|number| *number > 0)
    }

    /// Whether shards are to hold this revision because of an undo.
    pub fn is_undone_to(&self, revision: u32) -> bool {
        revision == self.floor && (self.phase == Phase::Undone || self.undone_at.is_some())
    }

    pub(crate) fn revisions(&self) -> BTreeSet<u32> {
        self.pins.values().copied().chain([self.floor]).filter(|number| *number > 0).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Progressing,
    AwaitingApproval,
    Halted,
    Undone,
    Complete,
}

impl Phase {
    pub const ALL: &[Self] = &[Self::Progressing, Self::AwaitingApproval, Self::Halted, Self::Undone, Self::Complete];

    /// Only new content, or an undo, moves it again.
    pub fn is_over(self) -> bool {
        matches!(self, Self::Undone | Self::Complete)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StageProgress {
    pub name: String,
    /// What its shards are to hold, if that is not the floor.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: u32,
    /// With the newest revision.
    pub state: StageState,
    /// The newest revision needs no further approval for it.
    #[serde(skip_serializing_if = "is_default")]
    pub approved: bool,
    /// The shard of a later stage that goes through its gates, as none of its own uses the dependency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stand_in: Option<String>,
    /// The deadline counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub began: Option<Timestamp>,
    /// The soak counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub held_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StageState {
    #[default]
    Waiting,
    AwaitingApproval,
    Begun,
    Passed,
    Failed,
    // None of its shards used the dependency.
    Skipped,
    // Someone moved the rollout past its gates.
    Promoted,
}

/// One revision, and what became of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Past {
    #[serde(flatten)]
    pub record: Record,
    pub outcome: Outcome,
    /// Why it halted or was undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// By shard, when it first held the revision.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub arrivals: BTreeMap<String, Timestamp>,
    /// It is not dropped before then, as a shard that cannot be asked may hold it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub kept_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    // Its Rollout was deleted.
    #[default]
    Unknown,
    Progressing,
    Halted,
    Superseded,
    Undone,
    Complete,
}
