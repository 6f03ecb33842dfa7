//! What a [`View`] keeps of Rollouts and their policies, and which sources are staged.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{Policy, Request};
use crate::{
    api::{Conditions, Record, RolloutSpec},
    catalog::Variants,
    fleet::View,
    model::{Change, Key, Kind, Object, Outage, Stream, Version, limits, names, text},
};

/// A Rollout as the cluster has it.
#[derive(Clone, Debug)]
pub struct Stored {
    pub source: Key,
    pub uid: String,
    pub version: Version,
    pub request: Option<Request>,
    pub spec: RolloutSpec,
}

impl Stored {
    /// `None` for one that is not named after its source, which no coordinator wrote.
    pub(in crate::fleet) fn read(object: Object) -> Option<Self> {
        let mut spec: RolloutSpec = object.spec().ok()?;
        spec.history.shrink_to_fit();
        spec.stages.shrink_to_fit();
        let source =
            spec.source.clone().filter(|it| it.kind.is_dependency() && names::rollout(it) == object.meta.name)?;
        let request = Request::read(&object.meta.annotations);
        Some(Self { source, uid: object.meta.uid, version: object.meta.resource_version, request, spec })
    }
}

#[derive(Clone, Debug)]
pub struct StoredPolicy {
    pub version: Version,
    pub generation: i64,
    pub ready: Option<Condition>,
    pub policy: Result<Policy, String>,
}

#[derive(Default)]
pub(in crate::fleet) struct Rollouts {
    stored: BTreeMap<Key, Box<Stored>>,
    policies: BTreeMap<String, StoredPolicy>,
}

impl View {
    pub(in crate::fleet) fn observe_rollouts(&mut self, change: Change<Box<Stored>>) {
        let sources: Vec<_> = match &change {
            Change::Listed(all, _) => {
                all.iter().map(|it| &it.source).chain(self.rollouts.stored.keys()).cloned().collect()
            }
            Change::Applied(it) | Change::Deleted(it) => vec![it.source.clone()],
        };
        change.apply_to(&mut self.rollouts.stored, |it| Some((it.source.clone(), it)));
        sources.iter().for_each(|source| self.reassign(source));
    }

    pub(in crate::fleet) fn observe_policies(&mut self, change: Change<Object>) {
        change.apply_to(&mut self.rollouts.policies, |object| {
            let policy = Policy::new(&object).map_err(|why| text::capped(&why, limits::MESSAGE));
            let ready = object.status::<Conditions>().conditions.into_iter().next();
            let (version, generation) = (object.meta.resource_version, object.meta.generation);
            Some((object.meta.name, StoredPolicy { version, generation, ready, policy }))
        });
    }

    /// The Rollout has the last word. The index stands in for one that is deleted, or cannot be seen.
    pub(in crate::fleet) fn reassign(&mut self, source: &Key) {
        let stored = self.rollouts.stored.get(source).map(|it| &it.spec.assignment);
        let assignment = stored.or_else(|| self.published(source)?.assignment.as_deref()).cloned();
        self.catalog.assign(source, assignment.as_ref());
        self.touched.note([source]);
    }

    /// What it must be fed besides [`Self::streams`]. It can do without, and then moves and claims nothing.
    pub fn rollout_streams(&self) -> Vec<Stream> {
        if self.catalog.has_rollouts { vec![Stream::rollouts(), Stream::policies()] } else { Vec::new() }
    }

    pub fn rollout(&self, source: &Key) -> Option<&Stored> {
        self.rollouts.stored.get(source).map(|stored| &**stored)
    }

    pub fn rollouts(&self) -> impl ExactSizeIterator<Item = &Stored> {
        self.rollouts.stored.values().map(|stored| &**stored)
    }

    pub(in crate::fleet) fn has_a_rollout(&self, key: &Key) -> bool {
        // The index must go on saying what a deleted Rollout did, until that is rebuilt.
        let is_awaited = || self.dependencies.contains_key(key) && self.catalog.policy(key).is_some();
        self.catalog.assignment(key).is_some() && (self.rollout(key).is_some() || is_awaited())
    }

    pub fn policies(&self) -> &BTreeMap<String, StoredPolicy> {
        &self.rollouts.policies
    }

    /// Whether the index stands in for any Rollout.
    pub fn lacks_a_rollout(&self) -> bool {
        self.catalog.assigned().count() > self.rollouts.stored.len()
    }

    pub fn policy(&self, name: &str) -> Result<&Policy, String> {
        match self.rollouts.policies.get(name).map(|stored| &stored.policy) {
            Some(Ok(policy)) => Ok(policy),
            Some(Err(why)) => Err(format!("RolloutPolicy \"{name}\" cannot be used: {why}")),
            None => Err(format!("RolloutPolicy \"{name}\" does not exist; create it")),
        }
    }

    /// Every source that names a policy or follows its base's, or still has a rollout.
    pub fn staged(&self) -> BTreeSet<Key> {
        let mut keys: BTreeSet<_> = self.rollouts.stored.keys().cloned().collect();
        keys.extend(self.catalog.assigned().cloned());
        for (key, _) in self.catalog.steered().filter(|(_, dependency)| dependency.rollout.is_some()) {
            let variants = Variants::among(key, &self.dependencies);
            keys.extend(variants.filter(|variant| self.catalog.is_staged(variant)).chain([key]).cloned());
        }
        // The guards of a deleted source are remembered for longer than anything is left to stage.
        let is_deleted = |key: &Key| self.catalog.dependency(key).deleted.is_some();
        keys.retain(|key| {
            names::of_revision(&key.name).is_none() && (!is_deleted(key) || self.catalog.assignment(key).is_some())
        });
        keys
    }

    /// By number, what has the name of one of its revisions, with its record if it is one.
    pub(super) fn named_as_revisions(&self, source: &Key) -> BTreeMap<u32, Option<&Record>> {
        let all = names::revisions_among(source, &self.dependencies);
        all.map(|(number, _, found)| (number, found.record.as_deref())).collect()
    }

    pub fn revisions_of(&self, source: &Key) -> BTreeMap<u32, &Record> {
        self.named_as_revisions(source).into_iter().filter_map(|(number, record)| Some((number, record?))).collect()
    }

    /// The kinds whose algorithms cannot be seen, and may use anything.
    pub(super) fn unseen_kinds(&self) -> impl Iterator<Item = &Kind> {
        self.catalog.topology.fleet.kinds.keys().filter(|&kind| {
            let listing = self.listing(&Stream::Sources(kind.clone()));
            !matches!(listing, Some(Ok(()) | Err(Outage::NotInstalled | Outage::ClusterScoped)))
        })
    }
}
