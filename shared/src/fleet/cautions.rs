//! What annotations seem to ask for, and do not.

use jiff::Timestamp;

use super::{Scope, View};
use crate::{
    desired::Algorithm,
    model::{Key, names::annotation},
    resolve::narrowing::EXPORT_TO,
};

impl View {
    /// Of an algorithm and its dependencies, or of one dependency.
    pub fn cautions(&self, key: &Key) -> Vec<String> {
        let algorithm = self.algorithms.get(key).map(|source| &source.algorithm);
        let references = algorithm.iter().flat_map(|algorithm| algorithm.references.iter());
        let keys = references.map(|reference| &reference.key).chain([key]);
        let misplaced =
            keys.clone().filter(|key| self.catalog.book.reading(key).is_some_and(|it| it.misplaced_selector));
        let misplaced = misplaced.map(|key| {
            let (wrong, right) = (annotation::SHARD_SELECTOR, EXPORT_TO);
            format!("{key} has {wrong}, which does nothing on a dependency; use {right}")
        });
        let unrecorded = keys.flat_map(|key| self.known_to_shards_alone(key));
        let own = algorithm.and_then(Algorithm::caution);
        own.into_iter().chain(misplaced).chain(self.stray_pause(key)).chain(unrecorded).collect()
    }

    fn stray_pause(&self, key: &Key) -> Option<String> {
        let (on, name) = (self.paused_on(key), annotation::PAUSED_ON);
        if on.is_none() && !self.catalog.book.reading(key)?.narrows_pauses {
            None
        } else if self.asked(&Scope::Object(key.clone()), Timestamp::MIN)?.pause.is_none() {
            Some(format!("{key} has {name} and no pause, which would narrow its next; remove it"))
        } else {
            let is_nowhere = on.is_some() && !self.members(None).any(|shard| shard.is_under(on));
            is_nowhere.then(|| format!("{key} is paused nowhere, as its {name} matches no shard; correct it"))
        }
    }
}
