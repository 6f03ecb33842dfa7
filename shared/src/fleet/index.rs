//! What the index must say, and what it tells those who may not list the sources.

use std::collections::BTreeSet;

use super::View;
use crate::{
    api::{Assignment, DependencyIndexSpec, IndexEntry, index_name},
    catalog::Presence,
    desired::{Reading, is_shard_local},
    model::{Change, Key, Kind, Object, Stream, limits, names},
};

impl View {
    pub(super) fn observe_index(&mut self, change: Change<Object>) {
        let slices: BTreeSet<_> = match &change {
            Change::Listed(all, _) => {
                all.iter().map(|slice| &slice.meta.name).chain(self.index.keys()).cloned().collect()
            }
            Change::Applied(slice) | Change::Deleted(slice) => [slice.meta.name.clone()].into(),
        };
        let is_needed = Kind::DEPENDENCIES.iter().any(|kind| self.is_hidden(kind));
        let entries = |view: &Self| {
            Vec::from_iter(
                slices.iter().filter_map(|name| view.index.get(name)).flat_map(|slice| &slice.entries).cloned(),
            )
        };
        let before = entries(self);
        change.apply_to(&mut self.index, |slice| {
            let mut spec: DependencyIndexSpec = slice.spec().unwrap_or_default();
            spec.entries.shrink_to_fit();
            Some((slice.meta.name, spec))
        });
        let after = entries(self);
        let differing = |these: &[IndexEntry], those: &[IndexEntry]| {
            let is_among = |it: &IndexEntry| {
                those.binary_search_by(|other| other.name.cmp(&it.name)).is_ok_and(|index| those[index] == *it)
            };
            Vec::from_iter(
                these
                    .iter()
                    .filter(|it| (is_needed || it.assignment.is_some()) && !is_among(it))
                    .map(|it| it.name.clone()),
            )
        };
        BTreeSet::from_iter([differing(&before, &after), differing(&after, &before)].concat())
            .iter()
            .for_each(|key| self.note_published(key));
    }

    /// After a kind of dependency has turned out to be hidden.
    pub(super) fn make_do_with_the_index(&mut self) {
        let entries = self.index.values().flat_map(|slice| &slice.entries);
        Vec::from_iter(entries.map(|entry| entry.name.clone())).iter().for_each(|key| self.note_published(key));
    }

    /// It has never been possible to list the kind.
    pub(super) fn is_hidden(&self, kind: &Kind) -> bool {
        let stream = Stream::Sources(kind.clone());
        self.listing(&stream).is_some() && !self.listings.has_list(&stream)
    }

    fn note_published(&mut self, key: &Key) {
        let entry = self.published(key).cloned();
        self.catalog.has_rollouts |= entry.as_ref().is_some_and(|entry| entry.assignment.is_some());
        self.reassign(key);
        // The record of guards is kept in ConfigMaps.
        if self.is_hidden(&Kind::ConfigMap) {
            self.catalog.book.note_published(key, entry.as_ref());
        }
        if self.is_hidden(&key.kind) {
            self.catalog.book.note(key, entry.and_then(|entry| entry.source));
        }
        self.refresh(key);
    }

    pub(super) fn published(&self, key: &Key) -> Option<&IndexEntry> {
        let entries = &self.index.get(&index_name(key.slice(limits::INDEX_SLICES)))?.entries;
        entries.binary_search_by(|entry| entry.name.cmp(key)).ok().map(|index| &entries[index])
    }

    pub(super) fn published_presence(&self, key: &Key) -> Presence {
        let version = |entry: &IndexEntry| entry.source.as_ref().map(|source| source.resource_version);
        self.published(key).map_or(Presence::Unknown, |entry| Presence::known(version(entry)))
    }

    /// [`Self::referenced`], with every source that a route of one of them passes or that has a rollout. Sorted.
    pub fn indexed(&self) -> Vec<Key> {
        let names = self.users.keys().chain(self.catalog.assigned());
        let mut keys = Vec::from_iter(names.flat_map(|name| self.indexed_for(name)));
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// The part of [`Self::indexed`] that is there because of this name.
    pub(super) fn indexed_for(&self, key: &Key) -> Vec<Key> {
        let is_used = self.users.contains_key(key) && !is_shard_local(key);
        if !is_used || !self.catalog.is_routed(key) {
            return Vec::from_iter((is_used || self.has_a_rollout(key)).then(|| key.clone()));
        }
        let varies = self.catalog.dependency(key).variant_by.is_some() || self.catalog.names_of(key).len() > 1;
        let routes = self.members(None).filter(|_| varies).filter_map(|shard| self.route(key, shard));
        let mut passed: Vec<_> = routes.flat_map(|route| Vec::from_iter(route.objects().cloned())).collect();
        let revisions = self.catalog.assignment(key).into_iter().flat_map(Assignment::revisions);
        passed.extend(revisions.map(|number| names::revision(key, number)).chain([key.clone()]));
        passed.sort_unstable();
        passed.dedup();
        passed
    }

    /// What the index must say of `keys`, which are sorted.
    pub fn index_slice(&self, keys: &[Key]) -> DependencyIndexSpec {
        let entry = |key: &Key| IndexEntry {
            name: key.clone(),
            source: self
                .dependencies
                .get(key)
                .map(|found| self.catalog.book.reading(key).cloned().unwrap_or_else(|| Reading::plain(found.version))),
            remembered: self.catalog.book.lost(key).over(&self.catalog.book.ruled(key).binding()),
            assignment: self.catalog.assignment(key).filter(|_| self.keeps_assignment(key)).cloned().map(Box::new),
        };
        DependencyIndexSpec { entries: keys.iter().map(entry).collect(), ..DependencyIndexSpec::default() }
    }
}
