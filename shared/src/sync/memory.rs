//! What came of our own requests: the turn under way, the rounds of confirmation, the budget, and unanswered writes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{
    cache::{Cache, Progress},
    step::{Action, Priority},
};
use crate::{
    api::Deletions,
    model::{Digest, Key, Object, Version},
};

const CONFIRMATION_LASTS: SignedDuration = SignedDuration::from_secs(5);

/// Everything that is known at one moment. What takes this can change nothing.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub cache: &'a Cache,
    pub memory: &'a Memory,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Memory {
    pub rounds: Rounds,
    pub deletions: Deletions,
    /// Writes under way that change or delete something, as opposed to upkeep.
    pub changing: usize,
    /// Changes that got no answer and may still land: the version of the copy that each named, and until when.
    pub unanswered: BTreeMap<Key, (Option<Version>, Timestamp)>,
}

/// Removals are confirmed in rounds, one round for all that are waiting. In a round the driver makes sure, live, that
/// every watch has caught up and that the Shard, the namespace, the CRDs and the epoch still stand.
#[derive(Default)]
pub struct Rounds {
    pub begun: u64,
    pub waiting: BTreeSet<Key>,
    /// The last round and when it ended, or why it confirmed nothing.
    pub outcome: Option<Result<(u64, Timestamp), String>>,
}

impl Rounds {
    pub fn doubt(&self) -> Option<&String> {
        self.outcome.as_ref()?.as_ref().err()
    }

    /// Only a round that began after the copy became unwanted can confirm its removal.
    pub fn confirm(&self, progress: &Progress, now: Timestamp) -> bool {
        let Some((Ok((round, at)), first)) = self.outcome.as_ref().zip(progress.first_round) else { return false };
        *round >= first && now.duration_since(*at).abs() < CONFIRMATION_LASTS
    }
}

impl Known<'_> {
    /// The deletions with that of this copy counted as of now, and only once, and whether the budget allows it.
    pub fn with_deletion(self, key: &Key) -> (Deletions, bool) {
        let (cache, mut deletions) = (self.cache, self.memory.deletions.clone());
        cache.progress(key).and_then(|progress| progress.counted_at).into_iter().for_each(|at| deletions.refund(at));
        let is_allowed = deletions.spend(cache.settings.budget, || cache.algorithms_beside(key), self.now);
        (deletions, is_allowed)
    }
}

/// One turn of one item.
pub struct Pass {
    pub(super) key: Key,
    pub(super) origin: Key,
    /// The driver read the source by the item's own name, and so cannot follow its route.
    pub(super) is_misread: bool,
    /// Only the index says that the source is absent.
    pub(super) was_denied: bool,
    /// It has found that the copy should go, unless a pod refers to it.
    pub(super) asks_pods: bool,
    pub(super) priority: Priority,
    /// By side, what it has read since its last write; the inner `None` is a 404.
    pub(super) bodies: [Option<Option<Object>>; 2],
    /// By side, the version that the cache had when the last request left.
    pub(super) asked_at: [Version; 2],
    pub(super) reread: Reread,
    pub(super) is_resync: bool,
    /// An algorithm waits for dependencies that are on their way, and will need its body then.
    pub(super) keeps_body: bool,
    pub(super) writes: u8,
    pub(super) sent: Option<Sent>,
}

/// Whether a pass starts by reading both sides.
#[derive(Clone, Copy, PartialEq)]
pub enum Reread {
    No,
    Due,
    Sent,
}

/// The write under way.
pub struct Sent {
    pub action: Action,
    /// The version of the copy that it is conditional on.
    pub named: Option<Version>,
    pub effect: Effect,
}

/// What to remember if a write succeeds.
#[derive(Clone, Copy, Default)]
pub struct Effect {
    /// The version, content digest and shape of the source that it applies.
    pub source: Option<(Version, Digest, Digest)>,
    /// A digest of the marks and owners that it sets.
    pub upkeep: Option<Digest>,
    pub is_repair: bool,
    pub spends_budget: bool,
}

impl Pass {
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The name under which to read [`Side::Source`](super::Side::Source) in the last step: its own, or a variant's.
    pub fn source_name(&self) -> &str {
        &self.origin.name
    }

    /// Whether the write under way undoes drift.
    pub fn is_repair(&self) -> bool {
        self.sent.as_ref().is_some_and(|sent| sent.effect.is_repair)
    }

    /// Whether the write under way was counted in the planner's deletions, which must be stored before it is sent.
    pub fn spends_budget(&self) -> bool {
        self.sent.as_ref().is_some_and(|sent| sent.effect.spends_budget)
    }

    pub(super) fn body(&self, side: super::step::Side) -> Option<&Object> {
        self.bodies[side as usize].as_ref()?.as_ref()
    }

    /// The source and the copy in the versions that the cache has, or else the sides to read.
    pub(super) fn both(&self, cache: &Cache) -> Result<[Option<&Object>; 2], &'static [super::step::Side]> {
        use super::step::Side::{Copy, Source};
        let (read, cached) = (self.bodies.each_ref().map(|body| body.as_ref()?.as_ref()), cache.present(&self.key));
        match [0, 1].map(|side| read[side].map(|object| object.meta.resource_version) == cached[side]) {
            [true, true] => Ok(read),
            [false, true] => Err(&[Source]),
            [true, false] => Err(&[Copy]),
            [false, false] => Err(&[Source, Copy]),
        }
    }
}
