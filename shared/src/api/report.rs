//! `ShardReport`: what an agent says of its shard.

use std::fmt;

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Remembered, Staged, Stale};
use crate::{
    desired::Token,
    model::{Digest, Key, Version, is_default, limits, text},
};

/// One slice of a shard's report.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nexus.sneaksanddata.com", version = "v1", kind = "ShardReport", namespaced)]
#[kube(doc = "Written by a shard's agent: what it has applied. Read it with `kubectl nexus status`.")]
#[kube(
    printcolumn = r#"{"name":"Shard","type":"string","jsonPath":".metadata.labels.nexus\\.sneaksanddata\\.com/shard"}"#
)]
#[kube(printcolumn = r#"{"name":"Entries","type":"integer","jsonPath":".spec.count"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(default, rename_all = "camelCase")]
pub struct ShardReportSpec {
    /// The version of this format.
    pub format: u32,
    /// The Shard that this is about. A report for an earlier Shard of the same name is ignored.
    pub shard_uid: String,
    /// How many entries this slice has.
    pub count: u32,
    /// One for each algorithm, and for each dependency whose removal is held, that is staged or stale, or that has
    /// unrecorded guards.
    pub entries: Vec<Entry>,
    /// Counts the times that a copy has become stale. Once slice 0 has the highest count, a copy that no entry calls
    /// stale is consumed. Left out, that is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubts: Option<u64>,
    /// Only in slice 0, which is written after the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
}

/// What concerns the shard as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    /// The version of the Shard whose annotations are in force.
    pub shard_version: Version,
    /// The version of the Fleet whose annotations are in force.
    pub fleet_version: Version,
    /// The latest version of the objects in which the plugin keeps pauses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pauses_version: Option<Version>,
    /// The Shard's resync token, once that resync is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard_resync: Option<Token>,
    /// The Fleet's resync token, once that resync is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet_resync: Option<Token>,
    /// Kinds that cannot be synced, each with its fix.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// Kind and name, such as `mla/forecast`.
    pub name: Key,
    /// Synced, Pending, Paused, Failed or Held.
    #[schemars(with = "String")]
    pub state: State,
    /// Why it failed, in NCC's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// The cause, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Box<str>>,
    /// A digest of the version of the algorithm that this entry speaks of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Digest>,
    /// A digest of the resource versions of its dependencies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Digest>,
    /// The algorithm or those of its dependencies that the shard does not hold in that version.
    /// A list of eight may be cut short.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub behind: Vec<Key>,
    /// Of a failure: the staged dependencies whose revisions are its cause. Left out, it may be any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blames: Option<Box<[Key]>>,
    /// A write for it was under way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub busy: bool,
    /// The version of the algorithm in which the agent saw it paused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_in: Option<Version>,
    /// The algorithm's resync token, once that resync is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resync: Option<Token>,
    /// The id to put in the Shard's prune annotation to release a held removal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Digest>,
    /// Only its operator is awaited: its readiness expression does not hold yet, or its earlier run has not ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unready: bool,
    /// When the readiness expression first held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<Box<Latch>>,
    /// Lets a restarted agent see that nothing changed, without reading any Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Digest>,
    /// Under run-once: what was delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Box<Run>>,
    /// Of a staged dependency: which revision the shard holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub staged: Option<Box<Staged>>,
    /// Of a dependency whose earlier content may still be in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale: Option<Box<Stale>>,
    /// Guards that the agent has seen on a source, and that the coordinator has not recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unrecorded: Option<Box<Remembered>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// A digest of the spec.
    pub delivered: Digest,
    /// The failure expression held when that copy was last seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Latch {
    /// A digest of the source version and the expression.
    pub of: Digest,
    /// RFC 3339.
    #[schemars(with = "String")]
    pub at: Timestamp,
}

impl Entry {
    pub const MOST_BEHIND: usize = 8;

    pub fn new(name: Key, state: State) -> Self {
        Self {
            name,
            state,
            reason: None,
            message: None,
            version: None,
            inputs: None,
            behind: Vec::new(),
            blames: None,
            busy: false,
            paused_in: None,
            resync: None,
            hold: None,
            unready: false,
            ready: None,
            proof: None,
            run: None,
            staged: None,
            stale: None,
            unrecorded: None,
        }
    }

    /// Whether its state says anything. One that is `Synced` in no version is there for its other fields.
    pub fn has_state(&self) -> bool {
        self.state != State::Synced || self.version.is_some()
    }
}

impl ShardReportSpec {
    /// Whether the slices of one report, in order, name every copy that is stale.
    pub fn tell_of_consumers<'a>(mut slices: impl Iterator<Item = &'a Self>) -> bool {
        let last = slices.next().filter(|first| first.summary.is_some()).and_then(|first| first.doubts);
        last.is_some() && slices.all(|slice| slice.doubts.is_some() && slice.doubts <= last)
    }

    /// Gives up detail, and at last entries, until the slice is small enough to store.
    pub fn fit(&mut self) {
        let too_large = |slice: &Self| serde_json::to_vec(slice).map_or(0, |json| json.len()) > limits::REPORT;
        for bytes in [120, 0] {
            if !too_large(self) {
                break;
            }
            for entry in &mut self.entries {
                entry.message = entry.message.as_deref().filter(|_| bytes > 0).map(|m| text::capped(m, bytes).into());
                entry.stale.iter_mut().for_each(|stale| stale.workloads.truncate(usize::from(bytes > 0)));
                entry.blames.take_if(|keys| !keys.is_empty());
                if !entry.behind.is_empty() {
                    entry.behind = vec![entry.name.clone()];
                    // The list no longer tells which dependencies are current, so it must vouch for none.
                    entry.inputs = entry.inputs.filter(|_| entry.state == State::Failed);
                }
            }
        }
        if too_large(self) {
            self.doubts = None;
            // Without these, a run would be repeated or a guard forgotten.
            self.entries.sort_by_key(|entry| entry.run.is_none() && entry.has_state());
        }
        while too_large(self) {
            self.entries.truncate(self.entries.len() * 9 / 10);
        }
        self.count = u32::try_from(self.entries.len()).unwrap_or(u32::MAX);
    }
}

/// In the order in which they hide each other across shards: the greatest is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum State {
    Synced,
    Pending,
    Paused,
    Unknown,
    Held,
    Failed,
}

impl State {
    pub const ALL: [Self; 6] = [Self::Synced, Self::Pending, Self::Paused, Self::Unknown, Self::Held, Self::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Synced => "Synced",
            Self::Pending => "Pending",
            Self::Paused => "Paused",
            Self::Unknown => "Unknown",
            Self::Held => "Held",
            Self::Failed => "Failed",
        }
    }
}

/// A state that a later release added reads as `Unknown`.
impl<'de> Deserialize<'de> for State {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Ok(Self::ALL.into_iter().find(|state| state.name() == name).unwrap_or(Self::Unknown))
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// NCC's names, used in reports, conditions and events alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reason {
    Synced,
    ReconciliationPaused,
    ErrResourceExists,
    ErrResourceMissing,
    #[serde(other)]
    ErrResourceSyncError,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kind;

    #[test]
    fn a_full_slice_in_which_everything_fails_still_fits_with_every_entry() {
        let count = limits::ALGORITHMS / limits::REPORT_SLICES;
        let entry = |n: usize| Entry {
            message: Some("x".repeat(limits::MESSAGE).into()),
            behind: vec![Key::new(Kind::Secret, &"s".repeat(253)); Entry::MOST_BEHIND],
            version: Some(Digest::random()),
            ..Entry::new(Key::new(Kind::Mla, &format!("{n:063}")), State::Failed)
        };
        let mut slice = ShardReportSpec { entries: (0..count).map(entry).collect(), ..ShardReportSpec::default() };
        slice.fit();
        assert_eq!(slice.entries.len(), count);
        assert!(serde_json::to_vec(&slice).unwrap().len() <= limits::REPORT);
    }

    #[test]
    fn what_a_later_release_adds_is_ignored() {
        let json = r#"{"format":2,"new":1,"entries":[{"name":"mla/a","state":"Draining","reason":"ErrNew","new":{}}]}"#;
        let slice: ShardReportSpec = serde_json::from_str(json).unwrap();
        assert_eq!(
            (slice.entries[0].state, slice.entries[0].reason),
            (State::Unknown, Some(Reason::ErrResourceSyncError))
        );
    }
}
