//! Which dependencies each slice of the index lists, kept up to date at the cost of what changes.

use std::collections::{BTreeMap, BTreeSet};

use super::{Touched, View};
use crate::model::{Key, limits::INDEX_SLICES, names};

#[derive(Default)]
pub struct Indexed {
    /// Each is sorted.
    slices: [Vec<Key>; INDEX_SLICES],
    /// By name, what else is listed because of it.
    passed: BTreeMap<Key, Box<[Key]>>,
    /// Revisions that no shard gets any more. They stay until [`Self::tidy`], so that a step waits for one write less.
    spent: BTreeSet<Key>,
}

fn slice_of(key: &Key) -> usize {
    key.slice(INDEX_SLICES)
}

impl Indexed {
    pub fn slice(&self, slice: usize) -> &[Key] {
        &self.slices[slice]
    }

    pub fn count(&self) -> usize {
        self.slices.iter().map(Vec::len).sum::<usize>() - self.spent.len()
    }

    /// Returns the slices whose names or entries may have changed.
    pub fn update(&mut self, view: &View, touched: &Touched) -> BTreeSet<usize> {
        let Touched::Only(touched) = touched else {
            *self = Self::default();
            for name in view.users.keys().chain(view.catalog.assigned()) {
                self.work_out(view, name).into_iter().for_each(|key| self.slices[slice_of(&key)].push(key));
            }
            for keys in &mut self.slices {
                keys.sort_unstable();
                keys.dedup();
                keys.shrink_to_fit();
            }
            return (0..INDEX_SLICES).collect();
        };
        let (kin, mut stale) = (view.kin(touched), BTreeSet::new());
        let old = self.because_of(&kin);
        let new = BTreeSet::from_iter(kin.iter().flat_map(|name| self.work_out(view, name)));
        for key in old.union(&new) {
            let keys = &mut self.slices[slice_of(key)];
            match (keys.binary_search(key), new.contains(key)) {
                (Err(_), false) => continue,
                (Err(place), true) => keys.insert(place, key.clone()),
                (Ok(_), true) => _ = self.spent.remove(key),
                (Ok(_), false) if names::of_revision(&key.name).is_some() => _ = self.spent.insert(key.clone()),
                (Ok(place), false) => _ = keys.remove(place),
            }
            stale.insert(slice_of(key));
        }
        stale
    }

    fn work_out(&mut self, view: &View, name: &Key) -> Vec<Key> {
        let keys = view.indexed_for(name);
        match Box::<[_]>::from_iter(keys.iter().filter(|key| *key != name).cloned()) {
            others if others.is_empty() => self.passed.remove(name),
            others => self.passed.insert(name.clone(), others),
        };
        keys
    }

    fn because_of(&self, names: &BTreeSet<Key>) -> BTreeSet<Key> {
        names.iter().chain(names.iter().filter_map(|name| self.passed.get(name)).flatten()).cloned().collect()
    }

    /// The slices that a shard needs in order to get these sources.
    pub fn slices_for(&self, view: &View, sources: &BTreeSet<Key>) -> BTreeSet<usize> {
        self.because_of(&view.kin(sources)).iter().map(slice_of).collect()
    }

    pub fn is_tidy(&self) -> bool {
        self.spent.is_empty()
    }

    /// Returns the slices that have changed.
    pub fn tidy(&mut self) -> BTreeSet<usize> {
        let spent = std::mem::take(&mut self.spent);
        let slices = BTreeSet::from_iter(spent.iter().map(slice_of));
        slices.iter().for_each(|slice| self.slices[*slice].retain(|key| !spent.contains(key)));
        slices
    }
}
