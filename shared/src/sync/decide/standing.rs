//! How a dependency stands for one algorithm that uses it: whether that may arrive, and what its report says.

use super::dependency::{self, Content, Copy, Facts, Freeze, Source, Verdict};

/// `keys` are those that the algorithm requires; `None` is one that has not been looked for.
pub fn decide(facts: &Facts, effort: Effort, keys: impl IntoIterator<Item = Option<Found>>) -> Standing {
    use Standing::{Current, Frozen, Kept, Older};
    // To its user, a copy without a key that it requires is as good as none.
    keys.into_iter().fold(as_a_whole(facts, effort), |standing, key| match (standing, key) {
        (Older { .. }, Some(Found { in_copy: false, .. })) => Older { has_copy: false },
        (Current | Frozen { .. } | Kept { .. }, None) => Standing::Working,
        (Frozen { .. }, Some(Found { in_copy: false, .. })) => Frozen { has_copy: false },
        (Current | Kept { .. }, Some(Found { in_source: false, .. })) => Standing::LacksKey,
        (Kept { .. }, Some(Found { in_copy: false, .. })) => Kept { has_copy: false },
        _ => standing,
    })
}

fn as_a_whole(facts: &Facts, effort: Effort) -> Standing {
    let has_copy = matches!(facts.copy, Copy::Ours | Copy::Stripped);
    let is_behind = facts.content != Content::Unknown || facts.copy == Copy::Absent;
    match (facts.source, facts.copy, effort) {
        (Source::ShardsOwn, Copy::Absent, _) => Standing::Missing,
        (Source::ShardsOwn, ..) => Standing::Current,
        (Source::Withheld, ..) => Standing::Withheld,
        (Source::Unreadable, ..) => Standing::Unreadable,
        (Source::Deleted, ..) => Standing::LacksVariant,
        (Source::Unreleased, ..) if facts.content != Content::Same => Standing::Frozen { has_copy },
        (Source::Unpublished, ..) | (.., Effort::Ungranted) => Standing::Ungranted,
        (Source::Absent, ..) => Standing::Missing,
        (Source::Lacking, ..) => Standing::LacksVariant,
        (Source::Present, Copy::Foreign, _) => Standing::Foreign,
        (.., Effort::Failed) => Standing::Failing,
        (_, Copy::Terminating, _) => Standing::Terminating,
        (.., Effort::Changing) => Standing::Working,
        _ if facts.content == Content::Same => Standing::Current,
        (Source::Present, ..) if is_behind && facts.freeze != Freeze::No => Standing::Frozen { has_copy },
        _ if facts.content == Content::Older => Standing::Older { has_copy },
        _ if facts.content == Content::Stuck => Standing::Stuck,
        (Source::Present, ..) if facts.need.is_wanted() && dependency::decide(facts) == Verdict::Keep => {
            Standing::Kept { has_copy }
        }
        (.., Effort::Contested) => Standing::Contested,
        _ => Standing::Working,
    }
}

/// For an algorithm that says that the shard has its own.
pub fn of_provided(facts: &Facts) -> Standing {
    match facts.copy {
        Copy::Absent => Standing::Missing,
        Copy::Ours | Copy::Stripped if facts.need.is_wanted() => Standing::Foreign,
        _ => Standing::Current,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Current,
    Working,
    Ungranted,
    Missing,
    /// What its route leads to does not exist: a variant, a revision, or a staged source.
    LacksVariant,
    Withheld,
    Unreadable,
    Foreign,
    Failing,
    Terminating,
    Stuck,
    Contested,
    /// The source lacks a key that this algorithm requires.
    LacksKey,
    /// A pause, or a first rollout, keeps the shard from getting this version.
    Frozen {
        has_copy: bool,
    },
    /// The copy is kept ahead of its source.
    Older {
        has_copy: bool,
    },
    /// The copy is kept behind its source, as for a key that other algorithms require.
    Kept {
        has_copy: bool,
    },
}

impl Standing {
    /// Whether a new version of the algorithm must wait for it.
    pub fn blocks(self, optional: bool) -> bool {
        match self {
            Self::Current
            | Self::Frozen { has_copy: true }
            | Self::Kept { has_copy: true }
            | Self::Older { has_copy: true } => false,
            Self::Working | Self::Ungranted => true,
            _ => !optional,
        }
    }
}

/// How our work on it is going.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effort {
    Calm,
    Ungranted,
    Failed,
    /// A change was sent, and its outcome is not known.
    Changing,
    /// Something keeps undoing our repairs.
    Contested,
}

/// Where a required key is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Found {
    pub in_source: bool,
    pub in_copy: bool,
}

impl Found {
    /// An update would take it away.
    pub const DROPPED: Self = Self { in_source: false, in_copy: true };
}
