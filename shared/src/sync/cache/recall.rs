//! What a restarted agent takes back from its last report, so that it compares nothing twice.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{AlgorithmItem, Cache, DependencyItem, LastWrite};
use crate::{
    desired::is_shard_local,
    model::{Digest, Key},
    sync::decide::dependency::Content,
};

impl Cache {
    pub fn apply_recalled(&mut self, now: Timestamp) {
        let (recalled, mut unchanged) = (std::mem::take(&mut self.recalled), BTreeSet::new());
        for entry in &recalled {
            self.dirty.insert(entry.name.clone());
            self.unpack(&entry.name);
            let proven = entry.proof.is_some()
                && self.algorithms.get(&entry.name).and_then(|item| self.proof(item, &entry.behind)) == entry.proof;
            let Some(item) = self.algorithms.get_mut(&entry.name) else { continue };
            item.recall_run(entry.run.as_deref());
            item.ready = entry.ready.as_deref().copied();
            item.resync_begun.clone_from(&entry.resync);
            item.resync_done.clone_from(&entry.resync);
            let Some(source) = item.source.get().filter(|_| proven) else { continue };
            if !entry.behind.contains(&entry.name) {
                item.last_write = item.copy.get().map(|copy| LastWrite::new(source, copy));
            }
            for reference in source.references.iter().filter(|reference| !entry.behind.contains(&reference.key)) {
                unchanged.insert(reference.key.clone());
                // A copy that does not say what it was made from is compared once more, to note that.
                let is_noted = |it: &&mut Box<DependencyItem>| {
                    it.our_copy().is_none_or(|copy| copy.observed.made_from().is_some())
                };
                if let Some(dependency) = self.dependencies.get_mut(&reference.key).filter(is_noted) {
                    dependency.note_comparison(Content::Same);
                    dependency.keys.vouch_for(&Vec::from_iter(source.keys_of(&reference.key).cloned()));
                }
            }
        }
        if !recalled.is_empty() {
            self.recall_vigils(&recalled, unchanged, now);
        }
    }

    /// A digest of both sides as they now are, which vouches for all but `behind`. Of dependencies it takes only
    /// resource versions.
    pub fn proof(&self, item: &AlgorithmItem, behind: &[Key]) -> Option<Digest> {
        let (source, copy) = (item.source.get()?, item.our_copy().map(|copy| copy.shape));
        let versions = source.references.iter().filter(|reference| !is_shard_local(&reference.key)).map(|reference| {
            self.dependencies.get(&reference.key).map(|item| (item.source_version(), item.copy.present()))
        });
        Some(Digest::of(&(self.settings.epoch, source.shape, copy, versions.collect::<Vec<_>>(), behind)))
    }
}
