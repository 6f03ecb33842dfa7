//! What has changed in a [`View`], so that whoever keeps an answer works out only that part again.

use std::collections::BTreeSet;

use super::View;
use crate::{
    catalog::Variants,
    model::{Key, names},
};

/// Algorithms and dependencies. Until someone asks, it is everything, which takes no room.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Touched {
    #[default]
    Everything,
    Only(BTreeSet<Key>),
}

impl Touched {
    pub fn note<'a>(&mut self, keys: impl IntoIterator<Item = &'a Key>) {
        if let Self::Only(known) = self {
            known.extend(keys.into_iter().cloned());
        }
    }

    /// Adds the dependencies among `more`.
    pub fn add_dependencies(&mut self, more: &Self) {
        match more {
            Self::Everything => *self = Self::Everything,
            Self::Only(keys) => self.note(keys.iter().filter(|key| key.kind.is_dependency())),
        }
    }

    /// Leaves nothing touched.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Only(BTreeSet::new()))
    }
}

impl View {
    /// Since the last call.
    pub fn take_touched(&mut self) -> Touched {
        self.touched.take()
    }

    /// The dependencies among `touched`, with every name that may resolve to one of them and every source that such a
    /// name may resolve to. What shards get under any other name is as it was.
    pub(super) fn kin(&self, touched: &BTreeSet<Key>) -> BTreeSet<Key> {
        let (mut kin, mut next) = (BTreeSet::new(), Vec::from_iter(touched.iter().cloned()));
        while let Some(key) = next.pop() {
            if key.kind.is_dependency() && kin.insert(key.clone()) {
                let variants = Variants::among(&key, &self.dependencies)
                    .chain(Variants::among(&key, &self.users))
                    .chain(Variants::among(&key, self.catalog.assignments()));
                next.extend(variants.chain(self.catalog.variants.bases_of(&key)).chain(self.source_of(&key)).cloned());
            }
        }
        kin
    }

    /// The staged source of which this is a revision.
    fn source_of(&self, revision: &Key) -> Option<&Key> {
        let (series, number) = names::of_revision(&revision.name)?;
        let start = Key::new(revision.kind.clone(), names::start_of_source(series));
        let later = self.catalog.assignments().range(&start..).map(|(source, _)| source);
        let mut alike = later.take_while(|source| source.name.starts_with(&*start.name));
        alike.find(|source| names::revision(source, number) == *revision)
    }
}

#[cfg(test)]
mod tests;
