//! The Secrets and ConfigMaps of the controller cluster, and what each shard gets of them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Source, SourceDependency, View};
use crate::{
    catalog::{Member, Presence},
    desired::{Algorithm, Dependency, Reading},
    model::{Change, Digest, Key, Kind, Stream, Version},
    resolve::{self, Input, Origin, Placement, Resolution, Route},
};

impl View {
    pub(super) fn observe_dependencies(&mut self, kind: &Kind, change: Change<(Key, Reading, SourceDependency)>) {
        let mut gone = BTreeSet::new();
        let found = match change {
            Change::Listed(found, _) => {
                let steered = self.catalog.steered().map(|(key, _)| key);
                let known = self.dependencies.keys().chain(steered).chain(self.catalog.book.guarded());
                gone.extend(known.filter(|key| key.kind == *kind).cloned());
                found
            }
            Change::Applied(found) => vec![found],
            Change::Deleted((key, ..)) => {
                gone.insert(key);
                Vec::new()
            }
        };
        let mut touched = BTreeSet::new();
        for (key, reading, found) in found {
            gone.remove(&key);
            self.dependencies.insert(key.clone(), found);
            touched.extend(self.catalog.book.note(&key, Some(reading)));
            self.refresh(&key);
        }
        for key in gone {
            self.dependencies.remove(&key);
            self.catalog.book.note(&key, None);
            touched.insert(key);
        }
        touched.iter().for_each(|key| self.refresh(key));
    }

    /// After a change of the rules.
    pub(super) fn refresh_all(&mut self) {
        let published = self.index.values().flat_map(|slice| &slice.entries).map(|entry| &entry.name);
        BTreeSet::from_iter(self.dependencies.keys().chain(published).cloned())
            .iter()
            .for_each(|key| self.refresh(key));
    }

    /// By the last news of it, however old.
    pub(super) fn refresh(&mut self, key: &Key) {
        let presence = match self.dependencies.get(key) {
            Some(found) => Presence::At(found.version),
            None if self.listings.has_list(&Stream::Sources(key.kind.clone())) => Presence::Absent,
            None if self.is_hidden(&key.kind) => self.published_presence(key),
            None => Presence::Unknown,
        };
        let was_distributed = self.catalog.dependency(key).distribution.is_some();
        self.catalog.refresh(key, presence);
        self.touched.note([key]);
        if was_distributed || self.catalog.dependency(key).distribution.is_some() {
            let user = self.catalog.distributor(key).map(|it| Box::new(Source::without_an_object(it)));
            self.set_algorithm(&key.distribution(), user);
        }
    }

    pub fn sees(&self, kind: &Kind) -> bool {
        self.listing(&Stream::Sources(kind.clone())) == Some(Ok(()))
    }

    /// Unknown to a viewer who may not list its kind, while no coordinator publishes versions.
    pub fn presence(&self, key: &Key, now: Timestamp) -> Presence {
        if self.sees(&key.kind) {
            Presence::known(self.dependencies.get(key).map(|found| found.version))
        } else if self.has_coordinator(now) && self.index_trouble(now).is_none() {
            self.published_presence(key)
        } else {
            Presence::Unknown
        }
    }

    /// Of a source that is known to exist.
    pub fn version(&self, key: &Key, now: Timestamp) -> Option<Version> {
        self.presence(key, now).version()
    }

    /// What is in force on a source that is known to exist.
    pub fn dependency(&self, key: &Key, now: Timestamp) -> Option<&Dependency> {
        self.version(key, now).map(|_| self.catalog.dependency(key))
    }

    /// A name that does not exist may not: it may yet be created as withheld.
    pub fn may_leave(&self, key: &Key) -> bool {
        self.dependencies.contains_key(key) && self.catalog.dependency(key).may_leave()
    }

    pub fn resolve(&self, key: &Key, shard: &Member, now: Timestamp) -> Resolution {
        resolve::resolve(&self.catalog, key, shard, |source| self.presence(source, now))
    }

    /// The part of [`Self::resolve`] that does not depend on which objects exist.
    pub fn route(&self, key: &Key, shard: &Member) -> Option<Route> {
        resolve::route(&self.catalog, key, shard)
    }

    /// The reference through which a source bears on an algorithm on this shard, if any does.
    pub fn reference_to<'a>(&self, source: &Key, user: &'a Algorithm, shard: &str) -> Option<&'a Key> {
        let (names, shard) = (self.catalog.names_of(source), self.catalog.topology.shards.get(shard)?);
        let keys = user.references.iter().map(|reference| &reference.key).filter(|key| names.contains(key));
        let passes = |key: &Key| self.route(key, shard).is_some_and(|route| route.sources.contains(source));
        keys.filter(|key| *key == source || passes(key)).min_by_key(|key| *key != source)
    }

    /// The shards on which one of `users` is placed, by where they get the dependency from.
    pub fn origins<'a>(&'a self, key: &Key, users: &[&'a Algorithm]) -> BTreeMap<Origin, Vec<&'a str>> {
        let targets: Vec<_> = users.iter().filter_map(|user| self.catalog.topology.place(user).ok()).collect();
        let mut origins = BTreeMap::<_, Vec<_>>::new();
        for shard in self.members(None).filter(|shard| targets.iter().any(|it| it.on(shard) == Placement::Here)) {
            let origin = self.route(key, shard).map_or_else(|| Origin::Source(key.clone()), |route| route.origin);
            let origin = origin.staged().cloned().map_or(origin, Origin::Source);
            origins.entry(origin).or_default().push(&*shard.name);
        }
        origins
    }

    /// `None` if the version of a source is not known, and the report has to be taken at its word. `shard` is needed
    /// only for an algorithm with a routed reference.
    pub(super) fn inputs(&self, algorithm: &Algorithm, shard: Option<&Member>, now: Timestamp) -> Option<Digest> {
        let is_known = std::cell::Cell::new(true);
        let presence = |key: &Key| {
            let presence = self.presence(key, now);
            is_known.set(is_known.get() && presence != Presence::Unknown);
            presence
        };
        let inputs = algorithm.inputs(|key| match shard {
            Some(shard) => resolve::resolve(&self.catalog, key, shard, presence).input,
            None => Input::Own(presence(key).version()),
        });
        is_known.get().then_some(inputs)
    }
}
