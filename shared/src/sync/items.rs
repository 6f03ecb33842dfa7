//! What the planner keeps for each algorithm and each dependency.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    Action, Failure, Priority, keys::RequiredKeys, links::Link, repairs::Repairs, replacement::Refused, slot::Slot,
};
use crate::{
    api::{FORMAT, Latch},
    desired::{
        controls::{Pause, Token, Unreadable},
        source::{Algorithm, Dependency},
    },
    model::{
        digest::Digest,
        key::Key,
        object::{Content, OwnerReference, Tags, Version},
    },
    ownership::copy::{AlgorithmCopy, DependencyCopy, Hold, Marks, Notes, Observed, Provenance, Stamp},
};

/// What the source's annotations ask for, kept for when the source is gone.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Intent {
    paused: bool,
    until: Option<Timestamp>,
    pub orphan: bool,
}

impl Intent {
    pub fn new(pause: Option<&Pause>, orphan: bool) -> Self {
        Self { paused: pause.is_some(), until: pause.and_then(|pause| pause.until), orphan }
    }

    pub fn is_paused(&self, now: Timestamp) -> bool {
        self.paused && self.until.is_none_or(|until| now < until)
    }

    pub fn ends(&self, now: Timestamp) -> Option<std::time::Duration> {
        self.until.filter(|_| self.is_paused(now)).map(|until| until.duration_since(now).unsigned_abs())
    }
}

/// The state of the work on an item, the same for both sorts.
#[derive(Default)]
pub(super) struct Progress {
    pub failure: Option<Failure>,
    /// The next pass starts by reading both sides.
    pub reread: bool,
    /// A resync waits for the next pass.
    pub forced: bool,
    pub in_pass: bool,
    pub writing: bool,
    /// A write was sent and its outcome is not known: it is under way, or it failed and may have landed all the same.
    pub unsure: Option<Action>,
    /// The last pass failed at bookkeeping.
    pub books_failed: bool,
    pub repairs: Repairs,
    /// The bookkeeping that we last sent, and the version that came of it. If a webhook changed it on the way,
    /// sending it again would change nothing.
    pub books_sent: Option<(Digest, Version)>,
    /// The first round of confirmation that can clear its removal.
    pub doomed: Option<u64>,
    /// When the deletion of this copy was counted against the budget.
    pub charged: Option<Timestamp>,
    pub refused: Refused,
    /// From the last source whose annotations could be read.
    pub intent: Option<Intent>,
    /// The annotations of the last source could not be read.
    pub unreadable: bool,
}

/// What an item's marks take from outside it.
pub(super) struct Ground<'a> {
    pub key: Key,
    pub settings: &'a super::Settings,
    /// The version that an unanswered change named.
    pub unanswered: Option<Version>,
}

impl Progress {
    pub fn intent(&self, copy: Option<&Observed>) -> Intent {
        let marked = |marks: &Marks| Intent { paused: marks.paused, until: marks.paused_until, orphan: marks.orphan };
        self.intent.or_else(|| copy?.marks.as_ref().map(marked)).unwrap_or_default()
    }

    /// The marks that a copy should have. `seen` is given when the source is in sight, and `copied` when labels
    /// and annotations are being brought up to date.
    pub fn stamp(
        &self,
        ground: &Ground<'_>,
        copy: Option<&Observed>,
        seen: bool,
        copied: Option<[&Tags; 2]>,
        held: Option<Hold>,
    ) -> Stamp {
        let old = copy.and_then(|copy| copy.marks.clone()).unwrap_or_default();
        let Intent { paused, until, orphan } = self.intent(copy);
        let [labels, annotations] =
            copied.map_or([old.labels, old.annotations], |tags| tags.map(|tags| tags.keys().cloned().collect()));
        let is_named = copy.is_some_and(|copy| copy.provenance == Provenance::Named);
        let marks = Marks {
            format: FORMAT,
            owner: ground.settings.owner.as_str().into(),
            epoch: seen.then_some(ground.settings.epoch).or(old.epoch),
            labels,
            annotations,
            paused,
            paused_until: until,
            orphan,
            held,
        };
        let notes = copy.map(|copy| copy.notes).unwrap_or_default();
        let fence = ground.unanswered.filter(|named| copy.is_some_and(|copy| copy.resource_version == *named));
        let notes = Notes { fence: fence.or(notes.fence), ..notes };
        Stamp { marks, of: (is_named || seen).then(|| ground.key.clone()), notes }
    }

    /// A new version of the source, or a resync, deserves a fresh start.
    pub fn start_afresh(&mut self) {
        self.failure = None;
        self.repairs = Repairs::default();
        self.books_sent = None;
        self.refused = Refused::Nothing;
    }

    pub fn force(&mut self) {
        self.start_afresh();
        self.reread = true;
        self.forced = true;
    }

    pub fn may_be_changing(&self) -> bool {
        self.unsure.is_some_and(Action::is_change)
    }

    /// Whether labels that go missing are our own doing, and no drift.
    pub fn is_releasing(&self) -> bool {
        self.unsure == Some(Action::Orphan)
    }

    /// Content that cannot be read or written must not keep owners and marks from being right, nor the other way
    /// round, so after a failure they take turns.
    pub fn books_go_first(&self) -> bool {
        matches!(self.failure, Some(Failure::Error(_) | Failure::Ungranted)) && !self.books_failed
    }

    pub fn error(&self) -> Option<&str> {
        match &self.failure {
            Some(Failure::Error(message)) => Some(message),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Role {
    /// The sources of its kind cannot be listed.
    #[default]
    Unknown,
    Invalid(Unreadable),
    Wanted,
    Gone,
    Elsewhere,
    Declined,
}

/// The outcome of our last write of an algorithm, after the shard's defaulting and webhooks.
#[derive(Clone, Copy)]
pub(super) struct Applied {
    pub source_content: Digest,
    pub source_shape: Digest,
    pub copy_content: Digest,
    pub copy_shape: Digest,
}

impl Applied {
    pub fn new(source: &Algorithm, copy: &AlgorithmCopy) -> Self {
        Self {
            source_content: source.content,
            source_shape: source.shape,
            copy_content: copy.content,
            copy_shape: copy.shape,
        }
    }
}

#[derive(Default)]
pub(super) struct AlgorithmItem {
    pub source: Slot<Algorithm>,
    pub copy: Slot<AlgorithmCopy>,
    /// The source's content, from its watch event until it is applied.
    pub body: Option<Content>,
    pub role: Role,
    /// Sorted by dependency.
    pub links: Vec<(Key, Link)>,
    pub progress: Progress,
    pub applied: Option<Applied>,
    /// It had its turn at this priority and waits for dependencies.
    pub waiting: Option<Priority>,
    /// Its removal is cleared, and its dependencies are letting go of it.
    pub leaving: bool,
    /// It is counted in `Planner::staying`.
    pub stays: bool,
    /// Its CRD was seen going, so the absence of its source proves nothing.
    pub kind_removed: bool,
    /// The version in which the source's annotations were last seen to change.
    pub steered_in: Version,
    pub resync_begun: Option<Token>,
    pub resync_done: Option<Token>,
    pub ready: Option<Latch>,
    /// The last evaluation of the readiness expression that did not hold: what for, on which copy, and its error.
    pub probed: Option<(Digest, Version, Option<String>)>,
    pub next_recheck: Option<Timestamp>,
}

impl AlgorithmItem {
    pub fn observed(&self) -> Option<&Observed> {
        self.copy.get().map(|copy| &copy.observed)
    }

    pub fn our_copy(&self) -> Option<&AlgorithmCopy> {
        self.copy.get().filter(|copy| copy.observed.ownership.is_ours())
    }

    pub fn intent(&self) -> Intent {
        self.progress.intent(self.observed())
    }
}

/// The outcome of comparing, or writing, these two versions of a dependency.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Checked {
    pub source: Version,
    pub copy: Version,
    pub same: bool,
}

/// Whether a dependency's owners and marks must be looked at.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Books {
    Settled,
    /// It only gained users, which can wait for more to come.
    Grown,
    #[default]
    Changed,
}

#[derive(Default)]
pub(super) struct Tally {
    /// Algorithms placed here that refer to it.
    pub wanted: u32,
    /// Algorithms of ours, placed here or on the shard, that cannot do without it.
    pub required: u32,
    pub adopting: u32,
    /// Algorithms on the shard that refer to it: ours, those of ours that are going, orphaned ones, and others.
    pub owners: u32,
    pub leaving: u32,
    pub orphans: u32,
    pub bystanders: u32,
    pub jobs: u32,
}

#[derive(Default)]
pub(super) struct DependencyItem {
    pub source: Slot<Dependency>,
    /// Without a watch on sources, an empty slot means "absent" only once we were told so.
    pub source_heard: bool,
    /// Whether the source exists by the coordinator's index, if that lists it.
    pub published: Option<bool>,
    pub copy: Slot<DependencyCopy>,
    /// Sorted by algorithm.
    pub users: Vec<(Key, Link)>,
    pub tally: Tally,
    pub keys: RequiredKeys,
    pub freezers: BTreeSet<Key>,
    /// Algorithms to wake after its next pass.
    pub waiters: BTreeSet<Key>,
    pub progress: Progress,
    pub checked: Option<Checked>,
    /// The digest of the content that we last sent, and of what the shard made of it. Never stored or shown.
    pub contents: Option<(Digest, Digest)>,
    /// It must be replaced and cannot be.
    pub stuck: bool,
    /// The owners that the write in `progress.unsure` adds, sorted by UID.
    pub offered: Vec<OwnerReference>,
    /// Users whose kind was dropped before they became its owners.
    pub owed: Vec<OwnerReference>,
    pub books: Books,
    pub books_checked: Option<Timestamp>,
}

impl DependencyItem {
    pub fn observed(&self) -> Option<&Observed> {
        self.copy.get().map(|copy| &copy.observed)
    }

    pub fn our_copy(&self) -> Option<&DependencyCopy> {
        self.copy.get().filter(|copy| copy.observed.ownership.is_ours())
    }

    pub fn forget_source(&mut self) {
        self.source.forget();
        self.source_heard = false;
    }

    /// The index says that the source is absent, and we have seen it. Either may be the older news.
    pub fn is_disputed(&self) -> bool {
        self.published == Some(false) && self.source.get().is_some()
    }

    /// Sorted by UID.
    pub fn owners(&self) -> &[OwnerReference] {
        self.copy.get().map_or(&[], |copy| &copy.owners)
    }

    /// Whether the two versions now in the cache are the same; `None` if they have not been compared.
    pub fn comparison(&self) -> Option<bool> {
        let now = (self.source.present()?, self.copy.present()?);
        self.checked.filter(|checked| (checked.source, checked.copy) == now).map(|checked| checked.same)
    }

    /// Its last user is being removed, or was.
    pub fn is_cleared(&self) -> bool {
        let was_cleared = self.observed().is_some_and(|copy| copy.notes.cleared);
        self.tally.wanted + self.tally.owners == 0 && (self.tally.leaving > 0 || was_cleared)
    }

    pub fn books_pending(&self) -> bool {
        self.progress.writing || self.books != Books::Settled && self.our_copy().is_some()
    }
}
