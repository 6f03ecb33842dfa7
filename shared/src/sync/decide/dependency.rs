//! What must happen to the copy of one Secret or ConfigMap.
//!
//! The report follows from this: when a wanted copy is kept behind its source, its users are `Pending` and say so.

use crate::sync::step::{Action, Side};

pub fn decide(facts: &Facts) -> Verdict {
    let (is_wanted, is_frozen) = (facts.need.is_wanted(), facts.freeze != Freeze::No);
    let is_given_up =
        facts.need == Need::OrphansOnly || facts.need == Need::ShardsOwn && facts.source != Source::Withheld;
    match (facts.source, facts.copy) {
        (Source::ShardsOwn, _) => Verdict::Ignore,
        // Never clobbers.
        (_, Copy::Foreign) => Verdict::Ignore,
        (Source::Present, Copy::Terminating) if is_wanted => Verdict::Ignore,
        (Source::Present, copy) if is_wanted => match facts.content {
            Content::Same => Verdict::Keep,
            Content::Unmarked => Verdict::Apply(Action::Bookkeeping),
            // Also when frozen, so that the report can say whether the copy is behind.
            Content::Unknown if copy != Copy::Absent => Verdict::Compare,
            // Paused means frozen.
            _ if is_frozen => Verdict::Keep,
            // Complete: no update takes a key from under an algorithm.
            Content::DropsKey | Content::Stuck => Verdict::Keep,
            // Never goes back on doubt.
            Content::Older => Verdict::Keep,
            Content::Unknown => Verdict::Compare,
            // Faithful.
            Content::Missing => Verdict::Apply(Action::Create),
            Content::Changeable => Verdict::Apply(Action::Update),
            Content::NeedsReplacing => Verdict::Apply(Action::Replace),
        },
        (_, Copy::Absent | Copy::Adoptable) => Verdict::Ignore,
        _ if is_given_up && is_frozen => Verdict::Keep,
        _ if is_given_up => Verdict::Orphan,
        // Its labels may have been taken off to keep it.
        (_, Copy::Stripped | Copy::Terminating) => Verdict::Keep,
        _ if facts.has_jobs || facts.freeze == Freeze::ByAlgorithm => Verdict::Keep,
        (Source::Withheld, _) => Verdict::Remove,
        (Source::Absent, _) if facts.need == Need::Optional => Verdict::Remove,
        _ if facts.need == Need::Nothing => Verdict::Remove,
        _ => Verdict::Keep,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// It is not ours to write.
    Ignore,
    /// Leave the content as it is, and keep its marks and owners right.
    Keep,
    /// Read both bodies, and decide again with the content known.
    Compare,
    /// Make the copy equal to its source.
    Apply(Action),
    /// Leave it to the orphans that use it, or to the shard, and stop managing it.
    Orphan,
    /// It should go. [`super::removal`] says whether it may.
    Remove,
}

/// Gathered by `facts::dependency`.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub source: Source,
    pub copy: Copy,
    pub content: Content,
    pub need: Need,
    pub freeze: Freeze,
    /// An unfinished Job on the shard refers to it.
    pub has_jobs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Present,
    Absent,
    /// It exists, and the variant for this shard does not. That removes nothing.
    Lacking,
    /// It is staged and was deleted. That removes nothing either.
    Deleted,
    /// It is staged, and this shard may read no revision of it yet.
    Unreleased,
    /// Under `access: Referenced`, we have not heard of it.
    Unknown,
    /// Under `access: Referenced`, it may have guards that only the index could tell of.
    Unpublished,
    /// It may not leave the controller cluster.
    Withheld,
    /// One of its annotations cannot be read.
    Unreadable,
    /// Every cluster has its own.
    ShardsOwn,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Copy {
    Absent,
    Ours,
    /// Ours, with a label taken off.
    Stripped,
    /// Being deleted on the shard.
    Terminating,
    /// Not ours, and an algorithm says `adopt`.
    Adoptable,
    Foreign,
}

/// How the copy compares with its source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// These two versions have not been compared, or not for a key that is now required.
    Unknown,
    Same,
    /// The same, but its marks do not say which labels came from the source, or what that was.
    Unmarked,
    /// It has a key that an algorithm requires and the source lacks.
    DropsKey,
    /// The source is older than what the copy was made from.
    Older,
    Missing,
    Changeable,
    /// It is immutable, or a Secret of another type.
    NeedsReplacing,
    /// The same, and a finalizer would keep it from being made again.
    Stuck,
}

/// Who uses it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// An algorithm placed here refers to it, and some algorithm, here or on the shard, cannot do without it.
    Required,
    /// An algorithm placed here refers to it, and all can do without it.
    Optional,
    /// Only objects on the shard refer to it or own it: an older version of an algorithm, a held one, someone else's.
    OnShard,
    /// Of our algorithms, only orphaned ones do.
    OrphansOnly,
    /// Our algorithms that use it all say `provided`.
    ShardsOwn,
    Nothing,
}

impl Need {
    pub fn is_wanted(self) -> bool {
        matches!(self, Self::Required | Self::Optional)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Freeze {
    No,
    /// An algorithm that uses it is paused.
    ByAlgorithm,
    /// It is paused itself, or the shard or the fleet is.
    Paused,
    /// It is staged, and no revision has reached this shard yet.
    Unreleased,
}

/// What to read before deciding, when that `is_due` or the last read of the source `was_refused`.
pub fn to_read(facts: &Facts, is_due: bool, was_refused: bool) -> Option<&'static [Side]> {
    // Discreet: the body of what may not leave is never asked for.
    let is_barred = matches!(
        facts.source,
        Source::Withheld | Source::Unreadable | Source::Deleted | Source::Unreleased | Source::Unpublished
    );
    let may_ask = facts.need.is_wanted() && !is_barred;
    let is_unheard = facts.source == Source::Unknown || was_refused;
    match (is_due, may_ask) {
        _ if facts.source == Source::ShardsOwn => None,
        (true, true) => Some(&[Side::Source, Side::Copy]),
        (true, false) => Some(&[Side::Copy]),
        (false, true) if is_unheard && facts.copy == Copy::Absent => Some(&[Side::Source]),
        (false, true) if is_unheard => Some(&[Side::Source, Side::Copy]),
        (false, _) => None,
    }
}
