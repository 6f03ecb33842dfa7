//! Dependencies that nothing on this shard has to do with. In a large fleet that is most, so only a version is kept.

use std::collections::BTreeMap;

use super::{DependencyItem, slot::Via};
use crate::model::{Key, Kind, Version};

type Items = BTreeMap<Key, Box<DependencyItem>>;

/// With each version, what the index says of it.
#[derive(Default)]
pub struct Dormant(BTreeMap<Key, (Version, Option<bool>)>);

impl Dormant {
    /// The item, made from what is known of it if there is none.
    pub fn wake<'a>(&mut self, items: &'a mut Items, key: &Key) -> &'a mut DependencyItem {
        let Some((key, (version, published))) = self.0.remove_entry(key) else {
            return items.entry(key.clone()).or_default();
        };
        let item = items.entry(key).or_default();
        item.namesake.set(Some(()), Some(version), Via::List);
        (item.published, item.progress.intent) = (published, Some(Default::default()));
        item
    }

    pub fn version(&self, key: &Key) -> Option<Version> {
        self.0.get(key).map(|(version, _)| *version)
    }

    pub fn of<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = &'a Key> {
        self.0.keys().filter(move |key| key.kind == *kind)
    }

    /// For an item that nothing uses or works on. It stays awake unless its version says all.
    pub fn lull(&mut self, items: &mut Items, key: &Key) {
        let Some(item) = items.get(key).filter(|item| item.copy.get().is_none() && !item.copy.is_ahead()) else {
            return;
        };
        let version = item.namesake.version();
        if item.namesake.get().is_some()
            && !item.namesake.is_ahead()
            && !item.is_disputed()
            && let Some((key, item)) = items.remove_entry(key)
        {
            self.0.insert(key, (version, item.published));
        }
    }
}
