//! Which source each shard gets, as the controller cluster shows it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Scope, View};
use crate::{
    api::{AGENT_FORMAT, Assignment, IndexRoute, IndexRoutes},
    desired::{Algorithm, Input, Routing, is_shard_local},
    model::{
        Digest, Key, Kind, Object, Stream,
        names::{self, annotation},
    },
    placement::{Member, Origin, Placement, Route, Routes},
};

/// See `Algorithm::inputs`.
pub(super) type Inputs = (Digest, Option<Digest>);

impl View {
    pub(super) fn observe_index_routes(&mut self, slice: &Object, gone: bool) {
        let old = self.index_routes.remove(&slice.meta.name).unwrap_or_default();
        let new = slice.spec_part::<IndexRoutes>("routes").ok().filter(|_| !gone).unwrap_or_default();
        for route in &old.routes {
            self.published_routes.set(&route.name, None);
            self.published_routes.assign(&route.name, None);
        }
        for route in &new.routes {
            self.published_routes.set(&route.name, route.routing.clone());
            self.published_routes.assign(&route.name, route.assignment.as_deref());
            self.rollouts.are_in_use |= self.published_routes.is_staged(&route.name);
        }
        old.routes.iter().chain(&new.routes).for_each(|route| self.reassign(&route.name));
        if !new.routes.is_empty() {
            self.index_routes.insert(slice.meta.name.clone(), new);
        }
    }

    /// A viewer who may not list the sources has only the index.
    pub(super) fn routes_of(&self, kind: &Kind) -> &Routes {
        let is_hidden =
            !self.published_routes.is_empty() && self.listing(&Stream::Sources(kind.clone())) != Some(Ok(()));
        if is_hidden { &self.published_routes } else { &self.routes }
    }

    pub fn routing(&self, key: &Key) -> Option<&Routing> {
        self.routes_of(&key.kind).routing(key)
    }

    /// Whether shards may differ in where they get it from.
    pub fn is_routed(&self, key: &Key) -> bool {
        self.routes_of(&key.kind).concerns(key)
    }

    pub fn has_routes(&self) -> bool {
        !self.routes.is_empty()
    }

    /// `None` if the shard's copy simply comes from the source of its own name.
    pub fn route(&self, key: &Key, shard: &Member) -> Option<Route> {
        self.routes_of(&key.kind).route(key, shard, &self.topology)
    }

    /// The names that algorithms know a source by: its own, and its base's.
    pub fn names_of(&self, source: &Key) -> Vec<Key> {
        [source].into_iter().chain(self.routes_of(&source.kind).bases_of(source)).cloned().collect()
    }

    /// The reference through which a source bears on an algorithm on this shard, if any does.
    pub fn reference_to<'a>(&self, source: &Key, user: &'a Algorithm, shard: &str) -> Option<&'a Key> {
        let (names, shard) = (self.names_of(source), self.topology.shards.get(shard)?);
        let keys = user.references.iter().map(|reference| &reference.key).filter(|key| names.contains(key));
        let passes = |key: &Key| self.route(key, shard).is_some_and(|route| route.sources.contains(source));
        keys.filter(|key| *key == source || passes(key)).min_by_key(|key| *key != source)
    }

    /// The shards on which one of `users` is placed, by where they get the dependency from.
    pub fn origins<'a>(&'a self, key: &Key, users: &[&'a Algorithm]) -> BTreeMap<Origin, Vec<&'a str>> {
        let targets: Vec<_> = users.iter().filter_map(|user| self.topology.place(user).ok()).collect();
        let mut origins = BTreeMap::<_, Vec<_>>::new();
        for shard in self.members(None).filter(|shard| targets.iter().any(|it| it.on(shard) == Placement::Here)) {
            let origin = self.route(key, shard).map_or_else(|| Origin::Source(key.clone()), |route| route.origin);
            let origin = origin.staged().cloned().map_or(origin, Origin::Source);
            origins.entry(origin).or_default().push(&*shard.name);
        }
        origins
    }

    /// [`Self::referenced`], with every source that a route of one of them passes or that has a rollout. Sorted.
    pub fn indexed(&self) -> Vec<Key> {
        let mut keys: Vec<_> = self.referenced().into_iter().cloned().collect();
        for key in Vec::from_iter(keys.iter().filter(|key| self.is_routed(key)).cloned()) {
            let revisions = self.assignment(&key).into_iter().flat_map(Assignment::revisions);
            keys.extend(revisions.map(|number| names::revision(&key, number)));
            let varies = self.routes_of(&key.kind).has_variants(&key);
            let routes = self.members(None).filter(|_| varies).filter_map(|shard| self.route(&key, shard));
            let mut passed: Vec<_> = routes.flat_map(|route| Vec::from_iter(route.objects().cloned())).collect();
            passed.sort_unstable();
            passed.dedup();
            keys.extend(passed);
        }
        keys.extend(self.with_a_rollout().cloned());
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// What the index must say of `keys` besides [`Self::index_slice`].
    pub fn index_routes(&self, keys: &[Key]) -> IndexRoutes {
        let route = |key: &Key| {
            let routing = self.routes.routing(key).cloned().map(Box::new);
            let assignment = self.routes.assignment(key).filter(|_| self.keeps_assignment(key)).cloned().map(Box::new);
            let (guards, remembered) = (self.book.said(key), self.book.remembered(key, &self.topology));
            let is_plain = routing.is_none() && assignment.is_none() && guards.is_empty() && remembered.is_empty();
            (!is_plain).then(|| IndexRoute { name: key.clone(), routing, assignment, guards, remembered })
        };
        IndexRoutes { routes: keys.iter().filter_map(route).collect() }
    }

    pub fn stored_index_routes(&self, slice: &str) -> Option<&IndexRoutes> {
        self.index_routes.get(slice)
    }

    /// `None` if the version of a source is not known, and the report has to be taken at its word. `shard` is needed
    /// only for an algorithm with a routed reference.
    pub(super) fn inputs(&self, algorithm: &Algorithm, shard: Option<&Member>, now: Timestamp) -> Option<Inputs> {
        let is_known = std::cell::Cell::new(true);
        let version = |key: &Key| {
            let found = self.dependency(key, now);
            is_known.set(is_known.get() && found.is_some());
            found.flatten().map(|found| found.resource_version)
        };
        let inputs = algorithm.inputs(|key| match shard.and_then(|shard| self.route(key, shard)) {
            Some(route) => route.input(version),
            None => Input::Own(version(key)),
        });
        is_known.get().then_some(inputs)
    }

    pub fn has_old_agent(&self, shard: &Member) -> bool {
        self.heartbeats.get(&shard.name).is_some_and(|heartbeat| heartbeat.beat.format < AGENT_FORMAT)
    }

    /// Honest: what an agent of format 1 gets wrong about an algorithm, whatever it reports.
    pub(super) fn beyond_old_agent(&self, algorithm: &Algorithm, shard: &Member) -> Option<String> {
        let own =
            algorithm.extras.as_ref().and_then(|extras| extras.annotation()).map(|name| format!("annotation {name}"));
        let mut keys = algorithm.references.iter().map(|reference| &reference.key).filter(|key| !is_shard_local(key));
        let is_elsewhere = |key: &&Key| self.route(key, shard).is_some_and(|route| route.origin.source() != Some(key));
        let routed = || keys.find(is_elsewhere).map(|key| format!("how {} differs by shard", key.described()));
        let upgrade = format!("upgrade it with `kubectl nexus join {}`", shard.name);
        own.or_else(routed).map(|what| format!("its agent is too old to know {what}; {upgrade}"))
    }

    /// What the annotations of an algorithm, or of its dependencies, seem to ask for and do not.
    pub fn cautions(&self, key: &Key) -> Vec<String> {
        let algorithm = self.algorithms.get(key).map(|source| &source.algorithm);
        let references = algorithm.iter().flat_map(|it| it.references.iter()).map(|reference| &reference.key);
        let misplaced = references.chain([key]).filter(|key| self.routing(key).is_some_and(|it| it.misplaced_selector));
        let misplaced = misplaced.map(|key| {
            format!(
                "{key} has {}, which does nothing on a dependency; use {}",
                annotation::SHARD_SELECTOR,
                annotation::EXPORT_TO
            )
        });
        let astray = self.paused_on(key).and_then(|on| {
            let is_paused = self.asked(&Scope::Object(key.clone()), Timestamp::MIN)?.pause.is_some();
            match self.members(None).any(|shard| shard.is_under(Some(on))) {
                _ if !is_paused => Some(format!(
                    "{key} has {} and no pause, which would narrow its next; remove it",
                    annotation::PAUSED_ON
                )),
                true => None,
                false => Some(format!(
                    "{key} is paused nowhere, as its {} matches no shard; correct it",
                    annotation::PAUSED_ON
                )),
            }
        });
        let references = algorithm.iter().flat_map(|it| it.references.iter()).map(|reference| &reference.key);
        let unrecorded = references.chain([key]).flat_map(|key| self.known_to_shards_alone(key));
        algorithm.and_then(Algorithm::caution).into_iter().chain(misplaced).chain(astray).chain(unrecorded).collect()
    }
}
