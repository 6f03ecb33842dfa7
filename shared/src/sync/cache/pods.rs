//! The pods on the shard, which are followed only while a copy's removal waits to know that none refers to it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::Cache;
use crate::{
    desired::references,
    model::{Change, Key, Object, Stream},
    sync::{
        decide::removal::Usage,
        step::{Cause, Priority},
    },
};

pub struct Pod {
    name: Box<str>,
    /// Empty once it has ended.
    uses: Box<[Key]>,
}

impl Pod {
    pub fn new(pod: &Object) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            phase: String,
        }
        let has_ended = matches!(&*pod.status::<Status>().phase, "Succeeded" | "Failed");
        let references = if has_ended { Default::default() } else { references::of_pods(&pod.content) };
        Self { name: pod.meta.name.as_str().into(), uses: references.iter().map(|it| it.key.clone()).collect() }
    }
}

#[derive(Default)]
pub struct Pods {
    /// The dependencies whose removal depends on them.
    pub awaited_by: BTreeSet<Key>,
    /// Only the driver changes this, so each time that it is set a list follows.
    pub are_followed: bool,
    uses: BTreeMap<Box<str>, Box<[Key]>>,
    counts: BTreeMap<Key, u32>,
}

impl Pods {
    fn set(&mut self, name: &str, uses: Box<[Key]>, changed: &mut BTreeSet<Key>) {
        for key in &uses {
            let count = self.counts.entry(key.clone()).or_default();
            changed.extend((*count == 0).then(|| key.clone()));
            *count += 1;
        }
        let old = if uses.is_empty() { self.uses.remove(name) } else { self.uses.insert(name.into(), uses) };
        for key in old.into_iter().flatten() {
            match self.counts.get_mut(&key) {
                Some(count @ 2..) => *count -= 1,
                _ => changed.extend(self.counts.remove(&key).map(|_| key)),
            }
        }
    }
}

impl Cache {
    pub fn usage_by_pods(&self, key: &Key) -> Usage {
        match self.listings.get(&Stream::Pods) {
            Some(Ok(())) if self.pods.counts.contains_key(key) => Usage::Used,
            Some(Ok(())) => Usage::Unused,
            _ => Usage::Unknown,
        }
    }

    pub fn follow_pods_if_needed(&mut self) {
        if self.pods.awaited_by.is_empty() && self.pods.are_followed {
            self.pods = Pods::default();
            self.listings.retain(|stream| *stream != Stream::Pods);
            self.resync.relisting.remove(&Stream::Pods);
        }
        self.pods.are_followed = !self.pods.awaited_by.is_empty();
    }

    pub fn observe_pods(&mut self, change: Change<Pod>) {
        let mut changed = BTreeSet::new();
        match change {
            Change::Listed(pods, _) => {
                (self.pods.uses, self.pods.counts) = Default::default();
                pods.into_iter().for_each(|pod| self.pods.set(&pod.name, pod.uses, &mut BTreeSet::new()));
                changed.clone_from(&self.pods.awaited_by);
            }
            Change::Applied(pod) => self.pods.set(&pod.name, pod.uses, &mut changed),
            Change::Deleted(pod) => self.pods.set(&pod.name, Box::default(), &mut changed),
        }
        changed.retain(|key| self.pods.awaited_by.contains(key));
        for key in changed {
            // Only a round that begins from here on shows that no pod has started meanwhile.
            self.progress_mut(&key).into_iter().for_each(|progress| progress.first_round = None);
            self.wake(&key, Priority::Change, Cause::Check);
        }
    }
}
