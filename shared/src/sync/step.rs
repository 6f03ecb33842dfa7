//! The words that the planner and its driver share.

use std::time::Duration;

use crate::{
    api::{Access, Budget},
    model::{Digest, Key, Object, Version},
    ownership::Edit,
};

/// Fixed for the life of a planner. When one of them changes, the driver starts a new one.
#[derive(Clone, Debug)]
pub struct Settings {
    /// In the controller cluster.
    pub namespace: String,
    pub shard: String,
    pub shard_uid: String,
    pub access: Access,
    pub owner: String,
    pub epoch: Digest,
    pub budget: Budget,
}

/// The smaller goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Change,
    Resync,
    /// Start-up, retries and periodic checks.
    Background,
    /// Owner references, which no Job waits for.
    Bookkeeping,
}

#[derive(Clone, Debug)]
pub struct Work {
    pub key: Key,
    pub priority: Priority,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Something about the item is new, so its back-off starts afresh.
    Changed,
    /// It already had its turn and waited for another item.
    Unblocked,
    /// Nothing is known to have changed.
    Check,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Source,
    Copy,
}

#[derive(Debug)]
pub enum Step {
    /// Get these whole and live, and hand each to `Planner::read`.
    Read(&'static [Side]),
    /// Send it to the shard, and hand the result to `Planner::wrote`.
    Write(Box<Write>, Action),
    /// The pass is over. The item wants another after this long, if given.
    Rest(Option<Duration>),
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a `Step` holds it in a box")]
pub enum Write {
    Create(Object),
    Edit(Edit),
    /// Delete `old` and create `new`, but only if the shard would accept `new`.
    Replace {
        old: Object,
        new: Object,
    },
    Delete {
        uid: Box<str>,
        resource_version: Version,
        /// What is to take its place. Delete it only if the shard would accept that, and its children before it.
        successor: Option<Box<Object>>,
    },
}

/// What a write is for, in the words of logs, metrics and `diff`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    /// Leave the copy, and stop managing it.
    Orphan,
    /// Mark that its removal waits for `prune`.
    Hold,
    /// Ownership labels, marks and owner references.
    Bookkeeping,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
            Self::Orphan => "orphan",
            Self::Hold => "hold",
            Self::Bookkeeping => "bookkeeping",
        }
    }

    pub(super) fn is_change(self) -> bool {
        !matches!(self, Self::Hold | Self::Bookkeeping)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The object was not as observed.
    Stale,
    /// The controller cluster refused to show a dependency. That says nothing of whether it exists.
    Ungranted,
    /// Must not hold a Secret's values.
    Error(String),
}
