//! What is kept for each Secret and ConfigMap.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    keys::RequiredKeys,
    links::Link,
    progress::{Intent, Progress},
    slot::Slot,
};
use crate::{
    model::{Digest, Key, OwnerReference, Version},
    ownership::{DependencyCopy, Observed},
    resolve::{Input, Origin, Resolution, Route, Staging, Wanted},
    sync::decide::{dependency::Content, upkeep::Upkeep},
};

#[derive(Default)]
pub struct DependencyItem {
    /// The object of its own name in the controller cluster.
    pub namesake: Slot<()>,
    /// `None` if the catalog has nothing to say of it, or nothing here has to do with it.
    pub resolution: Option<Box<Resolution>>,
    /// Whether the source exists by the coordinator's index, if that lists it.
    pub published: Option<bool>,
    pub copy: Slot<DependencyCopy>,
    /// Sorted by algorithm.
    pub users: Vec<(Key, Link)>,
    pub counts: Counts,
    pub keys: RequiredKeys,
    pub paused_users: BTreeSet<Key>,
    /// Algorithms to wake after its next pass.
    pub waiters: BTreeSet<Key>,
    pub progress: Progress,
    pub compared: Option<Compared>,
    /// The digest of the content that we last sent, and of what the shard made of it. Never stored or shown.
    pub last_write: Option<(Digest, Digest)>,
    pub older: Option<Box<FoundOlder>>,
    /// The version of the source whose content the shard last refused.
    pub refused: Option<Version>,
    /// The owners that the write in doubt adds, sorted by UID.
    pub expected_owners: Vec<OwnerReference>,
    /// Users whose kind was dropped before they became its owners.
    pub dropped_users: Vec<OwnerReference>,
    /// Its last user has moved to another copy of the same kind, as under generated names.
    pub is_superseded: bool,
    pub upkeep: Upkeep,
    pub upkept_at: Option<Timestamp>,
}

#[derive(Default)]
pub struct Counts {
    /// Algorithms placed here that refer to it.
    pub wanted: u32,
    /// Algorithms, placed here or on the shard, that cannot do without it.
    pub required: u32,
    pub adopting: u32,
    /// Algorithms that say that the shard has its own.
    pub providing: u32,
    /// Algorithms on the shard that refer to it: ours, those of ours that are going, orphaned ones, and others.
    pub owners: u32,
    pub leaving: u32,
    pub orphans: u32,
    pub bystanders: u32,
    pub jobs: u32,
}

/// What came of comparing, or writing, these two versions.
#[derive(Clone, Copy)]
pub struct Compared {
    pub source: Version,
    pub copy: Version,
    pub content: Content,
}

/// The source, when it was last found older than the copy.
pub struct FoundOlder {
    /// Never stored or shown.
    pub content: Digest,
    /// The name of the restore that it came from.
    pub restore: Option<Box<str>>,
    /// Its time, unless it is a revision.
    pub touched: Option<Timestamp>,
}

impl DependencyItem {
    /// `None` if only the source of its own name bears on it.
    pub fn route(&self) -> Option<&Route> {
        self.resolution.as_ref()?.route.as_ref()
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.route().map(|route| &route.origin)
    }

    pub fn is_withheld(&self) -> bool {
        self.resolution.as_ref().is_some_and(|resolution| matches!(resolution.wanted, Wanted::Withdraw(_)))
    }

    pub fn is_barred(&self) -> bool {
        self.resolution.as_ref().is_some_and(|resolution| resolution.wanted.is_barred())
    }

    pub fn is_frozen_by_a_user(&self) -> bool {
        !self.paused_users.is_empty() && self.resolution.as_ref().is_none_or(|resolution| !resolution.bypasses_pauses)
    }

    pub fn is_unreleased(&self) -> bool {
        matches!(self.origin(), Some(Origin::Unreleased(_)))
    }

    pub fn staging(&self) -> Option<Staging> {
        self.resolution.as_ref()?.staging
    }

    /// Complete: no update takes a key from under an algorithm, but for an undo.
    pub fn guards_keys(&self) -> bool {
        !self.staging().is_some_and(|it| it.is_undone)
    }

    /// Of what the copy must equal.
    pub fn source_version(&self) -> Option<Version> {
        self.resolution.as_ref().map_or(self.namesake.present(), |resolution| resolution.version)
    }

    pub fn input(&self) -> Input {
        self.resolution.as_ref().map_or(Input::Own(self.namesake.present()), |resolution| resolution.input)
    }

    pub fn observed(&self) -> Option<&Observed> {
        self.copy.get().map(|copy| &copy.observed)
    }

    pub fn our_copy(&self) -> Option<&DependencyCopy> {
        self.copy.get().filter(|copy| copy.observed.ownership.is_ours())
    }

    pub fn intent(&self) -> Intent {
        self.progress.intent(self.observed())
    }

    /// Whether its namesake is ever asked for. The body of what may not leave is not.
    pub fn is_readable(&self) -> bool {
        self.counts.wanted > 0 && self.route().is_none() && !self.is_barred()
    }

    /// The index says that the source is absent, and we have seen it. Either may be the older news.
    pub fn is_disputed(&self) -> bool {
        self.published == Some(false) && self.namesake.get().is_some()
    }

    /// Sorted by UID.
    pub fn owners(&self) -> &[OwnerReference] {
        self.copy.get().map_or(&[], |copy| &copy.owners)
    }

    /// How the two versions now in the cache compare.
    pub fn content(&self) -> Content {
        let now = self.source_version().zip(self.copy.present());
        match self.compared.filter(|last| Some((last.source, last.copy)) == now).map(|last| last.content) {
            None => Content::Unknown,
            Some(content @ (Content::Same | Content::Older)) => content,
            // The keys that algorithms require may have changed since.
            Some(_) if self.guards_keys() && self.keys.dropped().is_some() => Content::DropsKey,
            Some(Content::DropsKey) => Content::Changeable,
            Some(content) => content,
        }
    }

    pub fn note_comparison(&mut self, content: Content) {
        let versions = self.source_version().zip(self.copy.present());
        self.compared = versions.map(|(source, copy)| Compared { source, copy, content });
    }

    pub fn resync(&mut self) {
        self.progress.resync();
        self.compared = None;
    }

    pub fn note_upkeep(&mut self, now: Timestamp) {
        (self.upkeep, self.upkept_at) = (Upkeep::Done, Some(now));
    }

    pub fn awaits_upkeep(&self) -> bool {
        self.progress.is_writing() || self.upkeep != Upkeep::Done && self.our_copy().is_some()
    }

    /// Its last user is being removed, or was, or has put another in its place.
    pub fn is_cleared(&self) -> bool {
        let was_cleared = self.observed().is_some_and(Observed::is_cleared);
        self.counts.wanted + self.counts.owners == 0 && (self.counts.leaving > 0 || was_cleared || self.is_superseded)
    }
}
