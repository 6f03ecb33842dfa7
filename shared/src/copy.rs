//! An object in a shard: whose it is, and the marks that we keep on ours.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    api::is_default,
    digest::Digest,
    key::Kind,
    names::{NCC, annotation, label},
    object::{Meta, Object, OwnerReference, Tags, Version},
    references::{self, References},
    source::cluster_credential,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// It has both of NCC's labels, with our owner name.
    Ours,
    /// It was ours, and someone took a label off. That is drift.
    Stripped,
    Unlabelled,
    /// It is labelled for this other owner.
    Other(Box<str>),
}

impl Ownership {
    fn of(meta: &Meta, marks: Option<&Marks>, owner: &str) -> Self {
        match (meta.label(label::OWNER), meta.label(label::APP)) {
            (Some(other), _) if other != owner => Self::Other(other.into()),
            (Some(_), Some(NCC)) => Self::Ours,
            _ if marks.is_some_and(|marks| *marks.owner == *owner) => Self::Stripped,
            _ => Self::Unlabelled,
        }
    }

    pub fn is_ours(&self) -> bool {
        matches!(self, Self::Ours | Self::Stripped)
    }
}

/// What a restarted agent must know of a copy, as JSON in one annotation. Nothing in it derives from the content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Marks {
    pub format: u32,
    pub owner: Box<str>,
    /// The epoch in which the source was last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<Digest>,
    /// The label keys that came from the source, and so go when it drops them.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Box<[String]>,
    #[serde(skip_serializing_if = "is_default")]
    pub annotations: Box<[String]>,
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub orphan: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Hold>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub reason: HoldReason,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HoldReason {
    Paused,
    Declined,
    NeverSeen,
    OverBudget,
    KindRemoved,
    #[serde(other)]
    Unreadable,
}

impl HoldReason {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Paused => "it was paused when it was removed",
            Self::Declined => "it left the Shard's spec.selector",
            Self::NeverSeen => {
                "its source was never seen in this controller cluster (left by NCC, or lost in a restore)"
            }
            Self::OverBudget => "removing it would exceed the delete budget",
            Self::KindRemoved => "its CRD was removed from the controller cluster",
            Self::Unreadable => "its annotations could not be read when it was removed",
        }
    }
}

/// What algorithms and dependencies in a shard have in common.
#[derive(Clone, Debug, PartialEq)]
pub struct Observed {
    pub uid: Box<str>,
    pub resource_version: Version,
    pub terminating: bool,
    pub ownership: Ownership,
    pub marks: Option<Marks>,
    pub(crate) has_labels: bool,
    pub(crate) has_annotations: bool,
}

impl Observed {
    pub fn new(meta: &Meta, owner: &str) -> Self {
        let marks = meta.annotation(annotation::MARKS).and_then(|json| serde_json::from_str(json).ok());
        Self {
            uid: meta.uid.as_str().into(),
            resource_version: meta.resource_version,
            terminating: meta.deletion_timestamp.is_some(),
            ownership: Ownership::of(meta, marks.as_ref(), owner),
            marks,
            has_labels: !meta.labels.is_empty(),
            has_annotations: !meta.annotations.is_empty(),
        }
    }

    /// An object that lost its labels and marks in one edit is still the one we made.
    pub(crate) fn follow(&mut self, earlier: &Self) {
        if self.ownership == Ownership::Unlabelled && self.uid == earlier.uid && earlier.ownership.is_ours() {
            self.ownership = Ownership::Stripped;
        }
    }

    pub fn hold(&self) -> Option<Hold> {
        self.marks.as_ref()?.held
    }

    /// Names this one hold, so that a leftover `prune` annotation releases no later one.
    pub fn hold_id(&self) -> Option<Digest> {
        self.hold().map(|hold| Digest::of(&(&self.uid, hold.since)))
    }
}

#[derive(Clone, Debug)]
pub struct AlgorithmCopy {
    pub(crate) observed: Observed,
    pub(crate) labels: Tags,
    /// Without our marks.
    pub(crate) annotations: Tags,
    pub(crate) references: References,
    /// The names of its top-level fields.
    pub(crate) fields: Box<[Box<str>]>,
    pub(crate) content: Digest,
    /// Covers content, labels and annotations.
    pub(crate) shape: Digest,
}

impl AlgorithmCopy {
    pub(crate) fn new(kind: &Kind, object: &Object, owner: &str) -> Self {
        let meta = &object.meta;
        let others = meta.annotations.iter().filter(|(name, _)| *name != annotation::MARKS);
        let annotations: Tags = others.map(|(name, value)| (name.clone(), value.clone())).collect();
        let content = object.content.digest();
        Self {
            observed: Observed::new(meta, owner),
            shape: Digest::of(&(content, &meta.labels, &annotations)),
            labels: meta.labels.clone(),
            annotations,
            references: references::of(Some(kind), &object.content).0,
            fields: object.content.fields().map(|(name, _)| name.into()).collect(),
            content,
        }
    }

    pub(crate) fn is_orphaned(&self) -> bool {
        self.annotations.contains_key(annotation::ORPHANED) && !self.observed.ownership.is_ours()
    }
}

#[derive(Clone, Debug)]
pub struct DependencyCopy {
    pub(crate) observed: Observed,
    /// Sorted by UID.
    pub(crate) owners: Box<[OwnerReference]>,
    /// A token or Helm release of the shard's own, which not even `adopt` takes.
    pub(crate) untouchable: bool,
}

impl DependencyCopy {
    pub(crate) fn new(kind: &Kind, object: &Object, owner: &str) -> Self {
        let mut owners = object.meta.owner_references.clone();
        owners.sort_by(|a, b| a.uid.cmp(&b.uid));
        Self {
            observed: Observed::new(&object.meta, owner),
            owners: owners.into(),
            untouchable: cluster_credential(kind, object).is_some(),
        }
    }

    pub(crate) fn is_owned_by(&self, uid: &str) -> bool {
        self.owners.binary_search_by(|owner| owner.uid.as_str().cmp(uid)).is_ok()
    }
}
