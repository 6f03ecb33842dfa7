//! The algorithms of a [`View`], and which of them use each dependency.

use super::{Source, Touched, View};
use crate::{
    desired::{Algorithm, SHARD_LOCAL, is_shard_local},
    model::{Change, Key, Kind},
};

impl View {
    pub(super) fn observe_algorithms(&mut self, kind: &Kind, change: Change<Box<Source>>) {
        let sources = match change {
            Change::Listed(sources, _) => {
                self.forget_algorithms(|other| other == kind);
                sources
            }
            Change::Applied(source) => vec![source],
            Change::Deleted(source) => return self.set_algorithm(&source.algorithm.key, None),
        };
        for mut source in sources {
            self.catalog.topology.keep_pause(&mut source.algorithm);
            source.algorithm.controls.iter_mut().for_each(|controls| *controls = self.packer.share(controls.clone()));
            self.set_algorithm(&source.algorithm.key.clone(), Some(source));
        }
    }

    pub(super) fn forget_algorithms(&mut self, is_gone: impl Fn(&Kind) -> bool) {
        let gone = Vec::from_iter(self.algorithms.keys().filter(|key| is_gone(&key.kind)).cloned());
        gone.iter().for_each(|key| self.set_algorithm(key, None));
    }

    pub(super) fn set_algorithm(&mut self, key: &Key, new: Option<Box<Source>>) {
        let [was, is] = [self.algorithms.get(key), new.as_ref()].map(|it| it.map(|it| &it.algorithm));
        if self.catalog.topology.note_algorithm(key, is) {
            self.touched = Touched::Everything;
        }
        if was.zip(is).is_none_or(|(was, is)| !is.has_the_needs_of(was)) {
            self.touched.note(was.into_iter().chain(is).flat_map(|it| it.references.iter()).map(|it| &it.key));
        }
        self.touched.note((was.map(|it| it.version) != is.map(|it| it.version)).then_some(key));
        for reference in self.algorithms.remove(key).iter().flat_map(|old| old.algorithm.references.iter()) {
            let Some(users) = self.users.get_mut(&reference.key) else { continue };
            users.binary_search(key).into_iter().for_each(|index| _ = users.remove(index));
            if users.is_empty() {
                self.users.remove(&reference.key);
            }
        }
        for reference in new.iter().flat_map(|new| new.algorithm.references.iter()) {
            let users = self.users.entry(reference.key.clone()).or_insert_with(|| Vec::with_capacity(1));
            users.binary_search(key).err().into_iter().for_each(|index| users.insert(index, key.clone()));
        }
        self.algorithms.extend(new.map(|new| (key.clone(), new)));
    }

    /// The algorithms that refer to this very name, sorted.
    pub fn referring_to<'a>(&'a self, name: &Key) -> impl Iterator<Item = &'a Algorithm> + use<'a> {
        self.users.get(name).into_iter().flatten().filter_map(|user| Some(&self.algorithms.get(user)?.algorithm))
    }

    /// The algorithms that refer to a dependency, or to the base of a variant, sorted.
    pub fn users<'a>(&'a self, dependency: &Key) -> impl Iterator<Item = &'a Algorithm> + use<'a> {
        let mut users = Vec::from_iter(self.catalog.names_of(dependency).iter().flat_map(|it| self.referring_to(it)));
        users.sort_by_key(|user| &user.key);
        users.dedup_by_key(|user| &user.key);
        users.into_iter()
    }

    /// How many are [`Self::referenced`].
    pub fn count_referenced(&self) -> usize {
        let local = SHARD_LOCAL.iter().filter(|name| self.users.contains_key(&Key::new(Kind::ConfigMap, name)));
        self.users.len() - local.count()
    }

    /// Every dependency that an algorithm refers to and that is copied, sorted.
    pub fn referenced(&self) -> Vec<&Key> {
        self.users.keys().filter(|key| !is_shard_local(key)).collect()
    }
}
