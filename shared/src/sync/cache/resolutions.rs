//! Keeps each dependency's resolution up to date. News of a source costs only the names whose routes pass it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Cache, DependencyItem, Neighbours};
use crate::{
    catalog::{Presence, Variants},
    model::Key,
    resolve::{Resolution, Route, Wanted, resolve},
};

/// By source, the other dependencies whose routes pass it.
#[derive(Default)]
pub struct Passing(BTreeMap<Key, BTreeSet<Key>>);

impl Passing {
    pub fn by(&self, source: &Key) -> Vec<Key> {
        self.0.get(source).into_iter().flatten().cloned().collect()
    }

    pub fn has(&self, source: &Key) -> bool {
        self.0.contains_key(source)
    }
}

impl Cache {
    pub fn presence(&self, source: &Key) -> Presence {
        let slot = self.dependencies.get(source).map(|item| &item.namesake);
        match slot.and_then(|slot| slot.present()).or_else(|| self.dormant.version(source)) {
            Some(version) => Presence::At(version),
            None if self.watches_dependencies() || slot.is_some_and(|slot| slot.is_heard()) => Presence::Absent,
            None => Presence::Unknown,
        }
    }

    pub fn wanted<'a>(&self, key: &Key, item: &'a DependencyItem) -> &'a Wanted {
        item.resolution.as_ref().map_or_else(|| Wanted::plain(self.presence(key)), |resolution| &resolution.wanted)
    }

    /// The object in the controller cluster to read for an item.
    pub fn origin<'a>(&'a self, key: &'a Key) -> Option<&'a Key> {
        self.dependencies.get(key).and_then(|item| item.route()).map_or(Some(key), Route::object)
    }

    fn resolution(&self, key: &Key, item: &DependencyItem) -> Option<Box<Resolution>> {
        let shard = self.member().filter(|_| !item.users.is_empty() || item.our_copy().is_some())?;
        let presence = |source: &Key| self.presence(source);
        let in_doubt =
            (self.neighbours != Neighbours::Known).then(|| Resolution::in_doubt(&self.catalog, key, presence));
        let resolved = || (!self.catalog.is_plain(key)).then(|| resolve(&self.catalog, key, shard, presence));
        let is_indifferent =
            self.neighbours != Neighbours::Known && item.copy.get().is_none() && item.progress.in_doubt.is_none();
        let presumed = |it: Resolution| {
            if is_indifferent { it.presuming_a_match(&self.catalog, key, shard, presence) } else { it }
        };
        in_doubt.flatten().or_else(resolved).map(presumed).map(Box::new)
    }

    /// `wakes` is false for a pass that asked for the source, which goes on with the answer by itself.
    pub fn resolve(&mut self, key: &Key, wakes: bool) {
        let Some(item) = self.dependencies.get(key) else { return };
        let new = self.resolution(key, item);
        if item.resolution == new {
            return;
        }
        let others = |route: Option<&Route>| -> Vec<Key> {
            route.into_iter().flat_map(Route::objects).filter(|other| *other != key).cloned().collect()
        };
        let route = new.as_ref().and_then(|new| new.route.as_ref());
        let (left, passed) = (others(item.route()), others(route));
        let is_routed = item.route().or(route).is_some();
        route.into_iter().for_each(|route| self.neighbours.note_route(route));
        for source in &passed {
            // Answers about each need a place to go.
            self.dormant.wake(&mut self.dependencies, source);
            self.passing.0.entry(source.clone()).or_default().insert(key.clone());
        }
        self.dormant.wake(&mut self.dependencies, key).resolution = new;
        self.note_source(key, wakes || is_routed);
        for source in left.iter().filter(|source| !passed.contains(source)) {
            if self.passing.0.get_mut(source).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.passing.0.remove(source);
                self.tidy(source);
            }
        }
    }

    /// After any news of a source or of its guards.
    pub fn refresh(&mut self, source: &Key, wakes: bool) {
        let (mut keys, distribution) = (self.passing.by(source), self.catalog.dependency(source).distribution.clone());
        if self.catalog.refresh(source, self.presence(source)) {
            for name in self.catalog.names_of(source) {
                keys.extend(Variants::among(&name, &self.dependencies).chain([&name]).cloned());
            }
        }
        self.redistributed
            .extend((self.catalog.dependency(source).distribution != distribution).then(|| source.clone()));
        self.resolve(source, wakes);
        keys.iter().for_each(|key| self.resolve(key, true));
    }

    /// After a change of the Shards.
    pub fn resolve_all(&mut self) {
        let all = self.dependencies.iter().filter(|(key, item)| {
            item.resolution.is_some() || !self.catalog.is_plain(key) || self.catalog.variants.is_in_doubt(key)
        });
        Vec::from_iter(all.map(|(key, _)| key.clone())).iter().for_each(|key| self.resolve(key, true));
    }
}
