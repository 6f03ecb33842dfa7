//! The annotations that narrow which shards get a Secret or ConfigMap: their names, values and meaning. The manual
//! calls them limits.
//!
//! To add one, give it a variant of [`Narrowing`] and a row in [`Narrowing::ALL`], rows in the first table of
//! `resolve/tests.rs`, and a row in `docs/annotations.md`. That makes it a guard: it is remembered until it says `none`,
//! a rule can set it, a misspelling of it withholds, and sync, grants, `status`, `diff` and `doctor` heed it. An agent
//! of an earlier release finds it unknown, and changes nothing of that dependency.
//!
//! Sources are read by this table, so it imports nothing from the catalog or from the rest of this folder.

use crate::{desired::Shards, model::Tags};

pub const EXPORT_TO: &str = "nexus.sneaksanddata.com/export-to";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Narrowing {
    To(Shards),
}

/// It gets a value that is trimmed and is not `none`. An error says what to write instead.
type Reader = fn(&str) -> Result<Narrowing, String>;

impl Narrowing {
    pub const ALL: &[(&str, Reader)] = &[(EXPORT_TO, |value| value.parse().map(Self::To))];

    /// Whether the value speaks of a shard with these labels. One that speaks of no shard of the fleet is likelier a
    /// typo than a wish, so it changes nothing on any.
    pub fn matches(&self, labels: &Tags) -> bool {
        match self {
            Self::To(shards) => shards.has(labels),
        }
    }

    /// Why a shard with these labels may not have the dependency, after its name.
    pub fn bars(&self, labels: &Tags) -> Option<String> {
        match self {
            Self::To(shards) => (!shards.has(labels)).then(|| format!("is exported only to {shards}")),
        }
    }
}
