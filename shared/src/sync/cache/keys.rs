//! Complete: the single keys of a dependency that the algorithms placed here require.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use crate::{
    model::{Content, Key},
    sync::decide::standing::Found,
};

pub struct RequiredKey {
    pub name: Box<str>,
    /// Sorted.
    pub users: Vec<Key>,
    /// As of the last comparison. A key that is newly required has none, which makes both sides be read again.
    pub found: Option<Found>,
}

#[derive(Default)]
pub struct RequiredKeys(Vec<RequiredKey>);

impl RequiredKeys {
    pub fn get(&self, name: &str) -> Option<&RequiredKey> {
        self.0.iter().find(|key| *key.name == *name)
    }

    /// `user` now requires `new` in place of `old`.
    pub fn update(&mut self, user: &Key, old: &[Box<str>], new: &[Box<str>]) {
        for key in self.0.iter_mut().filter(|key| old.contains(&key.name) && !new.contains(&key.name)) {
            key.users.retain(|other| other != user);
        }
        self.0.retain(|key| !key.users.is_empty());
        for name in new.iter().filter(|name| !old.contains(name)) {
            match self.0.iter_mut().find(|key| key.name == *name) {
                Some(key) => key.users.insert(key.users.partition_point(|other| other < user), user.clone()),
                None => self.0.push(RequiredKey { name: name.clone(), users: vec![user.clone()], found: None }),
            }
        }
        self.0.shrink_to_fit();
    }

    pub fn are_known(&self) -> bool {
        self.0.iter().all(|key| key.found.is_some())
    }

    /// Where each of them is, for [`Self::set_found`].
    pub fn look_in(&self, source: &Content, copy: Option<&Content>) -> Vec<Found> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let names = |content: &Content| {
            ["data", "binaryData"].map(|field| content.parse::<BTreeMap<String, IgnoredAny>>(field).unwrap_or_default())
        };
        let (source, copy) = (names(source), copy.map(names).unwrap_or_default());
        let has = |maps: &[BTreeMap<String, _>], key: &RequiredKey| maps.iter().any(|map| map.contains_key(&*key.name));
        self.0.iter().map(|key| Found { in_source: has(&source, key), in_copy: has(&copy, key) }).collect()
    }

    pub fn set_found(&mut self, found: &[Found]) {
        self.0.iter_mut().zip(found).for_each(|(key, found)| key.found = Some(*found));
    }

    /// The last report says that both sides have these.
    pub fn vouch_for(&mut self, names: &[Box<str>]) {
        for key in self.0.iter_mut().filter(|key| names.contains(&key.name)) {
            key.found = Some(Found { in_source: true, in_copy: true });
        }
    }

    /// A key that an update would take from under an algorithm.
    pub fn dropped(&self) -> Option<&RequiredKey> {
        self.0.iter().find(|key| key.found == Some(Found::DROPPED))
    }
}
