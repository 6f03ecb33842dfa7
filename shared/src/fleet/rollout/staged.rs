//! What a [`View`] keeps of Rollouts and their policies, and which sources are staged.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{Facts, Policy, Request, Users};
use crate::{
    api::{Assignment, Conditions, RolloutSpec},
    fleet::View,
    model::{Change, Digest, Key, Kind, Object, Outage, Stream, Version, limits, names, text},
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
        let spec: RolloutSpec = object.spec().ok()?;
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
    /// A sign of one has been seen. Until then, nothing about them is asked for.
    pub are_in_use: bool,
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
        self.routes.assign(source, stored.or(self.published_routes.assignment(source)));
    }

    /// What it must be fed besides [`Self::streams`]. It can do without, and then moves and claims nothing.
    pub fn rollout_streams(&self) -> Vec<Stream> {
        if self.rollouts.are_in_use { vec![Stream::rollouts(), Stream::policies()] } else { Vec::new() }
    }

    pub fn rollout(&self, source: &Key) -> Option<&Stored> {
        self.rollouts.stored.get(source).map(|stored| &**stored)
    }

    pub fn rollouts(&self) -> impl ExactSizeIterator<Item = &Stored> {
        self.rollouts.stored.values().map(|stored| &**stored)
    }

    pub fn policies(&self) -> &BTreeMap<String, StoredPolicy> {
        &self.rollouts.policies
    }

    pub fn assignment(&self, source: &Key) -> Option<&Assignment> {
        self.routes_of(&source.kind).assignment(source)
    }

    /// Whether the index stands in for any Rollout.
    pub fn lacks_a_rollout(&self) -> bool {
        self.routes.assigned().count() > self.rollouts.stored.len()
    }

    pub fn is_staged(&self, source: &Key) -> bool {
        self.routes_of(&source.kind).is_staged(source)
    }

    /// The name of the policy that a source, or else its base, asks for.
    pub fn policy_name(&self, source: &Key) -> Option<&str> {
        self.routes_of(&source.kind).policy(source)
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
        for routes in Kind::DEPENDENCIES.iter().map(|kind| self.routes_of(kind)) {
            keys.extend(routes.assigned().cloned());
            for key in routes.naming_a_policy() {
                let variants = crate::placement::Routes::variants_among(key, &self.dependencies);
                keys.extend(variants.filter(|it| routes.is_staged(it)).chain([key]).cloned());
            }
        }
        keys.retain(|key| names::of_revision(&key.name).is_none());
        keys
    }

    /// The revisions that exist, of every source.
    pub fn revisions(&self) -> impl Iterator<Item = (&Key, u32)> {
        self.dependencies.keys().filter_map(|key| Some((key, names::of_revision(&key.name)?.1)))
    }

    pub fn revisions_of(&self, source: &Key) -> BTreeSet<u32> {
        let first = names::revision(source, 0);
        let series = names::of_revision(&first.name).map(|(series, _)| series);
        // They sort right after revision 0, which never exists, and before any letter.
        let end = Key::new(first.kind.clone(), &format!("{}:", &first.name[..first.name.len() - 1]));
        let all = self.dependencies.range(&first..&end).filter_map(|(key, _)| names::of_revision(&key.name));
        all.filter(|(other, _)| Some(*other) == series).map(|(_, number)| number).collect()
    }

    /// The source, or the base that it was a variant of, if that does not exist.
    fn deleted<'a>(&'a self, source: &'a Key) -> Option<&'a Key> {
        let base = self.rollout(source).and_then(|stored| stored.spec.base.as_ref());
        [source].into_iter().chain(base).find(|key| !self.dependencies.contains_key(key))
    }

    /// Whether its assignment must stay in the index.
    pub(in crate::fleet) fn keeps_assignment(&self, source: &Key) -> bool {
        self.rollout(source).is_some() || self.policy_name(source).is_some() || self.deleted(source).is_some()
    }

    /// A kind whose algorithms cannot be seen, and may use anything.
    fn unseen_kind(&self) -> Option<Stream> {
        let mut streams = self.topology.kinds().map(Stream::Sources);
        streams.find(|it| !matches!(self.listing(it), Some(Ok(()) | Err(Outage::NotInstalled | Outage::ClusterScoped))))
    }

    /// The source if it names a policy, or else its base if that does.
    pub fn naming_policy(&self, source: &Key) -> Option<Key> {
        self.names_of(source).into_iter().find(|key| self.routing(key).is_some_and(|it| it.rollout.is_some()))
    }

    /// Whether it exists and names no policy, though it still has a Rollout.
    pub fn has_lost_its_annotation(&self, source: &Key) -> bool {
        self.rollout(source).is_some() && self.deleted(source).is_none() && self.policy_name(source).is_none()
    }

    /// Whether its Rollout and its revisions may go: its annotation was taken off, or it is gone and nothing refers to
    /// it or holds it. `uid` gives a digest of a dependency's UID.
    pub fn is_released(&self, source: &Key, users: &Users<'_>, uid: impl Fn(&Key) -> Option<Digest>) -> bool {
        let spec = self.rollout(source).map(|stored| &stored.spec);
        let names = || self.names_of(source).into_iter().chain(spec.and_then(|spec| spec.base.clone()));
        let is_held = |name: &Key| {
            let mut holdings = self.members(None).filter_map(|shard| self.addendum(shard, name)?.holding.as_deref());
            holdings.any(|holding| holding.source == *source)
        };
        let is_same = |named_by| names().any(|name| uid(&name) == Some(named_by));
        match self.deleted(source) {
            Some(_) => {
                names().all(|name| users.of(&name).is_empty() && !is_held(&name)) && self.unseen_kind().is_none()
            }
            None => self.policy_name(source).is_none() && spec.and_then(|spec| spec.named_by).is_none_or(is_same),
        }
    }

    /// Why the content of a staged source may not be recorded, nor move on.
    pub fn obstacle(&self, source: &Key) -> Option<String> {
        let barred = |key: Key| {
            let found = &self.dependencies.get(&key)?.dependency;
            let withheld = found.withheld.as_ref().map(|why| format!("{} {why}", key.described()));
            withheld.or_else(|| Some(format!("{}: {}", key.described(), found.unreadable.as_ref()?)))
        };
        let deleted = self.deleted(source).map(|key| format!("{} does not exist; create it again", key.described()));
        let unseen = || self.unseen_kind().map(|stream| format!("the coordinator cannot see {stream}"));
        deleted.or_else(|| self.names_of(source).into_iter().find_map(barred)).or_else(unseen)
    }

    /// `users` may be left out for a rollout that is over and stays so, unless an agent is of format 1.
    pub fn rollout_facts<'a>(
        &'a self,
        source: &Key,
        policy: &str,
        users: Option<&Users<'a>>,
        now: Timestamp,
    ) -> Facts<'a> {
        Facts {
            now,
            policy: self.policy(policy),
            obstacle: self.obstacle(source),
            shards: self.participants(source, users, now),
            request: self.rollout(source).and_then(|stored| stored.request.clone()),
            revisions: self.revisions_of(source),
        }
    }
}
