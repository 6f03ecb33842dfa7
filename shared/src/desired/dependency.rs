//! The guards of a Secret or ConfigMap, and how each is read.
//!
//! A [`Guard`] is remembered, published in the index, shown by `status` and protected from slips with no further code.
//! What it means for a shard is said in [`crate::resolve`].
//!
//! An agent that does not know a guard, written or remembered, changes nothing of that dependency. If an older one
//! could get a change wrong instead, raise `PROTOCOL`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Pause, PausedOn, Unreadable,
    controls::Token,
    values::{flag, list, read, read_guard},
};
use crate::{
    model::{
        Tags, is_default,
        names::{self, annotation},
        selector::is_label_key,
    },
    resolve::narrowing::Narrowing,
};

const MOST_LABELS: usize = 4;
/// A longer name would be cut in its variants' names, and they could not be told for its own.
const LONGEST_BASE: usize = 200;

/// An annotation that stays in force when it disappears, until it gets another value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    Export,
    /// One of [`crate::resolve::narrowing`], by its annotation.
    Narrowing(&'static str),
    VariantBy,
    Rollout,
    Restart,
    Distribute,
    Paused,
}

impl Guard {
    pub fn all() -> impl Iterator<Item = Self> {
        let narrowings = Narrowing::ALL.iter().map(|(annotation, _)| Self::Narrowing(annotation));
        let others = [Self::VariantBy, Self::Rollout, Self::Restart, Self::Distribute, Self::Paused];
        [Self::Export].into_iter().chain(narrowings).chain(others)
    }

    pub const fn annotation(self) -> &'static str {
        match self {
            Self::Export => "nexus.sneaksanddata.com/export",
            Self::Narrowing(annotation) => annotation,
            Self::VariantBy => "nexus.sneaksanddata.com/variant-by",
            Self::Rollout => "nexus.sneaksanddata.com/rollout",
            Self::Restart => "nexus.sneaksanddata.com/restart",
            Self::Distribute => "nexus.sneaksanddata.com/distribute",
            Self::Paused => annotation::PAUSED,
        }
    }

    /// Its own, and then any companions.
    pub fn annotations(self) -> impl Iterator<Item = &'static str> {
        let companions = if self == Self::Paused { &annotation::OF_ANY_PAUSE[1..] } else { &[] };
        [self.annotation()].into_iter().chain(companions.iter().copied())
    }

    /// The value that ends it.
    pub fn release(self) -> &'static str {
        match self {
            Self::Export => "true",
            Self::Restart | Self::Distribute | Self::Paused => "false",
            _ => "none",
        }
    }

    /// `export-to`
    pub fn name(self) -> &'static str {
        annotation::short(self.annotation())
    }
}

/// What is in force on a Secret or ConfigMap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dependency {
    /// Why it never leaves the controller cluster. Its copies are withdrawn.
    pub withheld: Option<Box<str>>,
    /// Which of its annotations cannot be read. Its copies stay as they are.
    pub unreadable: Option<Box<str>>,
    pub(crate) narrowings: Box<[(Guard, Narrowing)]>,
    /// The label keys of `variant-by`, sorted. Empty if it cannot be read.
    pub(crate) variant_by: Option<Vec<String>>,
    /// The name of its RolloutPolicy. Empty if that cannot be read.
    pub(crate) rollout: Option<String>,
    /// A rule gives it that policy, so that of a base goes first.
    pub(crate) is_policy_ruled: bool,
    /// Workloads with stale pods are restarted. `None` leaves it to a base.
    pub(crate) restart: Option<bool>,
    /// It goes to the shards with no algorithm.
    pub distribution: Option<Distribution>,
    pub(crate) pause: Option<Pause>,
    pub(crate) paused_on: Option<PausedOn>,
    /// No pause of an algorithm freezes it.
    pub(crate) bypass_pauses: bool,
    /// Its `accept-older`.
    pub(crate) accepted_at: Option<Timestamp>,
    /// The source does not exist, and this is what is remembered of it.
    pub(crate) deleted: Option<Deleted>,
}

/// What a distributed source asks for, as an algorithm would for its dependencies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Distribution {
    /// Its `resync`.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) resync: Option<Token>,
    /// Its `adopt`.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) adopt: bool,
}

/// What a source that was deleted still means for its variants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Deleted {
    /// Each goes to its own shards.
    Free,
    /// It was withheld or paused, so they stay where they are.
    Barred,
}

impl Dependency {
    /// Reads the guards among `annotations`. One that cannot be read is named in `unreadable`.
    pub(crate) fn guarded(name: &str, annotations: &Tags) -> Self {
        let mut problem = None;
        let labels = |value: &str| label_keys(name, value);
        let export = noting(&mut problem, read(annotations, Guard::Export.annotation(), flag)).flatten();
        let narrowings = Narrowing::ALL.iter().filter_map(|(annotation, reader)| {
            Some((Guard::Narrowing(annotation), noting(&mut problem, read_guard(annotations, annotation, reader))??))
        });
        let narrowings = narrowings.collect();
        let variant_by = noting(&mut problem, read_guard(annotations, Guard::VariantBy.annotation(), labels));
        let rollout = noting(&mut problem, read_guard(annotations, Guard::Rollout.annotation(), policy_name));
        Self {
            withheld: (export == Some(false))
                .then(|| format!("is annotated {}=false", Guard::Export.annotation()).into()),
            narrowings,
            variant_by: variant_by.unwrap_or(Some(Vec::new())),
            rollout: rollout.unwrap_or(Some(String::new())),
            restart: noting(&mut problem, read(annotations, Guard::Restart.annotation(), flag)).flatten(),
            // One that cannot be read lets nothing out, and must not have its copies removed as unused either.
            distribution: noting(&mut problem, read(annotations, Guard::Distribute.annotation(), flag))
                .unwrap_or(Some(true))
                .is_some_and(|it| it)
                .then(Distribution::default),
            pause: noting(&mut problem, Pause::read(annotations)).flatten(),
            paused_on: noting(&mut problem, PausedOn::read(annotations)).flatten(),
            unreadable: problem.map(|problem| problem.0.into()),
            ..Self::default()
        }
    }

    /// Whether it can mean one thing for one shard and another for the next.
    pub fn differs_by_shard(&self) -> bool {
        // Without `..`, so that a new field has to be given its place.
        let Self {
            narrowings,
            variant_by,
            rollout,
            paused_on,
            withheld: _,
            unreadable: _,
            is_policy_ruled: _,
            restart: _,
            distribution: _,
            pause: _,
            bypass_pauses: _,
            accepted_at: _,
            deleted: _,
        } = self;
        !narrowings.is_empty() || variant_by.is_some() || rollout.is_some() || paused_on.is_some()
    }

    pub fn pause(&self, now: Timestamp) -> Option<&Pause> {
        self.pause.as_ref().filter(|pause| pause.holds_at(now))
    }

    pub fn may_leave(&self) -> bool {
        self.withheld.is_none() && self.unreadable.is_none()
    }

    /// What is left of it once the source is deleted: its variants and revisions outlive it.
    pub(crate) fn without_its_source(self) -> Self {
        if self.variant_by.is_none() && self.rollout.is_none() {
            return Self::default();
        }
        let deleted = if self.may_leave() && self.pause.is_none() { Deleted::Free } else { Deleted::Barred };
        Self {
            deleted: Some(deleted),
            withheld: None,
            unreadable: None,
            pause: None,
            paused_on: None,
            distribution: None,
            ..self
        }
    }
}

/// The value, if it could be read. The first that could not is kept in `problem`.
pub(super) fn noting<T>(problem: &mut Option<Unreadable>, read: Result<T, Unreadable>) -> Option<T> {
    read.map_err(|error| _ = problem.get_or_insert(error)).ok()
}

fn label_keys(base: &str, value: &str) -> Result<Vec<String>, String> {
    match list(value, |key| is_label_key(key).then(|| key.to_owned()).ok_or_else(String::new)) {
        _ if base.len() > LONGEST_BASE => Err(format!("give it a name of at most {LONGEST_BASE} characters")),
        Ok(keys) if (1..=MOST_LABELS).contains(&keys.len()) => Ok(keys),
        _ => Err(format!("list 1 to {MOST_LABELS} label keys of Shards, such as region")),
    }
}

fn policy_name(value: &str) -> Result<String, String> {
    match value.trim_matches(['"', '\'']) {
        name if names::is_object_name(name) => Ok(name.to_owned()),
        _ => Err("give the name of a RolloutPolicy, or none".into()),
    }
}
