//! What is kept of a Shard.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::Steering;
use crate::{
    api::{Assignment, Conditions, ShardSpec, Spread},
    desired::{PausedOn, Unreadable, controls},
    model::{
        Digest, Object, Selector, Tags, Version,
        names::{self, annotation, label},
    },
};

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub uid: String,
    pub resource_version: Version,
    pub terminating: bool,
    /// What selectors go by: its own, and one with its name.
    pub labels: Tags,
    pub own_labels: Tags,
    pub spec: ShardSpec,
    pub steering: Steering,
    pub pruned: BTreeSet<Digest>,
    /// The pages that the record of guards is known to have.
    pub guards_in: Vec<String>,
    /// The placement that the coordinator has noted on it.
    pub placement: Spread,
    /// What the coordinator last wrote of its agent.
    pub ready: Option<Box<Condition>>,
    /// `None` if it cannot be read: the shard is then frozen and takes nothing new.
    pub(crate) selector: Option<Selector>,
}

impl Member {
    /// Whether a pause with this `paused-on` holds here.
    pub fn is_under(&self, paused_on: Option<&PausedOn>) -> bool {
        paused_on.is_none_or(|shards| shards.has(&self.labels))
    }

    /// The fleet that its service account is named after, unless it has an identity from elsewhere.
    pub fn host<'a>(&'a self, namespace: &'a str) -> Option<&'a str> {
        match &*self.spec.subjects {
            [] => Some(namespace),
            [it] if it.kind == "ServiceAccount" && it.namespace.as_deref() == Some(names::SYSTEM_NAMESPACE) => {
                it.name.strip_suffix(&names::shard_account("", &self.name))
            }
            _ => None,
        }
    }

    /// Whether both are to have the same, unless one is paused.
    pub(crate) fn is_placed_like(&self, other: &Self) -> bool {
        (&self.uid, &self.labels, &self.spec, &self.selector)
            == (&other.uid, &other.labels, &other.spec, &other.selector)
            && (self.terminating, self.placement) == (other.terminating, other.placement)
    }

    /// Stands for its name in a rollout.
    pub fn id(&self) -> Digest {
        Digest::of(&self.name)
    }

    /// The revision that it is to hold.
    pub fn revision_in(&self, assignment: &Assignment) -> Option<u32> {
        assignment.revision_of(&self.name, &self.uid)
    }

    pub fn new(object: &Object) -> Self {
        let spec = object.spec::<ShardSpec>().map_err(|error| Unreadable(format!("spec cannot be read: {error}")));
        let selector = spec.clone().and_then(|spec| {
            let selector = spec.selector.as_ref().map_or_else(|| Ok(Selector::default()), Selector::try_from);
            selector.map_err(|error| Unreadable(format!("spec.selector cannot be read: {error}")))
        });
        let pruned = controls::pruned(&object.meta.annotations);
        let problem = selector.as_ref().err().or(pruned.as_ref().err()).cloned();
        let pages = object.meta.annotation(annotation::GUARDS_IN).unwrap_or_default();
        Self {
            name: object.meta.name.clone(),
            uid: object.meta.uid.clone(),
            resource_version: object.meta.resource_version,
            terminating: object.meta.deletion_timestamp.is_some(),
            labels: object
                .meta
                .labels
                .clone()
                .into_iter()
                .chain([(label::SHARD.into(), object.meta.name.clone())])
                .collect(),
            own_labels: object.meta.labels.clone(),
            placement: object.meta.annotation(annotation::PLACEMENT).map_or(Spread::Everywhere, |_| Spread::Workgroup),
            spec: spec.unwrap_or_default(),
            steering: Steering::new(&object.meta, problem),
            pruned: pruned.unwrap_or_default(),
            guards_in: pages.split_terminator(',').map(Into::into).collect(),
            ready: object.status::<Conditions>().conditions.into_iter().next().map(Box::new),
            selector: selector.ok(),
        }
    }
}
